"""DeepZoom pyramids: an XML descriptor beside a `_files` folder of tiles."""

import os
import re
from abc import abstractmethod
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.address import Source
from napari_malaria.slides.checks import (
    MAX_DESCRIPTOR_BYTES,
    MAX_TILE_BYTES,
    check_size,
    check_tiles,
    gone,
    plausible_scale,
)
from napari_malaria.slides.fingerprints import digest, file_stamp
from napari_malaria.slides.pixels import PNG_MAGIC, decode, open_image, stored_white
from napari_malaria.slides.slide import OVERVIEW_SIDE, Level
from napari_malaria.slides.tiled import Tile, TiledPicture

SUFFIXES = (".dzi", ".xml")
TILES_SUFFIX = "_files"
TILE_FORMATS = ("jpeg", "jpg", "png", "webp", "bmp")
LISTED_TILES = 4096  # a level with more is not listed merely to open the slide
TELLING_BYTES = 4096  # a tile of blank glass is smaller
FIRST_READ = 65536
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class Descriptor(NamedTuple):
    width: int
    height: int
    tile_size: int
    overlap: int
    format: str
    microns_per_pixel: float | None = None  # our own addition, which other programs pass over

    @property
    def levels(self) -> list[Level]:
        """Full resolution first, down to one pixel. The folders are numbered from the other end."""
        levels = [Level(self.width, self.height, 1)]
        while levels[-1].box.area > 1:
            levels.append(levels[-1].halved())
        return levels

    def xml(self) -> str:
        scale = f' MicronsPerPixel="{self.microns_per_pixel}"' if self.microns_per_pixel else ""
        return (
            '<?xml version="1.0" encoding="UTF-8"?>\n'
            '<Image xmlns="http://schemas.microsoft.com/deepzoom/2008"'
            f' Format="{self.format}" Overlap="{self.overlap}" TileSize="{self.tile_size}"{scale}>\n'
            f'  <Size Width="{self.width}" Height="{self.height}"/>\n'
            "</Image>\n"
        )

    def checked(self, path: Source) -> Descriptor:
        # The format becomes part of each tile's path, so nothing but these words may pass.
        if self.format.lower() not in TILE_FORMATS:
            raise InputError(f"{path}: its tiles' format, {self.format[:40]!r}, is none of {', '.join(TILE_FORMATS)}")
        check_size(path, self.width, self.height)
        check_tiles(path, self.width, self.height, self.tile_size, self.tile_size)
        if not 0 <= self.overlap <= self.tile_size:
            raise InputError(f"{path}: an overlap of {self.overlap} does not fit tiles of {self.tile_size} pixels")
        return self


def tiles_folder(descriptor: Path) -> Path:
    """The `_files` folder, in whatever letter case it has."""
    folder = descriptor.with_name(descriptor.stem + TILES_SUFFIX)
    if folder.is_dir():
        return folder
    return next((each for each in descriptor.parent.iterdir() if each.name.lower() == folder.name.lower()), folder)


def descriptor_of(folder: Path) -> Path | None:
    """The descriptor that a `_files` folder belongs to."""
    if not folder.name.lower().endswith(TILES_SUFFIX):
        return None
    names = [folder.name[: -len(TILES_SUFFIX)].lower() + suffix for suffix in SUFFIXES]
    found = [file for file in folder.parent.iterdir() if file.name.lower() in names]
    return min(found, key=lambda file: (file.stem + TILES_SUFFIX != folder.name, file.suffix.lower()), default=None)


def read_descriptor(path: Path) -> Descriptor:
    with path.open("rb") as file:
        return parse_descriptor(path, file.read(MAX_DESCRIPTOR_BYTES + 1))


def parse_descriptor(path: Source, data: bytes) -> Descriptor:
    if len(data) > MAX_DESCRIPTOR_BYTES:
        raise InputError(f"{path}: not a DeepZoom descriptor: it is larger than {MAX_DESCRIPTOR_BYTES // 2**20} MB")
    try:
        image = ElementTree.fromstring(data.lstrip())
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not a DeepZoom descriptor: its XML is damaged or not allowed ({error})") from error
    size = image.find("{*}Size")
    if size is None or image.tag.rpartition("}")[2] != "Image":
        raise InputError(f"{path}: not a DeepZoom descriptor: it has no Image with a Size")

    def number(element: Element, name: str) -> int:
        try:
            return int(element.get(name, ""))
        except ValueError:
            raise InputError(f"{path}: its {name} is missing or is not a whole number") from None

    sizes = number(size, "Width"), number(size, "Height"), number(image, "TileSize"), number(image, "Overlap")
    scale = plausible_scale(image.get("MicronsPerPixel"))
    return Descriptor(*sizes, image.get("Format", "").strip(), scale).checked(path)


def _read_bytes(file: str) -> bytes:
    """Three system calls for the usual tile, where `Path.read_bytes` makes seven."""
    handle = os.open(file, OPEN_FLAGS)
    try:
        data = os.read(handle, FIRST_READ)
        if len(data) == FIRST_READ:
            data += os.read(handle, min(os.fstat(handle).st_size, MAX_TILE_BYTES))
        return data
    finally:
        os.close(handle)


