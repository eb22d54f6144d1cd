"""From any pixel layout, or the bytes of a JPEG, PNG, BMP or WebP file, to RGB uint8."""

import io
import mmap
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import simplejpeg

from napari_malaria.slides.slide import GLASS

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform
    from PIL.ImageFile import ImageFile

JPEG_MAGIC = b"\xff\xd8\xff"
PNG_MAGIC = b"\x89PNG"
PILLOW_PLUGINS = {JPEG_MAGIC: "Jpeg", PNG_MAGIC: "Png", b"BM": "Bmp", b"RIFF": "WebP"}
IMAGE_MAGICS = tuple(PILLOW_PLUGINS)
PNG_DEPTH_AT = 24
ORIENTATION_TAG = 274
PRIMARIES = {"red": 0, "r": 0, "green": 1, "g": 1, "blue": 2, "b": 2}

# How libjpeg words lost data. Its other complaints are about quirks of cameras, whose pixels are sound.
LOST_DATA = re.compile("premature end|bad huffman|bad arithmetic|instead of rst", re.IGNORECASE)
# Cameras pad their files; a scanner's tile that ends this early has had bytes overwritten.
ENDED_EARLY = re.compile(r"\d\d+ extraneous bytes")


def white_of(sample: np.ndarray) -> float:
    """The value that stands for full brightness, judged from a sample: cameras put 10 to 14 bits in 16-bit files."""
    if sample.dtype == np.uint8:
        return 255
    colours = sample[..., : 3 if sample.shape[2] > 2 else 1]
    brightest = float(np.nan_to_num(colours, posinf=0).max(initial=0))
    if sample.dtype.kind in "fb" and brightest < 2:
        return 1
    return next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits), brightest)


def eight_bit(values: np.ndarray, white: float) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind == "u":
        return np.minimum(values // int((white + 1) // 256), 255).astype(np.uint8)
    return np.clip(np.nan_to_num(values.astype(np.float32)) * (255 / white) + 0.5, 0, 255).astype(np.uint8)


def as_rgb(pixels: np.ndarray, white: float | None = None, *, premultiplied: bool = False) -> np.ndarray:
    """Grey or RGB pixels of any depth, with or without alpha, as RGB uint8. Transparent is glass."""
    pixels = np.atleast_3d(pixels)
    has_alpha = pixels.shape[2] in (2, 4)
    rgb = eight_bit(pixels[..., :-1] if has_alpha else pixels, white or white_of(pixels))
    if has_alpha:
        alpha = eight_bit(pixels[..., -1:], white_of(pixels[..., -1:]))
        if premultiplied:
            rgb = np.minimum(rgb, alpha) + (GLASS - alpha)
        elif alpha.min() < 255:
            rgb = (GLASS - ((GLASS - rgb).astype(np.uint16) * alpha + 127) // 255).astype(np.uint8)
    return np.ascontiguousarray(rgb) if rgb.shape[2] == 3 else np.repeat(rgb, 3, axis=2)


def rgb_order(colours: Sequence[Sequence[int] | None], names: Sequence[str]) -> list[int]:
    """Which of three channels are red, green and blue, by the colours or else the names that the file gives them."""
    by_colour = [int(np.argmax(colour)) if colour and sorted(colour)[1] < max(colour) else -1 for colour in colours]
    by_name = [PRIMARIES.get(name.strip().lower(), -1) for name in names]
    primaries = next((each for each in (by_colour, by_name) if sorted(each) == [0, 1, 2]), [0, 1, 2])
    return [primaries.index(primary) for primary in range(3)]


@lru_cache(maxsize=2)
def _from_press(profile: bytes) -> ImageCmsTransform:
    from PIL import ImageCms

    intent, flags = ImageCms.Intent.RELATIVE_COLORIMETRIC, ImageCms.Flags.NOCACHE  # its cache is not thread-safe
    return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), "CMYK", "RGB", intent, flags)


def cmyk_as_rgb(inks: np.ndarray, profile: bytes | None) -> np.ndarray:
    from PIL import Image

    image = Image.frombytes("CMYK", (inks.shape[1], inks.shape[0]), inks.tobytes())
    return np.asarray(_from_press(profile).apply(image) if profile else image.convert("RGB"))


def halved(pixels: np.ndarray) -> np.ndarray:
    """The mean of each 2 x 2 pixels. An odd last row or column keeps its own pixel, so nothing shifts."""
    import cv2

    height, width = pixels.shape[:2]
    if height % 2 or width % 2:
        pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(pixels, ((width + 1) // 2, (height + 1) // 2), interpolation=cv2.INTER_AREA)


def open_image(file: IO[bytes]) -> ImageFile:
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


def orientation_of(path: Path) -> int:
    """The EXIF tag's value, from 1 to 8. Without a sound one, other programs leave the picture as it is."""
    with suppress(Exception), path.open("rb") as file:
        if (orientation := open_image(file).getexif().get(ORIENTATION_TAG, 1)) in range(1, 9):
            return int(orientation)
    return 1


def _is_deep_png(data: bytes) -> bool:
    return data.startswith(PNG_MAGIC) and data[PNG_DEPTH_AT : PNG_DEPTH_AT + 1] == bytes([16])


def stored_white(data: bytes, most_pixels: int) -> float:
    """What stands for full brightness in this image, so that a pyramid's darker tiles can be given the same."""
    return white_of(_png_samples(data, most_pixels)) if _is_deep_png(data) else 255


def _checked(data: bytes, most_pixels: int) -> ImageFile:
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
