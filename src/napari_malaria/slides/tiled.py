"""Pictures that are read tile by tile."""

import os
from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.slides.cache import BROWSED, RECENT, PatchCache
from napari_malaria.slides.picture import GLASS, Level, Patch, Picture, down_to_overview, glass, paste
from napari_malaria.slides.pixels import halved

DERIVED_TILE = (256, 256)
FEW_TILES = 9
NO_PIXELS = np.empty((0, 0, 3), np.uint8)
DECODING_THREADS = min(os.cpu_count() or 1, 8)


class Tile(NamedTuple):
    level: int
    column: int
    row: int


class TiledPicture(Picture):
    """A format supplies its levels and `_decode`. Coarser levels that it lacks are made by halving."""

    def __init__(self, stored: list[Level], tile_sizes: list[tuple[int, int]]) -> None:
        self.levels = down_to_overview(*stored)
        self.stored_levels = len(stored)
        self._tile_sizes = tile_sizes + [DERIVED_TILE] * (len(self.levels) - len(stored))
        self._key = object()

    @abstractmethod
    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        """A stored tile's pixels from the corner of `box` on, or None if the file lacks it. Damage raises."""

    def _lacks(self, tile: Tile) -> bool:
        return False

    def _check_present(self) -> None:
        """Tell a slide that has gone from one that has lost a tile."""
        if self.path is not None and not self.path.exists():
            raise InputError(f"{self.path}: the slide has gone: it was moved or deleted, or its disk was disconnected")

    def tiles(self, level: int, box: Box) -> Iterator[Tile]:
        width, height = self._tile_sizes[level]
        box = box.clipped(self.levels[level].box)
        if box.area:
            rows, columns = range(box.y0 // height, -(-box.y1 // height)), range(box.x0 // width, -(-box.x1 // width))
            yield from (Tile(level, column, row) for row, column in product(rows, columns))

    def tile_box(self, tile: Tile) -> Box:
        level, (width, height) = self.levels[tile.level], self._tile_sizes[tile.level]
        x, y = tile.column * width, tile.row * height
        return Box(x, y, min(x + width, level.width), min(y + height, level.height))

    def absent(self, box: Box) -> tuple[LeftOut, ...]:
        gaps = tuple(LeftOut(self.tile_box(tile), "absent") for tile in self.tiles(0, box) if self._lacks(tile))
        if gaps:
            self._check_present()
        return gaps

    def read(self, level: int, box: Box, *, browsing: bool = False) -> Patch:
        tiles = list(self.tiles(level, box))
        cache = BROWSED if browsing else RECENT if len(tiles) <= FEW_TILES else None
        inside = box.clipped(self.levels[level].box) == box
        pixels = np.empty((box.height, box.width, 3), np.uint8) if inside else glass(box)
        gaps: set[LeftOut] = set()
        pending = iter(tiles)

        def work() -> None:
            for tile in pending:
                patch, place = self._fetch(tile, cache), self.tile_box(tile)
                if patch.gaps:
                    gaps.update(patch.gaps)
                if patch.pixels is NO_PIXELS:
                    pixels[place.clipped(box).moved(-box.x0, -box.y0).slices] = GLASS
                else:
                    paste(patch.pixels, place, pixels, box)

        cold = sum(self.cached(tile) is None for tile in tiles) if browsing else 0
        if (helpers := min(DECODING_THREADS, cold // 2) - 1) > 0:
            with ThreadPoolExecutor(helpers) as pool:
                helping = [pool.submit(work) for _ in range(helpers)]
                work()
            for helper in helping:
                helper.result()
        else:
            work()
        return Patch(pixels, tuple(sorted(gaps)))

    def cached(self, tile: Tile) -> Patch | None:
        """The tile, if browsing has already decoded it."""
        return BROWSED.get((self._key, tile))

    def _fetch(self, tile: Tile, cache: PatchCache | None) -> Patch:
        if cache is not None and (patch := cache.get((self._key, tile))) is not None:
            return patch
        patch = self._stored(tile) if tile.level < self.stored_levels else self._derived(tile)
        if patch.pixels is NO_PIXELS and tile.level > 0:
            patch = self._mended(tile) or patch
        if cache is not None:
            cache.put((self._key, tile), patch)
        return patch

    def _stored(self, tile: Tile) -> Patch:
        box = self.tile_box(tile)
        try:
            pixels = self._decode(tile, box)
        except (InputError, MemoryError):
            raise
        except Exception:  # each codec has errors of its own, and one tile must not cost the slide
            pixels = NO_PIXELS
        if pixels is not None and pixels.shape[0] >= box.height and pixels.shape[1] >= box.width:
            return Patch(pixels)
        self._check_present()
        area = box.scaled(self.levels[tile.level].downsample).clipped(self.box)
        return Patch(NO_PIXELS, (LeftOut(area, "absent" if pixels is None else "unreadable"),))

    def _derived(self, tile: Tile) -> Patch:
        finer = tile.level - 1
        pixels, gaps = self.read(finer, self.tile_box(tile).scaled(2).clipped(self.levels[finer].box))
        return Patch(halved(pixels), gaps)

    def _mended(self, tile: Tile) -> Patch | None:
        """A lost coarse tile, made from the next finer level where that has the area."""
        import cv2

        finer, box = tile.level - 1, self.tile_box(tile)
        ratio = self.levels[tile.level].downsample / self.levels[finer].downsample
        if ratio > 4.5:
            return None
        source = box.scaled(ratio).clipped(self.levels[finer].box)
        parts = {part: self._stored(part) for part in self.tiles(finer, source)}
        if all(patch.pixels is NO_PIXELS for patch in parts.values()):
            return None
        pixels = glass(source)
        for part, patch in parts.items():
            if patch.pixels is not NO_PIXELS:
                paste(patch.pixels, self.tile_box(part), pixels, source)
        gaps = tuple(gap for patch in parts.values() for gap in patch.gaps)
        return Patch(cv2.resize(pixels, (box.width, box.height), interpolation=cv2.INTER_AREA), gaps)
