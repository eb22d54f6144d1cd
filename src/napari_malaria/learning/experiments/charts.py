"""The paper's Figures 8 and 9, and the augmentations side by side. Bands and bars span the seeds."""

from pathlib import Path
from typing import get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_malaria.learning.augmentation.mixing import Augmentation
from napari_malaria.learning.experiments.results import Experiment, Results
from napari_malaria.learning.figures import BLUE, GREEN, INK, ORANGE, add_legend, save_figure
from napari_malaria.learning.markdown import markdown_table

TITLES: dict[Experiment, str] = {
    "figure 8": "Trained on interpolated cells, tested on real ones",
    "figure 9": "Trained on real cells, tested on interpolated ones",
    "choice": "Trained on real cells and their augmentation",
}


def draw(axes: Axes, results: Results, experiment: Experiment) -> None:
    if experiment == "choice":
        _draw_choice(axes, results)
        return
    for domain, colour, marker in ("spatial", BLUE, "o"), ("feature", ORANGE, "s"):
        if points := [(k, *spread) for k in results.plan.ks if (spread := results.spread(experiment, domain, k))]:
            ks, mean, low, high = np.transpose(points) * [[1], [100], [100], [100]]
            axes.plot(ks, mean, color=colour, marker=marker, markersize=3, label=domain.capitalize())
            axes.fill_between(ks, low, high, color=colour, alpha=0.2, linewidth=0)
    others = (
        ("none", INK, ":", "None"),
        ("classic", GREEN, "--", "Classic"),
        ("cross-fade", INK, "-.", "Cross-fade"),
    )
    for name, colour, line, caption in others if experiment == "figure 8" else ():
        if spread := results.spread("choice", name):
            axes.axhline(100 * spread.mean, color=colour, linestyle=line, linewidth=1, label=caption)
    low, high = axes.get_ylim()
    axes.set(xlabel="k", ylabel="Accuracy, %", ylim=(low - 0.35 * (high - low), min(high, 100.5)))
    add_legend(axes, "lower center", columns=3)


def _draw_choice(axes: Axes, results: Results) -> None:
    spreads = {name: spread for name in get_args(Augmentation) if (spread := results.spread("choice", name))}
    mean, low, high = 100 * np.array(list(spreads.values())).reshape(-1, 3).T
    errors = np.clip([mean - low, high - mean], 0, None)
    axes.errorbar(mean, [name.capitalize() for name in spreads], xerr=errors, fmt="o", color=BLUE, capsize=3)
    axes.set(xlabel="Accuracy on real cells, %", ylim=(len(spreads) - 0.5, -0.5))


def save_charts(results: Results, folder: Path) -> None:
    for experiment, title in TITLES.items():
        figure = Figure((5.6, 3.6), layout="constrained")
        draw(figure.add_subplot(title=title), results, experiment)
        save_figure(figure, folder / f"{experiment.replace(' ', '-')}.png")


def tables(results: Results) -> str:
    """In Markdown: the mean accuracy in percent, with the lowest and highest seed's."""

    def cell(experiment: Experiment, name: str, k: float | None = None, of: str = "accuracy") -> str:
        spread = results.spread(experiment, name, k, of)
        return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * value for value in spread)) if spread else ""

    columns: list[tuple[Experiment, str]] = [
        (name, domain) for name in list(TITLES)[:2] for domain in ("spatial", "feature")
    ]
    measures = "accuracy", "sensitivity", "specificity"
    over_k = markdown_table(
        ["k", *(f"{name.capitalize()}, {domain}" for name, domain in columns)],
        ([f"{k:.1f}", *(cell(*column, k) for column in columns)] for k in results.plan.ks),
    )
    choice = markdown_table(
        ["Augmentation", *map(str.capitalize, measures)],
        ([name, *(cell("choice", name, of=of) for of in measures)] for name in get_args(Augmentation)),
    )
    return f"{over_k}\n\n{choice}"
