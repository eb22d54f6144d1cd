"""A method run on what is on screen, with the picture of every step."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from napari_malaria.analysis.blocks import read_block
from napari_malaria.analysis.diameter import survey
from napari_malaria.analysis.result import Analysis
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, Region
from napari_malaria.methods.papers.steps import MASK_PX, PaperMethod, Steps
from napari_malaria.slides import Slide
from napari_malaria.viewer.running import diameter_of

MOST_CELL_SQUARES = 1400  # the area that is redrawn well within a second


def judged_diameter(slide: Slide) -> float:
    """The cell diameter of a slide that can be judged. Any other is refused, with the reason."""
    if diameter := diameter_of(slide):
        return diameter
    raise InputError(survey(slide).refusal)


def middle_of(view: Box, diameter: float) -> Box:
    """The view, or as much of its middle as can be redrawn at once."""
    share = math.sqrt(MOST_CELL_SQUARES * diameter**2 / view.area)
    if share >= 1:
        return view
    (x, y), across, down = view.centre, view.width * share / 2, view.height * share / 2
    return Box.around(x - across, y - down, x + across, y + down)


@dataclass(frozen=True)
class Look:
    analysis: Analysis
    steps: Steps
    origin: tuple[float, float]  # of the steps' pictures
    scale: float
    drawn: dict[str, np.ndarray]

    @classmethod
    def at(
        cls, slide: Slide, image: int, box: Box, diameter: float, method: PaperMethod, wanted: Collection[str]
    ) -> "Look":
        """The `wanted` pictures are drawn now, off the window's thread."""
        block, origin, scale, _ = read_block(slide.pictures[image], box, diameter, method.cell_px)
        steps = method.steps(block)
        cells = steps.cells.transformed(1 / scale, *origin)
        cells = replace(cells, image=np.full_like(cells.image, image))[box.contains(cells.x, cells.y)]
        region = Region.box(*box, image)
        analysis = Analysis(cells, tuple(slide.names), method.name, method.version(), diameter, region=region)
        drawn = {title: steps.pictures[title]() for title in wanted}
        return cls(analysis, steps, origin, scale * MASK_PX / method.cell_px, drawn)

    def picture(self, title: str) -> np.ndarray:
        if title not in self.drawn:
            self.drawn[title] = self.steps.pictures[title]()
        return self.drawn[title]
