"""What every format's reader yields and every writer starts from, and reading a file within a limit."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import shapely

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.files import writing
from napari_malaria.review.marks import Area, Item, Purpose

LARGEST_FILE_MB = 300
MOST_MARKS = 500_000
Entry = TypeVar("Entry")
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


def read_whole(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > LARGEST_FILE_MB * 1e6:
        raise InputError(f"{path}: larger than {LARGEST_FILE_MB} MB, the most that is read")
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def within_limit(path: Path, annotations: Iterable[Entry]) -> list[Entry]:
    """Readers pass their raw entries through this too, so that a refusal need not wait for any geometry."""
    if len(taken := list(islice(annotations, MOST_MARKS + 1))) > MOST_MARKS:
        raise InputError(f"{path}: more than {MOST_MARKS:,} annotations, the most that are imported at once")
    return taken


def write_json(path: Path, document: object) -> None:
    with writing(path) as file:
        file.write(json.dumps(document, allow_nan=False))


def plain(class_name: str) -> str:
    """Without letter case, spacing, punctuation or a plural."""
    return re.sub(r"[\W_]", "", class_name.casefold()).removesuffix("s")


@dataclass
class Annotation:
    """A point or a shape in a file, in the slide's pixels, under the file's own names for its class and picture."""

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


def polygon_through(points: Sequence[Sequence[float]]) -> shapely.Geometry:
    """One point stays a point, and two are a line."""
    kinds = {0: shapely.Polygon, 1: shapely.Point, 2: shapely.LineString}
    return kinds.get(len(points), shapely.Polygon)(points)


def score_of(value: Any) -> float | None:
    """Anything but a number from 0 to 1, such as NaN, is no score."""
    return float(value) if isinstance(value, int | float) and math.isfinite(value) and 0 <= value <= 1 else None


def text_of(value: Any) -> str:
    return "" if value is None else str(value).encode(errors="replace").decode()


def class_of(item: Item) -> str:
    """The class as files spell it."""
    if item.unmapped:
        return item.class_name
    return item.purpose.value if isinstance(item, Area) else item.label.key


def original_class_of(item: Item) -> str:
    return "" if item.unmapped else item.class_name


def details_of(item: Item) -> dict[str, str]:
    """What a JSON format has no place of its own for. `read_details` is its inverse."""
    details = {"reader": item.reader, "time": item.time, "original_class": original_class_of(item)}
    details["kind"] = "region" if isinstance(item, Area) else "cell"
    if not isinstance(item, Area):
        details["centre"] = f"{item.x} {item.y}"
    return {key: value for key, value in details.items() if value}


def read_details(details: dict[str, Any]) -> dict[str, Any]:
    centre = re.fullmatch(r"(-?\d+\.?\d*) (-?\d+\.?\d*)", text_of(details.get("centre")))
    return {
        **{key: text_of(details.get(key)) for key in ("reader", "time", "original_class")},
        "is_region": details.get("kind") == "region",
        "centre": (float(centre[1]), float(centre[2])) if centre else None,
    }
