"""From encoded bytes and any pixel layout to RGB uint8."""

import io
from typing import TYPE_CHECKING

import numpy as np
import simplejpeg

from napari_malaria.slides.limits import MAX_TILE_SIDE
from napari_malaria.slides.picture import GLASS

if TYPE_CHECKING:
    import PIL.Image

JPEG_MAGIC = b"\xff\xd8\xff"
PNG_MAGIC = b"\x89PNG"
PNG_DEPTH_AT = 24
# How libjpeg words lost data. Its other complaints are about quirks of cameras, whose pixels are sound.
JPEG_DAMAGE = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")


def white_of(sample: np.ndarray) -> float:
    """The value that stands for full brightness, judged from a sample: cameras put 10 to 14 bits in 16-bit files."""
    if sample.dtype == np.uint8:
        return 255
    colours = sample[..., :3] if sample.ndim == 3 and sample.shape[2] > 2 else sample
    brightest = float(np.nan_to_num(colours, posinf=0).max(initial=0))
    if sample.dtype.kind in "fb" and brightest < 2:
        return 1
    return next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits), brightest)


def _eight_bit(values: np.ndarray, white: float) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind in "ui" and white >= 255:
        return np.clip(values // int((white + 1) // 256), 0, 255).astype(np.uint8)
    return np.clip(np.nan_to_num(values.astype(np.float32)) * (255 / white) + 0.5, 0, 255).astype(np.uint8)


def as_rgb(pixels: np.ndarray, white: float | None = None) -> np.ndarray:
    """Grey or RGB pixels of any depth, with or without alpha, as RGB uint8. Transparent is glass."""
    pixels = np.atleast_3d(pixels)
    has_alpha = pixels.shape[2] in (2, 4)
    colours = pixels[..., :-1] if has_alpha else pixels
    rgb = _eight_bit(colours, white or white_of(colours))
    if has_alpha:
        alpha = _eight_bit(pixels[..., -1:], white_of(pixels[..., -1]))
        if alpha.min(initial=255) < 255:
            rgb = (GLASS - ((GLASS - rgb).astype(np.uint16) * alpha + 127) // 255).astype(np.uint8)
    return rgb if rgb.shape[2] == 3 else np.repeat(rgb, 3, axis=2)


def halved(pixels: np.ndarray) -> np.ndarray:
    """The mean of each 2 x 2 pixels. An odd last row or column keeps its own pixel, so nothing shifts."""
    import cv2

    height, width = pixels.shape[:2]
    if height % 2 or width % 2:
        pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(pixels, ((width + 1) // 2, (height + 1) // 2), interpolation=cv2.INTER_AREA)


def open_image(data: bytes) -> "PIL.Image.Image":
    import PIL.Image

    # Only these decoders: others of Pillow's start programs.
    return PIL.Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "BMP", "WEBP"))


def _check_pixels(width: int, height: int, most: int) -> None:
    if width * height > most:
        raise ValueError(f"{width} × {height} pixels is more than it should hold")


def decode(data: bytes, most_pixels: int = MAX_TILE_SIDE**2) -> np.ndarray:
    """An image file's pixels as they are stored, without EXIF rotation. Damage raises."""
    if data.startswith(JPEG_MAGIC):
        try:
            height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
            if colours in ("YCbCr", "RGB", "Gray") and width * height <= most_pixels:
                return simplejpeg.decode_jpeg(data)
        except ValueError as complaint:
            if any(words in str(complaint).lower() for words in JPEG_DAMAGE):
                raise
    image = open_image(data)
    _check_pixels(*image.size, most_pixels)
    if image.format == "PNG" and data[PNG_DEPTH_AT] == 16:  # Pillow would drop the low byte, where 12 bits lie
        import imagecodecs

        return as_rgb(imagecodecs.png_decode(data))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return as_rgb(np.asarray(image if image.mode == mode else image.convert(mode)))
