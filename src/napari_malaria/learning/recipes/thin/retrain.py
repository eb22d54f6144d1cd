"""Trains all of the default method, in order."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.fields import ATLAS, HEALTHY_SOURCES, MALARIA_SOURCES, WHITE_CELLS, labelled_fields
from napari_malaria.learning.recipes.thin.examples import Examples
from napari_malaria.learning.recipes.thin.scaled_fields import as_found, scaled_field, simulated_fields
from napari_malaria.learning.recipes.thin.single_cells import COLLECTIONS, single_cells
from napari_malaria.learning.recipes.thin.train_classifier import train_classifier
from napari_malaria.learning.recipes.thin.train_finder import train_finder
from napari_malaria.learning.recipes.thin.train_inspector import train_inspector
from napari_malaria.methods.runtime import network
from napari_malaria.methods.thin.cutouts import all_on_glass
from napari_malaria.methods.thin.finder import FINDER
from napari_malaria.methods.thin.inspector import INSPECTOR
from napari_malaria.progress import Progress, part_of, unwatched

STEPS = {"inspector": 5000, "finder": 26000, "classifier": 32000}
FIELD_SOURCES = (*MALARIA_SOURCES, ATLAS, *HEALTHY_SOURCES, WHITE_CELLS)
SIMULATED_FIELDS = 120


def retrain(
    data: Path,
    out: Path,
    seed: int = 0,
    progress: Progress = unwatched,
    *,
    without: Collection[str] = (),
    effort: float = 1,
) -> None:
    """`without` names sources to leave out altogether. `effort` scales the number of steps."""
    rng = np.random.default_rng(seed)
    steps = {name: max(round(count * effort), 1) for name, count in STEPS.items()}

    if unknown := set(without) - {*FIELD_SOURCES, *COLLECTIONS}:
        raise InputError(
            f"There is no source {min(unknown)!r}. Choose from {', '.join([*FIELD_SOURCES, *COLLECTIONS])}."
        )

    out.mkdir(parents=True, exist_ok=True)
    sources = [source for source in FIELD_SOURCES if source not in without]
    fields = [scaled_field(field) for source in sources for field in labelled_fields(data, source, "train")]
    fields += [cell for source in COLLECTIONS if source not in without for cell in single_cells(data, source)]
    fields += simulated_fields(SIMULATED_FIELDS, rng)
    train_inspector(fields, out / INSPECTOR.name, steps["inspector"], seed, part_of(progress, 0, 30))
    train_finder(fields, out / FINDER.name, steps["finder"], seed, part_of(progress, 30, 240))

    finder, cutouts = network(out / FINDER.name), nih_cutouts(data, "train")
    crops, _ = all_on_glass([cutout.pixels() for cutout in cutouts])
    infected = np.array([cutout.infected for cutout in cutouts])
    examples = Examples([as_found(field, finder) for field in fields], crops, infected, rng)
    train_classifier(examples, out, steps["classifier"], seed, part_of(progress, 240, 1000))
