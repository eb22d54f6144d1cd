"""One picture of a slide, as a pyramid of levels."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from napari_malaria.geometry import Box, LeftOut


class Level(NamedTuple):
    width: int
    height: int
    downsample: float  # full-resolution pixels across one pixel of this level


class Patch(NamedTuple):
    pixels: np.ndarray  # RGB uint8
    gaps: tuple[LeftOut, ...] = ()  # absent or unreadable areas, in full-resolution pixels; painted as glass


class Picture(ABC):
    """A whole-slide scan, or one photographed field. Safe to read from several threads."""

    name: str  # the file's name
    levels: tuple[Level, ...]  # full resolution first; each is smaller than the last
    microns_per_pixel: float | None = None

    @property
    def box(self) -> Box:
        return Box(0, 0, self.levels[0].width, self.levels[0].height)

    @property
    def bounds(self) -> Box:
        """The scanned part of the canvas."""
        return self.box

    @abstractmethod
    def read(self, level: int, box: Box, *, browsing: bool = False) -> Patch:
        """The pixels of `box`, given in that level's own pixels. Whatever lies outside the picture is glass.

        With `browsing`, tiles are decoded on several threads and kept for the next read. Without, they are decoded
        on the calling thread, and the viewer's cache is left alone.
        """

    def absent(self, box: Box) -> tuple[LeftOut, ...]:
        """The full-resolution tiles under `box` that the file lacks, found without decoding any."""
        return ()
