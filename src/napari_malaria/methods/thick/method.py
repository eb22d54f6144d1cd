"""The default method's other half: it reads the pictures, or the parts of a scan, that show a thick film."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np

from napari_malaria.cells import Cells, Label
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.methods.method import Block, BlockCells, Method, Scale
from napari_malaria.methods.thick.finding import (
    CLEAR,
    FINDER,
    PADDING,
    RANKER,
    WHITE_CELL_PX,
    Spots,
    crops_at,
    evened,
    found,
    one_each,
    ranked,
)
from napari_malaria.methods.thick.survey import SURVEYOR, Ground, glances, measured, views_at
from napari_malaria.slides import Picture

SUSPECT = 0.5  # the score from which a candidate is called a parasite
CANDIDATE_RADIUS = WHITE_CELL_PX / 4
FAINTEST = 0.4  # of the stain in the field's darker white cells: a paler find is a smudge, or dust in the optics
MOST_BLUR = 4.5  # pixels: past this a ring's dot is gone, while the white cells would still be counted
MIN_DIAMETER = 20
FIELDS_MEASURED = 12
TOO_SMALL = (
    "Not judged: the thick film's white cells are too small. Parasites can be seen only where they are 24 px or more."
)


def some_of(pictures: Sequence[Picture]) -> list[Picture]:
    return [pictures[at] for at in np.unique(np.linspace(0, len(pictures) - 1, FIELDS_MEASURED).round().astype(int))]


class ThickMethod(Method):
    """Its cell diameter is a white cell's."""

    name: ClassVar[str] = "default"
    cell_px: ClassVar[float] = WHITE_CELL_PX
    block_cells: ClassVar[int] = 64
    thick: ClassVar[bool] = True

    def weights(self) -> tuple[Path, ...]:
        return SURVEYOR, FINDER, RANKER

    def measure(self, pictures: Sequence[Picture], region: Region | None = None) -> Scale:
        views = []
        for picture in some_of(pictures):
            thickest = sorted(glances(picture) if len(pictures) == 1 else [], key=lambda at: -at.grounds[Ground.THICK])
            for box in [glance.box for glance in thickest[:6]] or [picture.bounds]:
                views += views_at(picture, *box.centre)
        return self.accept(pictures[0], measured(views).diameter)

    def measure_field(self, picture: Picture, usual: Scale) -> Scale:
        """A field has few white cells, and they differ in size, so only a clear difference counts."""
        assert usual.diameter is not None
        own = measured(views_at(picture, *picture.bounds.centre))
        differs = abs(np.log2(own.diameter / usual.diameter)) > 0.35 + 0.4 / np.sqrt(own.white_cells + 0.1)
        scale = self.accept(picture, own.diameter) if differs else usual
        return usual if scale.refusal and own.white_cells < 3 else scale  # a speck or two must not cost the field

    def accept(self, picture: Picture, diameter: float) -> Scale:
        return Scale(diameter, TOO_SMALL if diameter < MIN_DIAMETER else None, thick=True)

    def find(self, block: Block) -> BlockCells:
        glance = block.pixels[PADDING // 2 :: PADDING, PADDING // 2 :: PADDING].max(axis=2, initial=0)
        lit = (glance > max(glance.max(initial=0) / 4, 20)).view(np.uint8)
        if not lit.any():
            return BlockCells(Cells.empty())
        lit = cv2.morphologyEx(lit, cv2.MORPH_CLOSE, np.ones((7, 7)))  # a white cell can be as dark as the frame
        # Through an eyepiece, more than half of a photograph may be black.
        left, top, width, height = (PADDING * side for side in cv2.boundingRect(lit))
        even = evened(block.pixels[top : top + height + PADDING, left : left + width + PADDING])

        def in_light(spots: Spots, margin: float) -> Spots:
            kept = np.ones(len(spots.x), bool)
            for across, down in (margin, 0), (-margin, 0), (0, margin), (0, -margin):
                columns, rows = (
                    (place // PADDING).astype(int) for place in (spots.x + left + across, spots.y + top + down)
                )
                kept &= np.pad(lit, 2)[(rows + 2).clip(0, len(lit) + 3), (columns + 2).clip(0, lit.shape[1] + 3)] > 0
            return spots.where(kept)

        white, candidates = found(even)
        # A white cell that the field's edge cuts seems to lie further in than it does, and would be counted too often.
        white, candidates = in_light(white, WHITE_CELL_PX / 4), in_light(candidates, 0)
        white = white.where(_stained(crops_at(even, white)))
        scores = ranked(even, candidates)
        # One row for one thing: where both were found, it is a candidate if it is a suspect, and else a white cell.
        same, kept = candidates.distances(white.x, white.y) < WHITE_CELL_PX / 3, one_each(even, candidates, scores)
        kept &= ~same.any(axis=1) | (scores >= SUSPECT)
        white, candidates, scores = white.where(~same[kept].any(axis=0)), candidates.where(kept), scores[kept]
        labels = np.where(scores >= SUSPECT, Label.PARASITE, Label.ARTEFACT)
        sharp = _blur(crops_at(even, white)) <= MOST_BLUR
        cells = Cells.joined(
            [
                Cells.at(white.x, white.y, WHITE_CELL_PX / 2, Label.WHITE_CELL, 0, counted=sharp, thick=True),
                Cells.at(candidates.x, candidates.y, CANDIDATE_RADIUS, labels, scores, counted=sharp, thick=True),
            ]
        )
        return BlockCells(cells.transformed(1, left, top), () if sharp else (LeftOut(Box(*block.core), "blurred"),))


def _stained(white_cells: np.ndarray) -> np.ndarray:
    stain = CLEAR - white_cells.mean(axis=(1, 2, 3))
    return stain > FAINTEST * (np.percentile(stain, 75) if len(stain) else 0)


def _blur(white_cells: np.ndarray) -> float:
    """The width of the sharper white cells' edges, as a Gaussian's sigma. The film is deep, so some are always soft."""
    if not len(white_cells):
        return 0
    smooth = np.stack([cv2.GaussianBlur(crop[..., 1].astype(np.float32), None, 1) for crop in white_cells])
    steepest = np.hypot(*np.gradient(smooth, axis=(1, 2))).max(axis=(1, 2))
    return float(np.percentile(np.ptp(smooth, axis=(1, 2)) / (steepest + 1e-3), 10) / np.sqrt(2 * np.pi))
