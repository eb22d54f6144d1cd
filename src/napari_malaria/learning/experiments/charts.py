"""The paper's Figures 8 and 9, and the augmentations side by side. Bands and bars span the seeds."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_malaria.learning.experiments.results import AUGMENTATIONS, INTERPOLATIONS, Experiment, Results
from napari_malaria.learning.figures import BLUE, GREEN, INK, ORANGE, add_legend, save_figure
from napari_malaria.learning.markdown import markdown_table

TITLES: dict[Experiment, str] = {
    "figure 8": "Trained on interpolated cells, tested on real ones",
    "figure 9": "Trained on real cells, tested on interpolated ones",
    "choice": "Trained on real cells and their augmentation",
}
LINES = (BLUE, "o-"), (BLUE, "o--"), (INK, "^-"), (ORANGE, "s-"), (GREEN, "D-")


def draw(axes: Axes, results: Results, experiment: Experiment) -> None:
    if experiment == "choice":
        _draw_choice(axes, results)
        return
    for (domain, caption), (colour, line) in zip(INTERPOLATIONS.items(), LINES, strict=True):
        if points := [(k, *spread) for k in results.plan.ks if (spread := results.spread(experiment, domain, k))]:
            ks, mean, low, high = np.transpose(points) * [[1], [100], [100], [100]]
            axes.plot(ks, mean, line, color=colour, markersize=3, label=caption)
            axes.fill_between(ks, low, high, color=colour, alpha=0.12, linewidth=0)
    if experiment == "figure 8" and (spread := results.spread("choice", "none")):
        axes.axhline(100 * spread.mean, color=INK, linestyle=":", linewidth=1, label="Real cells")
    low, high = axes.get_ylim()
    axes.set(xlabel="k", ylabel="Accuracy, %", ylim=(low - 0.5 * (high - low), min(high, 100.5)))
    add_legend(axes, "lower center", columns=2)


def _draw_choice(axes: Axes, results: Results) -> None:
    spreads = {name: spread for name in AUGMENTATIONS if (spread := results.spread("choice", name))}
    mean, low, high = 100 * np.array(list(spreads.values())).reshape(-1, 3).T
    errors = np.clip([mean - low, high - mean], 0, None)
    axes.errorbar(mean, [AUGMENTATIONS[name] for name in spreads], xerr=errors, fmt="o", color=BLUE, capsize=3)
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

    measures = "accuracy", "sensitivity", "specificity"
    over_k = [
        markdown_table(
            [f"{experiment.capitalize()}, k", *INTERPOLATIONS.values()],
            ([f"{k:g}", *(cell(experiment, name, k) for name in INTERPOLATIONS)] for k in results.plan.ks),
        )
        for experiment in list(TITLES)[:2]
    ]
    choice = markdown_table(
        ["Augmentation", *map(str.capitalize, measures)],
        ([caption, *(cell("choice", name, of=of) for of in measures)] for name, caption in AUGMENTATIONS.items()),
    )
    return "\n\n".join([*over_k, choice])
