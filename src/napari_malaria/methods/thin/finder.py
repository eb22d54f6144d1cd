"""Finds the centre of every cell, touching ones apart."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.runtime import Network

FINDER = WEIGHTS / "finder.onnx"
STRIDE = 2  # of the network's map, in the evened picture's pixels
LEAST_PEAK = -0.7  # a logit
FAINTEST_PEAK = -2.2  # down to here, a find is kept if it proves to be infected: such cells can be shapeless


class Peaks(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    height: np.ndarray


def finder_input(evened: np.ndarray) -> np.ndarray:
    """With a fourth, constant channel: int8 convolutions are far quicker on four than on three."""
    return cv2.cvtColor(evened, cv2.COLOR_RGB2RGBA)


def centres(finder: Network, evened: np.ndarray, least: float = LEAST_PEAK) -> Peaks:
    heat = finder(finder_input(evened)[None])[0][0, 0]
    peaks = (heat >= cv2.dilate(heat, np.ones((3, 3), np.uint8))) & (heat > least)
    rows, columns = np.divmod(np.flatnonzero(peaks), heat.shape[1])

    def beside(down: int, across: int) -> np.ndarray:
        return heat[(rows + down).clip(0, len(heat) - 1), (columns + across).clip(0, heat.shape[1] - 1)]

    top = beside(0, 0)
    # Of two equal neighbours, the first stands for both.
    first = np.ones(len(top), bool)
    for down, across in ((0, -1), (-1, -1), (-1, 0), (-1, 1)):
        first &= (beside(down, across) < top) | (rows + down < 0) | (columns + across < 0)

    def vertex(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return (after - before) / (2 * (2 * top - before - after) + 1e-6)

    x, y = columns + vertex(beside(0, -1), beside(0, 1)), rows + vertex(beside(-1, 0), beside(1, 0))
    return Peaks((x[first] + 0.5) * STRIDE, (y[first] + 0.5) * STRIDE, top[first])
