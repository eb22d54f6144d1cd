"""Faults of a picture that leave its cells plain to see, and yet hide their parasites from the networks."""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_malaria.geometry import Box, LeftOut
from napari_malaria.methods.method import BLOCK_GRID
from napari_malaria.methods.thin.crops import squares_at

CHECKED_CELL_PX, CHECKED_SIDE = 28, 112
LEAST_CONTRAST = 3  # grey levels: a flatter square shows no cells, and says nothing
LEAST_COLOUR = 0.03  # real films have 0.1 or more
# Blur, in cell diameters. Sharp films have 0.03 to 0.04, and phones 0.045. From 0.06 a third of the rings are missed.
SHARP, SOFT, BLURRED = 0.05, 0.056, 0.064
_MORE_BLUR = 1.5  # pixels

NO_COLOUR = "Not judged: the picture has no colour, and parasites are told by their stain."


def fault_of(squares: Sequence[np.ndarray]) -> str | None:
    """Why a picture can't be judged, from squares of it whose cells are `CHECKED_CELL_PX` across."""
    shown = [square for square in squares if cv2.meanStdDev(square)[1][1, 0] >= LEAST_CONTRAST]
    if shown and all(colourfulness(square) < LEAST_COLOUR for square in shown):
        return NO_COLOUR
    return None


def colourfulness(square: np.ndarray) -> float:
    """How far the pixels stray from one hue, against their contrast. A tinted grey picture has none either."""
    pixels = square.reshape(-1, 3).astype(np.float32)
    moments = pixels.T @ pixels.astype(float) / len(pixels)
    beside_the_hue = np.linalg.eigvalsh(moments)[:2].sum() - 2 / 12  # less what rounding to whole levels adds
    return float(np.sqrt(max(beside_the_hue, 0)) / pixels[:, 1].std())


def soft_areas(pixels: np.ndarray, core: Box, x: np.ndarray, y: np.ndarray) -> list[LeftOut]:
    """The areas of a block's `core` that are slightly out of focus, from the rims of its cells at (x, y).

    One area's measure is noisy, so it needs more blur to be left out in a sharp block than in a soft one.
    """
    inside = core.contains(x, y)
    if not inside.any():
        return []
    x, y = x[inside], y[inside]
    across = -(-core.width // BLOCK_GRID)
    area = ((y - core.y0) // BLOCK_GRID * across + (x - core.x0) // BLOCK_GRID).astype(int)
    places, counts = np.unique(area, return_counts=True)
    off_centre = np.hypot((x - core.x0) % BLOCK_GRID - BLOCK_GRID / 2, (y - core.y0) % BLOCK_GRID - BLOCK_GRID / 2)
    middle = np.lexsort((off_centre, area))[counts.cumsum() - counts]  # each area's most central cell
    rows, columns = np.divmod(places, across)
    left, top = (
        (centre[middle] - CHECKED_SIDE / 2).clip(0, max(side - CHECKED_SIDE, 0)).astype(int)
        for centre, side in ((x, pixels.shape[1]), (y, len(pixels)))
    )

    def blurs(some: slice) -> np.ndarray:
        return np.array([softness(square) for square in squares_at(pixels, left[some], top[some], CHECKED_SIDE)])

    if blurs(slice(None, None, 1 if len(places) < 12 else 5)).max() <= SOFT:
        return []
    blur = blurs(slice(None))
    poor = blur > (SHARP if np.median(np.repeat(blur, counts)) > SOFT else BLURRED)
    if poor.all():
        return [LeftOut(core, "blurred")]
    first = Box(0, 0, BLOCK_GRID, BLOCK_GRID).moved(core.x0, core.y0)
    corners = (BLOCK_GRID * np.column_stack([columns, rows])[poor]).tolist()
    return [LeftOut(first.moved(*corner).clipped(core), "blurred") for corner in corners]


def softness(square: np.ndarray) -> float:
    """The blur of the cells' rims, as a Gaussian's width in cell diameters.

    A sharp edge loses much of its slope to a little more blur, and a soft one hardly any (Zhuo and Sim, 2011).
    """
    green = square[..., 1].astype(np.float32)
    before, after = (
        cv2.magnitude(cv2.Sobel(pixels, -1, 1, 0), cv2.Sobel(pixels, -1, 0, 1))
        for pixels in (green, cv2.GaussianBlur(green, (9, 9), _MORE_BLUR))
    )
    ridges = cv2.dilate(after, None)
    rims = after >= np.sort(after[::3, ::3], axis=None)[-max(after.size // 110, 1)]
    ratio = np.median(cv2.dilate(before, None)[rims] / (ridges[rims] + 1e-3))
    return float(_MORE_BLUR / np.sqrt(max(ratio**2 - 1, 0.01)) / CHECKED_CELL_PX)
