"""The count on a thin film: the machine's figure, and the reader's, which allows for what nobody was shown."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_malaria.cells import Label, Tally, exact_interval, is_infected
from napari_malaria.review.merged import Merged
from napari_malaria.review.unseen import Unseen

# No review of a few hundred cells can rule out parasites that the ranking is blind to. So while any cell is unseen, the
# upper limit is raised by at least this share of the counting interval's width.
LEAST_ALLOWANCE = 0.47
MANY_MISSED = 0.15  # of the confirmed parasites


class Figure(NamedTuple):
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float

    def times(self, factor: float) -> Figure:
        return Figure(self.value * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True)
class Count:
    """Everything is over the counted cells, except `parasites_outside`."""

    red_cells: int  # after the reader's corrections
    machine: Tally
    machine_interval: tuple[float, float] | None  # in percent
    confirmed: Tally  # the reader's own decisions
    figure: Figure | None  # the reader's, in percent; None without red cells to count against
    unseen: Unseen  # infected cells among the `unshown`
    unshown: int
    has_estimate: bool  # until then, the figure is only the least that there is
    left: int  # about how many decisions; 0 once review can stop
    in_order: bool  # the next cells are the most suspicious ones, not a random sample
    unreviewed: int  # suspects
    missed: int  # confirmed parasites that the machine had not called
    added: int  # those of them that lie on no cell that it had found
    parasites_outside: int  # confirmed in areas that are left out of the count

    @classmethod
    def of(cls, merged: Merged) -> Count:
        cells, queue, tally = merged.cells, merged.queue, merged.tally
        marked = np.flatnonzero(merged.reviewed & ~cells.thick)
        inside = marked[cells.counted[marked]]
        confirmed, parasites = Tally.of(cells.label[inside]), inside[is_infected(cells.label[inside])]
        machine = merged.machine_tally

        def suspects_among(rows: np.ndarray) -> int:
            found = rows[rows < len(merged.found)]
            return int(is_infected(merged.found.label[found]).sum())

        figure, analysis = None, merged.analysis
        if tally.red_cells and (machine.red_cells or _is_hand_count(merged, tally)):
            unsure = confirmed.by_label[Label.UNSURE]
            effect = analysis.sample.design_effect if analysis and analysis.sample else 1
            figure = share_infected(
                confirmed.infected_cells, queue.unseen, queue.unshown, unsure, tally.red_cells, effect
            )
        return cls(
            red_cells=tally.red_cells,
            machine=machine,
            machine_interval=analysis.interval_percent if analysis and not merged.areas else machine.interval_percent,
            confirmed=confirmed,
            figure=figure and figure.times(100),
            unseen=queue.unseen,
            unshown=queue.unshown,
            has_estimate=queue.has_estimate,
            left=queue.left,
            in_order=queue.in_order,
            unreviewed=machine.infected_cells + machine.gametocytes - suspects_among(inside),
            missed=len(parasites) - suspects_among(parasites) if machine.red_cells else 0,
            added=int((parasites >= len(merged.found)).sum()) if machine.red_cells else 0,
            parasites_outside=int(is_infected(cells.label[marked]).sum()) - len(parasites),
        )

    @property
    def machine_figure(self) -> Figure | None:
        percent, interval = self.machine.percent, self.machine_interval
        return None if percent is None or interval is None else Figure(percent, *interval)

    @property
    def decisions(self) -> int:
        return sum(self.confirmed.by_label.values())

    @property
    def unsure(self) -> int:
        return self.confirmed.by_label[Label.UNSURE]

    @property
    def parasites(self) -> int:
        """Confirmed ones, gametocytes included."""
        return self.confirmed.infected_cells + self.confirmed.gametocytes

    @property
    def parasite_seen(self) -> bool:
        return bool(self.parasites or self.parasites_outside)

    @property
    def machine_is_missing(self) -> bool:
        """Whether the decisions show that the machine passes over parasites on this film."""
        if not self.missed:
            return False
        if self.missed >= MANY_MISSED * self.parasites and (self.missed > 1 or self.parasites <= 2):
            return True
        # On a heavy infection the reader sees few of the cells that the machine passed.
        return self.confirmed.infected_cells + self.unseen.fewest > (1 + MANY_MISSED) * self.machine.infected_cells


def _is_hand_count(merged: Merged, tally: Tally) -> bool:
    """Marks on parasites alone are no count. Nor are those on cells that a machine had picked, which have a score."""
    return bool(tally.by_label[Label.RED_CELL]) and all(mark.score is None for mark in merged.mark_at.values())


def share_infected(confirmed: int, unseen: Unseen, unshown: int, unsure: int, cells: int, effect: float = 1) -> Figure:
    """The counting error and the doubt about unseen cells are independent, so they add in squares.

    Unsure cells raise the upper limit alone. With every cell seen, this is the exact (Clopper-Pearson) interval.
    Where only a sample of the blocks was analysed, its cells tell as much as `effect` times fewer would.
    """
    infected = min(confirmed + unseen.estimate, cells)
    doubtful = math.ceil(unsure * infected / confirmed) if confirmed else unsure  # in a sample, each stands for several
    share, (low, plain_high) = infected / cells, exact_interval(infected / effect, cells / effect)
    utmost = min(infected + doubtful, cells + unsure)
    centre, high = utmost / (cells + unsure), exact_interval(utmost / effect, (cells + unsure) / effect)[1]
    allowed = high + min(LEAST_ALLOWANCE * (plain_high - low), unshown / cells)
    return Figure(
        share,
        max(share - math.hypot(share - low, (unseen.estimate - unseen.fewest) / cells), 0),
        min(max(centre + math.hypot(high - centre, (unseen.most - unseen.estimate) / cells), allowed), 1),
    )
