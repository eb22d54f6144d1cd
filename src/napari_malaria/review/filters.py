"""Which cells a reader is shown, and in what order."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from napari_malaria.cells import Label, is_infected
from napari_malaria.review.merged import Merged


class Status(Enum):
    ANY = "Any status"
    UNREVIEWED = "Not reviewed"
    REVIEWED = "Reviewed"
    CORRECTED = "Corrected or added"
    NOTED = "With a note"
    LEFT_OUT = "Left out of the count"


@dataclass(frozen=True)
class Filter:
    labels: tuple[Label, ...] = tuple(Label)
    status: Status = Status.ANY
    lowest_score: float = 0
    highest_score: float = 1

    def passes(self, merged: Merged) -> np.ndarray:
        cells = merged.cells
        passing = np.logical_or.reduce([cells.label == label for label in self.labels])
        if self.lowest_score > 0:
            passing &= cells.score >= np.float32(self.lowest_score)
        if self.highest_score < 1:
            passing &= cells.score <= np.float32(self.highest_score)
        match self.status:
            case Status.UNREVIEWED:
                return passing & cells.counted & ~merged.reviewed
            case Status.REVIEWED:
                return passing & merged.reviewed
            case Status.CORRECTED:
                return passing & (cells.label != merged.machine_label)
            case Status.NOTED:
                noted = np.zeros(len(cells), bool)
                noted[[row for row, mark in merged.mark_at.items() if mark.note]] = True
                return passing & noted
            case Status.LEFT_OUT:
                return passing & ~cells.counted
        return passing & (cells.counted | merged.reviewed)


def guided_rows(merged: Merged) -> np.ndarray:
    """What a guided review shows: the reader's decisions, from the highest score down, and then the queue's cells."""
    decided = np.flatnonzero(merged.reviewed)
    decided = decided[np.argsort(-np.nan_to_num(merged.cells.score[decided], nan=2), kind="stable")]
    return np.concatenate([decided, merged.next(None)])


class GalleryOrder:
    """The reader's added cells, then the machine's infected calls, then the rest; each from the highest score down."""

    def __init__(self, merged: Merged) -> None:
        self._merged, found = merged, merged.found
        suspicion = np.nan_to_num(found.score).clip(0, 1).view(np.uint32) & 0x3FFFFFFF  # such floats sort as their bits
        suspicion |= is_infected(found.label).astype(np.uint32) << 30
        # Sorting rank and row as one number is several times quicker than an argsort, and keeps ties in row order.
        keys = (~suspicion).astype(np.uint64) << 32 | np.arange(len(found), dtype=np.uint64)
        keys.sort()
        self._found = keys.astype(np.uint32).astype(np.intp)

    def rows(self, wanted: Filter) -> np.ndarray:
        passing = wanted.passes(self._merged)
        added = len(self._found) + np.flatnonzero(passing[len(self._found) :])
        added = added[np.argsort(~is_infected(self._merged.cells.label[added]), kind="stable")]
        return np.concatenate([added, self._found[passing[self._found]]])
