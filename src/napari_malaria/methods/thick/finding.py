"""From a thick film's pixels to its white cells and its scored candidates."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.runtime import network

FINDER = WEIGHTS / "thick-finder.onnx"
RANKER = WEIGHTS / "thick-ranker.onnx"
WHITE_CELL_PX = 48  # the scale at which both networks see a film
STRIDE = 4  # of a network's maps
PADDING = 16  # a picture's sides must be multiples of this
CROP_SIDE = 48
CLEAR = 200  # the background's level in an evened picture
WHITE_CELL_PEAK = 0.5  # a logit
FAINTEST_PEAK = -4.3
WORTH_TURNING = -5.0
WIDEST_PARASITE = 0.7 * WHITE_CELL_PX
_BLACK = 10  # added to every pixel, so that the noise of a dark frame is not magnified into specks


class Spots(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    logit: np.ndarray

    def where(self, kept: np.ndarray) -> Spots:
        return Spots(self.x[kept], self.y[kept], self.logit[kept])

    def distances(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """From each spot to each of those places."""
        return np.hypot(self.x[:, None] - x, self.y[:, None] - y)


def evened(pixels: np.ndarray, diameter: int = WHITE_CELL_PX) -> np.ndarray:
    """Each pixel over the median of the few white cells' widths around it: lamp, cast and lysed blood drop out."""
    step = diameter // 3
    lifted = cv2.convertScaleAbs(pixels, alpha=1 - _BLACK / 255, beta=_BLACK)
    small = cv2.resize(lifted, (-(-pixels.shape[1] // step), -(-len(pixels) // step)), interpolation=cv2.INTER_AREA)
    return cv2.divide(lifted, cv2.resize(cv2.medianBlur(small, 9), pixels.shape[1::-1]), scale=CLEAR)


def network_input(even: np.ndarray) -> np.ndarray:
    """Padded, and with a fourth channel: int8 convolutions are far quicker on four than on three."""
    below, beside = (-side % PADDING for side in even.shape[:2])
    padded = cv2.copyMakeBorder(even, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=(CLEAR,) * 3)
    return cv2.cvtColor(padded, cv2.COLOR_RGB2RGBA)[None]


def peaks(heat: np.ndarray, least: float, apart: float) -> Spots:
    """The summits of a map that are higher than `least` and than all else within `apart` pixels."""
    reach = max(round(apart / STRIDE), 1)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2) if reach > 1 else np.ones((3, 3))
    # An int8 network's map has plateaus, which a slight blur gives one summit.
    heat = cv2.GaussianBlur(heat, (3, 3), 0.45)
    rows, columns = np.nonzero((heat > least) & (heat >= cv2.dilate(heat, disc)))
    around = np.pad(heat, 1, mode="edge")
    top = heat[rows, columns]

    def vertex(down: int, across: int) -> np.ndarray:
        before, after = (around[rows + 1 + way * down, columns + 1 + way * across] for way in (-1, 1))
        return (after - before) / (2 * (2 * top - before - after) + 1e-6)

    return Spots((columns + 0.5 + vertex(0, 1)) * STRIDE, (rows + 0.5 + vertex(1, 0)) * STRIDE, top)


def found(even: np.ndarray, finder: Path = FINDER) -> tuple[Spots, Spots]:
    """The white cells, and the candidates."""
    white, parasite = network(finder)(network_input(even))[0][0]
    return peaks(white, WHITE_CELL_PEAK, WHITE_CELL_PX / 2), peaks(parasite, FAINTEST_PEAK, WHITE_CELL_PX / 4)


def crops_at(even: np.ndarray, spots: Spots) -> np.ndarray:
    half = CROP_SIDE // 2
    padded = cv2.copyMakeBorder(
        even, half, half + PADDING, half, half + PADDING, cv2.BORDER_CONSTANT, value=(CLEAR,) * 3
    )
    windows = np.lib.stride_tricks.sliding_window_view(padded, (CROP_SIDE, CROP_SIDE, 3))
    return windows[np.rint(spots.y).astype(int), np.rint(spots.x).astype(int), 0]


def one_each(even: np.ndarray, candidates: Spots, scores: np.ndarray) -> np.ndarray:
    """Which candidates to keep. A grown parasite can raise several, which a reader would confirm one by one."""
    from scipy.spatial import KDTree

    pairs = KDTree(np.column_stack([candidates.x, candidates.y])).query_pairs(WIDEST_PARASITE, output_type="ndarray")
    worse, better = np.take_along_axis(pairs, np.argsort(scores[pairs], axis=1), axis=1).T
    along = np.linspace(0, 1, 9)[:, None]
    rows, columns = (
        (axis[worse] + along * (axis[better] - axis[worse])).astype(int).clip(0, side - 1)
        for axis, side in zip((candidates.y, candidates.x), even.shape, strict=False)
    )
    stain = CLEAR - even[rows, columns].mean(axis=2)
    joined = stain.min(axis=0) > np.maximum(0.08 * CLEAR, 0.3 * stain.max(axis=0))  # no clear gap lies between them
    return ~np.isin(np.arange(len(scores)), worse[joined])


def ranked(even: np.ndarray, candidates: Spots, ranker: Path = RANKER) -> np.ndarray:
    """Each candidate's score, 0 to 1, from both networks. It orders them, and is no probability."""
    if not len(candidates.x):
        return np.zeros(0)
    crops, model = crops_at(even, candidates), network(ranker)
    (logits,) = model.in_batches(crops)
    # Where the order matters, the ranker looks from all four sides.
    if len(near := np.flatnonzero(logits + candidates.logit > WORTH_TURNING)):
        turned = [
            model.in_batches(np.ascontiguousarray(np.rot90(crops[near], turns, (1, 2))))[0] for turns in (1, 2, 3)
        ]
        logits[near] = np.mean([logits[near], *turned], axis=0)
    return 1 / (1 + np.exp(-(logits + candidates.logit) * 0.75))
