"""Photographed fields: small enough to decode whole."""

import threading
from pathlib import Path

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.cache import FIELDS
from napari_malaria.slides.picture import Level, Patch, Picture, down_to_overview, glass, paste
from napari_malaria.slides.pixels import decode, halved


class Field(Picture):
    """Decoded on the first read, and again only after the cache has dropped it."""

    path: Path

    def __init__(self, path: Path, width: int, height: int) -> None:
        self.path, self.name = path, path.name
        self.levels = down_to_overview(Level(width, height, 1))
        self._key = object()
        self._decoding = threading.RLock()

    def read(self, level: int, box: Box, *, browsing: bool = False) -> Patch:
        source, place = self._pixels(level), self.levels[level].box
        if box.clipped(place) == box:
            return Patch(source[box.slices].copy())
        pixels = glass(box)
        paste(source, place, pixels, box)
        return Patch(pixels)

    def _pixels(self, level: int) -> np.ndarray:
        with self._decoding:
            patch = FIELDS.get((self._key, level))
            if patch is None:
                patch = Patch(halved(self._pixels(level - 1)) if level else decode(self.path.read_bytes()))
                FIELDS.put((self._key, level), patch)
            return patch.pixels
