"""What a panel's votes come to: labels, disputes, progress and agreement."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from napari_malaria.cells import Label, is_infected
from napari_malaria.number_text import counted
from napari_malaria.review.consensus import agreed_labels, differ_on_stage, finding, stages_of
from napari_malaria.review.panels.plan import PanelPlan


class Pair(NamedTuple):
    readers: tuple[str, str]
    cells: int
    agreed: int
    kappa: float | None  # Cohen's; None where both gave one and the same label throughout

    def __str__(self) -> str:
        names = " and ".join(self.readers)
        return f"{names}: {kappa_text(self.kappa)} ({self.agreed:,} of {self.cells:,} alike)"


@dataclass(frozen=True, eq=False)
class Votes:
    plan: PanelPlan
    votes: np.ndarray  # (cell, assignment) label codes; 0 where there is no vote
    notices: tuple[str, ...] = ()

    @cached_property
    def _adjudicates(self) -> np.ndarray:
        return np.array([assignment.adjudicates for assignment in self.plan.assignments], bool)

    @cached_property
    def _first_votes(self) -> np.ndarray:
        return self.votes * ~self._adjudicates

    @cached_property
    def unanimous(self) -> np.ndarray:
        """As much as the first readers agree on, or 0. Where they differ on the stage, that is `INFECTED`."""
        return agreed_labels(self._first_votes)

    @cached_property
    def stage_disputed(self) -> np.ndarray:
        return differ_on_stage(self._first_votes)

    @cached_property
    def disputed(self) -> np.ndarray:
        return ((np.count_nonzero(self._first_votes, axis=1) >= 2) & (self.unanimous == 0)) | self.stage_disputed

    @cached_property
    def adjudicated(self) -> np.ndarray:
        """The label that a third reader gave a disputed cell, or 0. Several third readers have to agree."""
        sure = self.votes * (self._adjudicates & (self.votes != Label.UNSURE))
        given = agreed_labels(sure, fewest=1) * self.disputed
        # Asked for a stage, one reader does not overrule two who saw a parasite.
        return np.where(self.stage_disputed & (given > 0) & ~is_infected(given), self.unanimous, given)

    @property
    def queued(self) -> np.ndarray:
        return self.disputed & (self.adjudicated == 0)

    @property
    def labels(self) -> np.ndarray:
        return np.where(self.adjudicated > 0, self.adjudicated, self.unanimous)

    def answered(self, number: int) -> int:
        return int(np.count_nonzero(self.votes[:, number]))

    def progress(self, number: int) -> str:
        assignment = self.plan.assignments[number]
        role = " (third)" if assignment.adjudicates else ""
        return f"{assignment.reader}{role}: {self.answered(number):,} of {len(assignment.cells):,} read"

    def votes_on(self, cell: int) -> list[tuple[str, Label]]:
        cast = zip(self.plan.assignments, self.votes[cell].tolist(), strict=True)
        return [(assignment.reader, Label(vote)) for assignment, vote in cast if vote]

    def pairs(self, *, stages: bool = False) -> list[Pair]:
        """Every two first readers who have read a cell in common: on what it is, or on the stages that both gave."""
        votes, pairs = self._compared(stages), []
        for one, other in combinations(np.flatnonzero(votes.any(axis=0)).tolist(), 2):
            both = votes[:, [one, other]]
            if len(both := both[both.all(axis=1)]):
                readers = self.plan.assignments[one].reader, self.plan.assignments[other].reader
                pairs.append(pair_of(readers, both))
        return pairs

    def kappa(self, *, stages: bool = False) -> float | None:
        """Fleiss's, over the cells that first readers have read, or have given a stage, at least twice."""
        votes = self._compared(stages)
        votes = votes[np.count_nonzero(votes, axis=1) >= 2]
        if not len(votes):
            return None
        counts = np.stack([(votes == label).sum(axis=1) for label in Label], axis=1)
        reads = counts.sum(axis=1)
        observed = ((counts * (counts - 1)).sum(axis=1) / (reads * (reads - 1))).mean()
        return _kappa(observed, ((counts.sum(axis=0) / reads.sum()) ** 2).sum())

    def summary(self) -> str:
        agreed = np.count_nonzero(self.unanimous * ~self.disputed)
        adjudicated, queued, on_stage = map(
            np.count_nonzero, (self.adjudicated, self.queued, self.queued & self.stage_disputed)
        )
        waiting, why = len(self.votes) - agreed - adjudicated - queued, f" ({on_stage:,} over the stage)"
        return (
            f"{counted(len(self.votes), 'cell')}: {agreed:,} agreed, {adjudicated:,} adjudicated, "
            f"{queued:,} waiting for a third reader{why if on_stage else ''}, {waiting:,} not yet read twice."
        )

    def agreement(self) -> list[str]:
        lines = []
        for stages, title in (False, "Kappa on what the cell is"), (True, "Kappa on the stage"):
            if pairs := self.pairs(stages=stages):
                lines += [f"{title}, all readers: {kappa_text(self.kappa(stages=stages))}"]
                lines += [f"    {pair}" for pair in pairs]
        return lines

    def _compared(self, stages: bool) -> np.ndarray:
        return (stages_of if stages else finding)(self._first_votes)


def pair_of(readers: tuple[str, str], votes: np.ndarray) -> Pair:
    """From the (cell, reader) votes on the cells that both have read."""
    agreed = int((votes[:, 0] == votes[:, 1]).sum())
    shares = [np.bincount(labels, minlength=max(Label) + 1) / len(votes) for labels in votes.T]
    return Pair(readers, len(votes), agreed, _kappa(agreed / len(votes), float(shares[0] @ shares[1])))


def _kappa(observed: float, by_chance: float) -> float | None:
    return float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 else None


def kappa_text(kappa: float | None) -> str:
    return "undefined" if kappa is None else f"{kappa:.2f}"
