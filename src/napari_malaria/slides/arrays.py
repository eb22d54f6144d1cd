"""Pictures held in arrays: NumPy, dask, zarr, or anything else that slices like them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.fingerprints import digest
from napari_malaria.slides.picture import Level, Patch, glass, paste
from napari_malaria.slides.pixels import as_rgb, white_of
from napari_malaria.slides.tiled import Tile, TiledPicture

TILE = (512, 512)
SAMPLE_SIDE = 128


def pyramid_of(sizes: Sequence[tuple[int, int]]) -> list[Level]:
    """Levels from their (width, height). A factor that is whole but for the rounding of the sizes is taken as whole."""
    full = sizes[0]
    levels = []
    for size in sizes:
        factor = max(full) / max(size)
        is_whole = all(abs(side / round(factor) - shrunk) < 1 for side, shrunk in zip(full, size, strict=True))
        power = 2 ** round(np.log2(factor))
        is_power = all(abs(side / power - shrunk) < 1 for side, shrunk in zip(full, size, strict=True))
        levels.append(Level(*size, power if is_power else round(factor) if is_whole else factor))
    return levels


class ArrayPicture(TiledPicture):
    def __init__(self, arrays: Sequence[Any], name: str, microns_per_pixel: float | None = None) -> None:
        self.name, self.microns_per_pixel = name, microns_per_pixel
        self._arrays = arrays
        for array in arrays:
            if len(array.shape) != 3 or array.shape[2] not in (3, 4) or 0 in array.shape:
                raise InputError(f"{name}: not an RGB picture (its shape is {tuple(array.shape)})")
        super().__init__(pyramid_of([(array.shape[1], array.shape[0]) for array in arrays]), [TILE] * len(arrays))

    def _samples(self) -> list[np.ndarray]:
        """All of a small picture; squares spread over a large one."""
        array, level = self._arrays[-1], self.levels[self.stored_levels - 1]
        if level.box.area <= 4096**2:
            return [np.asarray(array[level.box.slices])]
        corners = product(*(np.linspace(0, max(side - SAMPLE_SIDE, 0), 5, dtype=int) for side in level[:2]))
        return [np.asarray(array[Box(x, y, x + SAMPLE_SIDE, y + SAMPLE_SIDE).slices]) for x, y in corners]

    @cached_property
    def _white(self) -> float:
        return 255 if self._arrays[0].dtype == np.uint8 else max(map(white_of, self._samples()))

    @cached_property
    def fingerprint(self) -> str:
        return digest([ascii(tuple(self.box)).encode(), *(sample.tobytes() for sample in self._samples())])

    def _decode(self, tile: Tile, box: Box) -> np.ndarray:
        return as_rgb(np.asarray(self._arrays[tile.level][box.slices]), self._white)
