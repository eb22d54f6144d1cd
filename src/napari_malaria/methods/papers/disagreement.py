"""Where two methods differ about the same blood."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_malaria.cells import Cells, is_infected, is_red


class Disagreement(NamedTuple):
    both_infected: int
    infected: tuple[Cells, Cells]  # called infected by only the first method, and by only the second
    found: tuple[Cells, Cells]  # uninfected red cells that only the first found, and only the second


def disagreement(first: Cells, second: Cells, diameter: float) -> Disagreement:
    """Two red cells are the same cell if each is the other's nearest, within half a diameter."""
    first, second = first[is_red(first.label)], second[is_red(second.label)]
    places = [np.column_stack([cells.x, cells.y, cells.image * diameter]) for cells in (first, second)]
    there, back = (
        KDTree(other).query(own, distance_upper_bound=diameter / 2)[1] for own, other in (places, places[::-1])
    )

    def apart(cells: Cells, others: Cells, nearest: np.ndarray, its_nearest: np.ndarray) -> tuple[Cells, Cells]:
        # A cell with no neighbour in reach points one past the end.
        paired = np.append(its_nearest, -1)[nearest] == np.arange(len(cells))
        confirmed = paired & np.append(is_infected(others.label), False)[nearest]
        infected = is_infected(cells.label)
        return cells[infected & ~confirmed], cells[~infected & ~paired]

    ours, theirs = apart(first, second, there, back), apart(second, first, back, there)
    return Disagreement(int(is_infected(first.label).sum()) - len(ours[0]), (ours[0], theirs[0]), (ours[1], theirs[1]))
