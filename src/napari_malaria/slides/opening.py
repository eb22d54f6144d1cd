"""From a path, an address or an array to a slide."""

import os
from pathlib import Path
from typing import Any

from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides.address import Address, source_of
from napari_malaria.slides.checks import blamed_on
from napari_malaria.slides.formats.arrays import ArrayPicture
from napari_malaria.slides.formats.deepzoom import TILES_SUFFIX, descriptor_of
from napari_malaria.slides.formats.detection import ZARR_MARKS, is_zarr, open_picture
from napari_malaria.slides.slide import Slide


def open_slide(path: str | os.PathLike[str] | Address) -> Slide:
    """A slide or its `http(s)` address, an image or a folder of fields. What can't be read raises `InputError`."""
    path = source_of(path)
    if isinstance(path, Address):
        return _open_address(path)
    with blamed_on(path):
        if path.is_dir() and not is_zarr(path):
            return _recognised(_open_folder(path))
        picture = open_picture(path.parent if path.name in ZARR_MARKS else path)
        picture.check_readable()
        return _recognised(Slide.of(picture))


def slide_from_array(data: Any, name: str = "image", microns_per_pixel: float | None = None) -> Slide:
    """A slide over an RGB or RGBA array, in memory or lazy, or over a list of them with full resolution first."""
    is_pyramid = isinstance(data, list | tuple) or hasattr(data, "shapes")  # napari's MultiScaleData has `shapes`
    return Slide.of(ArrayPicture(list(data) if is_pyramid else [data], name, microns_per_pixel))


def _open_address(address: Address) -> Slide:
    from napari_malaria.slides.formats.web import open_on_server

    with blamed_on(address):
        if address.name in ZARR_MARKS or ".zarr/" in f"{address}/".lower():
            from napari_malaria.slides.formats.web_zarr import open_zarr_on_server

            picture = open_zarr_on_server(address.parent if address.name in ZARR_MARKS else address)
        else:
            picture = open_on_server(address)
        picture.check_readable()
        return Slide.of(picture)


def _recognised(slide: Slide) -> Slide:
    if not (slide.is_folder or slide.likenesses):
        return slide
    from napari_malaria.slides.work_folder import recognised  # a scan opens without pydantic

    return recognised(slide)


def _open_folder(path: Path) -> Slide:
    from napari_malaria.slides.formats.folder import Folder, contents, listed, subfolders_with_photographs

    if descriptor := descriptor_of(path):
        return open_slide(descriptor)
    if (path / "Slidedat.ini").is_file():
        return open_slide(path.with_name(f"{path.name}.mrxs"))
    fields, scans, unread = contents(path)
    if fields:
        warnings = [f"Whole slides are not fields, and are left out: {listed(scans)}."] if scans else []
        warnings += [f"Pictures in a format that can't be read are left out: {listed(unread)}."] if unread else []
        if inner := subfolders_with_photographs(path):
            advice = "Move them up to count them with these, or open each subfolder on its own"
            warnings.append(f"Photographs in subfolders are left out: {listed(inner)}. {advice}.")
        folder = Folder(path, fields, warnings)
        if all(picture.read(0, Box(0, 0, 1, 1)).gaps for picture in folder.pictures):
            open_slide(fields[0])  # raises the cause, unless only a corner of it is damaged
        return folder
    if len(scans) == 1 or _is_one_dicom_series(scans):
        return open_slide(scans[0])
    if scans:
        raise InputError(f"{path}: it holds {len(scans)} whole slides ({listed(scans)}); open one of them")
    if unread:
        raise InputError(f"{path}: its pictures ({listed(unread)}) can't be read; export them as JPEG, PNG or TIFF")
    if path.name.lower().endswith(TILES_SUFFIX):
        raise InputError(f"{path}: its descriptor, {path.name[: -len(TILES_SUFFIX)]}.dzi, is not beside it")
    inner = [folder for folder in sorted(path.iterdir()) if folder.is_dir() and not folder.name.startswith(".")]
    advice = f"; open one of the folders inside it ({listed(inner)})" if inner else ""
    raise InputError(f"{path}: the folder holds no pictures{advice}")


def _is_one_dicom_series(files: list[Path]) -> bool:
    """A DICOM slide is a folder with one file for each level."""
    if {file.suffix.lower() for file in files} != {".dcm"}:
        return False
    return len({open_picture(file).fingerprint for file in files}) == 1
