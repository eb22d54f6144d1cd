"""The review queue: which cells come next, and whether review can stop.

It follows from the ranking and the decisions alone, so nothing is stored, and window, commands and Python agree.
The machine's threshold has no part in it.
"""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from napari_malaria.cells import Cells, exact_interval
from napari_malaria.review.unseen import Bands, Unseen, estimate_unseen

PAGE = 50
TOP, TOP_BAND, GROWTH = 200, 10, 1.25  # the top of the ranking is read in order; below it, each band is so much larger
BOTTOM = (256, 64, 16, 4)  # bands of their own: a method may give its lowest score to what it could not judge
DRY_RUN = 30  # cells with no parasite that end the reading in order
PLENTY = 100  # parasites that end it too, to see whether there are too many to read
PROBES = 40  # cells at random from all the rest of the ranking
WITHOUT_PARASITE = 150  # decisions on a film that shows none
RICH = 0.1  # a band with this share of parasites is read whole,
READABLE, WIDEST_READ = 400, 100  # unless the film has more parasites than this, or the band more cells
SOME_DOUBT, MUCH_DOUBT = 0.35, 0.6  # the limits of the unseen parasites, over the count: review then goes on longer
A_PARASITE, USUAL_MOST, MOST = 1.4, 700, 1200  # decisions


class Ranking:
    """Some of a table's cells by falling score, in bands. A band's cells are sampled in a fixed random order."""

    def __init__(self, cells: Cells, rows: np.ndarray) -> None:
        self.score = np.nan_to_num(cells.score).clip(0, 1)
        lots = _lots(cells)
        # Such floats sort as their bits. Equal scores go by lot, so that no corner of the slide comes first.
        ranked = rows[np.argsort((~self.score[rows].view(np.uint32) & 0x7FFFFFFF).astype(np.uint64) << 32 | lots[rows])]
        edges = _edges(len(ranked))
        self.size = np.diff(edges).astype(int)
        self.band_of = np.full(len(cells), -1, np.int8)
        self.band_of[ranked] = np.repeat(np.arange(len(self.size), dtype=np.int8), self.size)
        self.in_turn = [
            ranked[start:stop] if start < TOP else _by_lot(ranked[start:stop], lots) for start, stop in pairwise(edges)
        ]
        self.total_score = float(self.score[rows].sum())
        self.is_level = len(ranked) > TOP and self.score[ranked[0]] == self.score[ranked[TOP]]


def _edges(cells: int) -> list[int]:
    bottom = [cells - last for last in BOTTOM if cells - last >= TOP + 4 * last]
    edges, end = [0], min(bottom, default=cells)
    while edges[-1] < end:
        edges.append(min(edges[-1] + TOP_BAND if edges[-1] < TOP else round(edges[-1] * GROWTH), end))
    return sorted({*edges, *bottom, cells})


def _lots(cells: Cells) -> np.ndarray:
    """A random number for each cell. It comes from the cell's place, so a sample outlasts a new region or block."""
    lots = cells.x.view(np.uint32).astype(np.uint64) << 32 | cells.y.view(np.uint32)
    lots += cells.image.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        lots = (lots ^ lots >> 31) * np.uint64(factor)
    return (lots >> 32).astype(np.uint32)


def at_random(cells: Cells, rows: np.ndarray, count: int) -> np.ndarray:
    """So many of those rows, and the same ones each time."""
    return _by_lot(rows, _lots(cells))[:count]


def _by_lot(rows: np.ndarray, lots: np.ndarray) -> np.ndarray:
    if len(rows) > MOST:
        rows = rows[np.argpartition(lots[rows], MOST)[:MOST]]
    return rows[np.argsort(lots[rows], kind="stable")]


