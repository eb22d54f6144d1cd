"""Which cells lie in a box, and which one lies under a point."""

import math

import numpy as np

from napari_malaria.cells.table import RAYS, Cells
from napari_malaria.geometry import Box

# Few enough for 16-bit keys, which NumPy sorts in linear time.
SQUARES = 60_000
NO_CELL = -1
WIDEST_REACH_PX = 256  # from the centre of the largest white cell at the highest magnification
RIM = 1.25
CANDIDATES = 4
FEW_POINTS = 16


class CellIndex:
    """Answers with rows of the table. It looks only at positions, so it holds while labels change."""

    def __init__(self, cells: Cells) -> None:
        self._x, self._y = cells.x, cells.y
        self._images = int(cells.image.max(initial=0)) + 1
        width, height = (float(axis.max(initial=1)) for axis in (cells.x, cells.y))
        squares = max(SQUARES // self._images, 1)
        self._across = min(max(int(math.sqrt(squares * width / height)), 1), squares)
        self._down = squares // self._across
        self._side = np.float32(max(width / self._across, height / self._down))

        columns, rows = self._square(cells.x, self._across), self._square(cells.y, self._down)
        keys = (cells.image * self._down + rows) * self._across + columns
        total = self._images * self._down * self._across
        self._order = np.argsort(keys.astype(np.min_scalar_type(total)), kind="stable")
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=total))])

    def serves(self, cells: Cells) -> bool:
        return cells.x is self._x and cells.y is self._y

    def within(self, box: Box, image: int = 0) -> np.ndarray:
        """The rows of the cells centred in `box`, ascending."""
        if image >= self._images:
            return self._order[:0]
        left, right = self._square(np.array([box.x0, box.x1], np.float32), self._across)
        top, bottom = self._square(np.array([box.y0, box.y1], np.float32), self._down)
        lines = (image * self._down + np.arange(top, bottom + 1)) * self._across
        runs = zip(self._starts[lines + left], self._starts[lines + right + 1], strict=True)
        near = np.concatenate([self._order[:0], *(self._order[start:stop] for start, stop in runs)])
        return np.sort(near[box.contains(self._x[near], self._y[near])])

    def nearest(self, x: float, y: float, reach: float, image: int = 0, shown: np.ndarray | None = None) -> int | None:
        """The row of the cell whose centre is nearest, if any is within `reach`. Rows with 0 in `shown` don't count."""
        rows = self.within(Box.around(x - reach, y - reach, x + reach + 1, y + reach + 1), image)
        if shown is not None:
            rows = rows[shown[rows] != 0]
        distances = np.hypot(self._x[rows] - x, self._y[rows] - y)
        return int(rows[distances.argmin()]) if (distances <= reach).any() else None

    def _square(self, positions: np.ndarray, count: int) -> np.ndarray:
        return (positions / self._side).clip(0, count - 1).astype(np.int32)


def cells_under(cells: Cells, image: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the row of the nearest cell that reaches it, or `NO_CELL`, and how far off that cell's centre is.

    This is the one rule for clicks and marks alike. A cell reaches a little past its outline, where a parasite may lie,
    and at least past its mean radius, so that a mark finds it again however another method outlines it.
    """
    rows, distances = np.full(len(x), NO_CELL), np.full(len(x), np.inf)
    nearby = _nearby(cells, image, x, y) if len(x) else rows
    nearby = nearby[cells.label[nearby] > 0] if len(x) else nearby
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
    offsets = points[:, None] - centres[nearest]
    ray = np.rint(np.arctan2(offsets[..., 2], offsets[..., 1]) / (2 * np.pi) * RAYS).astype(int) % RAYS
    radii = cells.radii[nearby].astype(np.float32)
    reach = RIM * np.maximum(radii.mean(axis=1)[nearest], radii[nearest, ray])
    apart = np.where(apart <= reach.clip(1, WIDEST_REACH_PX), apart, np.inf)
    best = np.arange(len(x)), apart.argmin(axis=1)
    rows, distances = nearby[nearest[best]], apart[best]
    return np.where(np.isfinite(distances), rows, NO_CELL), distances


def cell_under(cells: Cells, x: float, y: float, image: int = 0, index: CellIndex | None = None) -> int | None:
    """The same for one point. An `index` spares it a pass over the table."""
    near = index.within(Box.around(x, y, x, y).grown(WIDEST_REACH_PX), image) if index else None
    row = int(
        cells_under(cells if near is None else cells[near], np.array([image]), np.array([x]), np.array([y]))[0][0]
    )
    return None if row == NO_CELL else row if near is None else int(near[row])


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
