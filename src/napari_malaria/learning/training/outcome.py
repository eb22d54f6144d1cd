"""How a trained model did on cells that it never saw, beside the current model."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_malaria.learning.dataset import LabelledCells
from napari_malaria.learning.training.settings import Training

if TYPE_CHECKING:  # the dock opens without torch
    from napari_malaria.learning.loop import Step


class Calls(NamedTuple):
    """One model's verdicts on the held-out cells."""

    truth: np.ndarray
    called: np.ndarray
    scores: np.ndarray

    @property
    def confusion(self) -> np.ndarray:
        """Rows are the truth and columns the call: infected first, then not."""
        return np.bincount(2 * ~self.truth + ~self.called, minlength=4).reshape(2, 2)

    @property
    def mistakes(self) -> int:
        return int((self.truth != self.called).sum())

    @property
    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """The false and the true positive rate at every threshold. Equal scores make one step."""
        order = np.argsort(-self.scores, kind="stable")
        ends = np.append(np.flatnonzero(np.diff(self.scores[order])), len(order) - 1)
        false, true = (np.append(0, np.cumsum(kind[order])[ends]) / kind.sum() for kind in (~self.truth, self.truth))
        return false, true

    @property
    def auc(self) -> float:
        false, true = self.roc
        return float(np.trapezoid(true, false))

    def summary(self) -> str:
        (found, missed), (alarms, cleared) = self.confusion
        counts = f"found {found} of {found + missed} infected, {alarms} false alarms in {alarms + cleared}"
        return f"{counts}, AUC {self.auc:.3f}"


@dataclass(frozen=True, eq=False)
class Outcome:
    """For an autoencoder, the calls are the red-channel LeNet-5's on its reconstructions."""

    settings: Training
    path: Path
    card: dict[str, str]
    history: list["Step"]
    held_out: LabelledCells
    new: Calls
    current: Calls
    warnings: list[str]

    def worst_mistakes(self, count: int = 12) -> np.ndarray:
        """Rows of `held_out` that the new model got wrong, the surest first."""
        wrong = np.flatnonzero(self.new.truth != self.new.called)
        return wrong[np.argsort(-np.abs(self.new.scores - self.new.truth)[wrong], kind="stable")][:count]

    def mistake(self, row: int) -> str:
        return f"{'Missed' if self.new.truth[row] else 'False alarm'}\nscore {self.new.scores[row]:.2f}"

    def verdict(self) -> str:
        """By McNemar's exact test, so that a difference of a cell or two is not sold as progress."""
        from scipy.stats import binomtest

        new, current = (calls.called == calls.truth for calls in (self.new, self.current))
        gained, lost = int((new & ~current).sum()), int((current & ~new).sum())
        counts = (
            f"Wrong on {self.new.mistakes} of {len(new)} held-out cells; the current model on {self.current.mistakes}."
        )
        if gained == lost or binomtest(gained, gained + lost).pvalue > 0.05:
            return f"{counts} These cells can't tell the two apart."
        return f"{counts} The {'new' if gained > lost else 'current'} one is better on them."
