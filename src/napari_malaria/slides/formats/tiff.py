"""TIFF, SVS and OME-TIFF, with tiles read straight from their offsets."""

import os
import threading
import weakref
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.checks import MAX_IN_MEMORY_PIXELS, MAX_TILE_BYTES, NO_PYRAMID, check_size, check_tiles, gone
from napari_malaria.slides.formats.tiff_layout import Layout, read_layout
from napari_malaria.slides.pixels import as_rgb, cmyk_as_rgb, decode, eight_bit, white_of
from napari_malaria.slides.slide import Patch, pyramid_of
from napari_malaria.slides.tiled import Tile, TiledPicture

# Adobe's marker, saying that a JPEG's three components are RGB. A TIFF says so in a tag, which libjpeg never sees.
IS_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


def read_whole(tiff: "Tiff") -> Patch:
    tiff.check_readable()
    return tiff.read(0, tiff.box)


def check_supported(path: Path, page: Any) -> None:
    if page.compression != COMPRESSION.NONE and page.compression not in TIFF.DECOMPRESSORS:
        raise InputError(f"{path}: its compression ({getattr(page.compression, 'name', page.compression)}) is unknown")
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    known = (*GREYS, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)
    if page.photometric not in known and not (page.photometric == PHOTOMETRIC.YCBCR and is_jpeg):
        space = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"{path}: its colour space ({space}) is not supported; save it as RGB")
    if page.samplesperpixel > 5 or (page.photometric in GREYS and page.samplesperpixel > 4):
        raise InputError(
            f"{path}: it has {page.samplesperpixel} channels, where a stained film has red, green and blue"
        )


class _Plane:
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


class Tiff(TiledPicture):
    path: Path

    def __init__(self, path: Path, layout: Layout | None = None) -> None:
        self.path, self.name = path, path.name
        layout = layout or read_layout(path)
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
        self._planes = [self._planes_of(level, pages) for level, pages in enumerate(layout.levels)]

        self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._size = os.fstat(self._file.fileno()).st_size
        self._seeking = threading.Lock()
        is_deep = pages[0].dtype != np.uint8
        self._white = self._sampled_white(lambda tile: white_of(self._samples(tile))) if is_deep else 255

    def _planes_of(self, level: int, pages: list[Any]) -> list[_Plane]:
        grid = self.grid(level, self.levels[level].box)
        colours = pages[0].samplesperpixel if pages[0].planarconfig == PLANARCONFIG.SEPARATE else 1
        return [_Plane(page, colour * grid.area, grid) for page in pages for colour in range(colours)]

    def _present(self, level: int) -> np.ndarray:
        return self._planes[level][0].present

    def _bytes(self, plane: _Plane, tile: Tile) -> bytes:
        index = plane.index(tile)
        offset, length = plane.page.dataoffsets[index], plane.page.databytecounts[index]
        if length > MAX_TILE_BYTES:
            raise ValueError("a tile is too long")
        if hasattr(os, "pread"):  # threads then wait for a slow disk side by side
            data = os.pread(self._file.fileno(), length, offset)
        else:
            with self._seeking:
                self._file.seek(offset)
                data = self._file.read(length)
        if len(data) < length and os.fstat(self._file.fileno()).st_size != self._size:
            raise gone(self.path)
        return data

    def _samples(self, tile: Tile) -> np.ndarray:
        parts = []
        for plane in self._planes[tile.level]:
            tables = {"jpegtables": plane.page.jpegtables, "jpegheader": plane.page.jpegheader}
            parts.append(plane.page.decode(self._bytes(plane, tile), plane.index(tile), **tables)[0][0])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _decode(self, tile: Tile, box: Box) -> np.ndarray | None:
        plane = self._planes[tile.level][0]
        if not plane.page.databytecounts[plane.index(tile)]:
            return None
        if plane.jpeg_start:
            width, height = self.tile_sizes[tile.level]
            return decode(plane.jpeg_start + self._bytes(plane, tile)[2:], width * height)
        return self._as_rgb(self._samples(tile), plane.page)

    def _as_rgb(self, samples: np.ndarray, page: Any) -> np.ndarray:
        if page.photometric == PHOTOMETRIC.PALETTE:
            return as_rgb(page.colormap.T[np.newaxis])[0][samples[..., 0].astype(np.intp)]
        if page.photometric == PHOTOMETRIC.SEPARATED:
            return cmyk_as_rgb(eight_bit(samples[..., :4], 65535), page.iccprofile)
        extra = page.extrasamples[0] if page.extrasamples else None
        if extra == EXTRASAMPLE.UNSPECIFIED or samples.shape[2] > 4:
            samples = samples[..., : 3 if samples.shape[2] > 2 else 1]
        rgb = as_rgb(samples, self._white, premultiplied=extra == EXTRASAMPLE.ASSOCALPHA)
        return 255 - rgb if page.photometric == PHOTOMETRIC.MINISWHITE else rgb
