"""How a trained model did on cells that it never saw, beside the current model: figures and charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_malaria.cells import is_infected
from napari_malaria.learning.dataset import LabelledCells
from napari_malaria.learning.figures import BLUE, GREEN, ORANGE, add_legend, save_figure, show_cell
from napari_malaria.learning.marked_fields import UNKNOWN, Checked
from napari_malaria.learning.scoring import average_precision
from napari_malaria.learning.training.settings import Training

if TYPE_CHECKING:
    from napari_malaria.learning.loop import Step


MOST_MISTAKES = 12


class Mistake(NamedTuple):
    picture: np.ndarray
    origin: str
    caption: str
    error: float


class HeldOutCalls(NamedTuple):
    """One model's verdicts on cells that it did not learn from."""

    truth: np.ndarray
    called: np.ndarray
    scores: np.ndarray
    unmarked: np.ndarray  # nobody has said what these are. They count as uninfected, as nearly all cells are
    healthy: tuple[int, int] | None = None  # false alarms on simulated healthy films, and their cells

    @classmethod
    def of(cls, found: Checked) -> HeldOutCalls:
        return cls(is_infected(found.truth), is_infected(found.cells.label), found.cells.score, found.truth == UNKNOWN)

    @classmethod
    def joined(cls, parts: Sequence[HeldOutCalls]) -> HeldOutCalls:
        truth, called, scores, unmarked = map(np.concatenate, zip(*(part[:4] for part in parts), strict=True))
        return cls(truth, called, scores, unmarked)

    def some(self, rows: np.ndarray) -> HeldOutCalls:
        return HeldOutCalls(self.truth[rows], self.called[rows], self.scores[rows], self.unmarked[rows])

    def worst_rows(self) -> np.ndarray:
        """Those that it got wrong, the surest first."""
        wrong = np.flatnonzero(self.truth != self.called)
        return wrong[np.argsort(-np.abs(self.scores - self.truth)[wrong], kind="stable")][:MOST_MISTAKES]

    def worst(self, cells: LabelledCells) -> list[Mistake]:
        """With their pictures from `cells`, which has the same rows."""
        kinds = np.select([self.truth, self.unmarked], ["Missed", "Unmarked"], "False alarm")
        errors = np.abs(self.scores - self.truth)
        return [
            Mistake(
                cells.pictures[row], str(cells.names[row]), f"{kinds[row]}\nscore {self.scores[row]:.2f}", errors[row]
            )
            for row in self.worst_rows()
        ]

    @property
    def confusion(self) -> np.ndarray:
        """Rows are the truth and columns the call: infected first, then not."""
        return np.bincount(2 * ~self.truth + ~self.called, minlength=4).reshape(2, 2)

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

    @property
    def average_precision(self) -> float:
        return average_precision(self.truth, np.where(self.scores > 0, self.scores, np.nan))

    def counts(self) -> str:
        (found, missed), (alarms, cleared) = self.confusion
        unmarked = int((self.called & self.unmarked).sum())
        text = f"found {found:,} of {found + missed:,} infected; {alarms:,} false alarms in {alarms + cleared:,}"
        text += f" ({unmarked:,} of them unmarked)" * bool(unmarked)
        return text + ("; {:,} in {:,} simulated healthy cells".format(*self.healthy) if self.healthy else "")

    def summary(self) -> str:
        return f"{self.counts()}; AP {self.average_precision:.3f}, AUC {self.auc:.3f}"

    def beats(self, other: HeldOutCalls) -> bool:
        """By McNemar's exact test, so that a cell or two is not sold as progress, and at no cost elsewhere."""
        from scipy.stats import binomtest

        ours, theirs = (calls.called == calls.truth for calls in (self, other))
        gained, lost = int((ours & ~theirs).sum()), int((theirs & ~ours).sum())
        ranks_as_well = self.average_precision >= other.average_precision - 0.02
        return gained > lost and binomtest(gained, gained + lost).pvalue <= 0.05 and ranks_as_well

    def alarms_on_healthy(self, other: HeldOutCalls) -> bool:
        """More than twice as often as the other, beyond one cell in two thousand."""
        return bool(
            self.healthy and other.healthy and self.healthy[0] > max(2 * other.healthy[0], self.healthy[1] / 2000)
        )


