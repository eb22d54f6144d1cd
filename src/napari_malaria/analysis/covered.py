"""The area that an analysis covered, in a form that answers quickly for many points."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from napari_malaria.cells import Cells
from napari_malaria.geometry import Box, LeftOut

SQUARE_CELLS = 4  # the side, in cell diameters, of the squares that stand in for blocks that were not recorded


def box_table(boxes: Iterable[tuple[int, Box]]) -> np.ndarray:
    """Rows of image, x0, y0, x1, y1."""
    return np.array([(image, *box) for image, box in boxes], np.int64).reshape(-1, 5)


def squares_with_cells(cells: Cells, diameter: float) -> np.ndarray:
    """Where an analysis that does not name its blocks has surely been, as a `box_table`."""
    side = max(round(SQUARE_CELLS * diameter), 1)
    places = [cells.image, *((axis.clip(0) // side).astype(np.int64) for axis in (cells.x, cells.y))]
    shape = [int(place.max(initial=0)) + 1 for place in places]
    image, left, top = np.unravel_index(np.unique(np.ravel_multi_index(places, shape)), shape)
    return np.column_stack([image, left * side, top * side, (left + 1) * side, (top + 1) * side])


def rows_by_image(image: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(image, kind="stable")
    numbers, starts = np.unique(image[order], return_index=True)
    return zip(numbers.tolist(), np.split(order, starts[1:]), strict=False)


class CoveredArea:
    """Blocks, less what is left out of them."""

    def __init__(self, blocks: np.ndarray, left_out: Sequence[LeftOut]) -> None:
        holes = box_table((area.image, area.box) for area in left_out)
        holes_of = {image: holes[rows, 1:] for image, rows in rows_by_image(holes[:, 0])}
        self._grids = {
            image: _Grid(blocks[rows, 1:], holes_of.get(image, holes[:0, 1:]))
            for image, rows in rows_by_image(blocks[:, 0])
        }

    def contains(self, image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        inside = np.zeros(len(x), bool)
        for number, rows in rows_by_image(image):
            if grid := self._grids.get(number):
                inside[rows] = grid.contains(x[rows], y[rows])
        return inside


class _Grid:
    """One picture, cut along every edge of its boxes. Blocks and tiles line up, so the edges are few."""

    def __init__(self, boxes: np.ndarray, holes: np.ndarray) -> None:
        edges = np.concatenate([boxes, holes])
        self._across, self._down = np.unique(edges[:, 0::2]), np.unique(edges[:, 1::2])
        self._inside = self._painted(boxes) & ~self._painted(holes)

    def _places(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.searchsorted(self._down, y, "right"), np.searchsorted(self._across, x, "right")

    def _painted(self, boxes: np.ndarray) -> np.ndarray:
        corners = np.zeros((len(self._down) + 1, len(self._across) + 1), np.int32)
        for x, y, sign in (0, 1, 1), (2, 1, -1), (0, 3, -1), (2, 3, 1):
            np.add.at(corners, self._places(boxes[:, x], boxes[:, y]), sign)
        return corners.cumsum(0, dtype=np.int32).cumsum(1, dtype=np.int32) > 0

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._inside[self._places(x, y)]
