"""A batch's parasitaemia and stages, drawn over one of the user's own columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from napari_malaria.analysis.batch import Row
from napari_malaria.cells import STAGES, Label
from napari_malaria.cells.labels import hex_colour
from napari_malaria.errors import InputError
from napari_malaria.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_GROUPS = 10


def column_named(wanted: str, headings: Sequence[str]) -> str:
    """In any letter case, and with or without its unit: "dose" finds "Dose (nM)"."""
    for spelt in str.casefold, lambda heading: heading.split("(")[0].strip().casefold():
        if found := [heading for heading in headings if spelt(heading) == wanted.strip().casefold()]:
            return found[0]
    raise InputError(f"The sheet has no column {wanted!r}. Its own columns are: {', '.join(headings) or 'none'}.")


def levels(rows: Sequence[Row], column: str | None) -> list[str]:
    """A column's values: numbers in rising order, and words as the sheet first has them, in any letter case."""
    values = [row[column] if column else "" for row in rows]
    if not any(isinstance(value, str) for value in values):
        values = np.sort(values).tolist()
    spellings: dict[str, str] = {}
    for text in map(_text, values):
        spellings.setdefault(text.casefold(), text)
    return list(spellings.values())


def _is(value: Any, level: str) -> bool:
    return _text(value).casefold() == level.casefold()


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if np.isnan(value) else f"{value:.10g}"


class Chart(NamedTuple):
    over: str
    group: str | None

    @classmethod
    def of(cls, own: Sequence[Row], over: str | None, group: str | None) -> Chart | None:
        """From each specimen's own columns, so that a wrong name is refused before any work. None without any."""
        headings = list(own[0])
        group = group and column_named(group, headings)
        over = column_named(over, headings) if over else next((each for each in headings if each != group), group)
        if len(levels(own, group)) > MOST_GROUPS:
            raise InputError(f"{group} has more than {MOST_GROUPS} values, too many to draw a line for each.")
        return cls(over, group) if over else None


def draw_chart(rows: Sequence[Row], chart: Chart, path: Path) -> None:
    """Values are evenly spaced, as a dilution series needs. A specimen without a percentage is left out."""
    import matplotlib
    from matplotlib.figure import Figure

    over, group = chart
    places, groups = levels(rows, over), levels(rows, group)
    judged = [row for row in rows if row.get("parasitaemia_percent") is not None]
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure((np.clip(0.4 * len(places) * len(groups) + 3, 8, 24), 7), dpi=130, layout="constrained")
        top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 2))[:, 0]
        above, below = top.subplots(), bottom.subplots(1, len(groups), sharey=True, squeeze=False)[0]
        for number, (name, axes) in enumerate(zip(groups, below, strict=True)):
            own = [row for row in judged if not group or _is(row[group], name)]
            by_place = [[row for row in own if _is(row[over], place)] for place in places]
            _parasitaemia(above, by_place, (number - (len(groups) - 1) / 2) * 0.4 / len(groups), f"C{number}", name)
            _stages(axes, by_place)
            axes.set_title(name, fontsize="medium")
        crowded = sum(len(place) + 2 for place in places) * len(groups) > 70
        for axes in above, *below:
            axes.set(xlabel=over, xlim=(-0.6, len(places) - 0.4))
            axes.set_xticks(range(len(places)), places, rotation=60 * crowded)
        above.set(ylabel="Parasitaemia, %", ylim=(0, None))
        above.set_title("By the machine, not reviewed: each specimen with its 95% interval", fontsize="medium")
        below[0].set(ylabel="Share of parasites, %", ylim=(0, 100))
        if group:
            top.legend(title=group, loc="outside right upper", frameon=False)
        bottom.legend(*below[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
        with replacing(path) as scratch:
            figure.savefig(scratch)


def _parasitaemia(axes: Axes, by_place: list[list[Row]], shift: float, colour: str, name: str) -> None:
    """The line joins the replicates' means."""
    means = {}
    for place, rows in enumerate(by_place):
        if rows:
            names = "parasitaemia_percent", "low_percent", "high_percent"
            percent, low, high = np.array([[row[name] for row in rows] for name in names])
            x = place + shift + (np.arange(len(rows)) - (len(rows) - 1) / 2) * 0.12 / len(rows)
            axes.errorbar(x, percent, (percent - low, high - percent), fmt="o", color=colour, markersize=4, capsize=2)
            means[place + shift] = percent.mean()
    axes.plot(list(means), list(means.values()), color=colour, linewidth=1, label=name)


def _stages(axes: Axes, by_place: list[list[Row]]) -> None:
    """Replicates are pooled."""
    names = [*(f"{stage.key}s" for stage in STAGES), "infected_cells"]
    counts = np.array([[sum(row[name] for row in rows) for rows in by_place] for name in names], float)
    counts[-1] -= counts[:3].sum(axis=0)
    shares = 100 * counts / counts.sum(axis=0).clip(1)
    for stage, share, end in zip((*STAGES, Label.INFECTED), shares, shares.cumsum(axis=0), strict=True):
        caption = "No stage given" if stage is Label.INFECTED else stage.caption
        axes.bar(range(len(share)), share, 0.7, end - share, color=hex_colour(stage), label=caption)
