"""Spares a run from decoding the same pixels twice, and from asking the system for fresh memory at every block."""

import math
import threading

import cv2
import numpy as np

from napari_malaria.geometry import Box
from napari_malaria.slides.slide import Patch, Picture


class Scratch(threading.local):
    """Arrays that a thread uses again for its next block. Filling new memory costs more than scaling a block does."""

    def __init__(self) -> None:
        self._buffers: dict[int, np.ndarray] = {}

    def pixels(self, slot: int, height: int, width: int) -> np.ndarray:
        size = math.prod(shape := (height, width, 3))
        if len(self._buffers.get(slot, ())) < size:
            self._buffers[slot] = np.empty(size + size // 8, np.uint8)  # blocks differ by their margins
        return self._buffers[slot][:size].reshape(shape)

    def resized(self, slot: int, pixels: np.ndarray, ratio: float) -> np.ndarray:
        into = self.pixels(slot, round(len(pixels) * ratio), round(pixels.shape[1] * ratio))
        return cv2.resize(pixels, None, dst=into, fx=ratio, fy=ratio)


class HeldPicture(Picture):
    """A picture, with a block's pixels in hand. Other boxes are read once. Don't change the pixels."""

    def __init__(self, picture: Picture, level: int, box: Box, patch: Patch) -> None:
        self.name, self.levels = picture.name, picture.levels
        self._picture, self._level, self._box, self._patch = picture, level, box, patch
        self._others: dict[tuple[int, Box], Patch] = {}

    def read(self, level: int, box: Box, *, browsing: bool = False, into: np.ndarray | None = None) -> Patch:
        if level == self._level and box.clipped(self._box) == box:
            return Patch(self._patch.pixels[box.moved(-self._box.x0, -self._box.y0).slices])  # its gaps are known
        if (level, box) not in self._others:
            self._others[level, box] = self._picture.read(level, box)
        return self._others[level, box]
