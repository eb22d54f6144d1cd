"""One picture of a slide, as a pyramid of levels."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_malaria.geometry import Box, LeftOut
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

    def halved(self) -> "Level":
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
    warnings: tuple[str, ...] = ()

    @property
    def box(self) -> Box:
        return self.levels[0].box

    @property
    def bounds(self) -> Box:
        """The scanned part of the canvas."""
        return self.box

    @property
    def fingerprint(self) -> str:
        """Tells this picture from others by its content, wherever it lies and whatever it is called."""
        if self.path is None:
            raise NotImplementedError
        return file_fingerprint(self.path)

    @property
    def stamp(self) -> str:
        """Changes when the data is written to, even where the fingerprint does not look."""
        return self.fingerprint if self.path is None else file_stamp([self.path])

    @abstractmethod
    def read(self, level: int, box: Box, *, browsing: bool = False) -> Patch:
        """The pixels of `box`, given in that level's own pixels. Whatever lies outside the picture is glass.

        With `browsing`, tiles are decoded on several threads and kept for the next read. Without, they are decoded
        on the calling thread, and the viewer's cache is left alone.
        """

    def absent(self, box: Box) -> tuple[LeftOut, ...]:
        """The full-resolution tiles under `box` that the file lacks, found without decoding any."""
        return ()


def down_to_overview(*levels: Level) -> tuple[Level, ...]:
    """`levels`, followed by as many halvings as it takes to reach an overview."""
    while max(levels[-1].width, levels[-1].height) > OVERVIEW_SIDE:
        levels += (levels[-1].halved(),)
    return levels


def glass(box: Box) -> np.ndarray:
    return np.full((box.height, box.width, 3), GLASS, np.uint8)


def paste(source: np.ndarray, source_box: Box, target: np.ndarray, target_box: Box) -> None:
    """Copy the pixels that the two boxes share."""
    shared = source_box.clipped(target_box)
    if shared.area:
        inside = source[shared.moved(-source_box.x0, -source_box.y0).slices]
        target[shared.moved(-target_box.x0, -target_box.y0).slices] = inside
