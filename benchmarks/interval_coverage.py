"""How often the reader's 95% interval holds the truth, with good rankings and bad, and how much review it takes."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import Row
from napari_malaria.cases.counts import share_infected
from napari_malaria.cells import Cells, exact_interval
from napari_malaria.review.queue import Queue, Ranking

PATIENTS = 60
LEVELS = {0.01: 100_000, 0.1: 20_000, 1: 5_000, 5: 5_000, 30: 20_000}  # percent, and the red cells on the film
Scores = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def separated(by: float, missed: float = 0) -> Scores:
    """Parasites score so many standard deviations above clean cells, but for a share that scores as clean cells do."""

    def scores(infected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        seen = infected & (rng.random(len(infected)) >= missed)
        return 1 / (1 + np.exp(-3 * (rng.normal(size=len(infected)) + by * seen - 3.5)))

    return scores


GOOD = separated(5, missed=0.02)
RANKINGS: dict[str, Scores] = {
    "good": GOOD,
    "fair": separated(3),
    "poor": separated(2),
    "a fifth unseen": separated(5, missed=0.2),
    "shuffled": lambda infected, rng: rng.permutation(GOOD(infected, rng)),
    "reversed": lambda infected, rng: 1 - GOOD(infected, rng),
    "half unseen": separated(5, missed=0.5),
    "blind": separated(0),
}


class Reviews(NamedTuple):
    covered: float  # the share of intervals that held the patient's true parasitaemia
    decisions: float  # the median
    ratio: float  # the median of the reader's figure over the film's own
    width: float  # the median, over that of the plain counting interval


def simulate(scores: Scores, percent: float, cells: int, patients: int, seed: int = 0) -> Reviews:
    """A faultless reader decides what the queue asks for, and nothing else."""
    rng, results = np.random.default_rng(seed), []
    for _ in range(patients):
        infected, decided = rng.random(cells) < percent / 100, np.zeros(cells, bool)
        ranking = Ranking(Cells.at(*rng.random((2, cells)), 1, score=scores(infected, rng)), np.arange(cells))
        while not (queue := Queue(ranking, decided, infected & decided, infected & decided)).can_stop:
            decided[queue.next()] = True
        share, low, high = share_infected(int(infected[decided].sum()), queue.unseen, queue.unshown, 0, cells)
        plain = np.ptp(exact_interval(round(share * cells), cells))
        ratio = share / infected.mean() if infected.any() else 1
        results.append((low <= percent / 100 <= high, decided.sum(), ratio, (high - low) / plain))
    table = np.array(results)
    return Reviews(table[:, 0].mean(), *np.median(table[:, 1:], axis=0))


def run(scratch: Path) -> list[Row]:
    rows = []
    for seed, (name, scores) in enumerate(RANKINGS.items()):
        for percent, cells in LEVELS.items():
            covered, decisions, ratio, width = simulate(scores, percent, cells, PATIENTS, seed)
            found = (
                f"{covered:.0%} held; {decisions:.0f} decisions; {ratio:.2f} of the truth; {width:.1f} times as wide"
            )
            rows.append(Row(f"Ranking {name}, {percent}% of {cells:,} cells", found))
    return rows
