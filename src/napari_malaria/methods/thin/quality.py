"""Finds the areas where no count should be taken."""

import cv2
import numpy as np

from napari_malaria.geometry import Box, LeftOut
from napari_malaria.methods.thin.gauge import SQUARE, View, gauge

AREA = 2 * SQUARE  # nine cells across: one square alone may hold just a clump, or a white cell
NOT_BLOOD = "not blood"
_FAULTS = {View.BLURRED: ("blurred", 0.75), View.THICK: ("too thick", 0.75), View.FOREIGN: (NOT_BLOOD, 0.85)}


def poor_areas(evened: np.ndarray, core: Box) -> list[LeftOut]:
    """Areas of `core`, in the evened picture's pixels, of which the gauge is sure."""
    rows, columns = -(-core.height // AREA), -(-core.width // AREA)
    # A sliver at the picture's edge is judged by its own reflection.
    pixels = evened[core.y0 : core.y0 + rows * AREA, core.x0 : core.x0 + columns * AREA]
    pixels = cv2.copyMakeBorder(pixels, 0, -len(pixels) % AREA, 0, -pixels.shape[1] % AREA, cv2.BORDER_REFLECT)
    squares = pixels.reshape(rows, 2, SQUARE, columns, 2, 3 * SQUARE).transpose(0, 3, 1, 4, 2, 5)
    squares = squares.reshape(rows * columns, 4, SQUARE, SQUARE, 3)
    # An area whose first square is sound can't reach any fault's share, so most need no further look.
    first = gauge(np.ascontiguousarray(squares[:, 0]))[0]
    doubtful = np.flatnonzero(first[:, View.FILM] < 0.8)
    if not len(doubtful):
        return []
    views = gauge(squares[doubtful].reshape(-1, SQUARE, SQUARE, 3))[0].reshape(len(doubtful), 4, -1).sum(axis=1)
    shares = views / np.maximum(4 - views[:, [View.GLASS]], 2)
    areas = []
    for view, (reason, least) in _FAULTS.items():
        for row, column in zip(*np.divmod(doubtful[shares[:, view] > least], columns), strict=True):
            area = Box(0, 0, AREA, AREA).moved(core.x0 + int(column) * AREA, core.y0 + int(row) * AREA)
            areas.append(LeftOut(area.clipped(core), reason))
    return areas