class DeepZoomTiles(TiledPicture):
    """What a pyramid on the disk and one on a server have in common."""

    def __init__(self, about: Descriptor, levels: list[Level]) -> None:
        super().__init__(levels, [(about.tile_size, about.tile_size)] * len(levels))
        self._about, self.microns_per_pixel = about, about.microns_per_pixel
        self._most_pixels = (about.tile_size + 2 * about.overlap) ** 2

    @abstractmethod
    def _bytes(self, tile: Tile) -> bytes | None:
        """The tile's file, if there is one."""

    @cached_property
    def _white(self) -> float | None:
        if self._about.format.lower() != "png":
            return None
        return self._sampled_white(lambda tile: stored_white(self._bytes(tile) or PNG_MAGIC, self._most_pixels))

    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        if (data := self._bytes(tile)) is None:
            return None
        overlap = self._about.overlap
        pixels = decode(data, self._most_pixels, self._white)
        pixels = pixels[min(overlap, box.y0) :, min(overlap, box.x0) :]
        short_rows, short_columns = box.y1 - box.y0 - pixels.shape[0], box.x1 - box.x0 - pixels.shape[1]
        if tile.level and max(short_rows, short_columns) == 1:  # its writer rounded the level's size down
            return np.pad(pixels, ((0, max(short_rows, 0)), (0, max(short_columns, 0)), (0, 0)), mode="edge")
        return pixels

    @property
    def fingerprint(self) -> str:
        return self._sampled_fingerprint()

    def _sampled_fingerprint(self) -> str:
        """From the overview, which sums up every pixel and outlives the loss of a tile; from more where it is blank."""
        self.check_present()
        parts = [f"{self.box.width} {self.box.height}".encode()]
        for level in reversed(range(self.stored_levels)):
            for tile in self.sample_tiles(level):
                with suppress(OSError):
                    parts.append(self._bytes(tile) or b"")
            if max(map(len, parts)) > TELLING_BYTES:
                break
        return digest(parts)


class DeepZoom(DeepZoomTiles):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self._about = about = read_descriptor(path)
        self._root = tiles_folder(path)
        if not self._root.is_dir():
            raise InputError(f"{path}: its folder of tiles, {self._root.name}, is not beside it")

        numbered = {folder.name for folder in self._root.iterdir()}
        top = self._top_number(numbered)
        levels: list[Level] = []
        self._folders: list[str] = []
        for number, level in zip(range(top, -1, -1), about.levels, strict=False):
            if str(number) in numbered or not levels:
                levels.append(level)
                self._folders.append(str(self._root / str(number)))
                if max(level.width, level.height) <= min(about.tile_size, OVERVIEW_SIDE):
                    break
        super().__init__(about, levels)

        self._listings: dict[int, tuple[int | None, np.ndarray]] = {}
        self._suffix = self._tile_suffix()
        self.warnings = self._absence_warning()

    def _top_number(self, numbered: set[str]) -> int:
        """The folder of full resolution. Folder 0 holds one pixel, unless libvips was told to stop short of that."""
        usual = len(self._about.levels) - 1
        if str(usual) not in numbered:
            with suppress(Exception), next((self._root / "0").glob("[0-9]*_*")).open("rb") as tile:
                if open_image(tile).size != (1, 1):
                    return max(number for number in range(usual) if str(number) in numbered)
        return usual

    def _tile_suffix(self) -> str:
        """The descriptor's format, as the tiles spell it: writers mix `jpg`, `jpeg` and capitals."""
        wanted = self._about.format.lower().replace("jpeg", "jpg")
        for folder in reversed(self._folders):
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
                for entry in entries:
                    suffix = entry.name.rpartition(".")[2]
                    if entry.name[0].isdigit() and suffix.lower().replace("jpeg", "jpg") == wanted:
                        return suffix
        raise InputError(f"{self.path}: {self._root.name} holds no {self._about.format} tiles of a picture this size")

    def _bytes(self, tile: Tile) -> bytes | None:
        try:
            return _read_bytes(self._file(tile))
        except FileNotFoundError:
            return None

    def _absence_warning(self) -> tuple[str, ...]:
        total = self.grid(0, self.box).area
        if total > LISTED_TILES:
            has_corners = all(Path(self._file(tile)).exists() for tile in self.sample_tiles(0, 2))
            return () if has_corners else (f"{self.name} lacks some of its tiles; they are shown as glass.",)
        lacking = total - int(self._present(0).sum())
        share = f"{lacking} of its {total} full-resolution tiles"
        return (f"{self.name} lacks {share}; that area is shown as glass.",) if lacking else ()

    def _file(self, tile: Tile) -> str:
        return f"{self._folders[tile.level]}/{tile.column}_{tile.row}.{self._suffix}"

    def check_present(self) -> None:
        if not (self.path.exists() and self._root.exists()):
            raise gone(self.path)

    def _present(self, level: int) -> np.ndarray:
        folder = Path(self._folders[level])
        changed = folder.stat().st_mtime_ns if folder.is_dir() else None
        if level not in self._listings or self._listings[level][0] != changed:
            grid = self.grid(level, self.levels[level].box)
            names = "/".join(["", *(os.listdir(folder) if changed is not None else ()), ""])  # noqa: PTH208 (millions of names)
            found = re.findall(rf"/(\d{{1,9}})_(\d{{1,9}})\.{self._suffix}(?=/)", names, re.ASCII)
            columns, rows = np.array(found, dtype=np.int64).reshape(-1, 2).T
            inside = grid.contains(columns, rows)
            present = np.zeros((grid.height, grid.width), bool)
            present[rows[inside], columns[inside]] = True
            self._listings[level] = changed, present
        return self._listings[level][1]

    @property
    def stamp(self) -> str:
        """A folder's date changes when a tile is added, removed or replaced. Small levels are checked tile by tile."""
        self.check_present()
        paths = [self.path]
        for level, folder in enumerate(map(Path, self._folders)):
            if folder.is_dir():
                is_small = self.grid(level, self.levels[level].box).area <= LISTED_TILES
                paths += [folder, *(sorted(folder.glob(f"*.{self._suffix}")) if is_small else ())]
        return file_stamp(paths)
