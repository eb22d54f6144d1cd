"""A pyramid that stores nothing: each piece is painted when napari asks to draw it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_malaria.geometry import Box

# The first level is finer than the slide, so that lines stay thin and smooth on a magnified cell.
FINEST = 4
# Levels this close keep a line's width, and the pixels to paint, nearly the same at every zoom.
STEP = 2 ** (1 / 3)
COARSEST_SIDE = 32


@dataclass(frozen=True)
class Sheet:
    """Transparent RGBA pixels to paint on, and where they lie on the slide."""

    pixels: np.ndarray
    corner: np.ndarray  # (x, y) of the first pixel, within its level
    scales: np.ndarray  # the level's pixels to each of the slide's, across and down

    @property
    def scale(self) -> float:
        return float(self.scales.max())

    def box(self, margin: float = 0) -> Box:
        """The part of the slide beneath, with a margin in the sheet's pixels."""
        far = self.corner + self.pixels.shape[1::-1]
        return Box.around(*(self.corner - margin) / self.scales, *(far + margin) / self.scales)

    def place(self, points: np.ndarray) -> np.ndarray:
        """Slide positions as OpenCV takes them: from the first pixel's centre."""
        return points * self.scales - self.corner - 0.5


class PaintedLevel:
    dtype = np.dtype(np.uint8)
    ndim = 3
    chunks = (128, 128, 4)  # napari rounds its requests out to these, so a short pan paints nothing

    def __init__(self, picture: Box, scale: float, paint: Callable[[Sheet], None]) -> None:
        width, height = (max(round(side * scale), 2) for side in (picture.width, picture.height))
        self.shape = (height, width, 4)
        self.size = math.prod(self.shape)
        self._scales = np.array([width / picture.width, height / picture.height])
        self._paint = paint

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, columns, channels = (*np.index_exp[key], slice(None), slice(None))[:3]
        (top, bottom, _), (left, right, _) = rows.indices(self.shape[0]), columns.indices(self.shape[1])
        sheet = Sheet(np.zeros((bottom - top, right - left, 4), np.uint8), np.array([left, top]), self._scales)
        self._paint(sheet)
        return sheet.pixels[..., channels]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[:, :]


def painted_levels(picture: Box, paint: Callable[[Sheet], None]) -> list[PaintedLevel]:
    levels = [PaintedLevel(picture, FINEST, paint)]
    while (scale := FINEST / STEP ** len(levels)) * max(picture.width, picture.height) > COARSEST_SIDE:
        levels.append(PaintedLevel(picture, scale, paint))
    # napari keeps the last level for good, so that one stays blank.
    return [*levels, PaintedLevel(picture, scale, lambda sheet: None)]
