"""What the preselector and the classifier are given: a square around a cell, and the colours to judge it against."""

from enum import IntEnum

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

COARSE_CELL_PX, COARSE_SIDE = 28, 36
DETAIL_CELL_PX, DETAIL_SIDE = 42, 64


class Kind(IntEnum):
    """The classifier's first outputs; the stages follow."""

    RED_CELL = 0
    INFECTED = 1
    WHITE_CELL = 2
    PLATELET = 3
    ARTEFACT = 4


def squares_at(pixels: np.ndarray, left: np.ndarray, top: np.ndarray, side: int) -> np.ndarray:
    """Squares that may reach over the picture's edge, which is then continued."""
    height, width = pixels.shape[:2]
    squares = np.empty((len(left), side, side, 3), np.uint8)
    inside = (left >= 0) & (top >= 0) & (left + side <= width) & (top + side <= height)
    if inside.any():
        windows = sliding_window_view(pixels.reshape(height, -1), (side, 3 * side))
        squares = windows[top * inside, 3 * left * inside].reshape(squares.shape)
    for row in np.flatnonzero(~inside):
        rows, columns = (start[row] + np.arange(side) for start in (top, left))
        x0 = min(max(left[row], 0), width - 1)
        squares[row] = pixels[:, x0 : x0 + side][rows.clip(0, height - 1)].take(columns - x0, axis=1, mode="clip")
    return squares


def stain_maps(references: np.ndarray) -> np.ndarray:
    """For each (glass, typical cell) pair of colours, a 4 x 4 map from (√RGB, 1) to the networks' four channels.

    They are: density, in units of a typical cell's; two of colour that the neighbours' haemoglobin does not explain;
    and how purple the stain is. So a parasite looks much the same under any lamp and on any cast of red cell.
    The root stands in for optical density's logarithm: it is far cheaper, and spares the noise in a black cell.
    """
    glass, cell = np.sqrt(references.astype(np.float32).clip(1)).transpose(1, 0, 2)
    haemoglobin = np.maximum(1 - cell / glass, 0) + np.float32(0.005)
    strength = haemoglobin.mean(axis=1)[:, None, None]
    unexplained = np.eye(3, dtype=np.float32) - haemoglobin[:, :, None] / strength / 3
    rows = np.empty((len(glass), 4, 3), np.float32)
    rows[:, 0] = 1 / 3
    rows[:, 1:3] = 2 * unexplained[:, [0, 2]]
    rows[:, 3] = (-0.5, 1, -0.5)
    rows /= strength + np.float32(0.1)
    return np.concatenate([-rows / glass[:, None], rows.sum(axis=2, keepdims=True)], axis=2)
