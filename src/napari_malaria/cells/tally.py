"""Parasitaemia from labels."""

from dataclasses import dataclass

import numpy as np

from napari_malaria.cells.labels import INFECTED, RED, Label


def exact_interval(hits: float, trials: float, confidence: float = 0.95) -> tuple[float, float]:
    """The Clopper-Pearson interval of a proportion."""
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = betaincinv(hits, trials - hits + 1, tail) if hits else 0
    high = betaincinv(hits + 1, trials - hits, 1 - tail) if hits < trials else 1
    return float(low), float(high)


@dataclass(frozen=True)
class Tally:
    """How many cells bear each label."""

    by_label: dict[Label, int]

    def __post_init__(self) -> None:
        for label in Label:  # a stored tally may be older than a label
            self.by_label.setdefault(label, 0)

    @classmethod
    def of(cls, labels: np.ndarray) -> Tally:
        counts = np.bincount(labels, minlength=max(Label) + 1)
        return cls({label: int(counts[label]) for label in Label})

    @property
    def red_cells(self) -> int:
        """Infected ones included."""
        return sum(self.by_label[label] for label in RED)

    @property
    def gametocytes(self) -> int:
        return self.by_label[Label.GAMETOCYTE]

    @property
    def infected_cells(self) -> int:
        """Without gametocytes, which do not multiply and are reported apart."""
        return sum(self.by_label[label] for label in INFECTED) - self.gametocytes

    @property
    def percent(self) -> float | None:
        return 100 * self.infected_cells / self.red_cells if self.red_cells else None

    @property
    def interval_percent(self) -> tuple[float, float] | None:
        if not self.red_cells:
            return None
        low, high = exact_interval(self.infected_cells, self.red_cells)
        return 100 * low, 100 * high
