"""The cascade: every cell is found and looked at coarsely, and only the few suspects are read in detail."""

from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from napari_malaria.cells import Cells, Label, is_infected, is_red
from napari_malaria.methods.method import WEIGHTS, Block, BlockCells
from napari_malaria.methods.runtime import network
from napari_malaria.methods.thin.classifier import CLASSIFIER, classifier_in, classify_crops, sigmoid
from napari_malaria.methods.thin.crops import (
    COARSE_CELL_PX,
    COARSE_SIDE,
    DETAIL_CELL_PX,
    DETAIL_SIDE,
    squares_at,
    stain_maps,
)
from napari_malaria.methods.thin.faults import soft_areas
from napari_malaria.methods.thin.finder import FAINTEST_PEAK, FINDER, LEAST_PEAK, centres
from napari_malaria.methods.thin.inspector import INSPECTOR, NOT_BLOOD, poor_areas
from napari_malaria.methods.thin.light import GRID, Light
from napari_malaria.methods.thin.scale import ThinFilmMethod

PRESELECTOR = WEIGHTS / "preselector.onnx"
CLEARED_SCORE = 0.001  # the most that a cell can score without a closer look
# P. vivax and P. ovale swell their cell, which may be all that shows at the preselector's scale in a stain new to it.
ENLARGED = 1.2  # times the median diameter
SAME_CELL = 0.7  # two infected finds closer than this share of their diameter are one large cell
# A grown parasite can pass for a white cell. From this score it stays among the red cells, which review ranks.
MAYBE_PARASITE = 0.03
DOUBTFUL, SURE = 0.06, 0.65  # the scores between which the classifier could not tell
_BATCH = 64


class DefaultMethod(ThinFilmMethod):
    name: ClassVar[str] = "default"
    cell_px: ClassVar[float] = COARSE_CELL_PX
    block_cells: ClassVar[int] = 96

    model: Path | None = Field(None, title="Model", description="A classifier that you fine-tuned, if any.")

    def weights(self) -> tuple[Path, ...]:
        classifier_in(self.model or CLASSIFIER)  # a wrong file is refused before any work
        return INSPECTOR, FINDER, PRESELECTOR, self.model or CLASSIFIER

    def warnings(self, cells: Cells) -> list[str]:
        """On a familiar film the classifier is sure of nearly every cell, one way or the other."""
        scores = cells.score[cells.counted & is_red(cells.label)]
        sure = int((scores >= SURE).sum())
        doubtful = int((scores >= DOUBTFUL).sum()) - sure
        if doubtful < max(1.5 * sure, 0.01 * len(scores), 10):
            return []
        return [
            f"This film is unlike those that the model learned from, or bears much debris: it is in doubt about "
            f"{doubtful:,} of {len(scores):,} red cells. Its own figure may be far off, so go by your review."
        ]

    def find(self, block: Block) -> BlockCells:
        _, finder, preselector, classifier = self.weights()
        light = Light(_halved(block.pixels))
        evened = light.evened()
        x, y, heights = centres(network(finder), evened, FAINTEST_PEAK)
        # A little beyond the core, so that a large cell on its edge is seen as one from both sides.
        near = block.core.grown(COARSE_CELL_PX).contains(2 * x, 2 * y)
        if not near.any():
            return BlockCells(Cells.empty())
        references, x, y = light.references(x, y)[near], 2 * x[near], 2 * y[near]
        suspicion, radii = _preselected(block.pixels, x, y, references, preselector)
        cells = Cells.at(x, y, radii, Label.RED_CELL, 2 * CLEARED_SCORE * sigmoid(np.minimum(suspicion, 0)))

        sizes = radii.mean(axis=1)
        suspect, areas = (suspicion > 0) | (sizes > ENLARGED * np.median(sizes)), []
        sure, kept = heights[near] > LEAST_PEAK, np.ones(len(cells), bool)
        poor = [area._replace(box=area.box.scaled(2)) for area in poor_areas(evened, block.core.scaled(0.5))]
        for area in poor + soft_areas(block.pixels, block.core, x[sure], y[sure]):
            inside = area.box.contains(x, y)
            if (inside & sure & cells.counted).any():
                areas.append(area)
                cells.counted[inside] = False
                kept &= ~inside | (area.reason != NOT_BLOOD)
        if len(rows := np.flatnonzero(suspect & kept)):
            crops = block.detail(x[rows], y[rows], DETAIL_SIDE / DETAIL_CELL_PX * block.diameter, DETAIL_SIDE)
            cells.label[rows], cells.score[rows] = classify_crops(crops, references[rows], classifier, among=len(cells))
            kept[_doubles(cells)] = False
            cells.label[(cells.label == Label.WHITE_CELL) & (cells.score >= MAYBE_PARASITE)] = Label.RED_CELL
        return BlockCells(cells[kept & (sure | is_infected(cells.label))], tuple(areas))


def _halved(pixels: np.ndarray) -> np.ndarray:
    below, beside = (-side % (2 * GRID) for side in pixels.shape[:2])
    if below or beside:
        pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REFLECT)
    return cv2.resize(pixels, None, fx=0.5, fy=0.5)


def _preselected(
    pixels: np.ndarray, x: np.ndarray, y: np.ndarray, references: np.ndarray, model: Path
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's suspicion, which is above 0 where it needs a closer look, and its outline's radii."""
    preselector, maps = network(model), stain_maps(references)
    left, top = (np.rint(centre - COARSE_SIDE / 2).astype(int) for centre in (x, y))
    # Cut batch by batch, so that the crops never leave the processor's cache.
    batches = (slice(at, at + _BATCH) for at in range(0, len(x), _BATCH))
    outputs = np.concatenate(
        [preselector(squares_at(pixels, left[at], top[at], COARSE_SIDE), maps[at])[0] for at in batches]
    )
    return outputs[:, 0] - float(preselector.card["threshold"]), COARSE_CELL_PX * outputs[:, 1:].clip(0.1, 1.2)


def _doubles(cells: Cells) -> np.ndarray:
    """The rows of infected or white cells that a surer find of the same cell stands for."""
    rows = np.flatnonzero(is_infected(cells.label) | (cells.label == Label.WHITE_CELL))
    rows = rows[np.argsort(-cells.score[rows], kind="stable")]
    some = cells[rows]
    places, diameters = some.x + 1j * some.y, some.diameters
    close = abs(places - places[:, None]) < SAME_CELL * np.maximum((diameters + diameters[:, None]) / 2, COARSE_CELL_PX)
    return rows[np.triu(close, 1).any(axis=0)]
