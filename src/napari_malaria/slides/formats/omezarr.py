"""OME-Zarr, through zarr."""

import math
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.checks import MAX_TILE_BYTES, check_size, check_tiles, plausible_scale
from napari_malaria.slides.fingerprints import file_stamp
from napari_malaria.slides.formats.arrays import ArrayPicture
from napari_malaria.slides.tiled import Tile

# A file names its own codecs, and among those that zarr can find is pickle, which runs code.
SAFE_CODECS = {"blosc", "bytes", "bz2", "crc32c", "delta", "gzip", "lz4", "lzma", "sharding_indexed", "shuffle"}
SAFE_CODECS |= {"transpose", "zlib", "zstd"}
MICRONS = {"nanometer": 1e-3, "micrometer": 1, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6}
STAMPED_FILES = 4096


def _codecs(metadata: Any) -> set[str]:
    """The codecs that an array's metadata names, those inside shards too."""
    found = set()
    for key in ("compressor", "filters", "codecs", "index_codecs"):
        entry = metadata.get(key) or []
        for codec in entry if isinstance(entry, list | tuple) else [entry]:
            codec = codec if isinstance(codec, dict) else codec.get_config()  # zarr 3.0 leaves some as objects
            found.add(str(codec.get("id") or codec.get("name")).removeprefix("numcodecs."))
            found |= _codecs(codec.get("configuration", {}))
    return found


class _FirstPlane:
    """An array with any order of axes, sliced as rows, columns and colours."""

    def __init__(self, path: Path, array: Any, axes: list[str]) -> None:
        if unsafe := _codecs(array.metadata.to_dict()) - SAFE_CODECS:
            raise InputError(f"{path}: its codec {min(unsafe)!r} is not supported")
        sizes, chunks = (dict(zip(axes, shape, strict=True)) for shape in (array.shape, array.chunks))
        if sizes.get("c", 1) != 3 or array.dtype.kind not in "uif":
            raise InputError(
                f"{path}: it has {sizes.get('c', 1)} channel(s), where a stained film has red, green and blue"
            )
        check_size(path, sizes["x"], sizes["y"])
        check_tiles(path, sizes["x"], sizes["y"], chunks["x"], chunks["y"])
        if math.prod(array.chunks) * array.dtype.itemsize > MAX_TILE_BYTES:
            raise InputError(f"{path}: its chunks are larger than the limit of {MAX_TILE_BYTES // 2**20} MB")
        self.shape, self.chunks, self.dtype = (sizes["y"], sizes["x"], 3), (chunks["y"], chunks["x"]), array.dtype
        self.planes = math.prod(array.shape) // math.prod(self.shape)
        self._array, self._axes = array, axes

    def __getitem__(self, slices: tuple[slice, slice]) -> np.ndarray:
        wanted = {"y": slices[0], "x": slices[1], "c": slice(None)}
        kept = [axis for axis in self._axes if axis in wanted]
        return self._array[tuple(wanted.get(axis, 0) for axis in self._axes)].transpose([*map(kept.index, wanted)])


class OmeZarr(ArrayPicture):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path = path
        group: Any = zarr.open(LocalStore(path, read_only=True), mode="r")
        if "bioformats2raw.layout" in self._attributes(group):
            group = group["0"]
        if not self._attributes(group).get("multiscales"):
            raise InputError(f"{path}: a Zarr folder, but not an OME-Zarr image: it lists no multiscales")
        image = self._attributes(group)["multiscales"][0]
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
        names = [axis["name"].lower() for axis in axes]
        if any(".." in Path(dataset["path"]).parts or Path(dataset["path"]).anchor for dataset in image["datasets"]):
            raise InputError(f"{path}: it refers to files outside its own folder")
        arrays = [_FirstPlane(path, group[dataset["path"]], names) for dataset in image["datasets"]]
        arrays = [array for index, array in enumerate(arrays) if index == 0 or array.shape < arrays[index - 1].shape]

        x = names.index("x")
        steps = image["datasets"][0].get("coordinateTransformations", []) + image.get("coordinateTransformations", [])
        scales = [step["scale"][x] for step in steps if "scale" in step]
        microns = math.prod(scales) * MICRONS.get(axes[x].get("unit", ""), 0) if scales else None
        super().__init__(arrays, path.name, plausible_scale(microns))
        if arrays[0].planes > 1:
            self.warnings = (f"{self.name} holds {arrays[0].planes} planes; only the first is shown and counted.",)

    @staticmethod
    def _attributes(group: Any) -> Any:
        return group.attrs.get("ome", group.attrs)

    @property
    def stamp(self) -> str:
        self.check_present()
        return file_stamp(sorted(islice(self.path.rglob("*"), STAMPED_FILES)))

    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        pixels = super()._decode(tile, box)
        # Zarr fills a chunk that is not stored with zeros, which no lit microscope gives.
        return pixels if pixels is not None and pixels.any() else None
