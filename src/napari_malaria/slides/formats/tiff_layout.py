"""Which pages of a TIFF file make up its picture, at what scale, and how YCbCr samples are laid out in them."""

import logging
import math
import re
import struct
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import tifffile
from defusedxml import ElementTree
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TIFF

from napari_malaria.errors import InputError
from napari_malaria.slides.address import Source
from napari_malaria.slides.checks import plausible_scale
from napari_malaria.slides.pixels import rgb_order

JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
USUAL_LUMA = (299, 1000, 587, 1000, 114, 1000)
FULL_RANGE = (0, 1, 255, 1, 128, 1, 255, 1, 128, 1, 255, 1)
MICRONS = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, r"\u00B5m": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}
MICRONS_BY_RESOLUTION_UNIT = {2: 25400, 3: 1e4, 4: 1e3, 5: 1}


class YCbCr(NamedTuple):
    luma: np.ndarray  # the shares of red, green and blue in Y
    levels: np.ndarray  # for each of Y, Cb and Cr, the value of none and of all
    subsampling: tuple[int, int]  # how many pixels across and down share one colour

    @classmethod
    def of(cls, page: Any) -> YCbCr | None:
        """None unless the page's samples need this. Ask while the file is open."""
        is_libjpegs = page.compression in JPEGS and page.planarconfig == PLANARCONFIG.CONTIG
        if page.photometric != PHOTOMETRIC.YCBCR or is_libjpegs:
            return None
        luma = np.divide(*np.reshape(page.tags.valueof("YCbCrCoefficients", USUAL_LUMA), (3, 2)).T)
        levels = np.divide(*np.reshape(page.tags.valueof("ReferenceBlackWhite", FULL_RANGE), (6, 2)).T)
        is_separate = page.planarconfig == PLANARCONFIG.SEPARATE
        return cls(luma, levels.reshape(3, 2), page.subsampling or ((1, 1) if is_separate else (2, 2)))

    def can_read(self, page: Any) -> bool:
        is_plain = page.planarconfig == PLANARCONFIG.CONTIG and page.predictor == 1
        return (page.samplesperpixel, page.bitspersample) == (3, 8) and (self.subsampling == (1, 1) or is_plain)

    def spread(self, data: bytes, page: Any) -> np.ndarray:
        """Three samples for each pixel of a subsampled tile or strip, which stores each block's Ys, Cb and Cr."""
        across, down = self.subsampling
        width, height = (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip)
        columns, block = -(-width // across), across * down + 2
        if page.compression != COMPRESSION.NONE:
            data = TIFF.DECOMPRESSORS[page.compression](data, out=-(-height // down) * columns * block)
        values = np.frombuffer(data, np.uint8)
        blocks = values[: len(values) - len(values) % (columns * block)].reshape(-1, columns, block)
        luma = blocks[..., :-2].reshape(-1, columns, down, across).swapaxes(1, 2).reshape(-1, columns * across)
        return np.dstack([luma, blocks[..., -2:].repeat(down, axis=0).repeat(across, axis=1)])

    def as_rgb(self, samples: np.ndarray) -> np.ndarray:
        (none, full), (red, green, blue) = self.levels.T, self.luma.tolist()
        scaled = (samples - none.astype(np.float32)) * (np.array([255, 127, 127]) / (full - none)).astype(np.float32)
        y, cb, cr = np.moveaxis(scaled, 2, 0)
        r, b = y + cr * (2 - 2 * red), y + cb * (2 - 2 * blue)
        return (np.dstack([r, (y - red * r - blue * b) / green, b]) + 0.5).clip(0, 255).astype(np.uint8)


# What it would print about a damaged file reaches the user as our one message.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Layout(NamedTuple):
    levels: list[list[Any]]  # the pages of each level: one, or one each for red, green and blue
    microns_per_pixel: float | None
    warnings: tuple[str, ...]
    orientation: int
    planes: int  # how many there are to choose from
    is_focus_stack: bool  # said by the file
    ycbcr: YCbCr | None
    qupath_origin: tuple[int, int]


def read_layout(path: Source, plane: int = 0, stream: IO[bytes] | None = None) -> Layout:
    # These flags keep tifffile from following names in the metadata to other files.
    with tifffile.TiffFile(stream or path, name=path.name, _multifile=False, is_mmstack=False, is_ndtiff=False) as tiff:  # type: ignore[arg-type]
        if not tiff.pages or _chain_is_broken(tiff):
            raise cut_off(path)
        main = max(tiff.series, key=lambda series: series.keyframe.imagewidth * series.keyframe.imagelength)
        ome, paged = _ome_pixels(tiff, main), _paged(main)
        axis = next((axis for axis in "ZIQ" if axis in paged and axis != _colour_axis(main)), "")
        pyramid = [series for series in _pyramid(tiff, main) if not plane or _paged(series) == paged]
        levels = [_colour_pages(path, series, {axis: plane}, _channel_order(ome)) for series in pyramid]
        for page in (page for pages in levels for page in pages):
            if _lacks_data(page, tiff.filehandle.size):
                raise cut_off(path)
            _ = page.colormap, page.iccprofile, page.decode  # read on first use, and by then the file is closed
        planes = paged.get(axis, 1)
        pictures = len(main.pages) // len(levels[0]) // planes
        scans = sum(series.keyframe.is_tiled for series in tiff.series) if main.kind == "ome" else 1
        others = f"{pictures} time points or pages" if pictures > 1 else f"{scans} scans" if scans > 1 else None
        shown = "first" if pictures > 1 else "largest"
        warnings = (f"{path.name} holds {others}; only the {shown} is shown and counted.",) if others else ()
        page = levels[0][0]
        orientation = page.tags.valueof("Orientation")
        return Layout(
            levels,
            plausible_scale(_scale(tiff, main, ome)),
            warnings,
            int(orientation) if orientation in range(1, 9) else 1,
            planes,
            axis == "Z",
            YCbCr.of(page),
            (0, 0) if page.is_svs or main.kind == "ome" else _first_tiles(page),
        )


def _first_tiles(page: Any) -> tuple[int, int]:
    """Where OpenSlide's bounds of a generic TIFF begin: at the first column and row that have a tile."""
    if not page.is_tiled or page.databytecounts[0]:
        return 0, 0
    columns, rows = -(-page.imagewidth // page.tilewidth), -(-page.imagelength // page.tilelength)
    present = np.array(page.databytecounts[: rows * columns], bool).reshape(rows, columns)
    return int(present.any(axis=0).argmax()) * page.tilewidth, int(present.any(axis=1).argmax()) * page.tilelength


def cut_off(path: Source) -> InputError:
    return InputError(f"{path}: the file is cut off or damaged: it ends before its pixels do")


def _lacks_data(page: Any, file_size: int) -> bool:
    offsets, lengths = page.dataoffsets, page.databytecounts
    if min(len(offsets), len(lengths)) < math.prod(page.chunked):
        return True
    is_raw_strips = page.compression == tifffile.COMPRESSION.NONE and not page.is_tiled
    if is_raw_strips and page.imagewidth * page.imagelength > 8 * file_size:
        return True
    last = offsets.index(max(offsets))
    return offsets[last] + lengths[last] > file_size


def _chain_is_broken(tiff: tifffile.TiffFile) -> bool:
    """Whether the last page that could be read points on, to one past the end of the file."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    link = tiff.filehandle.read(tiff.tiff.offsetsize)
    return len(link) < tiff.tiff.offsetsize or struct.unpack(tiff.tiff.offsetformat, link)[0] >= tiff.filehandle.size


def _pyramid(tiff: tifffile.TiffFile, main: Any) -> list[Any]:
    """The main series and its reductions, largest first. Plain files may store them as unrelated tiled pages."""
    candidates = list(main.levels)
    if main.kind in ("generic", "shaped"):
        candidates += [level for series in tiff.series for level in series.levels if level.keyframe.is_tiled]
    full, levels = main.keyframe, [main]
    for series in sorted(candidates, key=lambda series: -series.keyframe.imagewidth * series.keyframe.imagelength):
        page, last = series.keyframe, levels[-1].keyframe
        is_smaller = page.imagewidth + page.imagelength < 0.9 * (last.imagewidth + last.imagelength)
        skew = abs(page.imagewidth * full.imagelength - page.imagelength * full.imagewidth)
        if is_smaller and page.imagewidth and page.imagelength and skew <= 2 * (full.imagewidth + full.imagelength):
            levels.append(series)
    return levels


def _paged(series: Any) -> dict[str, int]:
    """The axes along which the series has pages, with their lengths."""
    return dict(zip(series.axes, series.shape[: len(series.shape) - len(series.keyframe.shape)], strict=False))


def _colour_axis(series: Any) -> str | None:
    paged = _paged(series)
    # A bare array of three grey pages is how many programs write red, green and blue.
    axis = "C" if "C" in paged else "Q" if paged == {"Q": 3} else None
    return axis if axis and series.keyframe.samplesperpixel == 1 and paged[axis] > 1 else None


def _colour_pages(path: Source, series: Any, position: dict[str, int], order: list[int]) -> list[Any]:
    """A plane's page, or its pages of red, green and blue where each colour has its own."""
    paged, axis = _paged(series), _colour_axis(series)
    if axis and paged[axis] != 3:
        raise InputError(f"{path}: it has {paged[axis]} channels, where a stained film has red, green and blue")
    positions = [position | {axis: channel} for channel in order] if axis else [position]
    strides = {name: math.prod(list(paged.values())[at + 1 :]) for at, name in enumerate(paged)}
    pages = [series.pages[sum(each.get(name, 0) * strides[name] for name in paged)] for each in positions]
    if None in pages:
        raise InputError(f"{path}: some of its planes lie in other files; export it as a single file")
    return [page.aspage() for page in pages]


def _ome_pixels(tiff: tifffile.TiffFile, main: Any) -> Element | None:
    if main.kind != "ome":
        return None
    every = ElementTree.fromstring(tiff.ome_metadata).iterfind("{*}Image/{*}Pixels")
    return next((pixels for pixels in every if pixels.get("SizeX") == str(main.keyframe.imagewidth)), None)


def _channel_order(ome: Element | None) -> list[int]:
    channels = [] if ome is None else ome.findall("{*}Channel")
    # A colour is a signed integer whose bytes are red, green, blue and alpha. The default is white.
    colours = [tuple((int(channel.get("Color", -1)) % 2**32).to_bytes(4)[:3]) for channel in channels]
    return rgb_order(colours, [channel.get("Name", "") for channel in channels])


def _scale(tiff: tifffile.TiffFile, main: Any, ome: Element | None) -> float | str | None:
    page = main.keyframe
    if tiff.is_svs:
        found = re.search(r"\|MPP = ([\d.,]+)", page.description)
        return found[1].replace(",", ".") if found else None
    if ome is not None and (size := ome.get("PhysicalSizeX")):
        return float(size) * MICRONS.get(ome.get("PhysicalSizeXUnit", "µm"), 0)
    unit = MICRONS.get((tiff.imagej_metadata or {}).get("unit", "")) or MICRONS_BY_RESOLUTION_UNIT.get(
        page.resolutionunit
    )
    return unit / page.resolution[0] if unit and page.resolution[0] else None
