"""Browsing that never waits for a slow disk."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable

import cv2
import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.slide import Patch, Picture, glass, paste
from napari_malaria.slides.tiled import DECODING_THREADS, Tile, TiledPicture

PATIENCE_S = 0.03  # a quick disk fills a view within this, and then nothing blurred is ever shown
SLOW_TILE_S = 0.015
REDRAW_EVERY_S = 0.1
SLOW_DISK_THREADS = 12  # they wait far more than they decode
AHEAD_PIXELS = 256


class Previewer:
    """Gives a view at once from the tiles at hand, and fetches the rest and their neighbours in the background.

    `on_ready` is called from a worker thread when the last view can be drawn sharper, or when `error` has been set.
    Making one reads the overview, so do that off the window's thread. Its threads end when they have nothing to do.
    """

    def __init__(self, picture: Picture, on_ready: Callable[[], None]) -> None:
        self.picture = picture
        self.error: InputError | None = None
        self._on_ready = on_ready
        self._coarsest = len(picture.levels) - 1
        self._overview = picture.read(self._coarsest, picture.levels[-1].box, browsing=True).pixels
        self._changed = threading.Condition()
        self._queue: deque[Tile] = deque()
        self._fetching: set[Tile] = set()
        self._view: dict[Tile, Patch | None] = {}  # held here, so that a full cache can't drop them before they show
        self._awaited: set[Tile] = set()
        self._threads: list[threading.Thread] = []
        self._workers = 0
        self._tile_seconds = 0.0
        self._drawn_at: float | None = None  # when the view was last given out blurred
        self._closed = False

    def read(self, level: int, box: Box) -> np.ndarray:
        picture = self.picture
        if not isinstance(picture, TiledPicture) or self._closed:
            return picture.read(level, box, browsing=True).pixels
        if level == self._coarsest:
            pixels = glass(box)
            paste(self._overview, picture.levels[-1].box, pixels, box)
            return pixels
        with self._changed:
            self._want(picture, level, box)
            if not self._is_slow:
                self._changed.wait_for(lambda: not self._awaited, PATIENCE_S)
            self._drawn_at = time.monotonic() if self._awaited else None
            view = dict(self._view)
        pixels = self._blurred(picture, level, box) if None in view.values() else glass(box)
        return _paint(picture, view, pixels, box)

    def close(self) -> None:
        """Stop fetching and wait for the threads. `on_ready` is not called afterwards."""
        with self._changed:
            self._closed = True
            self._queue.clear()
        for thread in self._threads:
            thread.join()

    @property
    def _is_slow(self) -> bool:
        return self._tile_seconds > SLOW_TILE_S

    def _want(self, picture: TiledPicture, level: int, box: Box) -> None:
        """Replace the queue: the view from its middle out, then what a pan or a step out would show."""
        self._view = {tile: self._view.get(tile) or picture.cached(tile) for tile in picture.tiles(level, box)}
        self._awaited = {tile for tile, patch in self._view.items() if patch is None}
        self._drawn_at = None
        nearest = sorted(self._awaited, key=lambda tile: math.dist(picture.tile_box(tile).centre, box.centre))
        # A sixteenth of the tiles gives a fair picture long before the rest arrive.
        rough = picture.tiles(*self._same_area(level, box, level + 2)) if self._is_slow and nearest else []
        ahead = picture.tiles(level, box.grown(AHEAD_PIXELS)) + picture.tiles(*self._same_area(level, box, level + 1))
        wanted = dict.fromkeys([*rough, *nearest, *ahead])
        self._queue = deque(t for t in wanted if t in self._awaited or (t not in self._view and not picture.cached(t)))
        self._start_workers(picture)

    def _start_workers(self, picture: TiledPicture) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        threads = picture.waiting_threads or (SLOW_DISK_THREADS if self._is_slow else DECODING_THREADS)
        while self._workers < min(threads, len(self._queue)):
            self._workers += 1
            self._threads.append(threading.Thread(target=self._work, args=(picture,), name="tiles", daemon=True))
            self._threads[-1].start()

    def _same_area(self, level: int, box: Box, other: int) -> tuple[int, Box]:
        other, levels = min(other, self._coarsest), self.picture.levels
        return other, box.scaled(levels[level].downsample / levels[other].downsample).clipped(levels[other].box)

    def _work(self, picture: TiledPicture) -> None:
        while (tile := self._next()) is not None:
            started = time.monotonic()
            try:
                patch, error = picture.fetch(tile), None
            except InputError as raised:
                patch, error = None, raised
            if self._arrived(picture, tile, patch, error, time.monotonic() - started):
                self._on_ready()

    def _next(self) -> Tile | None:
        with self._changed:
            while self._queue:
                if (tile := self._queue.popleft()) not in self._fetching:
                    self._fetching.add(tile)
                    return tile
            self._workers -= 1
            return None

    def _arrived(
        self, picture: TiledPicture, tile: Tile, patch: Patch | None, error: InputError | None, seconds: float
    ) -> bool:
        """Take a fetched tile in, and say whether the window should hear of it."""
        with self._changed:
            self._fetching.discard(tile)
            is_news = bool(error and not self.error)
            self.error = error
            if error:
                self._queue.clear()
                return is_news and not self._closed
            self._tile_seconds += 0.3 * (seconds - self._tile_seconds)
            if tile in self._awaited:
                self._view[tile] = patch
                self._awaited.remove(tile)
                if not self._awaited:
                    self._changed.notify_all()
            if self._is_slow:
                self._start_workers(picture)
            if self._closed or self._drawn_at is None:
                return False
            if self._awaited and time.monotonic() - self._drawn_at < REDRAW_EVERY_S:
                return False
            self._drawn_at = time.monotonic() if self._awaited else None
            return True

    def _blurred(self, picture: TiledPicture, level: int, box: Box) -> np.ndarray:
        """The view, enlarged from the finest coarser level that is at hand."""
        source, pixels = picture.levels[-1].box, self._overview
        for coarser in range(level + 1, self._coarsest):
            area = self._same_area(level, box, coarser)[1]
            tiles = {tile: picture.cached(tile) for tile in picture.tiles(coarser, area)}
            if tiles and None not in tiles.values():
                source, pixels = area, _paint(picture, tiles, glass(area), area)
                break
        else:
            coarser = self._coarsest
        step = picture.levels[level].downsample / picture.levels[coarser].downsample
        x, y = (box.x0 + 0.5) * step - 0.5 - source.x0, (box.y0 + 0.5) * step - 0.5 - source.y0
        to_source = np.array([[step, 0, x], [0, step, y]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, to_source, (box.width, box.height), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _paint(picture: TiledPicture, tiles: dict[Tile, Patch | None], pixels: np.ndarray, box: Box) -> np.ndarray:
    for tile, patch in tiles.items():
        if patch is not None:
            place = picture.tile_box(tile)
            paste(patch.pixels if patch.pixels.size else glass(place), place, pixels, box)
    return pixels
