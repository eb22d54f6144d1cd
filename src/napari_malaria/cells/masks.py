"""From a picture of numbered cells to the cell table."""

import numpy as np

from napari_malaria.cells.table import Cells, directions


def cells_of_mask(mask: np.ndarray) -> tuple[Cells, np.ndarray]:
    """The cells of an integer mask in which 0 is background, and each one's number in that mask."""
    rows, columns = np.nonzero(mask)
    owners = mask[rows, columns]
    areas = np.bincount(owners)
    numbers = np.flatnonzero(areas)
    if not len(numbers):
        return Cells.empty(), numbers
    areas = areas[numbers]
    x, y = (np.bincount(owners, axis)[numbers] / areas + 0.5 for axis in (columns, rows))
    return Cells.at(x, y, radii_in_mask(mask, numbers, x, y, 2 * np.sqrt(areas / np.pi))), numbers


def radii_in_mask(mask: np.ndarray, numbers: np.ndarray, x: np.ndarray, y: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """How far each numbered cell extends from (x, y) along every ray, up to its `reach`."""
    steps = 32
    along = (reach[:, None, None] * (np.arange(steps) + 0.5) / steps).astype(np.float32)
    rays = directions()[None, :, None]
    columns = (x[:, None, None] + along * rays[..., 0] + 1).astype(np.int32).clip(0, mask.shape[1] + 1)
    rows = (y[:, None, None] + along * rays[..., 1] + 1).astype(np.int32).clip(0, mask.shape[0] + 1)
    inside = np.pad(mask, 1)[rows, columns] == numbers[:, None, None]
    return (inside * np.arange(1, steps + 1, dtype=np.uint8)).max(axis=2).clip(min=1) * reach[:, None] / steps
