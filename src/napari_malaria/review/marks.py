"""What a reader puts on a slide. It is anchored to a picture's coordinates, never to an analysis's cell numbers."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, TypedDict
from uuid import uuid4

from pydantic import Field

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.slides import Slide

if TYPE_CHECKING:
    from shapely import Geometry

FARTHEST_PX = 10_000_000
Coordinate = Annotated[float, Field(ge=-FARTHEST_PX, le=FARTHEST_PX)]
# Polygons alone: nested collections in a file from elsewhere could exhaust the stack of the library that parses them.
SHAPE_PATTERN = r"^((MULTI)?POLYGON \([-+0-9.,e() ]*\))?$"
Shape = Annotated[str, Field(pattern=SHAPE_PATTERN)]
MOST_WINDINGS = 100  # an outline's length in widths; mending one takes time in the square of its crossings
GONE = -1


def new_id() -> str:
    return str(uuid4())


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def shape_of(geometry: Geometry) -> str:
    """Well-known text for a valid polygon that covers `geometry`, to a hundredth of a pixel; "" if it has no area."""
    import shapely

    if not geometry.is_valid:
        if geometry.length > MOST_WINDINGS * geometry.envelope.length / 4 > 0:
            raise InputError("this outline crosses itself too often to be a cell or a region")
        geometry = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    rounded = shapely.set_precision(geometry, 0.01) if geometry.area else None
    return rounded.normalize().wkt if rounded else ""


def geometry_of(shape: str) -> Geometry:
    import shapely

    return shapely.from_wkt(shape or None, on_invalid="ignore") or shapely.Polygon()


@dataclass(frozen=True, slots=True)
class Mark:
    """A reader's call on the cell at (x, y)."""

    x: Coordinate
    y: Coordinate
    label: Label
    image: str = ""  # the field's file name in a folder of fields; "" on a slide of one picture
    picture: str = ""  # that field's fingerprint
    shape: Shape = ""  # the cell's outline as well-known text; "" for a bare point
    note: str = ""
    class_name: str = ""  # another program's name for the class, where it is none of ours
    score: Annotated[float, Field(ge=0, le=1)] | None = None  # the machine's, when the mark was made
    reader: str = ""
    time: str = ""
    id: str = field(default_factory=new_id)

    @property
    def unmapped(self) -> bool:
        """Its class came from another program and has not been matched to one of ours. It stands as unsure."""
        return self.label is Label.UNSURE and bool(self.class_name)


class Purpose(StrEnum):
    COUNT = "count"  # once a picture has such an area, only its cells inside one are counted
    LEAVE_OUT = "leave_out"
    NOTE = "note"  # imported, and without effect on the count

    @property
    def caption(self) -> str:
        return self.replace("_", " ").capitalize()


AREA_COLOURS = {Purpose.COUNT: (0, 158, 115), Purpose.LEAVE_OUT: (96, 96, 96), Purpose.NOTE: (0, 114, 178)}


@dataclass(frozen=True, slots=True)
class Area:
    """A region that a reader drew."""

    shape: Shape
    purpose: Purpose
    image: str = ""
    picture: str = ""
    note: str = ""
    class_name: str = ""
    reader: str = ""
    time: str = ""
    id: str = field(default_factory=new_id)

    @property
    def unmapped(self) -> bool:
        return self.purpose is Purpose.NOTE and bool(self.class_name)


Item = Mark | Area


class Anchor(TypedDict):
    image: str
    picture: str


class Anchors:
    """In a folder of fields a mark keeps to its photograph's content, so fields can be added, removed and renamed."""

    def __init__(self, slide: Slide) -> None:
        self.slide, self.names = slide, slide.names
        self._by_name = {name: number for number, name in enumerate(self.names)}

    def anchor(self, number: int) -> Anchor:
        if not self.slide.is_folder:
            return Anchor(image="", picture="")
        return Anchor(image=self.names[number], picture=self.slide.pictures[number].fingerprint)

    def number(self, item: Item) -> int:
        """`GONE` for a field that has left the folder. Its marks are kept, and return with it."""
        if not self.slide.is_folder:
            return 0
        number = self._by_name.get(item.image, GONE)
        if number != GONE and item.picture in ("", self.slide.pictures[number].fingerprint):
            return number
        return self._by_content.get(item.picture, GONE)

    @cached_property
    def _by_content(self) -> dict[str, int]:
        return {picture.fingerprint: number for number, picture in enumerate(self.slide.pictures)}
