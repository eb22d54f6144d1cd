"""What an analysis found."""

from dataclasses import dataclass
from typing import Any

from napari_malaria.cells import STAGES, Cells, Tally
from napari_malaria.geometry import LeftOut, Region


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

    @property
    def partial(self) -> bool:
        return self.region is not None or not self.finished

    @property
    def tally(self) -> Tally:
        return Tally.of(self.cells.label[self.cells.counted])

    def headline(self) -> str:
        tally = self.tally
        if tally.interval_percent is None:
            return "No red cells were counted, so there is no parasitaemia."
        low, high = tally.interval_percent
        cells = f"{tally.red_cells:,} red cells, {tally.infected_cells:,} infected, {tally.gametocytes:,} gametocytes"
        figure = f"{tally.percent:.3g}% (95% interval {low:.3g} to {high:.3g}%)"
        return f"{cells}. {'Partial machine' if self.partial else 'Machine'} parasitaemia: {figure}, not yet reviewed."

    def summary(self) -> dict[str, Any]:
        tally = self.tally
        return {
            "red_cells": tally.red_cells,
            "infected_cells": tally.infected_cells,
            "gametocytes": tally.gametocytes,
            "parasitaemia_percent": tally.percent,
            "parasitaemia_interval_percent": tally.interval_percent,
            "stages": {stage.key: tally.by_label[stage] for stage in STAGES},
            "cells_left_out": int((~self.cells.counted).sum()),
            "cell_diameter_px": self.cell_diameter_px,
            "partial": self.partial,
            "method": self.method,
            "model_version": self.model_version,
            "warnings": list(self.warnings),
        }