@dataclass(frozen=True, eq=False)
class TrainingOutcome:
    """For an autoencoder, the calls are LeNet-5's on its reconstructions."""

    settings: Training
    path: Path
    card: dict[str, str]
    history: list[Step]
    new: HeldOutCalls
    current: HeldOutCalls
    mistakes: list[Mistake]  # the new model's, the surest first
    warnings: list[str]
    threshold: HeldOutCalls | None = None  # of the default classifier with only its threshold moved

    @property
    def calls(self) -> dict[str, HeldOutCalls]:
        return {
            "Current": self.current,
            **({"Threshold moved": self.threshold} if self.threshold else {}),
            "New": self.new,
        }

    @property
    def best(self) -> Literal["new", "threshold", "current"]:
        """The smaller change, unless the larger one is shown to be better."""
        new, threshold = (
            calls is not None and calls.beats(self.current) and not calls.alarms_on_healthy(self.current)
            for calls in (self.new, self.threshold)
        )
        if self.threshold and threshold and not (new and self.new.beats(self.threshold)):
            return "threshold"
        return "new" if new else "current"

    def comparison(self) -> list[str]:
        return [f"{name}: {calls.counts()}." for name, calls in self.calls.items()]

    def verdict(self) -> str:
        if self.best == "threshold":
            return "Only the threshold needs to move: tuning adds nothing that these cells can show."
        if self.best == "new":
            return "The new model is better on cells that it did not learn from."
        if self.new.alarms_on_healthy(self.current):
            return "Keep the current model: the new one raises more false alarms on healthy blood."
        if self.current.beats(self.new):
            return "Keep the current model: it is better on these cells."
        return "These cells can't tell the models apart. Keep the current one, or mark more."


def draw_curves(axes: Axes, history: Sequence[Step]) -> None:
    steps = np.array([(step.number, step.loss) for step in history])
    averaged = np.array([part.mean(axis=0) for part in np.array_split(steps, min(max(len(steps) // 5, 1), 100))])
    axes.plot(*averaged.T, color=BLUE, label="Training")
    if checks := [(step.number, step.validation.loss) for step in history if step.validation]:
        axes.plot(*np.transpose(checks), ".-", color=ORANGE, label="Unseen cells")
    low, high = axes.get_ylim()
    axes.set(xlabel="Step", ylabel="Loss", ylim=(low, high + 0.25 * (high - low)))
    add_legend(axes, "upper right", columns=2)


def draw_roc(axes: Axes, outcome: TrainingOutcome) -> None:
    styles = {"Current": (ORANGE, "--"), "Threshold moved": (GREEN, ":"), "New": (BLUE, "-")}
    for name, calls in outcome.calls.items():
        colour, line = styles[name]
        axes.plot(*calls.roc, line, color=colour, label=f"{name}, AP {calls.average_precision:.2f}")
    axes.set_xscale("symlog", linthresh=0.001)  # a film's few false alarms would lie on the axis
    axes.xaxis.set_major_formatter(lambda share, _place: f"{100 * share:g}%")
    axes.set(xlabel="Uninfected cells called infected", ylabel="Infected found", xlim=(-0.0002, 1))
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
    worst = outcome.mistakes
    mistakes.suptitle("The new model's worst mistakes" if len(worst) else "The new model made no mistakes")
    for place, mistake in enumerate(worst, 1):
        show_cell(mistakes.add_subplot(1, MOST_MISTAKES, place), mistake.picture, mistake.caption)
    save_figure(figure, path)
