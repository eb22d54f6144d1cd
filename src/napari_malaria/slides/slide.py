"""A slide, and each of its pictures as a pyramid of levels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_malaria.geometry import Box, LeftOut
from napari_malaria.progress import Progress
from napari_malaria.slides.address import Address
from napari_malaria.slides.checks import gone
from napari_malaria.slides.fingerprints import file_fingerprint, file_stamp

GLASS = 255
OVERVIEW_SIDE = 512  # a pyramid is continued until a level is this small, since napari reads the last one whole


class Level(NamedTuple):
    width: int
    height: int
    downsample: float  # full-resolution pixels across one pixel of this level

    @property
    def box(self) -> Box:
        return Box(0, 0, self.width, self.height)

    def halved(self) -> Level:
        return Level((self.width + 1) // 2, (self.height + 1) // 2, self.downsample * 2)


class Patch(NamedTuple):
    pixels: np.ndarray  # RGB uint8
    gaps: tuple[LeftOut, ...] = ()  # absent or unreadable areas, in full-resolution pixels; painted as glass


class Picture(ABC):
    """A whole-slide scan, or one photographed field. Safe to read from several threads."""

    name: str  # the file's name
    levels: tuple[Level, ...]  # full resolution first; each is smaller than the last
    microns_per_pixel: float | None = None
    path: Path | None = None
    address: Address | None = None  # instead of a path, for a picture on a server
    warnings: tuple[str, ...] = ()
    likeness = b""  # of a photograph, once it has been decoded
    known_as: Mapping[str, str] = {}  # see `Slide.take_for`
    planes: int = 1  # of a focus stack
    plane: int = 0  # which of them this is. A slide's picture is the sharpest.
    open_plane: Callable[[int], Picture] | None = None
    orientation: int = 1  # the EXIF tag, by which other programs turn it upright; we never do

    @property
    def box(self) -> Box:
        return self.levels[0].box

    @property
    def bounds(self) -> Box:
        """The scanned part of the canvas."""
        return self.box

    @property
    def qupath_origin(self) -> tuple[int, int]:
        """The corner that QuPath measures from, since it crops a slide to the bounds that OpenSlide gives it."""
        return self.bounds[:2]

    def at_plane(self, plane: int) -> Picture:
        """Another focal plane, with the same size and levels."""
        return self.open_plane(plane) if self.open_plane and plane != self.plane else self

    @property
    def fingerprint(self) -> str:
        """Tells this picture from others by its content, wherever it lies and whatever it is called."""
        return self.known_as.get(self._file_fingerprint, self._file_fingerprint)

    @cached_property
    def _file_fingerprint(self) -> str:
        """Read once: every mark on a field asks for it, also after its disk has gone."""
        if self.path is None:
            raise NotImplementedError
        self.check_present()
        return file_fingerprint(self.path)

    @property
    def stamp(self) -> str:
        """Changes when the data is written to, even where the fingerprint does not look."""
        self.check_present()
        return self.fingerprint if self.path is None else file_stamp([self.path]) + str(self.plane or "")

    @abstractmethod
    def read(self, level: int, box: Box, *, browsing: bool = False, into: np.ndarray | None = None) -> Patch:
        """The pixels of `box`, given in that level's own pixels. Whatever lies outside the picture is glass.

        With `browsing`, tiles are decoded on several threads and kept for the next read. Without, they are decoded
        on the calling thread, and the viewer's cache is left alone. `into` is an array of the box's size that may
        be used for the pixels.
        """

    def prepare(self, progress: Progress) -> None:  # noqa: B027
        """Make the pass over a large image without a pyramid that its first read would, so that it can be stopped."""

    def absent(self, box: Box) -> tuple[LeftOut, ...]:
        """The full-resolution tiles under `box` that the file lacks, found without decoding any."""
        return ()

    def check_readable(self) -> None:  # noqa: B027
        """Refuse a picture of which nothing can be decoded."""

    def check_present(self) -> None:
        """Tell a slide that has gone from one that is damaged."""
        if self.path is not None and not self.path.exists():
            raise gone(self.path)


def pyramid_of(sizes: Sequence[tuple[int, int]]) -> list[Level]:
    """Levels from their (width, height). A factor that is whole but for the rounding of the sizes is taken as whole."""

    def level(width: int, height: int) -> Level:
        factor = max(sizes[0]) / max(width, height)
        for whole in (2 ** round(math.log2(factor)), max(round(factor), 1)):
            if abs(sizes[0][0] / whole - width) < 1 and abs(sizes[0][1] / whole - height) < 1:
                return Level(width, height, whole)
        return Level(width, height, factor)

    return [level(*size) for size in sizes]


def down_to_overview(*levels: Level) -> tuple[Level, ...]:
    """`levels`, followed by as many halvings as it takes to reach an overview."""
    while max(levels[-1].width, levels[-1].height) > OVERVIEW_SIDE:
        levels += (levels[-1].halved(),)
    return levels


def glass(box: Box) -> np.ndarray:
    return np.full((box.height, box.width, 3), GLASS, np.uint8)


def paste(source: np.ndarray, source_box: Box, target: np.ndarray, target_box: Box) -> None:
    """Copy the pixels that the two boxes share."""
    (sx, sy, source_x1, source_y1), (tx, ty, target_x1, target_y1) = source_box, target_box  # plain numbers: hot path
    x0, y0, x1, y1 = max(sx, tx), max(sy, ty), min(source_x1, target_x1), min(source_y1, target_y1)
    if x0 < x1 and y0 < y1:
        target[y0 - ty : y1 - ty, x0 - tx : x1 - tx] = source[y0 - sy : y1 - sy, x0 - sx : x1 - sx]


class Slide:
    def __init__(self, pictures: Sequence[Picture], name: str, path: Path | None, warnings: Sequence[str] = ()) -> None:
        self.pictures = pictures
        self.name = name
        self.path = path  # absolute; None for an array that came from no file, and for a slide on a server
        self.warnings = list(warnings)
        self.known_as: dict[str, str] = {}

    @classmethod
    def of(cls, picture: Picture) -> Slide:
        return cls((picture,), picture.name, picture.path, picture.warnings)

    def __repr__(self) -> str:
        return f"<Slide {self.name!r}>"

    def __deepcopy__(self, memo: dict) -> Slide:
        return self  # it is only ever read, and napari copies a layer's metadata along with the layer

    @property
    def source(self) -> Path | Address | None:
        """What `open_slide` takes to open it again. As text it holds no password or token."""
        return self.path or self.pictures[0].address

    @property
    def is_folder(self) -> bool:
        return False

    @property
    def names(self) -> list[str]:
        """The pictures' file names, without opening any."""
        return [picture.name for picture in self.pictures]

    @cached_property
    def fingerprint(self) -> str:
        """From content alone. Store it with work on this slide, and test a stored one with `matches`."""
        return self.pictures[0].fingerprint

    @property
    def stamp(self) -> str:
        """Changes with any change of the data, and may with a copy. For deciding whether results can be reused."""
        return self.pictures[0].stamp

    @cached_property
    def file_fingerprints(self) -> dict[str, str]:
        """Each picture's by its name, as the files are now."""
        return {self.pictures[0].name: self.fingerprint}

    @property
    def likenesses(self) -> dict[str, bytes]:
        """Of the photographs that have been decoded, by name."""
        return {picture.name: picture.likeness for picture in self.pictures if picture.likeness}

    def take_for(self, known_as: Mapping[str, str], earlier: frozenset[str] = frozenset()) -> None:
        """Files that were saved again keep the fingerprints that their work has. It has had the `earlier` ones too."""
        if known_as and self.file_fingerprints:
            self.known_as.update(known_as)
            self.pictures[0].known_as = self.known_as
            vars(self).pop("fingerprint", None)

    def matches(self, fingerprint: str) -> bool:
        """Whether work stored with that fingerprint was done on this specimen."""
        return fingerprint == self.fingerprint
