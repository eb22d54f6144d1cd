"""What an analysis found."""

from __future__ import annotations  # or `inspect.signature` would look for pandas, which is imported late

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_malaria.analysis.covered import CoveredArea, box_table, squares_with_cells
from napari_malaria.analysis.layer_data import LayerData, layers_of
from napari_malaria.analysis.notebook import page_of, picture_of
from napari_malaria.analysis.tables import cell_columns, field_rows
from napari_malaria.analysis.wording import MachineFigure, ThickFinds, machine_figure
from napari_malaria.cells import STAGES, Cells, FilmKind, Label, Tally, exact_interval
from napari_malaria.cells.labels import KEYS
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.methods.method import BUILT_IN
from napari_malaria.number_text import significant
from napari_malaria.slides import Slide

if TYPE_CHECKING:
    import pandas as pd

_EVERYWHERE = Box(-(2**31), -(2**31), 2**31, 2**31)


class Overlap(NamedTuple):
    """A part of one field whose cells an earlier field counts."""

    region: Region
    counted_in: int


class Sample(NamedTuple):
    """Of a run that stopped early, with its blocks spread over the film."""

    share: float  # of the area that was asked for
    design_effect: float  # its cells tell as much as so many times fewer would, drawn one by one


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """Cells in full-resolution pixels, with all that is needed to read their count rightly."""

    cells: Cells
    images: tuple[str, ...]  # the names behind `cells.image`
    method: str = "default"
    model_version: str = ""
    cell_diameter_px: float | None = None  # the usual one
    left_out: tuple[LeftOut, ...] = ()
    warnings: tuple[str, ...] = ()
    region: Region | None = None  # what was asked for; None is the whole slide
    finished: bool = True  # False while it runs, and after a cancel
    blocks: np.ndarray | None = None  # those that ran, as rows of image, x0, y0, x1, y1; None if they are not known
    sample: Sample | None = None
    overlaps: tuple[Overlap, ...] = ()
    model_name: str = ""  # empty where it is not known
    film: FilmKind = FilmKind.THIN  # also of a slide that bears both
    # Of each picture, from `on`:
    sizes: tuple[tuple[int, int], ...] = ()  # width and height
    diameters: tuple[float | None, ...] = ()  # None where it was not judged
    microns_per_pixel: tuple[float | None, ...] = ()
    slide: Slide | None = None

    def on(self, slide: Slide, diameters: Mapping[int, float | None]) -> Analysis:
        """The same analysis, knowing its pictures."""
        pictures = list(slide.pictures)
        return replace(
            self,
            slide=slide,
            sizes=tuple((picture.box.width, picture.box.height) for picture in pictures),
            diameters=tuple(diameters.get(image) for image in range(len(pictures))),
            microns_per_pixel=tuple(picture.microns_per_pixel for picture in pictures),
        )

    def with_scale(self, microns_per_pixel: float) -> Analysis:
        return replace(self, microns_per_pixel=(microns_per_pixel,) * len(self.images))

    def __repr__(self) -> str:
        pictures = self.images[0] if len(self.images) == 1 else f"{len(self.images):,} fields"
        return f"<Analysis of {pictures}: {len(self.cells):,} cells. {self.headline()}>"

    def _repr_png_(self) -> bytes | None:
        return picture_of(self.slide, self.cells, self.region) if self.slide else None

    def _repr_html_(self) -> str:
        return page_of([self.headline(), *self.warnings], self._repr_png_())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"slide": None}  # an open file can't go to another process

    @property
    def partial(self) -> bool:
        return self.region is not None or not self.finished

    @property
    def tally(self) -> Tally:
        """Of the thin film."""
        return Tally.of(self.cells.label[self.cells.counted & ~self.cells.thick])

    @property
    def thick_finds(self) -> ThickFinds | None:
        thick = self.cells.thick
        if not thick.any() and self.film is FilmKind.THIN:
            return None
        labels = self.cells.label[thick & self.cells.counted]
        white = int(np.count_nonzero(labels == Label.WHITE_CELL))
        return ThickFinds(white, len(labels) - white)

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
        for region, _ in self.overlaps:
            if len(rows := np.flatnonzero(image == region.image)):
                covered[rows] &= ~region.contains(x[rows], y[rows])
        return covered

    def may_replace(self, other: Analysis | None) -> bool:
        """A run that was refused or stopped, or that covers a mere part, must not cost the user a better result."""
        if other is None or not other.cells.counted.any():
            return True
        if not self.cells.counted.any():
            return False
        if self.finished and (self.region is None or (other.finished and other.partial)):
            return True
        return not other.finished and self.cells.counted.sum() >= other.cells.counted.sum()

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each cell, with the columns of `cells.csv`."""
        import pandas as pd

        columns = cell_columns(self.cells, self.microns_per_pixel)
        words = {"image": np.array(self.images, object)[self.cells.image], "label": KEYS[self.cells.label]}
        return pd.DataFrame(columns | words)

    def by_field(self) -> pd.DataFrame:
        """A row for each picture, with the columns of `fields.csv`."""
        import pandas as pd

        return pd.DataFrame(field_rows(self.cells, self.images, self.diameters))

    def to_layers(self) -> list[LayerData]:
        """napari's layer data: Labels of the cells' ids, and Points on the suspects with their rows of the table."""
        microns = set(self.microns_per_pixel)
        return layers_of(self.cells, self.to_dataframe(), self.sizes, microns.pop() if len(microns) == 1 else None)

    @property
    def interval_percent(self) -> tuple[float, float] | None:
        """95%. A sample's allows for the differences between its blocks too."""
        tally, effect = self.tally, self.sample.design_effect if self.sample else 1
        if not tally.red_cells:
            return None
        low, high = exact_interval(tally.infected_cells / effect, tally.red_cells / effect)
        return 100 * low, 100 * high

    @property
    def figure(self) -> MachineFigure:
        return machine_figure(self.tally, self.interval_percent)

    @property
    def extent(self) -> str:
        """What the figure describes, unless that is the whole specimen."""
        if self.sample:
            whole = "the region" if self.region else "the fields" if len(self.images) > 1 else "the slide"
            return f"a sample of {significant(100 * self.sample.share, 2)}% of {whole}"
        if not self.finished:
            return "partial count"
        return "one region only" if self.region else ""

    def headline(self) -> str:
        extent = f", {self.extent}" if self.extent else ""
        model = f" Model: {self.model_name}." * (self.model_name not in ("", BUILT_IN))
        thin = f"Machine parasitaemia, not yet reviewed{extent}: {self.figure}.{model}"
        thick = f"Thick film{extent}: {self.thick_finds}."
        return thick if self.film is FilmKind.THICK else f"{thin} {thick}" if self.thick_finds else thin

    def summary(self) -> dict[str, Any]:
        tally, thick = self.tally, self.thick_finds
        return {
            "film": self.film.value,
            "red_cells": tally.red_cells,
            "infected_cells": tally.infected_cells,
            "gametocytes": tally.gametocytes,
            "parasitaemia_percent": tally.percent,
            "parasitaemia_interval_percent": self.interval_percent,
            "stages": {stage.key: tally.by_label[stage] for stage in STAGES},
            "thick_white_cells": thick and thick.white_cells,
            "thick_candidates": thick and thick.candidates,
            "cells_left_out": int((~self.cells.counted).sum()),
            "cell_diameter_px": self.cell_diameter_px,
            "partial": self.partial,
            "sampled_percent": 100 * self.sample.share if self.sample else None,
            "method": self.method,
            "model": self.model_name,
            "model_version": self.model_version,
            "warnings": list(self.warnings),
        }
