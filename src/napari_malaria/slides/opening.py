"""From a path or an array to a slide."""

import os
import re
from pathlib import Path
from typing import Any

from napari_malaria.errors import InputError
from napari_malaria.slides.arrays import ArrayPicture
from napari_malaria.slides.deepzoom import DeepZoom
from napari_malaria.slides.flat import Field
from napari_malaria.slides.picture import Picture
from napari_malaria.slides.pixels import open_image
from napari_malaria.slides.slide import Fields, Folder, Slide


def open_picture(path: Path) -> Picture:
    if path.suffix.lower() in (".dzi", ".xml"):
        return DeepZoom(path)
    return Field(path, *open_image(path.read_bytes()).size)


def open_slide(path: str | os.PathLike[str]) -> Slide:
    path = Path(path).absolute()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return Slide.of(open_picture(path))
    files = [file for file in path.iterdir() if file.suffix.lower() in (".jpg", ".jpeg", ".png")]
    files.sort(key=lambda file: [int(p) if p.isdigit() else p for p in re.split(r"(\d+)", file.name.lower())])
    return Folder(Fields(files, open_picture), path.name, path)


def slide_from_array(data: Any, name: str = "image", microns_per_pixel: float | None = None) -> Slide:
    """A slide over an RGB or RGBA array, in memory or lazy, or over a list of them with full resolution first."""
    is_pyramid = isinstance(data, list | tuple) or hasattr(data, "shapes")  # napari's MultiScaleData has `shapes`
    return Slide.of(ArrayPicture(list(data) if is_pyramid else [data], name, microns_per_pixel))
