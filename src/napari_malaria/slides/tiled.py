"""Pictures that are read tile by tile, and the cache of decoded tiles."""

import os
import threading
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.progress import Progress
from napari_malaria.slides.checks import passing_over_damage
from napari_malaria.slides.pixels import halved
from napari_malaria.slides.slide import Level, Patch, Picture, down_to_overview, glass, paste

ENTRY_BYTES = 1024  # so that entries without pixels are bounded too
DERIVED_TILE = (256, 256)
KEPT_LEVEL_PIXELS = 32 * 10**6
FEW_TILES = 9
MOST_NAMED_TILES = 200_000  # more absent ones than this are given as strips, or listing them would fill the memory
MOST_MENDED_RATIO = 4.5
NO_PIXELS = np.empty((0, 0, 3), np.uint8)
DECODING_THREADS = min(os.cpu_count() or 1, 8)


class PatchCache:
    """Drops what was least recently used. Safe to use from several threads."""

    def __init__(self, megabytes: int, at_least: int = 1) -> None:
        self._at_least = at_least
        self._free = megabytes * 2**20
        self._patches: OrderedDict[Hashable, Patch] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Patch | None:
        with self._lock:
            patch = self._patches.get(key)
            if patch is not None:
                self._patches.move_to_end(key)
            return patch

    def put(self, key: Hashable, patch: Patch) -> None:
        with self._lock:
            if key not in self._patches:
                self._patches[key] = patch
                self._free -= patch.pixels.nbytes + ENTRY_BYTES
            while self._free < 0 and len(self._patches) > self._at_least:
                self._free += self._patches.popitem(last=False)[1].pixels.nbytes + ENTRY_BYTES


# The budgets are the whole program's, however many slides are open. Keys are unique to one opened picture.
BROWSED = PatchCache(256)
# For the small reads of an analysis, which often share a tile.
RECENT = PatchCache(16 * min(os.cpu_count() or 1, 16), at_least=4)
COSTLY = PatchCache(256)  # whole fields, and overviews that took a pass over the slide to make


class Tile(NamedTuple):
    level: int
    column: int
    row: int


