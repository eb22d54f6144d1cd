"""DeepZoom pyramids: an XML descriptor beside a `_files` folder of tiles."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.fingerprints import digest, file_stamp
from napari_malaria.slides.limits import MAX_DESCRIPTOR_BYTES, MAX_TILE_SIDE, check_size
from napari_malaria.slides.picture import Level
from napari_malaria.slides.pixels import decode
from napari_malaria.slides.tiled import Tile, TiledPicture

SUFFIXES = (".dzi", ".xml")


class Descriptor(NamedTuple):
    width: int
    height: int
    tile_size: int
    overlap: int
    format: str
    microns_per_pixel: float | None = None


def read_descriptor(path: Path) -> Descriptor:
    from defusedxml import ElementTree

    root = ElementTree.fromstring(path.read_bytes())
    size = root.find("{*}Size")
    return Descriptor(
        *(int(x) for x in (size.get("Width"), size.get("Height"), root.get("TileSize"), root.get("Overlap"))),
        root.get("Format"),
    )


def all_levels(width: int, height: int) -> list[Level]:
    """Full resolution first, down to one pixel. The folders are numbered from the other end."""
    levels = [Level(width, height, 1)]
    while levels[-1].box.area > 1:
        levels.append(levels[-1].halved())
    return levels


class DeepZoom(TiledPicture):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self._about = about = read_descriptor(path)
        self._root = path.with_name(path.stem + "_files")
        levels = all_levels(about.width, about.height)
        keep = next(i for i, level in enumerate(levels) if max(level[:2]) <= min(about.tile_size, 512)) + 1
        self._folders = [f"{self._root}/{len(levels) - 1 - i}" for i in range(keep)]
        super().__init__(levels[:keep], [(about.tile_size, about.tile_size)] * keep)

    def _file(self, tile: Tile) -> str:
        return f"{self._folders[tile.level]}/{tile.column}_{tile.row}.{self._about.format}"

    def _lacks(self, tile: Tile) -> bool:
        return not os.path.exists(self._file(tile))

    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        try:
            data = Path(self._file(tile)).read_bytes()
        except FileNotFoundError:
            return None
        overlap = self._about.overlap
        return decode(data)[min(overlap, box.y0) :, min(overlap, box.x0) :]

    @property
    def fingerprint(self) -> str:
        return digest([Path(self._file(Tile(self.stored_levels - 1, 0, 0))).read_bytes()])
