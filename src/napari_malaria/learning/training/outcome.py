"""How a trained model did on cells that it never saw, beside the current model: figures and charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_malaria.learning.dataset import LabelledCells
from napari_malaria.learning.figures import BLUE, ORANGE, add_legend, save_figure, show_cell
from napari_malaria.learning.training.settings import Training

if TYPE_CHECKING:
    from napari_malaria.learning.loop import Step


class HeldOutCalls(NamedTuple):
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
class TrainingOutcome:
    """For an autoencoder, the calls are the red-channel LeNet-5's on its reconstructions."""

    settings: Training
    path: Path
    card: dict[str, str]
    history: list["Step"]
    held_out: LabelledCells
    new: HeldOutCalls
    current: HeldOutCalls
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


def draw_curves(axes: Axes, history: Sequence["Step"]) -> None:
    steps = np.array([(step.number, step.loss) for step in history])
    averaged = np.array([part.mean(axis=0) for part in np.array_split(steps, min(max(len(steps) // 5, 1), 100))])
    axes.plot(*averaged.T, color=BLUE, label="Training")
    if checks := [(step.number, step.validation.loss) for step in history if step.validation]:
        axes.plot(*np.transpose(checks), ".-", color=ORANGE, label="Unseen cells")
    low, high = axes.get_ylim()
    axes.set(xlabel="Step", ylabel="Loss", ylim=(low, high + 0.25 * (high - low)))
    add_legend(axes, "upper right", columns=2)


def draw_roc(axes: Axes, outcome: TrainingOutcome) -> None:
    for name, calls, colour, line in ("New", outcome.new, BLUE, "-"), ("Current", outcome.current, ORANGE, "--"):
        axes.plot(*calls.roc, line, color=colour, label=f"{name}, AUC {calls.auc:.3f}")
    axes.set(xlabel="Share of uninfected cells called infected", ylabel="Infected found")
    add_legend(axes, "lower right")


def draw_confusion(axes: Axes, calls: HeldOutCalls, title: str) -> None:
    counts = calls.confusion
    shares = counts / counts.sum(axis=1, keepdims=True)
    tints = np.where(np.eye(2)[..., None], (0.24, 0.6, 0.82), (0.88, 0.42, 0.11))
    axes.imshow(1 - (1 - tints) * (0.15 + 0.6 * shares[..., None]), aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, f"{count:,}", ha="center", va="center", color="black", size=12, weight="bold")
    axes.set_xticks([0, 1], ["Infected", "Not"])
    axes.set_yticks([0, 1], ["Infected", "Not"], rotation=90, va="center")
    axes.set(xlabel=f"{title} model's call", ylabel="Label")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def save_report(outcome: TrainingOutcome, path: Path) -> None:
    """All three charts and the worst mistakes, as one picture."""
    figure = Figure((12, 5.2), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=(2.1, 1))
    charts, mistakes = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    charts.suptitle(outcome.verdict())
    curves, roc, new, current = charts.subplots(1, 4, width_ratios=(1.4, 1.4, 1, 1))
    draw_curves(curves, outcome.history)
    draw_roc(roc, outcome)
    draw_confusion(new, outcome.new, "New")
    draw_confusion(current, outcome.current, "Current")
    worst = outcome.worst_mistakes()
    mistakes.suptitle("The new model's worst mistakes" if len(worst) else "The new model made no mistakes")
    for place, row in enumerate(worst, 1):
        show_cell(mistakes.add_subplot(1, 12, place), outcome.held_out.pictures[row], outcome.mistake(row))
    save_figure(figure, path)
