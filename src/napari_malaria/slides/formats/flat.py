"""Images without tiles: decoded whole if they are small, and unpacked to disk if they are not."""

import shutil
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.files import cache_folder
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.slides.checks import (
    MAX_FLAT_PIXELS,
    MAX_IN_MEMORY_PIXELS,
    MAX_PROGRESSIVE_PIXELS,
    check_size,
    damaged,
)
from napari_malaria.slides.pixels import decode, halved, header_of
from napari_malaria.slides.slide import Level, Patch, Picture, down_to_overview, glass, paste
from napari_malaria.slides.tiled import COSTLY, Tile, TiledPicture

UNPACKED_TILE = 256
NO_PYRAMID = "{} has no pyramid, so it is slow to open and to zoom out of. `napari-malaria convert` makes one."

# Each thread holds on to the field that it is reading, or threads on large fields would push each other's out.
_IN_HAND = threading.local()


def open_flat(path: Path) -> Picture:
    """A JPEG, PNG, BMP or WebP image."""
    kind, width, height = header_of(path)
    if width * height > MAX_IN_MEMORY_PIXELS:
        return Unpacked(path, width, height, loader=f"{kind}load")
    return Photograph(
        path, width, height, lambda: Patch(decode(path.read_bytes(), MAX_IN_MEMORY_PIXELS, is_tile=False))
    )


class Photograph(Picture):
    """Decoded on the first read, and again only after the cache has dropped it. A damaged one is all gap."""

    path: Path

    def __init__(self, path: Path, width: int, height: int, load: Callable[[], Patch]) -> None:
        check_size(path, width, height)
        self.path, self.name = path, path.name
        self.levels = down_to_overview(Level(width, height, 1))
        self._load = load
        self._damage: str | None = None
        self._key = object()
        self._decoding = threading.RLock()

    def check_readable(self) -> None:
        self._level(0)
        if self._damage:
            raise InputError(self._damage)

    def read(self, level: int, box: Box, *, browsing: bool = False) -> Patch:
        source, place = self._level(level), self.levels[level].box
        area = box.scaled(self.levels[level].downsample)
        gaps = tuple(gap for gap in source.gaps if gap.box.clipped(area).area)
        if box.clipped(place) == box:
            return Patch(source.pixels[box.slices].copy(), gaps)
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
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own, and one field must not cost the folder
            self.check_present()
            self._damage = str(damaged(self.path, error))
            return Patch(glass(self.box), (LeftOut(self.box, "unreadable"),))
        return patch


class Unpacked(TiledPicture):
    """An image that can only be decoded from the top. The first read streams it into a temporary tiled file."""

    path: Path

    def __init__(self, path: Path, width: int, height: int, loader: str) -> None:
        check_size(path, width, height, MAX_FLAT_PIXELS)
        if loader == "bmpload":
            raise InputError(f"{path}: a BMP this large can't be read; save it as TIFF or PNG")
        self.path, self.name = path, path.name
        self.warnings = (NO_PYRAMID.format(self.name),)
        super().__init__([Level(width, height, 1)], [(UNPACKED_TILE, UNPACKED_TILE)])
        self._loader = loader
        if width * height > MAX_PROGRESSIVE_PIXELS and self._source().get_typeof("interlaced"):  # decoded whole
            limit = f"the limit of {MAX_PROGRESSIVE_PIXELS // 10**6} megapixels"
            raise InputError(f"{path}: it is progressive or interlaced, and past {limit} for those; save it without")
        self._unpacking = threading.Lock()
        self._unpacked: TiledPicture | None = None

    def check_readable(self) -> None:
        """Left to the first read, so that opening stays quick."""

    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        with self._unpacking:
            self._unpacked = self._unpacked or self._unpack()
        return self._unpacked._decode(tile, box)

    def _source(self) -> Any:
        import pyvips

        file = pyvips.Source.new_from_file(str(self.path))
        return getattr(pyvips.Image, f"{self._loader}_source")(file, access="sequential", fail_on="error")

    def _unpack(self) -> TiledPicture:
        import pyvips

        from napari_malaria.slides.formats.tiff import Tiff

        try:
            # Not the system's temporary folder, which may lie in memory.
            place = cache_folder()
            place.mkdir(parents=True, exist_ok=True)
            self._scratch = tempfile.TemporaryDirectory(dir=place, ignore_cleanup_errors=True)
            copy = Path(self._scratch.name, "unpacked.tiff")
            tiles = {"tile": True, "tile_width": UNPACKED_TILE, "tile_height": UNPACKED_TILE}
            self._source().tiffsave(str(copy), bigtiff=True, **tiles)
            unpacked = Tiff(copy)
        except (pyvips.Error, OSError) as error:
            self.check_present()
            cause = " ".join(str(error).split())
            raise InputError(f"{self.path}: it is damaged, or the disk is too full to unpack it ({cause})") from error
        # Where an open file can be deleted, not even a crash leaves the patient's image behind.
        shutil.rmtree(self._scratch.name, ignore_errors=True)
        return unpacked
