"""Keeps only the red cells of a segmentation."""

from dataclasses import replace

import numpy as np

from napari_malaria.cells import Cells, Label
from napari_malaria.cells.masks import cells_of_mask

SMALLEST, LARGEST = 0.5, 2.0  # widths of a red cell, in typical diameters; P. vivax enlarges it


def sorted_out(
    numbers: np.ndarray, normalised: np.ndarray, diameter: float, widths: tuple[float, float] = (SMALLEST, LARGEST)
) -> tuple[Cells, np.ndarray]:
    """The cells of a numbered mask, and the mask with the cell of row n numbered n + 1.

    Specks are dropped. What is too large for a red cell is an artefact, and what is mostly nucleus a white cell.
    """
    areas = np.bincount(numbers.ravel())
    width = np.sqrt(4 * areas / np.pi) / diameter
    kept = (width >= widths[0]) & (areas > 0)
    kept[0] = False
    nucleus = np.bincount(numbers[normalised >= 2], minlength=len(areas))[kept] / (np.pi * diameter**2 / 4)
    rows = (np.cumsum(kept) * kept).astype(np.int32).take(numbers)
    label = np.select([width[kept] > widths[1], nucleus > 0.8], [Label.ARTEFACT, Label.WHITE_CELL], Label.RED_CELL)
    return replace(cells_of_mask(rows)[0], label=label.astype(np.uint8)), rows


def only(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A mask from `sorted_out`, without the cells that are not wanted."""
    return rows * np.append(False, wanted).take(rows)
