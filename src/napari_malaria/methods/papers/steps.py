"""What the papers' methods share: a published form, pictures of every step, and keeping only red cells."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from napari_malaria.cells import Cells, Label, is_red
from napari_malaria.cells.table import cells_of_mask
from napari_malaria.methods.method import SEAM_CELLS, Block, BlockCells
from napari_malaria.methods.thin.scale import ThinFilmMethod

MASK_PX = 24  # the cell diameter at which masks are made: finer ones cost more and part cells no better
SMALLEST, LARGEST = 0.5, 2.0  # widths of a red cell, in typical diameters; P. vivax enlarges it


@dataclass(frozen=True)
class Steps:
    cells: Cells
    pictures: Mapping[str, Callable[[], np.ndarray]]  # by title, at `MASK_PX` a cell; drawn only when asked for


class PaperMethod(ThinFilmMethod):
    as_published: ClassVar[dict[str, Any]]  # the settings that undo our repairs
    margin_cells: ClassVar[float] = LARGEST / 2 + SEAM_CELLS

    @classmethod
    def published(cls) -> Self:
        return cls(**cls.as_published)

    def model_name(self) -> str:
        published = all(getattr(self, name) == value for name, value in self.as_published.items())
        return super().model_name() + ", as published" * published

    @abstractmethod
    def steps(self, block: Block) -> Steps:
        """The cells, with every picture on the way to them."""

    def find(self, block: Block) -> BlockCells:
        holds_a_cell = min(block.pixels.shape[:2]) >= block.diameter / 2
        return BlockCells(self.steps(block).cells if holds_a_cell else Cells.empty())


def called(cells: Cells, threshold: float) -> Cells:
    """The same cells, with each scored red cell infected or not as its score decides."""
    judged = is_red(cells.label) & ~np.isnan(cells.score)
    verdict = np.where(cells.score >= threshold, Label.INFECTED, Label.RED_CELL)
    return replace(cells, label=np.where(judged, verdict, cells.label).astype(np.uint8))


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
