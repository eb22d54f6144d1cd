"""A pyramid that stores nothing: each piece is painted when napari asks to draw it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from napari_malaria.geometry import Box
from napari_malaria.viewer.sheet import Sheet

# The first level is finer than the slide, so that lines stay thin and smooth on a magnified cell.
FINEST = 4
# Levels this close keep a line's width, and the pixels to paint, nearly the same at every zoom.
STEP = 2 ** (1 / 4)
COARSEST_SIDE = 32
BLEED = 4  # OpenCV draws a line differently where it leaves the picture


class Pyramid:
    """Remembers the piece that was last asked for, so that a pan paints only the strip that it uncovers."""

    def __init__(self, picture: Box, paint: Callable[[Sheet], None]) -> None:
        self._paint = paint
        self._last: tuple[PaintedLevel, Box, np.ndarray] | None = None
        count = math.ceil(math.log(max(FINEST * max(picture.width, picture.height) / COARSEST_SIDE, STEP), STEP))
        self.levels = [PaintedLevel(self, picture, FINEST / STEP**depth) for depth in range(count + 1)]

    def forget(self) -> None:
        self._last = None

    def piece(self, level: "PaintedLevel", box: Box) -> np.ndarray:
        pixels = np.zeros((box.height, box.width), np.uint8)
        if level is self.levels[-1]:  # napari keeps the last level for good, so it stays blank
            return pixels
        strips = [box]
        if self._last and self._last[0] is level and (kept := box.clipped(self._last[1])).area:
            _, last_box, last_pixels = self._last
            pixels[_within(box, kept)] = last_pixels[_within(last_box, kept)]
            above, below = box._replace(y1=kept.y0), box._replace(y0=kept.y1)
            strips = [above, below, kept._replace(x0=box.x0, x1=kept.x0), kept._replace(x0=kept.x1, x1=box.x1)]
        for strip in strips:
            if strip.area:
                sheet = Sheet(strip.grown(BLEED), level.scales)
                self._paint(sheet)
                pixels[_within(box, strip)] = sheet.pixels[BLEED:-BLEED, BLEED:-BLEED]
        self._last = level, box, pixels
        return pixels


class PaintedLevel:
    dtype = np.dtype(np.uint8)
    ndim = 2
    chunks = (256, 256)  # napari rounds its requests out to these, so a short pan paints nothing

    def __init__(self, pyramid: Pyramid, picture: Box, scale: float) -> None:
        width, height = (max(round(side * scale), 2) for side in (picture.width, picture.height))
        self.shape, self.size = (height, width), height * width
        self.scales = np.array([width / picture.width, height / picture.height])
        self._pyramid = pyramid

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, columns = (*np.index_exp[key], slice(None))[:2]
        (top, bottom, _), (left, right, _) = rows.indices(self.shape[0]), columns.indices(self.shape[1])
        return self._pyramid.piece(self, Box(left, top, right, bottom))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[:, :]


def _within(outer: Box, inner: Box) -> tuple[slice, slice]:
    return inner.moved(-outer.x0, -outer.y0).slices
