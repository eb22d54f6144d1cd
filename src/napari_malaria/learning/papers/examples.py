"""Labelled fields as the papers' methods see them."""

import numpy as np
from scipy.spatial.distance import cdist

from napari_malaria.analysis.blocks import Placed, read_block
from napari_malaria.cells import INFECTED, Cells
from napari_malaria.learning.fields import HEALTHY_SOURCES, Field
from napari_malaria.learning.scoring import matches
from napari_malaria.slides import open_slide


def placed(field: Field, cell_px: float) -> Placed:
    picture = open_slide(field.path).pictures[0]
    return read_block(picture, picture.box, field.diameter, cell_px)


def truth_of(field: Field, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Which of the cells found in a field are infected, and of which cells that is known."""
    infected = np.zeros(len(cells), bool)
    if field.source in HEALTHY_SOURCES:
        return infected, ~infected
    places, found = field.labels[["x", "y"]].to_numpy(float), np.column_stack([cells.x, cells.y])
    labelled, paired = matches(places, found, field.diameter / 2)
    parasite = field.labels.label.isin([label.key for label in INFECTED]).to_numpy()
    difficult = (field.labels.label == "difficult").to_numpy()

    # A find with no label may be a piece of a labelled parasite, or one that the labellers skipped.
    beside_a_parasite = (cdist(found, places[parasite | difficult]) < field.diameter).any(axis=1)
    known = ~beside_a_parasite & (not field.unlabelled_infected)
    known[paired] = ~difficult[labelled]
    infected[paired] = parasite[labelled]
    return infected, known
