"""A reader's calls for a second reading, of a whole case or of single cells."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from napari_malaria.cases.archive import signed_records
from napari_malaria.cases.details import Details, remarks_in
from napari_malaria.cases.entries import Flag, Remarks, key_of
from napari_malaria.cases.record import Record
from napari_malaria.cells.index import cell_under
from napari_malaria.number_text import counted
from napari_malaria.review.merged import Merged
from napari_malaria.slides.work_folder import work_folder


class Raised(NamedTuple):
    reader: str
    flag: Flag


class FlaggedCell(NamedTuple):
    row: int | None  # in the next reader's cells; None for one that the flagging reader added
    image: int
    x: float
    y: float
    note: str


def flag(details: Details, note: str, merged: Merged | None = None, rows: Sequence[int] = ()) -> None:
    """Ask for a second reading of the case, or of those cells. A flag on the same thing is replaced."""
    places = [{"picture": "", "x": 0.0, "y": 0.0}]
    if merged is not None and len(rows):
        cells, pictures = merged.cells[list(rows)], merged.anchors.slide.pictures
        spots = zip(cells.image.tolist(), cells.x.tolist(), cells.y.tolist(), strict=True)
        places = [{"picture": pictures[image].fingerprint, "x": x, "y": y} for image, x, y in spots]
    new = [place | {"time": datetime.now().astimezone(), "note": note.strip()} for place in places]

    def with_new(flags: tuple[Flag, ...]) -> list[object]:
        return [*(old for old in flags if old.model_dump(include={"picture", "x", "y"}) not in places), *new]

    details.change(remarks={"flags": with_new})


def withdraw(details: Details) -> None:
    details.change(remarks={"flags": ()})


def flags_on(details: Details) -> list[Raised]:
    return open_flags(remarks_in(work_folder(details.home)), signed_records(details.home))


def open_flags(remarks: Iterable[Remarks], records: Sequence[Record]) -> list[Raised]:
    """Those that no other reader has answered since, by signing or countersigning."""
    signatures = [(record.reader, record.time) for record in records]
    signatures += [(second.reader, second.time) for record in records if (second := record.countersigned)]

    def is_answered(reader: str, flag: Flag) -> bool:
        asked = flag.time.replace(microsecond=0)
        return any(key_of(other) != key_of(reader) and time >= asked for other, time in signatures)

    raised = (Raised(each.reader, flag) for each in remarks for flag in each.flags)
    return [each for each in raised if not is_answered(*each)]


def flagged_cells(merged: Merged, flags: Iterable[Raised]) -> list[FlaggedCell]:
    """Those on this film."""
    if not (of_cells := [flag for _, flag in flags if flag.picture]):
        return []
    numbers = {picture.fingerprint: number for number, picture in enumerate(merged.anchors.slide.pictures)}
    places = [(numbers[flag.picture], flag.x, flag.y, flag.note) for flag in of_cells if flag.picture in numbers]
    return [FlaggedCell(cell_under(merged.cells, x, y, image), image, x, y, note) for image, x, y, note in places]


def flags_in_words(flags: Sequence[Raised]) -> str:
    """A line for each reader who asks."""
    lines = []
    for reader in dict.fromkeys(reader for reader, _ in flags):
        theirs = [flag for name, flag in flags if name == reader]
        cells = sum(bool(flag.picture) for flag in theirs)
        notes = "; ".join(dict.fromkeys(flag.note for flag in theirs if flag.note))
        what = f", with {counted(cells, 'cell')} flagged" * bool(cells)
        lines.append(f"{reader} asks for a second reading{what}" + (f": {notes}" if notes else "."))
    return "\n".join(lines)
