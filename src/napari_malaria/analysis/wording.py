"""The machine's figure and its warnings in words, for the window, the commands, notebooks and the report alike."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from napari_malaria.cells import Tally
from napari_malaria.geometry import LeftOut
from napari_malaria.number_text import counted, percent

_NAMED = 3


class MachineFigure(NamedTuple):
    """Phrases without a full stop. Those that do not apply are empty."""

    figure: str  # "1.46%"; never a bare zero, which would read as a negative result
    interval: str  # "95% interval 1.20% to 1.75%"
    cells: str  # "50 infected of 3,425 red cells"
    gametocytes: str  # "2 gametocytes, counted apart"

    def lines(self) -> list[str]:
        return [phrase for phrase in self if phrase]

    def __str__(self) -> str:
        figure = f"{self.figure} ({self.interval})" if self.interval else self.figure
        return "; ".join(filter(None, [figure, self.cells, self.gametocytes]))


class ThickFinds(NamedTuple):
    """All that the machine says of a thick film. Its calls there are too often wrong to give a density or a verdict."""

    white_cells: int
    candidates: int

    def __str__(self) -> str:
        finds = f"{counted(self.white_cells, 'white cell')}, and {counted(self.candidates, 'candidate')} ranked"
        few = ". A count needs 200 to 500 white cells, so add more fields" * (self.white_cells < 200)
        return f"{finds}. Only a reader's review gives a result{few}"


def machine_figure(tally: Tally, interval: tuple[float, float] | None = None) -> MachineFigure:
    """`interval`, in percent, stands in for the tally's own counting interval."""
    interval = interval or tally.interval_percent
    if interval is None or tally.percent is None:
        return MachineFigure("not available", "", "no red cells were counted", "")
    low, high = map(percent, interval)
    return MachineFigure(
        percent(tally.percent) if tally.infected_cells else f"under {high}",
        f"95% interval {low} to {high}",
        f"{tally.infected_cells:,} infected of {counted(tally.red_cells, 'red cell')}",
        f"{counted(tally.gametocytes, 'gametocyte')}, counted apart" if tally.gametocytes else "",
    )


def left_out_notes(areas: Sequence[LeftOut], images: Sequence[str]) -> list[str]:
    by_reason = defaultdict(list)
    for area in areas:
        by_reason[area.reason].append(area)
    notes = []
    for reason, some in by_reason.items():
        kind = "tile" if reason in ("absent", "unreadable") else "area"
        subject = f"1 {kind} is" if len(some) == 1 else f"{len(some):,} {kind}s are"
        places = _some([_place(area, images) for area in some[: _NAMED + 1]])
        notes.append(f"{subject} {reason} and left out of the count: {places}.")
    return notes


def _place(area: LeftOut, images: Sequence[str]) -> str:
    x0, y0, x1, y1 = area.box
    return f"x {x0} to {x1}, y {y0} to {y1}" + (f" in {images[area.image]}" if len(images) > 1 else "")


def _some(names: Sequence[str]) -> str:
    return "; ".join(names[:_NAMED]) + "; and others" * (len(names) > _NAMED)


def refusal_notes(refusals: Mapping[int, str], images: Sequence[str]) -> list[str]:
    """A note for each reason why fields were not judged."""
    by_reason = defaultdict(list)
    for image, refusal in refusals.items():
        by_reason[refusal].append(images[image])
    return [
        f"{reason} This leaves out {len(names):,} of {len(images):,} fields: {_some(names)}."
        if len(names) < len(images)
        else reason
        for reason, names in by_reason.items()
    ]


def overlap_notes(pairs: Sequence[tuple[int, int]], images: Sequence[str]) -> list[str]:
    if not pairs:
        return []
    (later, earlier), others = pairs[0], len(pairs) - 1
    named = f"{images[later]} with {images[earlier]}" + f", and {counted(others, 'other pair')}" * (others > 0)
    return [f"Fields overlap, and the cells that they share are counted once: {named}."]


def stopped_note(done: int, total: int, of_fields: bool, is_sample: bool) -> str:
    count = "a sample, taken from all over the film" if is_sample else "partial"
    return f"Stopped after {done:,} of {total:,} {'fields' if of_fields else 'blocks'}: the count is {count}."
