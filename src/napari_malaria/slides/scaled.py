"""Pixels at any scale, from the coarsest level that serves."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.geometry import Box, LeftOut
from napari_malaria.slides.slide import Picture

# A level that falls this little short of the wanted detail still serves: the next has four times the pixels.
SHORTFALL = 0.9
# Up to here the stored pixels are read, which is quick, finds every damaged tile, and is the same in any container.
FULL_RESOLUTION_PIXELS = 32_000_000


class Scaled(NamedTuple):
    """Pixels whose (x, y) lies at `origin + (x, y) / scale` in full resolution."""

    pixels: np.ndarray
    origin: tuple[float, float]
    scale: float
    gaps: tuple[LeftOut, ...]


def level_for(picture: Picture, scale: float) -> int:
    serving = [index for index, level in enumerate(picture.levels) if level.downsample * scale * SHORTFALL <= 1]
    return serving[-1] if serving else 0


def analysed_level(picture: Picture, scale: float) -> int:
    return level_for(picture, scale) if picture.box.area > FULL_RESOLUTION_PIXELS else 0


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Halve exactly while that is not too small, then interpolate: faster than area averaging, and as smooth."""
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return pixels if pixels.shape[:2] == (height, width) else cv2.resize(pixels, (width, height))


def read_scaled(
    picture: Picture, box: Box, scale: float, *, level: int | None = None, browsing: bool = False
) -> Scaled:
    """A full-resolution `box` at exactly `scale` times its size, grown to the level's whole pixels."""
    index = level_for(picture, scale) if level is None else level
    downsample = picture.levels[index].downsample
    source = box.scaled(1 / downsample)
    pixels, gaps = picture.read(index, source, browsing=browsing)
    width, height = (max(round(side * downsample * scale), 1) for side in (source.width, source.height))
    origin = source.x0 * downsample, source.y0 * downsample
    return Scaled(resized(pixels, width, height), origin, width / (source.width * downsample), gaps)


def read_squares(
    picture: Picture,
    x: np.ndarray,
    y: np.ndarray,
    span: float,
    size: int,
    *,
    level: int | None = None,
    browsing: bool = False,
    gaps: list[LeftOut] | None = None,
) -> np.ndarray:
    """Pictures `size` pixels square of the `span` full-resolution pixels around each (x, y).

    Whatever could not be read is added to `gaps`.
    """
    index = level_for(picture, size / span) if level is None else level
    width, height, downsample = picture.levels[index]
    side = max(round(span / downsample), 1)
    squares = np.empty((len(x), size, size, 3), np.uint8)
    for square, across, down in zip(squares, x, y, strict=True):
        left, top = (math.floor(centre / downsample - side / 2 + 0.5) for centre in (across, down))
        box = Box(left, top, left + side, top + side)
        inside = box.clipped(Box(0, 0, width, height))
        if not inside.area:
            inside = box
        pixels, lost = picture.read(index, inside, browsing=browsing)
        if gaps is not None:
            gaps.extend(lost)
        if inside != box:  # the picture's own edge, continued, misleads a model less than a white bar does
            borders = inside.y0 - box.y0, box.y1 - inside.y1, inside.x0 - box.x0, box.x1 - inside.x1
            pixels = cv2.copyMakeBorder(pixels, *borders, cv2.BORDER_REPLICATE)
        square[:] = resized(pixels, size, size)
    return squares
