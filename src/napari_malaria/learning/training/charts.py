"""A training's curves, ROC and confusion matrices, drawn on any matplotlib axes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_malaria.learning.figures import BLUE, ORANGE, add_legend, save_figure, show_cell
from napari_malaria.learning.training.outcome import Calls, Outcome

if TYPE_CHECKING:  # the dock opens without torch
    from napari_malaria.learning.loop import Step


def draw_curves(axes: Axes, history: Sequence["Step"]) -> None:
    steps = np.array([(step.number, step.loss) for step in history])
    averaged = np.array([part.mean(axis=0) for part in np.array_split(steps, min(max(len(steps) // 5, 1), 100))])
    axes.plot(*averaged.T, color=BLUE, label="Training")
    if checks := [(step.number, step.validation.loss) for step in history if step.validation]:
        axes.plot(*np.transpose(checks), ".-", color=ORANGE, label="Unseen cells")
    low, high = axes.get_ylim()
    axes.set(xlabel="Step", ylabel="Loss", ylim=(low, high + 0.25 * (high - low)))
    add_legend(axes, "upper right", columns=2)


def draw_roc(axes: Axes, outcome: Outcome) -> None:
    for name, calls, colour, line in ("New", outcome.new, BLUE, "-"), ("Current", outcome.current, ORANGE, "--"):
        axes.plot(*calls.roc, line, color=colour, label=f"{name}, AUC {calls.auc:.3f}")
    axes.set(xlabel="Share of uninfected cells called infected", ylabel="Infected found")
    add_legend(axes, "lower right")


def draw_confusion(axes: Axes, calls: Calls, title: str) -> None:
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


def save_report(outcome: Outcome, path: Path) -> None:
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
