"""Where a reader left off on a slide, and what they have looked at."""

import base64
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.review.marks import Coordinate
from napari_malaria.review.preferences import Remembered
from napari_malaria.review.readers import file_stem
from napari_malaria.slides import Picture, Slide
from napari_malaria.slides.work import work_folder

FINEST_SQUARE_PX = 32
MOST_SQUARES_ACROSS = 1024


class Position(BaseModel):
    image: str
    x: Coordinate
    y: Coordinate


class Place(Remembered):
    centre: Position | None = None
    zoom: float = Field(default=1, gt=1e-6, lt=1e6)  # screen pixels across one of the slide's
    microns_per_pixel: float | None = Field(default=None, gt=1e-4, lt=1e4)  # as the reader entered it
    cell: Position | None = None  # the one picked in the gallery
    seen: dict[str, str] = Field(default_factory=dict)  # a picture's fingerprint -> its `Coverage`, packed

    @classmethod
    def load(cls, slide: Slide, reader: str) -> "Place":
        with suppress(InputError, OSError):
            return cls.read(_path(slide, reader))
        return cls()

    def save(self, slide: Slide, reader: str) -> None:
        with suppress(InputError, OSError):
            self.write(_path(slide, reader, create=True))


def _path(slide: Slide, reader: str, create: bool = False) -> Path:
    return work_folder(slide, create=create) / "places" / f"{file_stem(reader)}.json"


class Coverage:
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
