"""The first paper's segmentation, as a method of its own: it finds red cells and judges none."""

from typing import Any, ClassVar

from pydantic import Field

from napari_malaria.cells import is_red
from napari_malaria.methods.method import Block
from napari_malaria.methods.papers.light import Prepared, shrunk
from napari_malaria.methods.papers.otsu import binarised, filled, parted, pieces, stained
from napari_malaria.methods.papers.steps import LARGEST, MASK_PX, SMALLEST, PaperMethod, Steps, only, sorted_out


class OtsuCells(PaperMethod):
    name: ClassVar[str] = "otsu"
    cell_px: ClassVar[float] = 2 * MASK_PX
    as_published: ClassVar[dict[str, Any]] = {"even_light": False, "watershed": False}

    even_light: bool = Field(
        True,
        title="Even out the light",
        description="Takes out uneven lighting and the dark frame of a phone photo before the threshold.",
    )
    watershed: bool = Field(
        True, title="Part touching cells", description="Without this, as published, a clump counts as one cell or none."
    )
    smallest: float = Field(
        SMALLEST,
        ge=0.2,
        le=1,
        title="Smallest red cell",
        description="In typical cell diameters. Narrower things, such as platelets and dirt, are dropped.",
    )
    largest: float = Field(
        LARGEST,
        ge=1,
        le=4,
        title="Largest red cell",
        description="In typical cell diameters. Wider things are shown as artefacts, and are not counted.",
    )

    def steps(self, block: Block) -> Steps:
        tile, diameter = shrunk(block.pixels, 2), block.diameter / 2
        normalised = Prepared(tile, diameter).normalised
        thresholded = stained(normalised) if self.even_light else binarised(tile)
        mask = filled(thresholded, diameter, gaps_too=not self.watershed)
        numbers = parted(mask, diameter, thinnest=self.smallest, stacked=True) if self.watershed else pieces(mask)
        cells, rows = sorted_out(numbers, normalised, diameter, (self.smallest, self.largest))
        pictures = {
            "Tile": lambda: tile,
            "Otsu threshold": lambda: thresholded > 0,
            "Filled": lambda: mask > 0,
            "Red cells": lambda: only(rows, is_red(cells.label)),
        }
        return Steps(cells.transformed(2), pictures)