class Queue:
    """The review at one moment. The three masks are over the table's rows; `counted` parasites enter the figure."""

    def __init__(
        self, ranking: Ranking, decided: np.ndarray, parasite: np.ndarray, counted: np.ndarray, most: int = MOST
    ) -> None:
        self._ranking, self._most = ranking, most
        # A band's sample ends at its first undecided cell, since a skipped cell may be a hard one.
        self._waiting = [rows[~decided[rows]] for rows in ranking.in_turn]
        samples = [rows[: _leading(decided[rows])] for rows in ranking.in_turn]
        sample = np.concatenate([np.empty(0, int), *samples])
        known = np.flatnonzero(decided[: len(ranking.band_of)])

        def by_band(rows: np.ndarray) -> np.ndarray:
            return np.bincount(ranking.band_of[rows] + 1, minlength=len(ranking.size) + 1)[1:]

        columns = sample, sample[parasite[sample]], sample[counted[sample]], known, known[counted[known]]
        self._bands = Bands(ranking.size, *map(by_band, columns))
        self._promised = float(ranking.score[sample].sum())
        self._found = int(by_band(known[parasite[known]]).sum())
        self.seen = int(self._bands.decided.sum())
        self.unshown = int(ranking.size.sum()) - self.seen

    @property
    def can_stop(self) -> bool:
        return not self._wanted.any()

    def next(self, most: int = PAGE) -> np.ndarray:
        """The rows to decide next; none once review can stop."""
        wanted = [rows[:count] for rows, count in zip(self._waiting, self._wanted, strict=True)]
        return np.concatenate([np.empty(0, int), *wanted])[:most]

    @property
    def left(self) -> int:
        """About how many decisions remain."""
        if self.can_stop:
            return 0
        expected = self.unseen.estimate if self.has_estimate else self._ranking.total_score - self._promised
        goal = _usual_decisions(self._bands.counted.sum() + max(expected, 0))
        if self.has_estimate and self._sampled >= goal:
            goal = USUAL_MOST if self._sampled < USUAL_MOST else MOST
        return min(max(min(goal, self._most) - self._sampled, int(self._wanted.sum())), self.unshown)

    @property
    def has_estimate(self) -> bool:
        """Whether the reader has seen cells from all of the ranking."""
        return not self._first_pass.any()

    @property
    def in_order(self) -> bool:
        """Whether the next cells are the most suspicious ones that are left."""
        return bool(self._first_pass[: self._below_top.start].any())

    @cached_property
    def unseen(self) -> Unseen:
        if not self.unshown:
            return Unseen()
        if not self.has_estimate:
            return Unseen(0, 0, self.unshown)
        unseen = self._fitted[0] if self._found else Unseen()
        if not self._bands.counted.any():  # no parasitaemia on the strength of gametocytes alone
            unseen = Unseen(0, 0, unseen.most)
        if self._ranking.is_level or (self._promised >= 3 and self._found < self._promised / 5):
            # Scores that prove so wrong may have put real parasites anywhere.
            by_probes = self.unshown * exact_interval(0, max(int(self._bands.sampled[self._below_top].sum()), 1))[1]
            most = by_probes if self._ranking.is_level else min(by_probes, 2 * self._ranking.total_score)
            return unseen._replace(most=max(unseen.most, math.ceil(most)))
        return unseen

    @cached_property
    def _fitted(self) -> tuple[Unseen, np.ndarray]:
        return estimate_unseen(self._bands)

    @property
    def _sampled(self) -> int:
        return int(self._bands.sampled.sum())

    @cached_property
    def _below_top(self) -> slice:
        """The bands after those that are read in order, which goes on while parasites keep turning up."""
        hits = self._bands.hits[: TOP // TOP_BAND]
        for bands in range(1, len(hits) + 1):
            found, dry = hits[:bands].sum(), not hits[max(bands - DRY_RUN // TOP_BAND, 0) : bands].any()
            read = bands * TOP_BAND
            if found:
                ends = (
                    found >= PLENTY
                    or (dry and read >= 2 * DRY_RUN)
                    or read + TOP_BAND + PROBES > _usual_decisions(found)
                )
            else:
                ends = read >= WITHOUT_PARASITE - PROBES
            if ends:
                return slice(bands, None)
        return slice(len(hits), None)

    @cached_property
    def _first_pass(self) -> np.ndarray:
        """How many cells each band still owes to the reading in order, or else to the probes."""
        bands, below = self._bands, self._below_top
        goal = bands.size.copy()
        goal[below] = 0
        if (bands.sampled >= goal).all() and (size := bands.size[below]).any():
            start = np.zeros_like(size)
            start[-len(BOTTOM) :] = start[TOP // TOP_BAND - below.start :: 2] = 1  # no stretch goes unprobed
            goal[below] = _shared_out(PROBES - start.sum(), np.sqrt(size) + size / np.sqrt(size.max()), start, size)
        return self._owed(goal)

    @cached_property
    def _wanted(self) -> np.ndarray:
        bands = self._bands
        if not self.has_estimate or not self._found or not self.unshown:
            return self._first_pass
        (fewest, estimate, most), shares = self._fitted
        rich = (shares >= RICH) & (bands.size <= WIDEST_READ)
        affordable = self._most == MOST or self._sampled + (bands.size - bands.decided)[rich].sum() <= self._most
        if rich.any() and affordable and self._found + shares @ (bands.size - bands.decided) <= READABLE:
            return self._owed(np.where(np.cumsum(rich) == 1, bands.size * rich, 0))
        counted = int(bands.counted.sum()) + estimate
        doubt = (most - fewest) / (counted + 1) if most - fewest > 4.5 * math.sqrt(counted + 1) else 0
        goal = MOST if doubt > MUCH_DOUBT else USUAL_MOST if doubt > SOME_DOUBT else _usual_decisions(counted)
        goal = min(goal, self._most)
        # Where parasites are common, a decision both tells more and confirms more.
        worth = bands.size * shares**0.7 * np.sqrt(1 - 0.8 * shares)
        room = bands.sampled + [len(rows) for rows in self._waiting]
        step = PAGE if self._sampled >= USUAL_MOST // 2 else PAGE // 3
        return _shared_out(min(goal - self._sampled, step), worth, bands.sampled, room) - bands.sampled

    def _owed(self, goal: np.ndarray) -> np.ndarray:
        """The undecided cells among the first so many of each band."""
        turns = zip(self._ranking.in_turn, self._waiting, goal, self._bands.sampled, strict=True)
        return np.array(
            [np.isin(rows[:n], waiting[:n]).sum() if n > had else 0 for rows, waiting, n, had in turns], int
        )


def _usual_decisions(parasites: float) -> int:
    """What a review takes where the ranking is good: the parasites, and enough clean cells to show that it is."""
    return min(WITHOUT_PARASITE - 10 + int(A_PARASITE * parasites), USUAL_MOST)


def _leading(flags: np.ndarray) -> int:
    return len(flags) if flags.all() else int(flags.argmin())


def _shared_out(more: int, worth: np.ndarray, had: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Each band's sample after `more` cells have gone, one by one, to the band that has fewest for its worth."""
    sample = had.copy()
    for _ in range(min(more, int((room - had).sum()))):
        sample[np.where(sample < room, worth / (sample + 0.5), -1).argmax()] += 1
    return sample
