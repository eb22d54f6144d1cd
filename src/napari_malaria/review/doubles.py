"""Which of the marks on one found cell mean the same cell, as when each of its parasites was marked."""

import math
from collections.abc import Sequence

from napari_malaria.cells import INFECTED, RED
from napari_malaria.review.marks import Mark, geometry_of

# In typical cell diameters.
CLOSEST_CELLS = 0.4  # two cells' centres, where they overlap most
WIDEST_SINGLE_CELL = 1.35  # a wider find may be two cells run together
SMALLEST_CELL = 0.6  # a narrower outline is drawn around a parasite


def by_cell(marks: Sequence[Mark], found_diameter: float, diameter: float) -> list[list[Mark]]:
    """The marks of each cell, led by the one that speaks for it: the latest, and of those a parasite's."""

    def outlines_a_cell(mark: Mark) -> bool:
        return bool(mark.shape) and geometry_of(mark.shape).area >= math.pi * (SMALLEST_CELL * diameter / 2) ** 2

    def are_one(first: Mark, second: Mark) -> bool:
        if first.label != second.label and not (first.label in RED and second.label in RED):
            return False  # such as a platelet on a red cell
        if math.dist((first.x, first.y), (second.x, second.y)) < CLOSEST_CELLS * diameter:
            return True
        is_single = found_diameter <= WIDEST_SINGLE_CELL * diameter
        return is_single and not (outlines_a_cell(first) and outlines_a_cell(second))

    cells: list[list[Mark]] = []
    for mark in marks:
        if cell := next((cell for cell in cells if are_one(cell[0], mark)), None):
            cell.append(mark)
        else:
            cells.append([mark])
    return [sorted(cell, key=lambda mark: (mark.time, mark.label in INFECTED), reverse=True) for cell in cells]
