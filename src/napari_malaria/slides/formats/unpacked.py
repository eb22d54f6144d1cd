"""Images without tiles that are too large to decode whole."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from napari_malaria.errors import InputError
from napari_malaria.files import cache_folder
from napari_malaria.geometry import Box
from napari_malaria.progress import Progress, part_of, unwatched
from napari_malaria.slides.checks import MAX_FLAT_PIXELS, MAX_PROGRESSIVE_PIXELS, NO_PYRAMID, check_size
from napari_malaria.slides.formats.tiff import DiskFile, Tiff
from napari_malaria.slides.formats.tiff_layout import read_layout
from napari_malaria.slides.slide import Level
from napari_malaria.slides.tiled import Tile, TiledPicture

UNPACKED_TILE = 256
REPORT_EVERY_S = 0.05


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
        self._unpacked: Tiff | None = None

    def check_readable(self) -> None:
        """Left to the first read, so that opening stays quick."""

    def prepare(self, progress: Progress) -> None:
        self._tiled(part_of(progress, 0, 700))
        super().prepare(part_of(progress, 700, 1000))

    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        return self._tiled(unwatched)._decode(tile, box)

    def _tiled(self, progress: Progress) -> Tiff:
        with self._unpacking:
            self._unpacked = self._unpacked or self._unpack(progress)
            return self._unpacked

    def _source(self) -> Any:
        file = pyvips.Source.new_from_file(str(self.path))
        return getattr(pyvips.Image, f"{self._loader}_source")(file, access="sequential", fail_on="error")

    def _unpack(self, progress: Progress) -> Tiff:
        try:
            # Not the system's temporary folder, which may lie in memory.
            place = cache_folder()
            place.mkdir(parents=True, exist_ok=True)
            # The system deletes it on closing, so not even a crash leaves the patient's image behind.
            with ExitStack() as unless_done:
                copy = unless_done.enter_context(tempfile.TemporaryFile(dir=place, buffering=0))
                _save_tiled(self._source(), copy.fileno(), progress)
                copy.seek(0)
                layout = read_layout(self.path, stream=copy)
                unless_done.pop_all()
            return Tiff(self.path, layout, DiskFile(self.path, copy).read)
        except (pyvips.Error, OSError) as error:
            self.check_present()
            cause = " ".join(str(error).split())
            raise InputError(f"{self.path}: it is damaged, or the disk is too full to unpack it ({cause})") from error


def _save_tiled(image: Any, descriptor: int, progress: Progress) -> None:
    """libvips works on a thread of its own, since an exception can't pass through its callbacks."""
    percent = [0]
    image.set_progress(True)
    image.signal_connect("eval", lambda _, state: percent.__setitem__(0, state.percent))
    tiles = {"tile": True, "tile_width": UNPACKED_TILE, "tile_height": UNPACKED_TILE}
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(image.tiffsave_target, pyvips.Target.new_to_descriptor(descriptor), bigtiff=True, **tiles)
        try:
            while wait([saving], REPORT_EVERY_S).not_done:
                progress(percent[0], 100)
        except BaseException:
            image.set_kill(True)
            raise
    saving.result()
