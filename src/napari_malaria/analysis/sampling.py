"""The order of a run's tasks, which makes any first part of it a sample of the whole film, and when that is enough."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_malaria.analysis.plan import AnyTask
from napari_malaria.analysis.result import Sample
from napari_malaria.cells import Tally, exact_interval
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region

GOLDEN = (5**0.5 - 1) / 2
CLOSE_VIEW_CELLS = 150  # a view wider than so many diameters square is an overview, and gets no precedence
LEAST_BLOCKS = 8  # with cells: fewer say too little of how blocks differ
SURELY_INFECTED = 0.002  # a lower share may be nothing but the machine's false alarms


class Order(NamedTuple):
    tasks: list[AnyTask]
    in_view: int  # how many of the first were chosen by the user's view


def spread_order(tasks: Sequence[AnyTask], view: Region | None, diameter: float) -> Order:
    """The view first. Then each turn, in golden steps along a path through its tasks, which leave no wide gap."""
    turns = np.array([task.turn for task in tasks])
    along = np.lexsort(np.array([_z_order(tasks), [task.image for task in tasks], turns]))
    spread = [tasks[at] for at in along[np.argsort(turns[along] + (np.arange(len(tasks)) * GOLDEN + 0.5) % 1)]]
    if view is None:
        return Order(spread, 0)
    box = view.bounds
    seen = [task for task in spread if task.image == view.image and task.area.clipped(box).area]
    if len(seen) > 1 and box.area > (CLOSE_VIEW_CELLS * diameter) ** 2:
        return Order(spread, 0)
    return Order(list(dict.fromkeys(seen + spread)), len(seen))


def _z_order(tasks: Sequence[AnyTask]) -> np.ndarray:
    """Numbers that are near each other for tasks that are: the bits of column and row, interleaved."""
    columns, rows = (np.unique([task.area[axis] for task in tasks], return_inverse=True)[1] for axis in (0, 1))
    return np.sum([(columns >> bit & 1 | (rows >> bit & 1) << 1) << 2 * bit for bit in range(20)], axis=0)


def sample_of(counts: np.ndarray, share: float) -> Sample:
    """From rows of (infected cells, red cells), one for each block of a `share` of the film.

    Blocks are the units of a cluster sample. Its interval is that of a smaller simple one (Korn and Graubard, 1998).
    """
    from scipy.special import stdtrit

    infected, red = counts[counts[:, 1] > 0].T
    blocks, rate = len(red), infected.sum() / max(red.sum(), 1)
    effect = 1.0
    if blocks > 1 and 0 < rate < 1:
        between = np.square(infected - rate * red).sum() * blocks / (blocks - 1)
        effect = max(between / (red.sum() * rate * (1 - rate)), 1)
    effect *= (stdtrit(max(blocks - 1, 1), 0.975) / 1.96) ** 2  # few blocks tell their own scatter poorly
    return Sample(share, float(share + (1 - share) * effect))


def counts_of(tally: Tally) -> tuple[int, int]:
    return tally.infected_cells, tally.red_cells


@dataclass(frozen=True)
class Enough:
    """When a run may stop early: at either limit, but never before the film is surely infected."""

    precision: float | None = None  # the interval's half width, as a share of the figure
    red_cells: int | None = None

    def __post_init__(self) -> None:
        if self.precision is not None and not 0 < self.precision < 1:
            raise InputError(f"The precision is a share of the figure, such as 0.1 for a tenth, not {self.precision}.")
        if self.red_cells is not None and self.red_cells < 1:
            raise InputError(f"The number of red cells to stop at must be at least 1, not {self.red_cells}.")

    def __bool__(self) -> bool:
        return bool(self.precision or self.red_cells)

    def is_reached(self, counts: np.ndarray, share: float) -> bool:
        if np.count_nonzero(counts[:, 1]) < LEAST_BLOCKS:
            return False
        (infected, red), effect = counts.sum(axis=0), sample_of(counts, share).design_effect
        low, high = exact_interval(infected / effect, red / effect)
        precise = self.precision is not None and (high - low) / 2 <= self.precision * infected / red
        return low > SURELY_INFECTED and (precise or red >= (self.red_cells or np.inf))