class TiledPicture(Picture):
    """A format supplies its levels and `_decode`. Coarser levels that it lacks are made by halving."""

    waiting_threads = 0  # how many tiles to ask for at once, where they come from far away

    def __init__(self, stored: list[Level], tile_sizes: list[tuple[int, int]]) -> None:
        self.levels = down_to_overview(*stored)
        self.stored_levels = len(stored)
        self.tile_sizes = tile_sizes + [DERIVED_TILE] * (len(self.levels) - len(stored))
        self._key = object()

    @abstractmethod
    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        """A stored tile's pixels from the corner of `box` on, or None if the file lacks it. Damage raises."""

    def _present(self, level: int) -> np.ndarray | None:
        """Which tiles of a stored level the file has, by row and column, if the format can tell."""
        return None

    def grid(self, level: int, box: Box) -> Box:
        """The columns and rows of the tiles under `box`."""
        width, height = self.tile_sizes[level]
        x0, y0, x1, y1 = box = box.clipped(self.levels[level].box)
        return Box(x0 // width, y0 // height, -(-x1 // width), -(-y1 // height)) if box.area else Box(0, 0, 0, 0)

    def tiles(self, level: int, box: Box) -> list[Tile]:
        x0, y0, x1, y1 = self.grid(level, box)
        return [Tile(level, column, row) for row in range(y0, y1) for column in range(x0, x1)]

    def sample_tiles(self, level: int, across: int = 5) -> list[Tile]:
        """Tiles spread evenly over a level, with its corners."""
        grid = self.grid(level, self.levels[level].box)
        columns, rows = (sorted({(n - 1) * step // (across - 1) for step in range(across)}) for n in grid[2:])
        return [Tile(level, column, row) for row in rows for column in columns]

    def _sampled_white(self, white_of_tile: Callable[[Tile], float]) -> float | None:
        """One value of full brightness for all tiles, from the coarsest stored level."""
        whites = []
        for tile in self.sample_tiles(self.stored_levels - 1):
            with passing_over_damage():
                whites.append(white_of_tile(tile))
        return max(whites, default=None)

    def tile_box(self, tile: Tile) -> Box:
        level, (width, height) = self.levels[tile.level], self.tile_sizes[tile.level]
        x, y = tile.column * width, tile.row * height
        return Box(x, y, min(x + width, level.width), min(y + height, level.height))

    def prepare(self, progress: Progress) -> None:
        derived = range(self.stored_levels, len(self.levels))
        if derived and self.levels[derived[0] - 1].box.area > KEPT_LEVEL_PIXELS:
            level = next(index for index in derived if self.levels[index].box.area <= KEPT_LEVEL_PIXELS)
            tiles = self.tiles(level, self.levels[level].box)
            pool = ThreadPoolExecutor(DECODING_THREADS)
            try:
                for done, _ in enumerate(pool.map(self._derived, tiles), 1):
                    progress(done, len(tiles))
            finally:
                pool.shutdown(cancel_futures=True)

    def absent(self, box: Box) -> tuple[LeftOut, ...]:
        self.check_present()
        present, grid = self._present(0), self.grid(0, box)
        if present is None:
            return ()
        lacking, corner = ~present[grid.slices], (grid.y0, grid.x0)
        if np.count_nonzero(lacking) <= MOST_NAMED_TILES:
            tiles = (np.argwhere(lacking) + corner).tolist()
            return tuple(LeftOut(self.tile_box(Tile(0, column, row)), "absent") for row, column in tiles)
        width, height = self.tile_sizes[0]
        runs = (np.argwhere(np.diff(lacking, axis=1, prepend=False, append=False)) + corner).reshape(-1, 4).tolist()
        boxes = (Box(start * width, row * height, stop * width, (row + 1) * height) for row, start, _, stop in runs)
        return tuple(LeftOut(run.clipped(self.box), "not scanned") for run in boxes)

    def check_readable(self) -> None:
        """Refuse a slide whose full resolution, wherever it is tried, is there but can't be decoded."""
        cause = None
        for tile in self.sample_tiles(0):
            try:
                if self._sized(tile) is not None:
                    return
            except InputError:
                raise
            except Exception as error:
                cause = error
        if cause:
            raise InputError(
                f"{self.path or self.address}: its tiles are damaged and can't be decoded ({cause})"
            ) from cause

    def read(self, level: int, box: Box, *, browsing: bool = False, into: np.ndarray | None = None) -> Patch:
        tiles = self.tiles(level, box)
        cache = BROWSED if browsing else RECENT if len(tiles) <= FEW_TILES else None
        is_inside = box.clipped(self.levels[level].box) == box
        pixels = (np.empty((box.height, box.width, 3), np.uint8) if into is None else into) if is_inside else glass(box)
        gaps: set[LeftOut] = set()
        pending = iter(tiles)

        def work() -> None:
            for tile in pending:
                patch, place = self.fetch(tile, cache), self.tile_box(tile)
                paste(patch.pixels if patch.pixels.size else glass(place), place, pixels, box)
                gaps.update(patch.gaps)

        cold = sum(self.cached(tile) is None for tile in tiles) if browsing else 0
        if (helpers := max(min(DECODING_THREADS, cold // 2), min(self.waiting_threads, len(tiles))) - 1) > 0:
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

    def fetch(self, tile: Tile, cache: PatchCache | None = BROWSED) -> Patch:
        """One tile, shared with the cache: don't change it. One that is all gap has no pixels."""
        if cache is not None and (patch := cache.get((self._key, tile))) is not None:
            return patch
        if tile.level >= self.stored_levels:
            patch = self._derived(tile)
        elif not (patch := self._stored(tile)).pixels.size and tile.level > 0:
            patch = self._mended(tile) or patch
        if cache is not None:
            cache.put((self._key, tile), patch)
        return patch

    def _sized(self, tile: Tile) -> np.ndarray | None:
        box = self.tile_box(tile)
        pixels = self._decode(tile, box)
        if pixels is not None and (pixels.shape[0] < box.y1 - box.y0 or pixels.shape[1] < box.x1 - box.x0):
            raise ValueError("a tile is smaller than it should be")
        return pixels

    def _stored(self, tile: Tile) -> Patch:
        try:
            if (pixels := self._sized(tile)) is not None:
                return Patch(pixels)
            reason = "absent"
        except InputError, MemoryError:
            raise
        except Exception:  # each codec has errors of its own, and one tile must not cost the slide
            reason = "unreadable"
        self.check_present()
        return self._gap(tile, reason)

    def _gap(self, tile: Tile, reason: str) -> Patch:
        area = self.tile_box(tile).scaled(self.levels[tile.level].downsample).clipped(self.box)
        return Patch(NO_PIXELS, (LeftOut(area, reason),))

    def _derived(self, tile: Tile) -> Patch:
        if (patch := COSTLY.get((self._key, tile))) is not None:
            return patch
        box, source, finer = self.tile_box(tile), self.stored_levels - 1, tile.level - 1
        present = self._present(source)
        if present is not None and not present[self.grid(source, box.scaled(2 ** (tile.level - source))).slices].any():
            return self._gap(tile, "absent")
        pixels, gaps = self.read(finer, box.scaled(2).clipped(self.levels[finer].box))
        patch = Patch(halved(pixels), gaps)
        if self.levels[tile.level].box.area <= KEPT_LEVEL_PIXELS:
            COSTLY.put((self._key, tile), patch)
        return patch

    def _mended(self, tile: Tile) -> Patch | None:
        """A lost coarse tile, made from the next finer level where that has the area."""
        import cv2

        finer, box = tile.level - 1, self.tile_box(tile)
        ratio = self.levels[tile.level].downsample / self.levels[finer].downsample
        source = box.scaled(ratio).clipped(self.levels[finer].box)
        parts = {part: self._stored(part) for part in self.tiles(finer, source)} if ratio < MOST_MENDED_RATIO else {}
        if not any(patch.pixels.size for patch in parts.values()):
            return None
        pixels = glass(source)
        for part, patch in parts.items():
            if patch.pixels.size:
                paste(patch.pixels, self.tile_box(part), pixels, source)
        gaps = tuple(gap for patch in parts.values() for gap in patch.gaps)
        return Patch(cv2.resize(pixels, (box.width, box.height), interpolation=cv2.INTER_AREA), gaps)
