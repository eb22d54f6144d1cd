"""TIFF, SVS and OME-TIFF, with tiles read straight from their offsets."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.address import Source
from napari_malaria.slides.checks import MAX_IN_MEMORY_PIXELS, MAX_TILE_BYTES, NO_PYRAMID, check_size, check_tiles, gone
from napari_malaria.slides.formats.tiff_layout import Layout
from napari_malaria.slides.pixels import as_rgb, cmyk_as_rgb, decode, eight_bit, white_of
from napari_malaria.slides.slide import Patch, pyramid_of
from napari_malaria.slides.tiled import Tile, TiledPicture

# Adobe's marker, saying that a JPEG's three components are RGB. A TIFF says so in a tag, which libjpeg never sees.
IS_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


def read_whole(tiff: Tiff) -> Patch:
    tiff.check_readable()
    return tiff.read(0, tiff.box)


def needs_openslide(layout: Layout) -> bool:
    """Aperio's JPEG 2000 has a colour space of its own."""
    page = layout.levels[0][0]
    return page.is_svs and page.is_tiled and page.compression != COMPRESSION.JPEG


def check_supported(path: Source, layout: Layout) -> None:
    page = layout.levels[0][0]
    if page.compression != COMPRESSION.NONE and page.compression not in TIFF.DECOMPRESSORS:
        raise InputError(f"{path}: its compression ({getattr(page.compression, 'name', page.compression)}) is unknown")
    known = (*GREYS, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR)
    if page.photometric not in known or (layout.ycbcr and not layout.ycbcr.can_read(page)):
        space = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"{path}: its colour space ({space}) is not supported; save it as RGB")
    if page.samplesperpixel > 5 or (page.photometric in GREYS and page.samplesperpixel > 4):
        raise InputError(
            f"{path}: it has {page.samplesperpixel} channels, where a stained film has red, green and blue"
        )


class _Grid:
    """One grid of tiles or strips: all of a page, or one colour of it."""

    def __init__(self, page: Any, first: int, grid: Box) -> None:
        self.page, self._first, self._grid = page, first, grid
        is_rgb = page.photometric == PHOTOMETRIC.RGB
        is_colour = (is_rgb or page.photometric == PHOTOMETRIC.YCBCR) and page.planarconfig == PLANARCONFIG.CONTIG
        self.jpeg_start = None  # set where tiles can go straight to libjpeg
        if page.compression == COMPRESSION.JPEG and is_colour and (page.samplesperpixel, page.bitspersample) == (3, 8):
            self.jpeg_start = b"\xff\xd8" + IS_RGB_MARKER * is_rgb + (page.jpegtables or b"")[2:-2]

    def index(self, tile: Tile) -> int:
        return self._first + tile.row * self._grid.x1 + tile.column

    @cached_property
    def present(self) -> np.ndarray:
        lengths = self.page.databytecounts[self._first : self._first + self._grid.area]
        return np.array(lengths, bool).reshape(self._grid.height, self._grid.width)


class DiskFile:
    """Read at any offset, from several threads."""

    def __init__(self, path: Path, file: IO[bytes] | None = None) -> None:
        self._path, self._file = path, file or path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self.size = os.fstat(self._file.fileno()).st_size
        self._seeking = threading.Lock()

    def read(self, offset: int, length: int) -> bytes:
        if hasattr(os, "pread"):  # threads then wait for a slow disk side by side
            data = os.pread(self._file.fileno(), length, offset)
        else:
            with self._seeking:
                self._file.seek(offset)
                data = self._file.read(length)
        if len(data) < length and os.fstat(self._file.fileno()).st_size != self.size:
            raise gone(self._path)
        return data


