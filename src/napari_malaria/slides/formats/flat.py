"""Images that are small enough to be decoded whole."""

import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.slides.checks import (
    check_size,
    damaged,
)
from napari_malaria.slides.fingerprints import likeness_of
from napari_malaria.slides.pixels import halved, orientation_of
from napari_malaria.slides.slide import Level, Patch, Picture, down_to_overview, glass, paste
from napari_malaria.slides.tiled import COSTLY

# Each thread holds on to the field that it is reading, or threads on large fields would push each other's out.
_IN_HAND = threading.local()


class Photograph(Picture):
    """Decoded on the first read, and again only after the cache has dropped it. A damaged one is all gap."""

    path: Path

    def __init__(
        self,
        path: Path,
        width: int,
        height: int,
        load: Callable[[], Patch],
        qupath_origin: tuple[int, int] | None = None,
    ) -> None:
        check_size(path, width, height)
        self.path, self.name = path, path.name
        self.levels = down_to_overview(Level(width, height, 1))
        self._load = load
        self._damage: str | None = None
        self._key = object()
        self._decoding = threading.RLock()
        self._qupath_origin = qupath_origin

    @property
    def qupath_origin(self) -> tuple[int, int]:
        return self._qupath_origin or super().qupath_origin

    @cached_property
    def orientation(self) -> int:  # type: ignore[override]
        return orientation_of(self.path)

    def check_readable(self) -> None:
        self._level(0)
        if self._damage:
            raise InputError(self._damage)

    def read(self, level: int, box: Box, *, browsing: bool = False, into: np.ndarray | None = None) -> Patch:
        source, place = self._level(level), self.levels[level].box
        area = box.scaled(self.levels[level].downsample)
        gaps = tuple(gap for gap in source.gaps if gap.box.clipped(area).area)
        if box.clipped(place) == box:
            pixels = np.empty((box.height, box.width, 3), np.uint8) if into is None else into
            pixels[:] = source.pixels[box.slices]
            return Patch(pixels, gaps)
        pixels = glass(box)
        paste(source.pixels, place, pixels, box)
        return Patch(pixels, gaps)

    def _level(self, level: int) -> Patch:
        if getattr(_IN_HAND, "key", None) is not self._key:
            _IN_HAND.key, _IN_HAND.levels = self._key, {}
        with self._decoding:
            patch = COSTLY.get((self._key, level)) or _IN_HAND.levels.get(level)
            if patch is None:
                finer = self._level(level - 1) if level else None
                patch = Patch(halved(finer.pixels), finer.gaps) if finer else self._loaded()
                COSTLY.put((self._key, level), patch)
        _IN_HAND.levels[level] = patch
        return patch

    def _loaded(self) -> Patch:
        try:
            patch = self._load()
            if patch.pixels.shape[:2] != (self.box.height, self.box.width):
                raise ValueError("its size has changed")
            self.likeness = likeness_of(patch.pixels)
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own, and one field must not cost the folder
            self.check_present()
            self._damage = str(damaged(self.path, error))
            return Patch(glass(self.box), (LeftOut(self.box, "unreadable"),))
        return patch
