"""Which reader a file needs. Each is imported only then, since some take longer than analysing a field."""

import re
from pathlib import Path

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.slides.checks import MAX_IN_MEMORY_PIXELS, blamed_on
from napari_malaria.slides.focus import in_focus
from napari_malaria.slides.formats import deepzoom, scanners
from napari_malaria.slides.formats.deepzoom import DeepZoom
from napari_malaria.slides.formats.flat import Photograph
from napari_malaria.slides.pixels import IMAGE_MAGICS, as_rgb, decode, header_of
from napari_malaria.slides.slide import Patch, Picture

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
HEIC_SUFFIXES = (".heic", ".heif", ".hif")
FIELD_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", *HEIC_SUFFIXES, *TIFF_SUFFIXES)
SLIDE_SUFFIXES = (".dzi", ".svs", ".qptiff", ".zarr", *scanners.SUFFIXES)
SUFFIXES = (*SLIDE_SUFFIXES, ".xml", *FIELD_SUFFIXES)
UNREAD_SUFFIXES = (".avif", ".gif", ".jp2", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw")
TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
HEIC_MAGIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", re.DOTALL)
ZARR_MARKS = ("zarr.json", ".zattrs", ".zgroup", ".zarray")


def is_zarr(folder: Path) -> bool:
    return any((folder / mark).is_file() for mark in ZARR_MARKS)


def open_picture(path: Path) -> Picture:
    with blamed_on(path):
        if path.is_dir():
            from napari_malaria.slides.formats.omezarr import open_zarr_folder

            return open_zarr_folder(path)
        if not path.stat().st_size:
            raise InputError(f"{path}: the file is empty")
        suffix = path.suffix.lower()
        if suffix in deepzoom.SUFFIXES:
            return DeepZoom(path)
        if suffix in scanners.SUFFIXES:
            return scanners.Scan(path)
        with path.open("rb") as file:
            magic = file.read(12)  # phones and messengers give pictures any suffix
        if magic.startswith(IMAGE_MAGICS):
            return _open_flat(path)
        if suffix in UNREAD_SUFFIXES:  # such as a camera's raw file, which is a TIFF of its thumbnail
            raise InputError(f"{path}: {suffix[1:].upper()} pictures are not supported; export it as JPEG, PNG or TIFF")
        if HEIC_MAGIC.match(magic):
            return _open_heic(path)
        vendor = scanners.vendor_of(path)
        # Other makers' TIFFs have overlapping or displaced tiles, which OpenSlide knows how to join.
        if magic.startswith(TIFF_MAGICS) and vendor in (None, "generic-tiff", "aperio"):
            return _open_tiff(path)
        if vendor:
            return scanners.Scan(path)
        raise InputError(f"{path}: not a picture or a slide in a supported format")


def _open_flat(path: Path) -> Picture:
    """A JPEG, PNG, BMP or WebP image."""
    kind, width, height = header_of(path)
    if width * height > MAX_IN_MEMORY_PIXELS:
        return _unpacked(path, width, height, loader=f"{kind}load")
    return Photograph(
        path, width, height, lambda: Patch(decode(path.read_bytes(), MAX_IN_MEMORY_PIXELS, is_tile=False))
    )


def _open_heic(path: Path) -> Picture:
    """Its rotation is part of the format, so the decoder gives it upright."""
    import pi_heif

    width, height = pi_heif.open_heif(path).size
    if width * height > MAX_IN_MEMORY_PIXELS:
        limit = f"{MAX_IN_MEMORY_PIXELS // 10**6} megapixels"
        raise InputError(f"{path}: a HEIC picture of more than {limit} can't be read; export it as JPEG")
    return Photograph(path, width, height, lambda: Patch(as_rgb(np.array(pi_heif.open_heif(path)))))


def _open_tiff(path: Path) -> Picture:
    from napari_malaria.slides.formats.tiff import Tiff, check_supported, needs_openslide, read_whole
    from napari_malaria.slides.formats.tiff_layout import read_layout

    first = read_layout(path)
    if needs_openslide(first):
        return scanners.Scan(path)
    check_supported(path, first)

    def open_plane(plane: int) -> Picture:
        layout = read_layout(path, plane) if plane else first
        page = layout.levels[0][0]
        size = page.imagewidth, page.imagelength
        picture: Picture
        if len(layout.levels) == 1 and size[0] * size[1] <= MAX_IN_MEMORY_PIXELS:
            picture = Photograph(path, *size, lambda: read_whole(Tiff.on_disk(path, layout)), layout.qupath_origin)
        elif page.is_tiled or layout.ycbcr or max(len(layout.levels), len(layout.levels[0]), layout.planes) > 1:
            return Tiff.on_disk(path, layout)
        else:
            picture = _unpacked(path, *size, "tiffload")
        picture.microns_per_pixel, picture.orientation = layout.microns_per_pixel, layout.orientation
        picture.warnings += layout.warnings
        return picture

    return in_focus(open_plane, first.planes, is_certain=first.is_focus_stack)


def _unpacked(path: Path, width: int, height: int, loader: str) -> Picture:
    from napari_malaria.slides.formats.unpacked import Unpacked

    return Unpacked(path, width, height, loader)
