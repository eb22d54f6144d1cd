"""What a panel's votes come to: labels, disputes, progress and agreement."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.number_text import counted
from napari_malaria.review.consensus import agreed_labels, finding
from napari_malaria.review.panels.plan import Plan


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
    plan: Plan
    votes: np.ndarray  # (cell, assignment) label codes; 0 where there is no vote
    notices: tuple[str, ...] = ()

    @cached_property
    def _adjudicates(self) -> np.ndarray:
        return np.array([assignment.adjudicates for assignment in self.plan.assignments], bool)

    @cached_property
    def _first_votes(self) -> np.ndarray:
        return self.votes * ~self._adjudicates

    @cached_property
    def agreed(self) -> np.ndarray:
        """The label that the first readers agree on, or 0."""
        return agreed_labels(self._first_votes)

    @cached_property
    def disputed(self) -> np.ndarray:
        return (np.count_nonzero(self._first_votes, axis=1) >= 2) & (self.agreed == 0)

    @cached_property
    def adjudicated(self) -> np.ndarray:
        """The label that a third reader gave a disputed cell, or 0. Several third readers have to agree."""
        sure = self.votes * (self._adjudicates & (self.votes != Label.UNSURE))
        return agreed_labels(sure, fewest=1) * self.disputed

    @property
    def queued(self) -> np.ndarray:
        return self.disputed & (self.adjudicated == 0)

    @property
    def labels(self) -> np.ndarray:
        return self.agreed + self.adjudicated

    def answered(self, number: int) -> int:
        return int(np.count_nonzero(self.votes[:, number]))

    def progress(self, number: int) -> str:
        assignment = self.plan.assignments[number]
        role = " (third)" if assignment.adjudicates else ""
        return f"{assignment.reader}{role}: {self.answered(number):,} of {len(assignment.cells):,} read"

    def votes_on(self, cell: int) -> list[tuple[str, Label]]:
        cast = zip(self.plan.assignments, self.votes[cell].tolist(), strict=True)
        return [(assignment.reader, Label(vote)) for assignment, vote in cast if vote]

    def pairs(self) -> list[Pair]:
        """Every two first readers who have read a cell in common. Stages count as one label."""
        findings = finding(self._first_votes)
        pairs = []
        for one, other in combinations(np.flatnonzero(findings.any(axis=0)).tolist(), 2):
            both = findings[:, [one, other]]
            if len(both := both[both.all(axis=1)]):
                agreed = int((both[:, 0] == both[:, 1]).sum())
                shares = [np.bincount(labels, minlength=max(Label) + 1) / len(both) for labels in both.T]
                readers = self.plan.assignments[one].reader, self.plan.assignments[other].reader
                pairs.append(Pair(readers, len(both), agreed, _kappa(agreed / len(both), float(shares[0] @ shares[1]))))
        return pairs

    def kappa(self) -> float | None:
        """Fleiss's, over the cells that first readers have read at least twice."""
        findings = finding(self._first_votes)
        findings = findings[np.count_nonzero(findings, axis=1) >= 2]
        if not len(findings):
            return None
        counts = np.stack([(findings == label).sum(axis=1) for label in Label], axis=1)
        reads = counts.sum(axis=1)
        observed = ((counts * (counts - 1)).sum(axis=1) / (reads * (reads - 1))).mean()
        return _kappa(observed, ((counts.sum(axis=0) / reads.sum()) ** 2).sum())

    def summary(self) -> str:
        agreed, adjudicated, queued = map(np.count_nonzero, (self.agreed, self.adjudicated, self.queued))
        waiting = len(self.votes) - agreed - adjudicated - queued
        return (
            f"{counted(len(self.votes), 'cell')}: {agreed:,} agreed, {adjudicated:,} adjudicated, "
            f"{queued:,} waiting for a third reader, {waiting:,} not yet read twice."
        )

    def agreement(self) -> list[str]:
        pairs = self.pairs()
        return [f"Kappa, all readers: {kappa_text(self.kappa())}", *map(str, pairs)] if pairs else []


def _kappa(observed: float, by_chance: float) -> float | None:
    return float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 else None


def kappa_text(kappa: float | None) -> str:
    return "undefined" if kappa is None else f"{kappa:.2f}"
