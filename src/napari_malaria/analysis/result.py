"""What an analysis found."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from napari_malaria.analysis.covered import CoveredArea, box_table, squares_with_cells
from napari_malaria.analysis.wording import MachineFigure, machine_figure
from napari_malaria.cells import STAGES, Cells, Tally
from napari_malaria.cells.labels import KEYS
from napari_malaria.geometry import Box, LeftOut, Region

if TYPE_CHECKING:
    import pandas as pd

_EVERYWHERE = Box(-(2**31), -(2**31), 2**31, 2**31)


@dataclass(frozen=True, eq=False)
class Analysis:
    """Cells in full-resolution pixels, with all that is needed to read their count rightly."""

    cells: Cells
    images: tuple[str, ...]  # the names behind `cells.image`
    method: str = "default"
    model_version: str = ""
    cell_diameter_px: float | None = None
    left_out: tuple[LeftOut, ...] = ()
    warnings: tuple[str, ...] = ()
    region: Region | None = None  # what was asked for; None is the whole slide
    finished: bool = True  # False while it runs, and after a cancel
    blocks: np.ndarray | None = None  # those that ran, as rows of image, x0, y0, x1, y1; None if they are not known

    @property
    def partial(self) -> bool:
        return self.region is not None or not self.finished

    @property
    def tally(self) -> Tally:
        return Tally.of(self.cells.label[self.cells.counted])

    @cached_property
    def blocks_run(self) -> np.ndarray:
        """`blocks`, or where they are not known, what can safely be said of them."""
        if self.blocks is not None:
            return self.blocks
        if not len(self.cells):
            return box_table(())
        if self.finished:
            return box_table((image, _EVERYWHERE) for image in range(len(self.images)))
        return squares_with_cells(self.cells, self.cell_diameter_px or float(self.cells.diameters.mean()))

    @cached_property
    def _covered(self) -> CoveredArea:
        return CoveredArea(self.blocks_run, self.left_out)

    def covers(self, image: ArrayLike, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """For each point, whether a cell there belongs to this analysis's count."""
        image, x, y = np.broadcast_arrays(np.atleast_1d(image), x, y)
        covered = self._covered.contains(image, x, y)
        if self.region:
            covered &= (image == self.region.image) & self.region.contains(x, y)
        return covered

    def may_replace(self, other: "Analysis | None") -> bool:
        """A run that was refused or stopped, or that covers a mere part, must not cost the user a better result."""
        if other is None or not other.cells.counted.any():
            return True
        if not self.cells.counted.any():
            return False
        if self.finished and (self.region is None or (other.finished and other.partial)):
            return True
        return not other.finished and self.cells.counted.sum() >= other.cells.counted.sum()

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each cell, with the columns of `cells.csv`."""
        import pandas as pd

        cells = self.cells
        place = {"id": np.arange(1, len(cells) + 1), "image": np.array(self.images, object)[cells.image]}
        place |= {"x": cells.x, "y": cells.y}
        box = dict(zip(("x0", "y0", "x1", "y1"), np.rint(cells.boxes).astype(int).T, strict=True))
        call = {"label": KEYS[cells.label], "score": cells.score, "counted": cells.counted}
        return pd.DataFrame(place | box | call | cells.extra)

    @property
    def interval_percent(self) -> tuple[float, float] | None:
        return self.tally.interval_percent

    @property
    def figure(self) -> MachineFigure:
        return machine_figure(self.tally, self.interval_percent)

    @property
    def extent(self) -> str:
        """What the figure describes, unless that is the whole specimen."""
        if not self.finished:
            return "partial count"
        return "one region only" if self.region else ""

    def headline(self) -> str:
        extent = f", {self.extent}" if self.extent else ""
        return f"Machine parasitaemia, not yet reviewed{extent}: {self.figure}."

    def summary(self) -> dict[str, Any]:
        tally = self.tally
        return {
            "red_cells": tally.red_cells,
            "infected_cells": tally.infected_cells,
            "gametocytes": tally.gametocytes,
            "parasitaemia_percent": tally.percent,
            "parasitaemia_interval_percent": self.interval_percent,
            "stages": {stage.key: tally.by_label[stage] for stage in STAGES},
            "cells_left_out": int((~self.cells.counted).sum()),
            "cell_diameter_px": self.cell_diameter_px,
            "partial": self.partial,
            "method": self.method,
            "model_version": self.model_version,
            "warnings": list(self.warnings),
        }
