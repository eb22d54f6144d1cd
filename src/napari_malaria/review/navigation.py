"""Where a reader left off, what they have looked at, and the path that takes them over every field."""

import base64
import math
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.review.marks import Coordinate
from napari_malaria.review.readers import Remembered, file_stem
from napari_malaria.slides import Picture, Slide
from napari_malaria.slides.work_folder import work_folder

FINEST_SQUARE_PX = 32
MOST_SQUARES_ACROSS = 1024
OVERLAP = 0.1  # of a field, so that a cell cut by one field's edge is whole in the next


class Position(BaseModel):
    image: str
    x: Coordinate
    y: Coordinate


class Place(Remembered):
    centre: Position | None = None
    zoom: float = Field(default=1, gt=1e-6, lt=1e6)  # screen pixels across one of the slide's
    microns_per_pixel: float | None = Field(default=None, gt=1e-4, lt=1e4)  # as the reader entered it
    cell: Position | None = None  # the one picked in the gallery
    seen: dict[str, str] = Field(default_factory=dict)  # a picture's fingerprint -> its `SeenArea`, packed

    @classmethod
    def load(cls, slide: Slide, reader: str) -> Place:
        with suppress(InputError, OSError):
            return cls.read(_path(slide, reader))
        return cls()

    def save(self, slide: Slide, reader: str) -> None:
        with suppress(InputError, OSError):
            self.write(_path(slide, reader, create=True))


def _path(slide: Slide, reader: str, create: bool = False) -> Path:
    return work_folder(slide, create=create) / "places" / f"{file_stem(reader)}.json"


class SeenArea:
    """A grid over one picture's scanned area. A square is seen once its centre has been on the screen."""

    def __init__(self, picture: Picture, packed: str = "") -> None:
        self._bounds = bounds = picture.bounds
        side = max(FINEST_SQUARE_PX, max(bounds.width, bounds.height) / MOST_SQUARES_ACROSS)
        self.seen = np.zeros((max(round(bounds.height / side), 1), max(round(bounds.width / side), 1)), bool)
        with suppress(ValueError):
            bits = np.unpackbits(np.frombuffer(base64.b64decode(packed), np.uint8))
            self.seen[:] = bits[: self.seen.size].reshape(self.seen.shape)

    def look(self, view: Box) -> None:
        (down, across), bounds = self.seen.shape, self._bounds
        x0, y0, x1, y1 = view.clipped(bounds).moved(-bounds.x0, -bounds.y0)
        left, right = (round(x * across / bounds.width) for x in (x0, x1))
        top, bottom = (round(y * down / bounds.height) for y in (y0, y1))
        self.seen[top:bottom, left:right] = True

    @property
    def share(self) -> float:
        return np.count_nonzero(self.seen) / self.seen.size

    @property
    def packed(self) -> str:
        return base64.b64encode(np.packbits(self.seen).tobytes()).decode()


class Sweep:
    def __init__(self, bounds: Box, width: float, height: float) -> None:
        """Fields of that size, in slide pixels."""
        self._size = np.array([width, height])
        self._xs, self._ys = _centres(bounds.x0, bounds.x1, width), _centres(bounds.y0, bounds.y1, height)

    def __len__(self) -> int:
        return len(self._xs) * len(self._ys)

    def centre(self, field: int) -> tuple[float, float]:
        row, along = divmod(field, len(self._xs))
        return float(self._xs[-1 - along if row % 2 else along]), float(self._ys[row])

    def box(self, field: int) -> Box:
        centre = self.centre(field)
        return Box.around(*(centre - self._size / 2), *(centre + self._size / 2))

    def field_at(self, x: np.ndarray | float, y: np.ndarray | float) -> np.ndarray:
        column, row = (np.searchsorted((axis[1:] + axis[:-1]) / 2, at) for axis, at in ((self._xs, x), (self._ys, y)))
        return row * len(self._xs) + np.where(row % 2, len(self._xs) - 1 - column, column)


def _centres(start: int, stop: int, size: float) -> np.ndarray:
    if stop - start <= size + 1:
        return np.array([(start + stop) / 2])
    steps = math.ceil((stop - start - size) / (size * (1 - OVERLAP)))
    return np.linspace(start + size / 2, stop - size / 2, steps + 1)
