"""Pictures of single cells for people to judge and to file."""

import io
from typing import Any

import numpy as np
from PIL import Image

from napari_malaria.geometry import Box
from napari_malaria.slides import Picture
from napari_malaria.slides.scaled import read_scaled, resized

SNAPSHOT_PX = 192
SNAPSHOT_DIAMETERS = 1.9


def snapshot(picture: Picture, x: float, y: float, diameter: float) -> np.ndarray:
    """A cell in its surroundings. Beyond the picture's edge it shows blank glass, never pixels that were made up."""
    side = max(round(SNAPSHOT_DIAMETERS * diameter), 1)
    box = Box(0, 0, side, side).moved(round(x - side / 2), round(y - side / 2))
    return resized(read_scaled(picture, box, SNAPSHOT_PX / side, browsing=True).pixels, SNAPSHOT_PX, SNAPSHOT_PX)


def encoded(pixels: np.ndarray, kind: str, **options: Any) -> bytes:
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, **options)
    return stream.getvalue()


def as_jpeg(pixels: np.ndarray) -> bytes:
    """With colour at full resolution: a chromatin dot is a few pixels of it."""
    return encoded(pixels, "JPEG", quality=90, subsampling=0)
