"""Smooth coloured lines in one byte a pixel, in a pyramid whose pieces are drawn when napari asks for them.

napari uploads and draws that far faster than RGBA. A byte's upper half says which ink, and its lower half the tone:
how much of the pixel the line covers.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from napari_malaria.cells.labels import Colour
from napari_malaria.geometry import Box

TONES = 16
FULL = TONES - 1
RIM = 6  # the tone at which a rimmed ink is dark and opaque, on its way from nothing to its colour
DARK = (20, 20, 20)
SUBPIXEL_BITS = 4
# Some levels are finer than the slide, so that lines stay thin and smooth on a magnified cell.
FINEST = 4
# Levels this close keep a line's width, and the pixels to paint, nearly the same at every zoom.
STEP = 2 ** (1 / 4)
COARSEST_SIDE = 32
BLEED = 4  # OpenCV draws a line differently where it leaves the picture


class Ink(NamedTuple):
    number: int  # below 16
    colour: Colour
    rimmed: bool = False  # with a dark edge, which shows on any stain


def colour_table(inks: Iterable[Ink]) -> np.ndarray:
    """RGBA from 0 to 1, for each of the 256 bytes."""
    table = np.zeros((256 // TONES, TONES, 4))
    for ink in inks:
        stops = {0: (*DARK, 0), RIM: (*DARK, 255)} if ink.rimmed else {0: (*ink.colour, 0)}
        stops[FULL] = (*ink.colour, 255)
        channels = np.array(list(stops.values())).T / 255
        table[ink.number] = np.stack([np.interp(range(TONES), list(stops), channel) for channel in channels], axis=1)
    return table.reshape(256, 4)


class LineImage:
    """A piece of one level to paint on. It is painted in its own pixels, which `place` gives."""

    def __init__(self, area: Box, scales: np.ndarray) -> None:
        self.corner = np.array(area[:2])  # within its level
        self.scales = scales  # the level's pixels to each of the slide's, across and down
        self.scale = float(scales.max())
        self._inks, self._tones = np.zeros((2, area.height, area.width), np.uint8)

    @property
    def pixels(self) -> np.ndarray:
        return self._inks | self._tones

    def box(self, margin: float = 0) -> Box:
        """The part of the slide beneath, with a margin in its own pixels."""
        far = self.corner + self._inks.shape[::-1]
        return Box.around(*(self.corner - margin) / self.scales, *(far + margin) / self.scales)

    def place(self, points: np.ndarray) -> np.ndarray:
        """Slide positions as OpenCV takes them: from the first pixel's centre."""
        return points * self.scales - self.corner - 0.5

    def stroke(self, lines: np.ndarray, ink: Ink, width: int, closed: bool = True) -> None:
        if not len(lines):
            return
        fixed = list(_fixed(lines))
        if ink.number or ink.rimmed or width > 1:  # ink 0 is there already, and draws nearly every cell
            band = width + (4 if ink.rimmed else 2)
            cv2.polylines(self._inks, fixed, closed, ink.number * TONES, band, cv2.LINE_8, SUBPIXEL_BITS)
            cv2.polylines(self._tones, fixed, closed, 0, band, cv2.LINE_8, SUBPIXEL_BITS)
        if ink.rimmed:
            cv2.polylines(self._tones, fixed, closed, RIM, width + 2, cv2.LINE_AA, SUBPIXEL_BITS)
        cv2.polylines(self._tones, fixed, closed, FULL, width, cv2.LINE_AA, SUBPIXEL_BITS)

    def stamp(self, centres: np.ndarray, ink: Ink, radius: float) -> None:
        """Discs, with no loop over them."""
        reach = int(radius) + 1
        down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
        depth = radius + 0.5 - np.hypot(down, across)
        rim = [0, 1, 1.3, 2.3] if radius > 2 else [0, 0.5, 0.6, 1.2]
        tones = np.interp(depth, rim, [0, RIM, RIM, FULL]) if ink.rimmed else depth.clip(0, 1) * FULL
        disc = depth > 0
        x, y = (np.rint(centres[:, axis, None]).astype(int) + step[disc] for axis, step in enumerate((across, down)))
        inside = (x >= 0) & (x < self._inks.shape[1]) & (y >= 0) & (y < self._inks.shape[0])
        self._inks[y[inside], x[inside]] = ink.number * TONES
        self._tones[y[inside], x[inside]] = np.broadcast_to(np.rint(tones[disc]), x.shape)[inside]

    def hatch(self, polygons: Sequence[np.ndarray], ink: Ink) -> None:
        """Behind whatever is painted already."""
        mask = np.zeros_like(self._inks)
        for polygon in polygons:
            cv2.fillPoly(mask, [_fixed(polygon)], 1, cv2.LINE_8, SUBPIXEL_BITS)
        mask = mask.view(bool) & (self._tones < RIM)
        height, width = mask.shape
        diagonals = np.arange(height + width - 1) + self.corner.sum()
        tones = np.where(diagonals % 12 < 2, 10, 3).astype(np.uint8)
        np.copyto(self._tones, np.lib.stride_tricks.sliding_window_view(tones, width), where=mask)
        np.copyto(self._inks, ink.number * TONES, where=mask)


def _fixed(points: np.ndarray) -> np.ndarray:
    return np.rint(points * 2**SUBPIXEL_BITS).astype(np.int32)


class Pyramid:
    """Remembers the piece that was last asked for, so that a pan paints only the strip that it uncovers."""

    def __init__(self, picture: Box, paint: Callable[[LineImage], None]) -> None:
        self._paint = paint
        self._last: tuple[PaintedLevel, Box, np.ndarray] | None = None
        count = math.ceil(math.log(max(FINEST * max(picture.width, picture.height) / COARSEST_SIDE, STEP), STEP))
        # napari takes a layer's size and scale from its first level, and gives them to any layer made after it.
        scales = 1, *(FINEST / STEP**depth for depth in range(count + 1))
        self.levels = [PaintedLevel(self, picture, scale) for scale in scales]

    def forget(self) -> None:
        self._last = None

    def piece(self, level: PaintedLevel, box: Box) -> np.ndarray:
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
                lines = LineImage(strip.grown(BLEED), level.scales)
                self._paint(lines)
                pixels[_within(box, strip)] = lines.pixels[BLEED:-BLEED, BLEED:-BLEED]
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
        return np.asarray(self[:, :], dtype)

    def __deepcopy__(self, memo: object) -> PaintedLevel:
        return self  # napari's Duplicate Layer would copy the whole viewer through it


def _within(outer: Box, inner: Box) -> tuple[slice, slice]:
    return inner.moved(-outer.x0, -outer.y0).slices
