"""A random sample of the suspects, for an infection too heavy to review cell by cell."""

import hashlib
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from napari_malaria.cells import is_infected
from napari_malaria.review.merged import Merged

# A sample counts in whole batches, so that a reader can't shape it by stopping after a lucky run.
BATCH = 200


class Calls(NamedTuple):
    """What has been said of each of a slide's cells. The analysis's cells keep their order."""

    x: np.ndarray
    machine: np.ndarray  # label codes; 0 for a cell that only the reader marked
    decided: np.ndarray  # label codes; 0 for a cell that the reader has not reviewed
    counted: np.ndarray
    score: np.ndarray

    @classmethod
    def of(cls, merged: Merged) -> "Calls":
        return cls(merged.cells.x, merged.machine_label, merged.reader_label, merged.cells.counted, merged.cells.score)

    @property
    def suspects(self) -> np.ndarray:
        """The rows of the cells that the machine calls infected."""
        return np.flatnonzero(is_infected(self.machine))


class Sample(BaseModel):
    """Drawn from the suspects that were unreviewed at the time: the pool. Cells are numbered among the suspects."""

    model_config = ConfigDict(frozen=True)

    suspects_digest: str  # a sample says nothing about the suspects of another analysis
    outside_pool: tuple[NonNegativeInt, ...]
    drawn: tuple[NonNegativeInt, ...]

    def rows(self, calls: Calls) -> tuple[np.ndarray, np.ndarray] | None:
        """The pool's rows, and the sample's in the order drawn, as far as they are counted. None if it has lapsed."""
        suspects = calls.suspects
        if self.suspects_digest != _digest(calls, suspects) or max(self.drawn + self.outside_pool, default=0) >= len(
            suspects
        ):
            return None
        pool = np.delete(suspects, np.array(self.outside_pool, int))
        drawn = suspects[np.array(self.drawn, int)]
        return pool[calls.counted[pool]], drawn[calls.counted[drawn]]


def draw_sample(calls: Calls, earlier: Sample | None = None, seed: int | None = None) -> Sample | None:
    """A first batch, or `earlier` with one batch more. None when no suspect is unreviewed."""
    suspects = calls.suspects
    counted = calls.counted[suspects]
    unreviewed = counted & (calls.decided[suspects] == 0)
    if not unreviewed.any():
        return None
    if earlier is None or earlier.rows(calls) is None:
        outside = tuple(np.flatnonzero(~unreviewed).tolist())
        earlier = Sample(suspects_digest=_digest(calls, suspects), outside_pool=outside, drawn=())
    left = np.setdiff1d(np.flatnonzero(counted), earlier.outside_pool + earlier.drawn)
    wanted = BATCH - counted[np.array(earlier.drawn, int)].sum() % BATCH
    batch = np.random.default_rng(seed).permutation(left)[:wanted]
    return earlier.model_copy(update={"drawn": earlier.drawn + tuple(batch.tolist())})


def _digest(calls: Calls, suspects: np.ndarray) -> str:
    return hashlib.sha256(calls.x[suspects].astype("<f4").tobytes()).hexdigest()[:16]
