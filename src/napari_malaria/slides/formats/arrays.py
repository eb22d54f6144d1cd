"""Pictures held in arrays: NumPy, dask, zarr, or anything else that slices like them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.checks import passing_over_damage
from napari_malaria.slides.fingerprints import digest
from napari_malaria.slides.pixels import as_rgb, white_of
from napari_malaria.slides.slide import pyramid_of
from napari_malaria.slides.tiled import Tile, TiledPicture

WHOLLY_SAMPLED_PIXELS = 4096**2


def _tile_size(array: Any) -> tuple[int, int]:
    """Whole chunks where the array has them, so that none is computed twice for one read."""
    chunks = getattr(array, "chunksize", None) or getattr(array, "chunks", None) or (512, 512)
    height, width = (min(side * -(-128 // side), 4096) for side in chunks[:2])
    return width, height


class ArrayPicture(TiledPicture):
    def __init__(self, arrays: Sequence[Any], name: str, microns_per_pixel: float | None = None) -> None:
        self.name, self.microns_per_pixel = name, microns_per_pixel
        self._arrays = arrays
        for array in arrays:
            if len(array.shape) != 3 or array.shape[2] not in (3, 4) or 0 in array.shape:
                raise InputError(f"{name}: not an RGB picture (its shape is {tuple(array.shape)})")
        super().__init__(pyramid_of([array.shape[1::-1] for array in arrays]), [_tile_size(array) for array in arrays])

    def _samples(self, tile: Tile) -> np.ndarray:
        return np.asarray(self._arrays[tile.level][self.tile_box(tile).slices])

    @cached_property
    def _white(self) -> float | None:
        return 255 if self._arrays[0].dtype == np.uint8 else self._sampled_white(lambda t: white_of(self._samples(t)))

    @property
    def fingerprint(self) -> str:
        """From all of a small coarsest level, or from tiles spread over a large one."""
        level = self.stored_levels - 1
        box = self.levels[level].box
        parts = [f"{self.box.width} {self.box.height}"]
        for tile in self.tiles(level, box) if box.area <= WHOLLY_SAMPLED_PIXELS else self.sample_tiles(level):
            with passing_over_damage():
                parts.append(digest([self._samples(tile).tobytes()]))
        return digest(map(str.encode, parts))

    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        return as_rgb(self._samples(tile), self._white)
