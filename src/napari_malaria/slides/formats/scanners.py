"""Scanners' own formats, through OpenSlide."""

import re
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.slides.checks import check_size, plausible_scale
from napari_malaria.slides.fingerprints import digest
from napari_malaria.slides.pixels import as_rgb
from napari_malaria.slides.slide import Level, Patch
from napari_malaria.slides.tiled import NO_PIXELS, Tile, TiledPicture

SUFFIXES = (".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".czi", ".dcm", ".avs")
SEVERAL_FILES = (".vms", ".vmu", ".mrxs", ".dcm")
DEFAULT_TILE = 512
THINNEST_GAP = 16
LEAVES_ITS_FOLDER = re.compile(rb"[=\\/]\s*\.\.[\\/]")


def vendor_of(path: Path) -> str | None:
    """OpenSlide's name for the file's format; None if it does not know it, or is not installed."""
    try:
        import openslide
    except ImportError, OSError:
        return None
    return openslide.OpenSlide.detect_format(path)


def _check_index(path: Path) -> None:
    """Hamamatsu's and MIRAX's index files name the files that hold the pixels, and OpenSlide follows any name."""
    index = {".vms": path, ".vmu": path, ".mrxs": path.with_suffix("") / "Slidedat.ini"}.get(path.suffix.lower())
    if index and not index.is_file():
        raise InputError(f"{path}: its folder of data, {path.stem}, is not beside it")
    if index and LEAVES_ITS_FOLDER.search(index.read_bytes()):
        raise InputError(f"{path}: it refers to files outside its own folder")


class Scan(TiledPicture):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        _check_index(path)
        self._handle = handle = self._open()
        self._properties = dict(handle.properties)
        check_size(path, *handle.dimensions)
        sizes = zip(handle.level_dimensions, handle.level_downsamples, strict=True)
        levels = [Level(width, height, downsample) for (width, height), downsample in sizes]
        super().__init__(levels, [self._tile_size(level) for level in range(len(levels))])
        self.microns_per_pixel = plausible_scale(self._properties.get("openslide.mpp-x"))

    def _open(self) -> Any:
        try:
            import openslide
        except (ImportError, OSError) as error:
            remedy = "pip install openslide-python openslide-bin"
            raise InputError(f"{self.path}: this format needs OpenSlide. Install it with: {remedy}") from error
        try:
            return openslide.OpenSlide(self.path)
        except openslide.OpenSlideError as error:
            self.check_present()
            raise InputError(f"{self.path}: OpenSlide can't read it ({error})") from error

    def _tile_size(self, level: int) -> tuple[int, int]:
        """The file's own where that is handy, so that a damaged tile costs only its own area."""
        width, height = (
            int(self._properties.get(f"openslide.level[{level}].tile-{s}", 0)) for s in ("width", "height")
        )
        return (width, height) if min(width, height) >= 64 and max(width, height) <= 2048 else (DEFAULT_TILE,) * 2

    @cached_property
    def bounds(self) -> Box:
        whole = {"x": 0, "y": 0, "width": self.box.width, "height": self.box.height}
        x, y, width, height = (int(self._properties.get(f"openslide.bounds-{key}", whole[key])) for key in whole)
        return Box(x, y, x + width, y + height).clipped(self.box)

    @property
    def fingerprint(self) -> str:
        whole_slide = self._properties.get("openslide.quickhash-1")
        if whole_slide and self.path.suffix.lower() in SEVERAL_FILES:
            return digest([whole_slide.encode()])
        return super().fingerprint

    def _stored(self, tile: Tile) -> Patch:
        """OpenSlide paints what a file lacks as transparent. Within the scanned part, that is a gap."""
        patch = super()._stored(tile)
        if not patch.pixels.size:
            return patch
        box, downsample = self.tile_box(tile), self.levels[tile.level].downsample
        clear = _clear_boxes(patch.pixels[..., 3]) if patch.pixels[..., 3].min() == 0 else []
        areas = [part.moved(box.x0, box.y0).scaled(downsample).clipped(self.bounds) for part in clear]
        gaps = tuple(LeftOut(area, "absent") for area in areas if area.area)
        is_lost = gaps and clear[0].area == box.area
        return Patch(NO_PIXELS if is_lost else as_rgb(patch.pixels), gaps)

    def _decode(self, tile: Tile, box: Box) -> np.ndarray:
        """With alpha, which `_stored` takes off."""
        from openslide import OpenSlideError

        downsample = self.levels[tile.level].downsample
        region = (round(box.x0 * downsample), round(box.y0 * downsample)), tile.level, (box.width, box.height)
        try:
            image = self._handle.read_region(*region)
        except OpenSlideError:
            # One damaged tile spoils a handle for good, and it may have been another thread's tile.
            fresh = self._open()
            image = fresh.read_region(*region)
            self._handle = fresh
        return np.asarray(image)


def _clear_boxes(alpha: np.ndarray) -> list[Box]:
    """The transparent rectangles. Slivers come from rounding, and from the ragged edge of a scan."""
    clear = alpha == 0
    bands = [0, *(np.flatnonzero((clear[1:] != clear[:-1]).any(axis=1)) + 1).tolist(), len(clear)]
    least = min(THINNEST_GAP, *clear.shape)
    return [
        Box(x0, y0, x1, y1)
        for y0, y1 in pairwise(bands)
        if y1 - y0 >= least
        for x0, x1 in np.flatnonzero(np.diff(clear[y0], prepend=False, append=False)).reshape(-1, 2).tolist()
        if x1 - x0 >= least
    ]
