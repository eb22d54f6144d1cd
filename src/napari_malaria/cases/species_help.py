"""What was measured on the confirmed parasites, beside each species' criteria. The species stays the reader's call."""

from typing import NamedTuple

import numpy as np

from napari_malaria.cases import wording
from napari_malaria.cases.severity import Species
from napari_malaria.cells import INFECTED, Label, is_infected
from napari_malaria.number_text import counted
from napari_malaria.review.merged import Merged

NEIGHBOURS = 12
FEWEST_NEIGHBOURS = 5
REACH = 8  # in cell diameters


class Criteria(NamedTuple):
    size: str
    stages: str
    look: str


CRITERIA = {
    Species.FALCIPARUM: Criteria(
        "Normal",
        "Rings; seldom later stages. Schizonts are a warning sign",
        "Fine rings, often two in a cell or at its rim; crescent gametocytes",
    ),
    Species.VIVAX: Criteria("Enlarged", "All", "Fine stippling; amoeboid forms"),
    Species.OVALE: Criteria("Somewhat enlarged", "All", "Oval or fringed cells, with stippling"),
    Species.MALARIAE: Criteria("Normal or small", "All", "Band forms; rosettes"),
    Species.KNOWLESI: Criteria("Normal", "All", "Like falciparum when young and malariae when grown. It needs PCR"),
}


def relative_sizes(merged: Merged) -> tuple[np.ndarray, np.ndarray]:
    """The confirmed cells' rows, and each one's width over the median of the uninfected cells around it.

    Cells that the reader added have no measured outline, and those at a picture's edge may be cut: both are left out.
    """
    from scipy.spatial import KDTree

    cells, label, reach = merged.found, merged.cells.label[: len(merged.found)], REACH * merged.diameter
    rows = np.flatnonzero(is_infected(label) & merged.reviewed[: len(cells)])
    pictures, picked = merged.anchors.slide.pictures, cells[rows]
    insides = (pictures[image].box.grown(-1) for image in picked.image.tolist())
    rows = rows[[box.contains(each[::2], each[1::2]).all() for box, each in zip(insides, picked.boxes, strict=True)]]
    healthy = np.flatnonzero(label == Label.RED_CELL)
    if not len(rows) or not len(healthy):
        return rows[:0], np.empty(0)
    places = np.stack([cells.x, cells.y, 2.0 * reach * cells.image], axis=1)
    tree = KDTree(places[healthy], balanced_tree=False, compact_nodes=False)
    distance, nearest = tree.query(places[rows], NEIGHBOURS, distance_upper_bound=reach)
    near = np.isfinite(distance)
    enough = near.sum(axis=1) >= FEWEST_NEIGHBOURS
    widths = cells[healthy[(nearest * near)[enough].ravel()]].diameters.reshape(-1, NEIGHBOURS)
    return rows[enough], cells[rows[enough]].diameters / np.nanmedian(np.where(near[enough], widths, np.nan), axis=1)


def measured(merged: Merged) -> list[wording.Line]:
    labels = merged.reader_label
    counts = {stage: count for stage in INFECTED if (count := int(np.count_nonzero(labels == stage)))}
    if not counts:
        return [wording.Line("Stages", "No parasite is confirmed on the thin film yet.")]
    total = sum(counts.values())
    mix = ", ".join(f"{wording.stage_name(stage).lower()} {n:,} ({n / total:.0%})" for stage, n in counts.items())
    rows, ratios = relative_sizes(merged)
    lines = [wording.Line("Stages", mix.capitalize())]
    # A young ring has not enlarged its cell yet, and a falciparum gametocyte is longer than any.
    groups = {"Size, rings": (Label.RING,), "Size, later stages": (Label.TROPHOZOITE, Label.SCHIZONT)}
    for title, stages in (groups | {"Size, no stage given": (Label.INFECTED,)}).items():
        if len(some := ratios[np.isin(labels[rows], stages)]):
            low, middle, high = np.percentile(some, [25, 50, 75])
            spread = f"; the middle half {low:.2f} to {high:.2f}" if len(some) >= 4 else ""
            words = f"{middle:.2f} times as wide as their neighbours ({counted(len(some), 'cell')}{spread})"
            lines.append(wording.Line(title, words))
    return lines