class Tiff(TiledPicture):
    def __init__(self, path: Source, layout: Layout, read: Callable[[int, int], bytes]) -> None:
        """`read` gives the file's bytes, by offset and length."""
        self.name, self._read, self._layout = path.name, read, layout
        self.path = path if isinstance(path, Path) else None
        self.microns_per_pixel, self.warnings = layout.microns_per_pixel, layout.warnings
        pages = [level[0] for level in layout.levels]
        sizes = [(page.imagewidth, page.imagelength) for page in pages]
        tiles = [(p.tilewidth, p.tilelength) if p.is_tiled else (p.imagewidth, p.rowsperstrip) for p in pages]
        for size, tile in zip(sizes, tiles, strict=True):
            check_size(path, *size)
            check_tiles(path, *size, *tile)
        super().__init__(pyramid_of(sizes), tiles)
        if self.levels[self.stored_levels - 1].box.area > MAX_IN_MEMORY_PIXELS:
            self.warnings += (NO_PYRAMID.format(self.name),)
        self._grids = [self._grids_of(level, pages) for level, pages in enumerate(layout.levels)]

        is_deep = pages[0].dtype != np.uint8
        self._white = self._sampled_white(lambda tile: white_of(self._samples(tile))) if is_deep else 255

    @classmethod
    def on_disk(cls, path: Path, layout: Layout) -> Tiff:
        return cls(path, layout, DiskFile(path).read)

    @property
    def qupath_origin(self) -> tuple[int, int]:
        return self._layout.qupath_origin

    def _grids_of(self, level: int, pages: list[Any]) -> list[_Grid]:
        grid = self.grid(level, self.levels[level].box)
        colours = pages[0].samplesperpixel if pages[0].planarconfig == PLANARCONFIG.SEPARATE else 1
        return [_Grid(page, colour * grid.area, grid) for page in pages for colour in range(colours)]

    def _present(self, level: int) -> np.ndarray:
        return self._grids[level][0].present

    def _bytes(self, part: _Grid, tile: Tile) -> bytes:
        index = part.index(tile)
        offset, length = part.page.dataoffsets[index], part.page.databytecounts[index]
        if length > MAX_TILE_BYTES:
            raise ValueError("a tile is too long")
        return self._read(offset, length)

    def _samples(self, tile: Tile) -> np.ndarray:
        if (ycbcr := self._layout.ycbcr) and ycbcr.subsampling != (1, 1):
            return ycbcr.spread(self._bytes(part := self._grids[tile.level][0], tile), part.page)
        parts = []
        for part in self._grids[tile.level]:
            tables = {"jpegtables": part.page.jpegtables, "jpegheader": part.page.jpegheader}
            parts.append(part.page.decode(self._bytes(part, tile), part.index(tile), **tables)[0][0])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        if not all(part.page.databytecounts[part.index(tile)] for part in self._grids[tile.level]):
            return None
        if (part := self._grids[tile.level][0]).jpeg_start:
            width, height = self.tile_sizes[tile.level]
            return decode(part.jpeg_start + self._bytes(part, tile)[2:], width * height)
        return self._as_rgb(self._samples(tile), part.page)

    def _as_rgb(self, samples: np.ndarray, page: Any) -> np.ndarray:
        if self._layout.ycbcr:
            return self._layout.ycbcr.as_rgb(samples)
        if page.photometric == PHOTOMETRIC.PALETTE:
            return as_rgb(page.colormap.T[np.newaxis])[0][samples[..., 0].astype(np.intp)]
        if page.photometric == PHOTOMETRIC.SEPARATED:
            return cmyk_as_rgb(eight_bit(samples[..., :4], 65535), page.iccprofile)
        extra = page.extrasamples[0] if page.extrasamples else None
        if extra == EXTRASAMPLE.UNSPECIFIED or samples.shape[2] > 4:
            samples = samples[..., : 3 if samples.shape[2] > 2 else 1]
        rgb = as_rgb(samples, self._white, premultiplied=extra == EXTRASAMPLE.ASSOCALPHA)
        return 255 - rgb if page.photometric == PHOTOMETRIC.MINISWHITE else rgb
