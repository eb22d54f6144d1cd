"""A patient's signed results in order, and their curve."""

import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from napari_malaria.cases.archive import record_at
from napari_malaria.cases.entries import key_of
from napari_malaria.cases.record import Record
from napari_malaria.cases.worklist.row import CaseRow
from napari_malaria.errors import InputError
from napari_malaria.number_text import counted, significant

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LONGEST_GAP = timedelta(days=42)  # a result from before that is taken for an earlier illness
CURVE = "#2a8fcc"  # readable on paper and on the dark theme


def results_of(patient: str, rows: Iterable[CaseRow]) -> list[Record]:
    """The latest report on each of that patient's specimens, oldest specimen first."""
    key, records = key_of(patient), {}
    for row in rows if key else ():
        with suppress(InputError, OSError):
            if row.signed_for == key and (record := record_at(Path(row.record))):
                records[record.key] = record
    return sorted(records.values(), key=lambda record: (record.when, record.time))


def earlier_than(record: Record, others: Iterable[CaseRow]) -> list[Record]:
    return [
        other for other in results_of(record.specimen.patient, others) if other.when[: len(record.when)] <= record.when
    ]


def course_of(records: Sequence[Record]) -> list[Record]:
    """The finished counts of the latest illness. Empty unless there are two, and a parasite in one."""
    course: list[Record] = []
    for record in records:
        if record.per_microlitre and not record.preliminary:
            course = [*course, record] if course and _day(record) - _day(course[-1]) <= LONGEST_GAP else [record]
    return course if len(course) > 1 and any(map(_value, course)) else []


def change_since_the_first(course: Sequence[Record]) -> str:
    first, last = next(record for record in course if _value(record)), course[-1]
    if first is last:
        return "No parasite was counted before this specimen."
    hours = round((_day(last) - _day(first)) / timedelta(hours=1))
    span = counted(round(hours / 24), "day") if hours >= 72 or not hours % 24 else counted(hours, "hour")
    since = f"since the first count ({first.when}{f', {span} before' if hours else ''})"
    if not _value(last):
        if (last.per_microlitre or (0, 0, 0))[2] >= _value(first):
            return f"No asexual parasite was found, but in too few cells to show a fall {since}."
        return f"Fall from {first.short_density} per µL to no asexual parasite found {since}."
    if round(ratio := _value(last) / _value(first), 2) == 1:
        words = "No change"
    elif ratio > 1:
        words = f"Rise of {ratio - 1:.0%}" if ratio < 2 else f"Rise to {significant(ratio, 2)} times"
    else:
        words = f"Fall of {'over 99%' if ratio < 0.01 else f'{1 - ratio:.0%}'}"
    (_, low, high), (_, first_low, first_high) = (record.per_microlitre or (0, 0, 0) for record in (last, first))
    return f"{words} {since}" + ("; the intervals overlap." if low <= first_high and first_low <= high else ".")


def draw_curve(axes: Axes, course: Sequence[Record]) -> None:
    """A result of none stands on the floor as an open circle, with a bar up to its upper bound."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    days = [(_day(record) - _day(course[0])) / timedelta(days=1) for record in course]
    figures = [record.per_microlitre or (0, 0, 0) for record in course]
    floor, top = min(low or high / 10 for _, low, high in figures) / 2, 1.5 * max(high for *_, high in figures)
    axes.plot(days, [value or floor for value, _, _ in figures], color=CURVE, linewidth=1.2)
    for day, (value, low, high) in zip(days, figures, strict=True):
        bar = [[value - low], [high - (value or floor)]]
        look = {"color": CURVE, "markerfacecolor": CURVE if value else "white", "markersize": 5, "elinewidth": 0.7}
        axes.errorbar(day, value or floor, bar, fmt="o", capsize=2, **look)[0].set_clip_on(False)  # type: ignore[arg-type]
    axes.set(yscale="log", ylim=(floor, top), xlim=(-0.05 * (span := max(days[-1], 1)), 1.05 * span))
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if top > 100 * floor else (1, 3)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.locator_params("x", integer=True)


def curve_png(course: Sequence[Record]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure((2.7, 1.35))
    axes = figure.add_axes((0.27, 0.28, 0.71, 0.68))
    draw_curve(axes, course)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=7)
    axes.set_xlabel("Days since the first", size=7)
    axes.set_ylabel("Per µL", size=7)
    figure.savefig(stream := io.BytesIO(), format="png", dpi=250)
    return stream.getvalue()


def _day(record: Record) -> datetime:
    return datetime.fromisoformat(record.when)


def _value(record: Record) -> float:
    return record.per_microlitre[0] if record.per_microlitre else 0
