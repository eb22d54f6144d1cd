"""What the papers' methods have in common: a published form, and pictures of every step."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from napari_malaria.cells import Cells, Label, is_red
from napari_malaria.methods.method import Block, Findings, Method

MASK_PX = 24  # the cell diameter at which masks are made: finer ones cost more and part cells no better


@dataclass(frozen=True)
class Steps:
    cells: Cells
    pictures: Mapping[str, Callable[[], np.ndarray]]  # by title, at `MASK_PX` a cell; drawn only when asked for


class PaperMethod(Method):
    as_published: ClassVar[dict[str, Any]]  # the settings that undo our repairs

    @classmethod
    def published(cls) -> Self:
        return cls(**cls.as_published)

    @abstractmethod
    def steps(self, block: Block) -> Steps:
        """The cells, with every picture on the way to them."""

    def find(self, block: Block) -> Findings:
        holds_a_cell = min(block.pixels.shape[:2]) >= block.diameter / 2
        return Findings(self.steps(block).cells if holds_a_cell else Cells.empty())


def called(cells: Cells, threshold: float) -> Cells:
    """The same cells, with each scored red cell infected or not as its score decides."""
    judged = is_red(cells.label) & ~np.isnan(cells.score)
    verdict = np.where(cells.score >= threshold, Label.INFECTED, Label.RED_CELL)
    return replace(cells, label=np.where(judged, verdict, cells.label).astype(np.uint8))
