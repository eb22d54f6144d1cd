"""The XML file that describes a DeepZoom pyramid."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from napari_malaria.errors import InputError
from napari_malaria.slides.limits import MAX_DESCRIPTOR_BYTES, check_size, check_tiles, plausible_scale
from napari_malaria.slides.picture import Level

SUFFIXES = (".dzi", ".xml")
TILES_SUFFIX = "_files"
TILE_FORMATS = ("jpeg", "jpg", "png", "webp", "bmp")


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

    def checked(self, path: Path) -> "Descriptor":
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
    if path.stat().st_size > MAX_DESCRIPTOR_BYTES:
        raise InputError(f"{path}: not a DeepZoom descriptor: it is larger than {MAX_DESCRIPTOR_BYTES // 2**20} MB")
    try:
        image = ElementTree.fromstring(path.read_bytes().lstrip())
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
