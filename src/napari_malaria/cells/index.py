"""Which cells lie here? A grid over the cell table."""

import math

import numpy as np

from napari_malaria.cells.table import Cells
from napari_malaria.geometry import Box

# Few enough for 16-bit keys, which NumPy sorts in linear time.
SQUARES = 60_000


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
