"""Boxes and regions. The origin is the top-left corner of the top-left pixel, whose centre is (0.5, 0.5)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    """Whole pixels from (x0, y0) up to, but without, (x1, y1)."""

    x0: int
    y0: int
    x1: int
    y1: int

    @classmethod
    def around(cls, x0: float, y0: float, x1: float, y1: float) -> Box:
        return cls(math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1))

    @property
    def width(self) -> int:
        return max(self.x1 - self.x0, 0)

    @property
    def height(self) -> int:
        return max(self.y1 - self.y0, 0)

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    def clipped(self, to: Box) -> Box:
        x0, y0 = max(self.x0, to.x0), max(self.y0, to.y0)
        return Box(x0, y0, max(min(self.x1, to.x1), x0), max(min(self.y1, to.y1), y0))

    def grown(self, margin: int) -> Box:
        return Box(self.x0 - margin, self.y0 - margin, self.x1 + margin, self.y1 + margin)

    def moved(self, dx: int, dy: int) -> Box:
        return Box(self.x0 + dx, self.y0 + dy, self.x1 + dx, self.y1 + dy)

    def scaled(self, factor: float) -> Box:
        return Box.around(*(edge * factor for edge in self))

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x >= self.x0) & (x < self.x1) & (y >= self.y0) & (y < self.y1)


@dataclass(frozen=True)
class Region:
    """A polygon of (x, y) vertices, in full-resolution pixels, on one of a slide's pictures."""

    vertices: tuple[tuple[float, float], ...]
    image: int = 0

    @classmethod
    def box(cls, x0: float, y0: float, x1: float, y1: float, image: int = 0) -> Region:
        return cls(((x0, y0), (x1, y0), (x1, y1), (x0, y1)), image)

    @property
    def bounds(self) -> Box:
        return Box.around(*np.min(self.vertices, axis=0), *np.max(self.vertices, axis=0))

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        import shapely

        return shapely.intersects_xy(shapely.Polygon(self.vertices), x, y)


class LeftOut(NamedTuple):
    """An area whose cells are not counted, and why: such as "absent", "unreadable", "blurred" or "too thick"."""

    box: Box
    reason: str
    image: int = 0
