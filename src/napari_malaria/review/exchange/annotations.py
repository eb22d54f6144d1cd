"""What every format's reader yields and every writer starts from, and reading a file within a limit."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import shapely

from napari_malaria.cells import Label
from napari_malaria.cells.labels import KEYS
from napari_malaria.errors import InputError
from napari_malaria.files import writing
from napari_malaria.review.marks import FARTHEST_PX, Area, Item, Mark, Purpose

MOST_MARKS = 500_000
BATCH = 2000  # marks whose outlines are in memory at once during an export
# Keyed by `plain` spellings.
LABELS = {
    **dict.fromkeys(("rbc", "redbloodcell", "erythrocyte", "uninfected", "uninfectedrbc"), Label.RED_CELL),
    **dict.fromkeys(("wbc", "whitebloodcell", "leukocyte", "leucocyte"), Label.WHITE_CELL),
    **dict.fromkeys(("parasitized", "parasitised", "infectedrbc", "infectedcell"), Label.INFECTED),
    **dict.fromkeys(("difficult", "uncertain"), Label.UNSURE),
    "troph": Label.TROPHOZOITE,
    "thrombocyte": Label.PLATELET,
    "artifact": Label.ARTEFACT,
    **{label.key.replace("_", ""): label for label in Label},
}
PURPOSES = {"count": Purpose.COUNT, "leaveout": Purpose.LEAVE_OUT, "ignore": Purpose.LEAVE_OUT}
UNCLASSIFIED = "unclassified"
_CENTRE = re.compile(r"(-?\d+\.?\d*) (-?\d+\.?\d*)")


def within_limit[Entry](path: Path, annotations: Iterable[Entry]) -> list[Entry]:
    """Readers pass their raw entries through this too, so that a refusal need not wait for any geometry."""
    if len(taken := list(islice(annotations, MOST_MARKS + 1))) > MOST_MARKS:
        raise InputError(f"{path}: more than {MOST_MARKS:,} annotations, the most that are imported at once")
    return taken


def batches[Entry](entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    return (entries[start : start + BATCH] for start in range(0, len(entries), BATCH))


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    """A value that is an iterator of lists is written as one list, a part at a time."""
    with writing(path) as file:
        for number, (key, value) in enumerate(document.items()):
            file.write(f'{"," if number else "{"}"{key}":')
            if isinstance(value, Iterator):
                file.write("[")
                file.writelines("," * bool(at) + _json(part)[1:-1] for at, part in enumerate(value))
                file.write("]")
            else:
                file.write(_json(value))
        file.write("}")


def _json(value: object) -> str:
    """In ASCII, since many programs read JSON in the computer's own encoding."""
    text = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text if text.isascii() else re.sub(r"[^\x00-\x7f]+", lambda found: json.dumps(found[0])[1:-1], text)


def plain(class_name: str) -> str:
    """Without letter case, spacing, punctuation or a plural."""
    return re.sub(r"[\W_]", "", class_name.casefold()).removesuffix("s")


class Turn(StrEnum):
    """Which way up a program showed a photograph."""

    STORED = "stored"  # as its pixels lie in the file, which is how we show it
    UPRIGHT = "upright"  # turned as its EXIF tag says


class Annotation(NamedTuple):
    """A point or a shape in a file, with the file's own coordinates and its own names for the class and the picture."""

    where: str  # for messages
    geometry: shapely.Geometry
    class_name: str
    image: str = ""
    note: str = ""
    id: str = ""
    score: float | None = None
    reader: str = ""
    time: str = ""
    centre: tuple[float, float] | None = None
    is_region: bool = False  # said by the file; otherwise its class and size tell
    original_class: str = ""  # from before it was mapped to one of ours
    size: tuple[float, float] | None = None  # of the picture that it was drawn on, where the file says
    turn: Turn | None = Turn.STORED  # None where programs that write the format differ


def polygon_through(points: Sequence[Sequence[float]]) -> shapely.Geometry:
    """One point stays a point, and two are a line."""
    kinds = {0: shapely.Polygon, 1: shapely.Point, 2: shapely.LineString}
    return kinds.get(len(points), shapely.Polygon)(points)


def score_of(value: Any) -> float | None:
    """Anything but a number from 0 to 1, such as NaN, is no score."""
    return float(value) if isinstance(value, int | float) and 0 <= value <= 1 else None


def text_of(value: Any) -> str:
    text = "" if value is None else str(value)
    return text if text.isascii() else text.encode(errors="replace").decode()


def size_of(width: Any, height: Any) -> tuple[float, float] | None:
    """Many programs leave a size that they don't know empty or 0."""
    try:
        size = float(width), float(height)
    except TypeError, ValueError:
        return None
    return size if all(1 <= side <= FARTHEST_PX for side in size) else None


def class_of(item: Item) -> str:
    """The class as files spell it."""
    if item.class_name and item.unmapped:
        return item.class_name
    return KEYS[item.label] if isinstance(item, Mark) else item.purpose.value


def original_class_of(item: Item) -> str:
    return item.class_name if item.class_name and not item.unmapped else ""


def details_of(item: Item) -> dict[str, Any]:
    """What a JSON format has no place of its own for. `read_details` is its inverse."""
    details = {"kind": "region"} if isinstance(item, Area) else {"kind": "cell", "centre": f"{item.x} {item.y}"}
    if item.reader:
        details["reader"] = item.reader
    if item.time:
        details["time"] = item.time
    if item.class_name and not item.unmapped:
        details["original_class"] = item.class_name
    return details


def read_details(details: dict[str, Any]) -> tuple[str, str, tuple[float, float] | None, bool, str]:
    """An `Annotation`'s fields from `reader` to `original_class`."""
    if not details:
        return "", "", None, False, ""
    found = _CENTRE.fullmatch(str(details.get("centre")))
    centre = (float(found[1]), float(found[2])) if found else None
    reader, time, original = details.get("reader"), details.get("time"), details.get("original_class")
    return text_of(reader), text_of(time), centre, details.get("kind") == "region", text_of(original)
