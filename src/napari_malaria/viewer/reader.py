"""The napari reader and the sample: a slide as a lazy pyramid."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from napari_malaria.errors import InputError
from napari_malaria.learning.simulator import sample_path, thick_sample_path
from napari_malaria.slides import Slide, open_slide
from napari_malaria.slides.address import Address, Source, source_of
from napari_malaria.slides.formats.deepzoom import read_descriptor, tiles_folder
from napari_malaria.slides.formats.detection import SUFFIXES, TIFF_SUFFIXES
from napari_malaria.slides.lazy import dask_levels

if TYPE_CHECKING:
    from napari_malaria.slides.preview import Previewer

LayerData = tuple[list[Any], dict[str, Any], str]
Paths = str | os.PathLike[str] | Sequence[str]


def layer_data(slide: Slide, index: int = 0, previewer: Previewer | None = None) -> LayerData:
    """One of a slide's pictures, as the arguments of `viewer.add_image`."""
    picture = previewer.picture if previewer else slide.pictures[index]  # which may be another focal plane
    options: dict[str, Any] = {
        "name": slide.name,
        "rgb": True,
        "multiscale": True,
        "contrast_limits": (0, 255),
        "cache": False,  # tiles have a bounded cache of their own; napari's may take a quarter of the memory
        "metadata": {"slide": slide, "image": index},
    }
    if picture.microns_per_pixel:
        options |= {"scale": (picture.microns_per_pixel,) * 2, "units": ("µm", "µm")}
    return dask_levels(picture, previewer.read if previewer else None), options, "image"


def napari_get_reader(path: Paths) -> Callable[[Paths], list[LayerData]] | None:
    """Our reader, unless the path is plainly something else: a stack of files, or XML that is not DeepZoom."""
    paths = _as_paths(path)
    return read_slide if len(paths) == 1 and _may_be_slide(paths[0]) else None


def read_slide(path: Paths) -> list[LayerData]:
    from napari.utils.notifications import show_warning

    slide = open_slide(_as_paths(path)[0])
    for warning in slide.warnings:
        show_warning(warning)
    return [layer_data(slide)]


def _as_paths(path: Paths) -> list[Source]:
    return [source_of(path)] if isinstance(path, str | os.PathLike) else [*map(source_of, path)]


def _may_be_slide(path: Source) -> bool:
    if isinstance(path, Address):
        return path.suffix.lower() in (".dzi", ".svs", ".zarr", *TIFF_SUFFIXES)
    if path.is_dir():
        return True
    if path.suffix.lower() == ".xml" and path.is_file() and not tiles_folder(path).is_dir():
        try:
            read_descriptor(path)
        except InputError:
            return False
    return path.suffix.lower() in SUFFIXES and path.is_file()


def sample_layers() -> list[Any]:
    return [layer_data(open_slide(sample_path()))]


def thick_sample_layers() -> list[Any]:
    return [layer_data(open_slide(thick_sample_path()))]
