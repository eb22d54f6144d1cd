"""From any pixel layout to RGB uint8."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from napari_malaria.slides.picture import GLASS

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform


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


@lru_cache(maxsize=2)
def _from_press(profile: bytes) -> "ImageCmsTransform":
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
