"""From the bytes of a JPEG, PNG, BMP or WebP image to RGB uint8."""

import io
import mmap
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import simplejpeg

from napari_malaria.slides.pixels import as_rgb, cmyk_as_rgb, white_of

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

JPEG_MAGIC = b"\xff\xd8\xff"
PNG_MAGIC = b"\x89PNG"
PILLOW_PLUGINS = {JPEG_MAGIC: "Jpeg", PNG_MAGIC: "Png", b"BM": "Bmp", b"RIFF": "WebP"}
IMAGE_MAGICS = tuple(PILLOW_PLUGINS)
PNG_DEPTH_AT = 24

# How libjpeg words lost data. Its other complaints are about quirks of cameras, whose pixels are sound.
LOST_DATA = re.compile("premature end|bad huffman|bad arithmetic|instead of rst", re.IGNORECASE)
# Cameras pad their files; a scanner's tile that ends this early has had bytes overwritten.
ENDED_EARLY = re.compile(r"\d\d+ extraneous bytes")


def open_image(file: IO[bytes]) -> "ImageFile":
    """Read the header alone. Pillow's own `open` would apply its limit on pixels instead of ours."""
    magic = file.read(4)
    file.seek(0)
    for start, plugin in PILLOW_PLUGINS.items():
        if magic.startswith(start):
            return getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(file)
    raise ValueError("not an image")


def header_of(path: Path) -> tuple[str, int, int]:
    """The format's name, the width and the height."""
    with path.open("rb") as file:
        # Pillow holds even a JPEG's header to its own limit on pixels.
        with suppress(ValueError, OSError), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[: len(JPEG_MAGIC)] == JPEG_MAGIC:
                height, width, *_ = simplejpeg.decode_jpeg_header(data)
                return "jpeg", width, height
        image = open_image(file)
    return str(image.format).lower(), *image.size


def _is_deep_png(data: bytes) -> bool:
    return data.startswith(PNG_MAGIC) and data[PNG_DEPTH_AT : PNG_DEPTH_AT + 1] == bytes([16])


def stored_white(data: bytes, most_pixels: int) -> float:
    """What stands for full brightness in this image, so that a pyramid's darker tiles can be given the same."""
    return white_of(_png_samples(data, most_pixels)) if _is_deep_png(data) else 255


def _checked(data: bytes, most_pixels: int) -> "ImageFile":
    image = open_image(io.BytesIO(data))
    if image.width * image.height > most_pixels:
        raise ValueError(f"{image.width} × {image.height} pixels is more than it should hold")
    return image


def _png_samples(data: bytes, most_pixels: int) -> np.ndarray:
    """Faster than Pillow, which would also drop the low byte of 16 bits, where 12-bit data lies."""
    import imagecodecs

    _checked(data, most_pixels)
    return np.atleast_3d(imagecodecs.png_decode(data))


def decode(data: bytes, most_pixels: int, white: float | None = None, *, is_tile: bool = True) -> np.ndarray:
    """The pixels as they are stored, without EXIF rotation. Damage raises."""
    if data.startswith(JPEG_MAGIC):
        try:
            height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
            if colours in ("YCbCr", "RGB", "Gray") and width * height <= most_pixels:
                return simplejpeg.decode_jpeg(data)
        except ValueError as complaint:
            if LOST_DATA.search(str(complaint)) or (is_tile and ENDED_EARLY.search(str(complaint))):
                raise
    if data.startswith(PNG_MAGIC):
        return as_rgb(_png_samples(data, most_pixels), white)
    image = _checked(data, most_pixels)
    if image.mode == "CMYK":
        return cmyk_as_rgb(np.asarray(image), image.info.get("icc_profile"))
    return as_rgb(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")))
