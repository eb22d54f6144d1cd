"""Which pages of a TIFF file make up its picture, and at what scale."""

import logging
import math
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import tifffile
from defusedxml import ElementTree

from napari_malaria.errors import InputError
from napari_malaria.slides.checks import plausible_scale

MICRONS = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, r"\u00B5m": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}
MICRONS_BY_RESOLUTION_UNIT = {2: 25400, 3: 1e4, 4: 1e3, 5: 1}

# What it would print about a damaged file reaches the user as our one message.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Layout(NamedTuple):
    levels: list[list[Any]]  # the pages of each level: one, or one each for red, green and blue
    microns_per_pixel: float | None
    warnings: tuple[str, ...]
    orientation: int


def read_layout(path: Path) -> Layout:
    # These flags keep tifffile from following names in the metadata to other files.
    with tifffile.TiffFile(path, _multifile=False, is_mmstack=False, is_ndtiff=False) as tiff:
        if not tiff.pages or _chain_is_broken(tiff):
            raise cut_off(path)
        main = max(tiff.series, key=lambda series: series.keyframe.imagewidth * series.keyframe.imagelength)
        levels = [_colour_pages(path, series) for series in _pyramid(tiff, main)]
        for page in (page for pages in levels for page in pages):
            if _lacks_data(page, tiff.filehandle.size):
                raise cut_off(path)
            _ = page.colormap, page.iccprofile  # read on first use, and by then the file is closed
        planes = len(main.pages) // len(levels[0])
        scans = sum(series.keyframe.is_tiled for series in tiff.series) if main.kind == "ome" else 1
        others = f"{planes} planes or pages" if planes > 1 else f"{scans} scans" if scans > 1 else None
        shown = "first" if planes > 1 else "largest"
        warnings = (f"{path.name} holds {others}; only the {shown} is shown and counted.",) if others else ()
        orientation = main.keyframe.tags.valueof("Orientation")
        orientation = int(orientation) if orientation in range(1, 9) else 1
        return Layout(levels, plausible_scale(_scale(tiff, main)), warnings, orientation)


def cut_off(path: Path) -> InputError:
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


def _colour_pages(path: Path, series: Any) -> list[Any]:
    """The first plane's page, or its three pages where each colour has its own."""
    page = series.keyframe
    paged = dict(zip(series.axes, series.shape[: len(series.shape) - len(page.shape)], strict=False))
    # A bare array of three grey pages is how many programs write red, green and blue.
    axis = "C" if "C" in paged else "Q" if paged == {"Q": 3} else None
    indices = [0]
    if axis and page.samplesperpixel == 1 and paged[axis] > 1:
        if paged[axis] != 3:
            raise InputError(f"{path}: it has {paged[axis]} channels, where a stained film has red, green and blue")
        stride = math.prod(list(paged.values())[list(paged).index(axis) + 1 :])
        indices = [0, stride, 2 * stride]
    pages = [series.pages[index] for index in indices]
    if None in pages:
        raise InputError(f"{path}: some of its planes lie in other files; export it as a single file")
    return [page.aspage() for page in pages]


def _scale(tiff: tifffile.TiffFile, main: Any) -> float | str | None:
    page = main.keyframe
    if tiff.is_svs:
        found = re.search(r"\|MPP = ([\d.,]+)", page.description)
        return found[1].replace(",", ".") if found else None
    if main.kind == "ome":
        for pixels in ElementTree.fromstring(tiff.ome_metadata).iterfind("{*}Image/{*}Pixels"):
            if pixels.get("SizeX") == str(page.imagewidth) and (size := pixels.get("PhysicalSizeX")):
                return float(size) * MICRONS.get(pixels.get("PhysicalSizeXUnit", "µm"), 0)
    unit = MICRONS.get((tiff.imagej_metadata or {}).get("unit", "")) or MICRONS_BY_RESOLUTION_UNIT.get(
        page.resolutionunit
    )
    return unit / page.resolution[0] if unit and page.resolution[0] else None
