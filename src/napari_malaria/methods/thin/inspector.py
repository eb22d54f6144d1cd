"""Says what a small square of a picture shows and how large its cells are, and so where no count should be taken."""

from enum import IntEnum

import cv2
import numpy as np

from napari_malaria.geometry import Box, LeftOut
from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.runtime import network

INSPECTOR = WEIGHTS / "inspector.onnx"
SQUARE = 64
AREA = 2 * SQUARE  # nine cells across: one square alone may hold just a clump, or a white cell
NOT_BLOOD = "not blood"


class View(IntEnum):
    FILM = 0  # a thin film in focus, with cells near the expected size
    BLURRED = 1
    THICK = 2
    GLASS = 3  # or the dark beyond the lit field
    FOREIGN = 4
    SMALLER = 5  # a film whose cells are much smaller than expected
    LARGER = 6


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def inspected(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For evened squares: the probability of each `View`, and log2 of the cells' size over the expected one."""
    (outputs,) = network(INSPECTOR).in_batches(squares)
    return softmax(outputs[:, :-1]), outputs[:, -1]


_FAULTS = {View.BLURRED: ("blurred", 0.75), View.THICK: ("too thick", 0.75), View.FOREIGN: (NOT_BLOOD, 0.85)}


def poor_areas(evened: np.ndarray, core: Box) -> list[LeftOut]:
    """Areas of `core`, in the evened picture's pixels, of which the inspector is sure."""
    core = core.clipped(Box(0, 0, *evened.shape[1::-1]))  # scaling may have rounded its last pixel away
    if not core.area:
        return []
    rows, columns = -(-core.height // AREA), -(-core.width // AREA)
    # A sliver at the picture's edge is judged by its own reflection.
    pixels = evened[core.y0 : core.y0 + rows * AREA, core.x0 : core.x0 + columns * AREA]
    pixels = cv2.copyMakeBorder(pixels, 0, -len(pixels) % AREA, 0, -pixels.shape[1] % AREA, cv2.BORDER_REFLECT)
    squares = pixels.reshape(rows, 2, SQUARE, columns, 2, 3 * SQUARE).transpose(0, 3, 1, 4, 2, 5)
    squares = squares.reshape(rows * columns, 4, SQUARE, SQUARE, 3)
    # An area whose first square is sound can't reach any fault's share, so most need no further look.
    first = inspected(np.ascontiguousarray(squares[:, 0]))[0]
    doubtful = np.flatnonzero(first[:, View.FILM] < 0.8)
    if not len(doubtful):
        return []
    views = inspected(squares[doubtful].reshape(-1, SQUARE, SQUARE, 3))[0].reshape(len(doubtful), 4, -1).sum(axis=1)
    shares = views / np.maximum(4 - views[:, [View.GLASS]], 2)
    areas = []
    for view, (reason, least) in _FAULTS.items():
        for row, column in zip(*np.divmod(doubtful[shares[:, view] > least], columns), strict=True):
            area = Box(0, 0, AREA, AREA).moved(core.x0 + int(column) * AREA, core.y0 + int(row) * AREA)
            areas.append(LeftOut(area.clipped(core), reason))
    return areas
