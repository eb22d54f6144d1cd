"""The path of a microscope's stage over a slide: along a row of fields, down one, and back."""

import math

import numpy as np

from napari_malaria.geometry import Box

OVERLAP = 0.1  # of a field, so that a cell cut by one field's edge is whole in the next


class Sweep:
    def __init__(self, bounds: Box, width: float, height: float) -> None:
        """Fields of that size, in slide pixels."""
        self._size = np.array([width, height])
        self._xs, self._ys = _centres(bounds.x0, bounds.x1, width), _centres(bounds.y0, bounds.y1, height)

    def __len__(self) -> int:
        return len(self._xs) * len(self._ys)

    def centre(self, field: int) -> tuple[float, float]:
        row, along = divmod(field, len(self._xs))
        return float(self._xs[-1 - along if row % 2 else along]), float(self._ys[row])

    def box(self, field: int) -> Box:
        centre = self.centre(field)
        return Box.around(*(centre - self._size / 2), *(centre + self._size / 2))

    def field_at(self, x: np.ndarray | float, y: np.ndarray | float) -> np.ndarray:
        column, row = (np.searchsorted((axis[1:] + axis[:-1]) / 2, at) for axis, at in ((self._xs, x), (self._ys, y)))
        return row * len(self._xs) + np.where(row % 2, len(self._xs) - 1 - column, column)


def _centres(start: int, stop: int, size: float) -> np.ndarray:
    if stop - start <= size + 1:
        return np.array([(start + stop) / 2])
    steps = math.ceil((stop - start - size) / (size * (1 - OVERLAP)))
    return np.linspace(start + size / 2, stop - size / 2, steps + 1)
