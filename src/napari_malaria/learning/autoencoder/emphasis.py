"""A form of the red channel in which the parasite outweighs the cell's outline, and the way back.

On the plain red channel the outline is a step of about 200 levels and a ring one of about 20, so cross-entropy spends
all 30 features on the outline. Here the cell is a dim disc, and whatever is small and dark in it shines.
"""

import cv2
import numpy as np

DISC = 0.2  # the value of a cell whose level is 255
GAIN = 5.0  # what a spot adds, for each share of the light that it takes
_NOISE = 0.025  # fainter spots are grain
_LARGEST_SPOT = 17  # pixels
_DEEPENING = 4.0  # unsure of a spot's exact place, a decoder spreads it out and gives it less depth
_DARKEST = 0.22  # about the most red light that chromatin takes
_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def emphasised(red: np.ndarray) -> np.ndarray:
    """From uint8 levels on black to float32 values of 0 to 1."""
    inside = _shrunk(red > red.max() // 4, 2)
    usual = np.uint8(np.median(red[inside]) if inside.any() else 0)
    spotless = cv2.medianBlur(np.where(inside, red, usual), _LARGEST_SPOT).astype(np.float32)
    darkness = (1 - (red + np.float32(1)) / (spotless + 1) - _NOISE).clip(min=0)
    return np.where(inside, spotless * (DISC / 255) + GAIN * darkness, red * np.float32(DISC / 255)).clip(0, 1)


def restored(values: np.ndarray) -> np.ndarray:
    """From a decoder's output to uint8 levels: an even disc with a sharp outline, and its spots drawn together."""
    core = _shrunk(values > min(0.4 * DISC, 0.6 * _quantile(values.ravel(), 0.7)), 3)
    level = min(_quantile(values[core], 0.25), 0.9 * DISC) if core.any() else DISC
    spots = (values - level).clip(min=0)
    spots *= spots / (cv2.dilate(spots, np.ones((9, 9), np.uint8)) + 1e-4)
    cover = (4 * values / level - 1.5).clip(0, 1)
    darkness = _DARKEST * np.tanh(spots * (_DEEPENING / GAIN / _DARKEST))
    return cv2.convertScaleAbs(cover * level * (1 - darkness), alpha=255 / DISC)


def _quantile(values: np.ndarray, share: float) -> float:
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank])  # NumPy's own takes five times as long on so few


def _shrunk(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), _NEIGHBOURS, iterations=pixels, borderValue=(0,)).view(bool)
