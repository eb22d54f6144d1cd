"""OME-Zarr, through zarr."""

import math
import re
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.address import Source
from napari_malaria.slides.checks import MAX_TILE_BYTES, check_size, check_tiles, plausible_scale
from napari_malaria.slides.fingerprints import file_stamp
from napari_malaria.slides.focus import in_focus
from napari_malaria.slides.formats.arrays import ArrayPicture
from napari_malaria.slides.pixels import as_rgb, rgb_order
from napari_malaria.slides.slide import Picture
from napari_malaria.slides.tiled import Tile

# A file names its own codecs, and among those that zarr can find is pickle, which runs code.
SAFE_CODECS = {"blosc", "bytes", "bz2", "crc32c", "delta", "gzip", "lz4", "lzma", "sharding_indexed", "shuffle"}
SAFE_CODECS |= {"transpose", "zlib", "zstd"}
MICRONS = {"nanometer": 1e-3, "micrometer": 1, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6}
STAMPED_FILES = 4096
AS_STORED = [0, 1, 2]
HEX_COLOUR = re.compile(r"#?([0-9a-fA-F]{6})")
MOST_SERIES = 200
SMALLEST_SCAN_PIXELS = 4 * 10**6  # a smaller series is a thumbnail or a label


def _codecs(metadata: Any) -> set[str]:
    """The codecs that an array's metadata names, those inside shards too."""
    found = set()
    for key in ("compressor", "filters", "codecs", "index_codecs"):
        entry = metadata.get(key) or []
        for codec in entry if isinstance(entry, list | tuple) else [entry]:
            found.add(str(codec.get("id") or codec.get("name")).removeprefix("numcodecs."))
            found |= _codecs(codec.get("configuration", {}))
    return found


class _Plane:
    """An array with any order of axes, sliced as rows, columns and colours."""

    def __init__(self, path: Source, array: Any, axes: list[str], plane: int, order: list[int]) -> None:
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
        self.planes = sizes.get("z", 1)
        self.time_points = math.prod(array.shape) // math.prod(self.shape) // self.planes
        self.unwritten = array.fill_value or 0
        self._array, self._axes, self._order = array, axes, order
        self._position = {"z": plane}

    def __getitem__(self, slices: tuple[slice, slice]) -> np.ndarray:
        wanted = {"y": slices[0], "x": slices[1], "c": slice(None)}
        kept = [axis for axis in self._axes if axis in wanted]
        samples = self._array[tuple((self._position | wanted).get(axis, 0) for axis in self._axes)]
        samples = samples.transpose([*map(kept.index, wanted)])
        return samples if self._order == AS_STORED else samples[..., self._order]


def _attributes(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


class ZarrImage:
    """The metadata of the image in a store, or of the largest of several."""

    def __init__(self, path: Source, group: Any) -> None:
        self.path, self.warnings = path, list[str]()
        if "bioformats2raw.layout" in _attributes(group):
            series = list(takewhile(lambda each: each is not None, (group.get(str(n)) for n in range(MOST_SERIES))))
            areas = [math.prod(self._datasets(each)[0].shape[-2:]) for each in series]
            group = series[areas.index(max(areas))]
            if (scans := sum(area >= min(SMALLEST_SCAN_PIXELS, max(areas)) for area in areas)) > 1:
                self.warnings.append(f"{path.name} holds {scans} scans; only the largest is shown and counted.")
        self._arrays = self._datasets(group)
        image = _attributes(group)["multiscales"][0]
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
        self._axes = [axis["name"].lower() for axis in axes]

        x = self._axes.index("x")
        steps = image["datasets"][0].get("coordinateTransformations", []) + image.get("coordinateTransformations", [])
        scales = [step["scale"][x] for step in steps if "scale" in step]
        microns = math.prod(scales) * MICRONS.get(axes[x].get("unit", ""), 0) if scales else None
        self.microns_per_pixel = plausible_scale(microns)

        channels = (_attributes(group).get("omero") or {}).get("channels") or []
        colours = [HEX_COLOUR.fullmatch(str(channel.get("color"))) for channel in channels]
        names = [str(channel.get("label")) for channel in channels]
        self.order = rgb_order([found and tuple(bytes.fromhex(found[1])) for found in colours], names)
        first = self.levels(0, AS_STORED)[0]
        self.planes = first.planes
        if first.time_points > 1:
            others = f"{first.time_points} time points"
            self.warnings.append(f"{path.name} holds {others}; only the first is shown and counted.")

    def _datasets(self, group: Any) -> list[Any]:
        if not _attributes(group).get("multiscales"):
            raise InputError(f"{self.path}: a Zarr folder, but not an OME-Zarr image: it lists no multiscales")
        paths = [dataset["path"] for dataset in _attributes(group)["multiscales"][0]["datasets"]]
        if any(".." in PureWindowsPath(path).parts or PureWindowsPath(path).anchor for path in paths):
            raise InputError(f"{self.path}: it refers to files outside its own folder")
        return [group[path] for path in paths]

    def levels(self, plane: int, order: list[int]) -> list[_Plane]:
        arrays = [_Plane(self.path, array, self._axes, plane, order) for array in self._arrays]
        arrays = [array for index, array in enumerate(arrays) if index == 0 or array.shape < arrays[index - 1].shape]
        # A level that is reduced along z as well does not have this plane.
        return [array for array in arrays if not plane or array.planes == arrays[0].planes]

    @cached_property
    def fingerprint(self) -> str:
        """Of the first plane as it is stored, whichever is shown: users' work is known by it."""
        return ArrayPicture(self.levels(0, AS_STORED), self.path.name).fingerprint


class OmeZarr(ArrayPicture):
    def __init__(self, image: ZarrImage, plane: int) -> None:
        self.path = image.path if isinstance(image.path, Path) else None
        super().__init__(image.levels(plane, image.order), image.path.name, image.microns_per_pixel)
        self._image, self.warnings = image, tuple(image.warnings)

    @property
    def fingerprint(self) -> str:
        return self._image.fingerprint

    @property
    def stamp(self) -> str:
        self.check_present()
        files = islice(self.path.rglob("*"), STAMPED_FILES) if self.path else ()
        return file_stamp(sorted(files)) + str(self.plane or "")

    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        """Zarr fills a chunk that it lacks with one value, which no lit film gives in any colour."""
        samples, array = self._samples(tile), self._arrays[tile.level]
        starts = [np.arange(0, length, chunk) for length, chunk in zip(samples.shape, array.chunks, strict=False)]
        corners = samples[np.ix_(*starts)]
        if (corners == array.unwritten).any():
            is_filled = np.logical_and.reduceat(samples == array.unwritten, starts[0])
            if np.logical_and.reduceat(is_filled, starts[1], axis=1).any():
                return None
        return as_rgb(samples, self._white)


def open_zarr_folder(path: Path) -> Picture:
    image = ZarrImage(path, zarr.open(LocalStore(path, read_only=True), mode="r"))
    return in_focus(lambda plane: OmeZarr(image, plane), image.planes)
