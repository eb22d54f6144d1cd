"""Which cell lies under a point."""

import numpy as np

from napari_malaria.cells import Cells

NO_CELL = -1
WIDEST_REACH_PX = 256  # from the centre of the largest white cell at the highest magnification
CANDIDATES = 4
FEW_POINTS = 16


def cells_under(cells: Cells, image: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the row of the nearest cell that reaches it, or `NO_CELL`, and how far off that cell's centre is.

    A cell reaches as far as its mean radius, so that a mark finds it again however another method outlines it.
    """
    rows, distances = np.full(len(x), NO_CELL), np.full(len(x), np.inf)
    nearby = _nearby(cells, image, x, y) if len(x) else rows
    if not len(nearby):
        return rows, distances
    points, centres = _spread(image, x, y), _spread(cells.image[nearby], cells.x[nearby], cells.y[nearby])
    if len(x) <= FEW_POINTS:  # spares a click the import of SciPy
        nearest = np.broadcast_to(np.arange(len(nearby)), (len(x), len(nearby)))
        apart = np.linalg.norm(points[:, None] - centres, axis=2)
    else:
        from scipy.spatial import KDTree

        tree = KDTree(centres, balanced_tree=False)
        apart, nearest = tree.query(points, list(range(1, min(CANDIDATES, len(nearby)) + 1)))
    reach = cells.radii[nearby].mean(axis=1, dtype=np.float32).clip(1, WIDEST_REACH_PX)
    apart = np.where(apart <= reach[nearest], apart, np.inf)
    best = np.arange(len(x)), apart.argmin(axis=1)
    return np.where(np.isfinite(apart[best]), nearby[nearest[best]], NO_CELL), apart[best]


def _spread(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Points in three dimensions, with each picture out of reach of the next."""
    return np.stack([image * 4.0 * WIDEST_REACH_PX, x, y], axis=1)


def _nearby(cells: Cells, image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Rows that may be within reach of a point, found in one pass: far quicker than indexing a million cells."""
    if len(x) == 1:
        rows = np.flatnonzero(np.abs(cells.x - np.float32(x[0])) <= WIDEST_REACH_PX)
        return rows[(np.abs(cells.y[rows] - y[0]) <= WIDEST_REACH_PX) & (cells.image[rows] == image[0])]
    squares = np.zeros(1 << 22, bool)
    for dx in (-WIDEST_REACH_PX, 0, WIDEST_REACH_PX):
        for dy in (-WIDEST_REACH_PX, 0, WIDEST_REACH_PX):
            squares[_square(image, x + dx, y + dy)] = True
    return np.flatnonzero(squares[_square(cells.image, cells.x, cells.y)])


def _square(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A hash of the grid square that holds each point."""
    column, row = (np.floor(axis / WIDEST_REACH_PX).astype(np.int32) for axis in (x, y))
    return (column + row * 2053 + image.astype(np.int32) * 67) & ((1 << 22) - 1)
