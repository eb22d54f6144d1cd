"""Which reader a file needs. Each is imported only then, since some take longer than analysing a field."""

from pathlib import Path

from napari_malaria.errors import InputError
from napari_malaria.slides.checks import MAX_IN_MEMORY_PIXELS, blamed_on
from napari_malaria.slides.formats import deepzoom, scanners
from napari_malaria.slides.formats.deepzoom import DeepZoom
from napari_malaria.slides.formats.flat import Photograph
from napari_malaria.slides.pixels import IMAGE_MAGICS, decode, header_of
from napari_malaria.slides.slide import Patch, Picture

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
FIELD_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", *TIFF_SUFFIXES)
SLIDE_SUFFIXES = (".dzi", ".svs", ".qptiff", ".zarr", *scanners.SUFFIXES)
SUFFIXES = (*SLIDE_SUFFIXES, ".xml", *FIELD_SUFFIXES)
UNREAD_SUFFIXES = (".heic", ".heif", ".avif", ".gif", ".jp2", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw")
TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
ZARR_MARKS = ("zarr.json", ".zattrs", ".zgroup", ".zarray")


def is_zarr(folder: Path) -> bool:
    return any((folder / mark).is_file() for mark in ZARR_MARKS)


def open_picture(path: Path) -> Picture:
    with blamed_on(path):
        if path.is_dir():
            from napari_malaria.slides.formats.omezarr import OmeZarr

            return OmeZarr(path)
        if not path.stat().st_size:
            raise InputError(f"{path}: the file is empty")
        suffix = path.suffix.lower()
        if suffix in deepzoom.SUFFIXES:
            return DeepZoom(path)
        if suffix in scanners.SUFFIXES:
            return scanners.Scan(path)
        if suffix in UNREAD_SUFFIXES:
            raise InputError(f"{path}: {suffix[1:].upper()} pictures are not supported; export it as JPEG, PNG or TIFF")
        with path.open("rb") as file:
            magic = file.read(4)
        if magic.startswith(IMAGE_MAGICS):
            return _open_flat(path)
        vendor = scanners.vendor_of(path)
        # Other makers' TIFFs have overlapping or displaced tiles, which OpenSlide knows how to join.
        if magic in TIFF_MAGICS and vendor in (None, "generic-tiff", "aperio"):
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


def _open_tiff(path: Path) -> Picture:
    from tifffile import COMPRESSION

    from napari_malaria.slides.formats.tiff import Tiff, check_supported, read_whole
    from napari_malaria.slides.formats.tiff_layout import read_layout

    layout = read_layout(path)
    page = layout.levels[0][0]
    if page.is_svs and page.is_tiled and page.compression != COMPRESSION.JPEG:
        return scanners.Scan(path)  # Aperio's JPEG 2000 has a colour space of its own
    check_supported(path, page)
    width, height = page.imagewidth, page.imagelength
    picture: Picture
    if len(layout.levels) == 1 and width * height <= MAX_IN_MEMORY_PIXELS:
        picture = Photograph(path, width, height, lambda: read_whole(Tiff(path, layout)))
    elif page.is_tiled or len(layout.levels) > 1 or len(layout.levels[0]) > 1:
        return Tiff(path, layout)
    else:
        picture = _unpacked(path, width, height, "tiffload")
    picture.microns_per_pixel = layout.microns_per_pixel
    picture.warnings += layout.warnings
    picture.orientation = layout.orientation
    return picture


def _unpacked(path: Path, width: int, height: int, loader: str) -> Picture:
    from napari_malaria.slides.formats.unpacked import Unpacked

    return Unpacked(path, width, height, loader)
