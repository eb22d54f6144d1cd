"""Faults of a picture that leave its cells plain to see, and yet hide their parasites from the networks."""

from collections.abc import Sequence

import cv2
import numpy as np

CHECKED_CELL_PX, CHECKED_SIDE = 28, 112
LEAST_CONTRAST = 3  # grey levels: a flatter square shows no cells, and says nothing
LEAST_COLOUR = 0.012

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
