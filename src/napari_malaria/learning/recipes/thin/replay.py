"""Keeps examples to be shown again, in any orientation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_malaria.cells import RAYS
from napari_malaria.learning.loop import best_device


class Replay:
    """The latest examples, on the training device. Making one takes about as long as learning from it."""

    def __init__(self, size: int) -> None:
        self._size, self._added = size, 0
        self._columns: list[Tensor] = []
        self.weights = np.zeros(size)  # how often each is drawn

    def add(self, columns: Sequence[np.ndarray], weight: float = 1) -> None:
        new = [torch.from_numpy(column).to(best_device()) for column in columns]
        self._columns = self._columns or [rows.new_empty((self._size, *rows.shape[1:])) for rows in new]
        places = (self._added + np.arange(len(new[0]))) % self._size
        self._added += len(places)
        self.weights[places] = weight
        index = torch.from_numpy(places).to(best_device())
        for column, rows in zip(self._columns, new, strict=True):
            column[index] = rows

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, list[Tensor]]:
        """Their places, and their columns."""
        sums = self.weights.cumsum()
        places = sums.searchsorted(rng.random(count) * sums[-1], side="right")
        index = torch.from_numpy(places).to(best_device())
        return places, [column[index] for column in self._columns]


def turned(pictures: Tensor, way: int) -> Tensor:
    """In one of a square's eight orientations: turned from +x towards +y, and from 4 on then upside down."""
    pictures = pictures.rot90(way % 4, (2, 1))
    return pictures.flip(1) if way >= 4 else pictures


def turned_radii(radii: Tensor, way: int) -> Tensor:
    """The outlines of the cells in pictures that were `turned`."""
    rays = torch.arange(RAYS) * (-1 if way >= 4 else 1)
    return radii[:, (rays - way * RAYS // 4) % RAYS]
