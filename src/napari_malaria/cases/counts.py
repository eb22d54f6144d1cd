"""The count: the machine's figure, the reader's, and how far the reader's could still move."""

import hashlib
import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from napari_malaria.cells import Label, Tally, exact_interval, is_infected
from napari_malaria.review.merged import Merged

TAIL = 0.025
# A sample counts in whole batches, so that a reader can't shape it by stopping after a lucky run.
BATCH = 200
NEAR_MISS = 0.2  # a score from which a cell that the machine passed is worth a look
Percent = Annotated[float, Field(ge=0, allow_inf_nan=False)]  # checked when a signed report is read


@lru_cache(maxsize=256)
def pool_limits(hits: int, drawn: int, pool: int) -> tuple[int, int]:
    """Exact limits for the hits in a whole `pool`, when a sample `drawn` from it without replacement held `hits`."""
    from scipy.special import gammaln

    def log_choose(n: int, k: np.ndarray | int) -> np.ndarray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    def chance(in_pool: int, outcomes: np.ndarray) -> float:  # scipy.stats has this, but takes a second to import
        ways = log_choose(in_pool, outcomes) + log_choose(pool - in_pool, drawn - outcomes)
        return float(np.exp(ways - log_choose(pool, drawn)).sum())

    possible = range(hits, pool - (drawn - hits) + 1)
    first = bisect_left(possible, True, key=lambda in_pool: chance(in_pool, np.arange(hits, drawn + 1)) > TAIL)
    past = bisect_left(possible, True, key=lambda in_pool: chance(in_pool, np.arange(hits + 1)) <= TAIL)
    return possible[first], possible[past - 1]


def sampled_interval(fewest: float, estimate: float, most: float, cells: int) -> tuple[float, float]:
    """The interval of a proportion whose numerator is itself an `estimate`, with 95% limits `fewest` and `most`.

    The two errors are independent, so their distances add in squares. With no doubt left, this is the exact interval.
    """
    share = estimate / cells
    low = exact_interval(math.floor(estimate), cells)[0]
    high = exact_interval(math.ceil(estimate), cells)[1]
    return (
        max(share - math.hypot(share - low, share - fewest / cells), 0),
        min(share + math.hypot(high - share, most / cells - share), 1),
    )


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


class Figure(NamedTuple):
    """A parasitaemia and its 95% interval, in percent."""

    percent: Percent
    low: Percent
    high: Percent

    def per_microlitre(self, red_cells_per_microlitre: float) -> tuple[float, float, float]:
        scale = red_cells_per_microlitre / 100
        return self.percent * scale, self.low * scale, self.high * scale


class Span(NamedTuple):
    """The infected cells that a full review would confirm: limits that are certain, or a sample's 95% limits."""

    fewest: float
    estimate: float
    most: float


@dataclass(frozen=True)
class Sampled:
    pool: int
    checked: int
    infected: int


@dataclass(frozen=True)
class Count:
    """Everything is over the counted cells, except `parasites_outside`."""

    red_cells: int  # after the reader's corrections
    machine: Tally
    confirmed: Tally  # the reader's own decisions
    unreviewed: int  # suspects
    parasites_outside: int  # confirmed in areas that are left out of the count
    span: Span
    figure: Figure | None  # the reader's; None without red cells to count against
    sampled: Sampled | None = None  # when the figure rests on a sample
    sample_left: int = 0  # drawn, and still to be reviewed
    near_misses: int = 0  # unreviewed

    @property
    def machine_figure(self) -> Figure | None:
        percent, interval = self.machine.percent, self.machine.interval_percent
        return None if percent is None or interval is None else Figure(percent, *interval)

    @property
    def unsure(self) -> int:
        return self.confirmed.by_label[Label.UNSURE]

    @property
    def parasite_seen(self) -> bool:
        return bool(self.confirmed.infected_cells or self.confirmed.gametocytes or self.parasites_outside)

    @property
    def is_minimum(self) -> bool:
        """Unreviewed suspects can only add to the figure."""
        return bool(self.unreviewed) and self.sampled is None


def count_calls(calls: Calls, sample: Sample | None = None) -> Count:
    """Only what the reader confirmed, or what their random sample implies, enters the reader's figure.

    Unsure cells, and unreviewed suspects that no sample speaks for, raise the upper limit alone.
    """
    reviewed = calls.decided > 0
    counted = Tally.of(np.where(reviewed, calls.decided, calls.machine)[calls.counted])
    confirmed = Tally.of(calls.decided[reviewed & calls.counted])
    waiting = is_infected(calls.machine) & ~reviewed & calls.counted
    infected = is_infected(calls.decided) & (calls.decided != Label.GAMETOCYTE) & calls.counted
    unsure = (calls.decided == Label.UNSURE) & calls.counted

    no_rows = np.empty(0, int)
    pool, drawn = (sample and sample.rows(calls)) or (no_rows, no_rows)
    checked = drawn[: _whole_batches(reviewed[drawn])]
    if not len(checked) or reviewed[pool].all():
        pool = checked = no_rows
    open_in_pool = int(waiting[pool].sum())
    unsampled = int(waiting.sum()) - open_in_pool

    def span_of(hit: np.ndarray) -> Span:
        known = int(np.count_nonzero(hit))
        if not len(pool):
            return Span(known, known, known)
        hits = int(hit[checked].sum())
        fewest, most = pool_limits(hits, len(checked), len(pool))
        # Cells reviewed since, outside the sample, were not picked at random: they only bound the estimate.
        unseen = np.array([fewest, hits * len(pool) / len(checked), most]) - hit[pool].sum()
        return Span(*(known + unseen.clip(0, open_in_pool)).tolist())

    span = span_of(infected)
    figure = None
    # Marks on parasites alone are no count: they would read as 100%.
    if counted.by_label[Label.RED_CELL] or (counted.red_cells and calls.machine[calls.counted].any()):
        utmost = Span(*(cells + unsampled for cells in span_of(infected | unsure)))
        low = sampled_interval(*span, counted.red_cells)[0]
        high = sampled_interval(*utmost, counted.red_cells + counted.by_label[Label.UNSURE])[1]
        figure = Figure(100 * span.estimate / counted.red_cells, 100 * low, 100 * high)
    return Count(
        red_cells=counted.red_cells,
        machine=Tally.of(calls.machine[calls.counted]),
        confirmed=confirmed,
        unreviewed=open_in_pool + unsampled,
        parasites_outside=int(np.count_nonzero(is_infected(calls.decided) & ~calls.counted)),
        span=span._replace(most=span.most + unsampled),
        figure=figure,
        sampled=Sampled(len(pool), len(checked), int(infected[checked].sum())) if len(pool) else None,
        sample_left=int(np.count_nonzero(~reviewed[drawn])),
        near_misses=int(np.count_nonzero((calls.score >= NEAR_MISS) & calls.counted & ~reviewed & ~waiting)),
    )


def _whole_batches(reviewed: np.ndarray) -> int:
    """How much of a sample can be used: a skipped cell may be a hard one, so nothing after it counts."""
    unbroken = len(reviewed) if reviewed.all() else int(reviewed.argmin())
    batches = unbroken // BATCH * BATCH
    # A region drawn afterwards may have shortened the last batch.
    return unbroken if unbroken == len(reviewed) >= BATCH // 2 else batches
