"""LeNet-5's input: one cell on black, 50 pixels square."""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_malaria.cells import Cells

SIDE = 50


def crops_of_cutouts(cutouts: Sequence[np.ndarray]) -> np.ndarray:
    """RGB cut-outs of any size, trimmed of their black margin and scaled to fit, as uint8 (cell, 50, 50, 3)."""
    crops = np.zeros((len(cutouts), SIDE, SIDE, 3), np.uint8)
    for crop, cutout in zip(crops, cutouts, strict=True):
        # JPEG and WebP leave the black a little above zero.
        cell = (cv2.cvtColor(cutout, cv2.COLOR_RGB2GRAY) > 12).view(np.uint8)
        left, top, width, height = cv2.boundingRect(cell)
        if not width:
            continue
        across, down = (max(round(side * SIDE / max(width, height)), 1) for side in (width, height))
        x, y = (SIDE - across) // 2, (SIDE - down) // 2
        trimmed = cv2.copyTo(cutout, cell)[top : top + height, left : left + width]
        crop[y : y + down, x : x + across] = cv2.resize(trimmed, (across, down), interpolation=cv2.INTER_AREA)
    return crops


def crops_of_cells(pixels: np.ndarray, cells: Cells) -> np.ndarray:
    """The same, cut from a picture along the cells' outlines."""
    outlines = cells.outlines(24)
    low, high = outlines.min(axis=1), outlines.max(axis=1)
    step = (high - low).max(axis=1, keepdims=True) / SIDE
    corner = (low + high - SIDE * step) / 2
    sixteenths = np.rint(16 * ((outlines - corner[:, None]) / step[:, None] - 0.5)).astype(np.int32)
    to_picture = np.concatenate([step[:, None] * np.eye(2), (corner + step / 2 - 0.5)[..., None]], axis=2)

    crops = np.zeros((len(cells), SIDE, SIDE, 3), np.uint8)
    for crop, outline, matrix in zip(crops, sixteenths, to_picture, strict=True):
        square = cv2.warpAffine(pixels, matrix, (SIDE, SIDE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        cv2.copyTo(square, cv2.fillPoly(np.zeros((SIDE, SIDE), np.uint8), [outline], 1, shift=4), crop)
    return crops
