"""LeNet-5 on cells that something else has found."""

from dataclasses import replace

import numpy as np

from napari_malaria.cells import Cells
from napari_malaria.geometry import Box
from napari_malaria.methods.papers.otsu_lenet import OtsuLenet
from napari_malaria.progress import Progress, unwatched
from napari_malaria.slides import Slide
from napari_malaria.slides.scaled import read_scaled


def rescored(slide: Slide, cells: Cells, diameter: float, lenet: OtsuLenet, progress: Progress = unwatched) -> Cells:
    """The same rows, with LeNet-5's score and call for each red cell. Neighbours are read together."""
    side = lenet.block_cells * diameter
    _, block = np.unique([cells.image, cells.y // side, cells.x // side], axis=1, return_inverse=True)
    groups = np.split(block.argsort(), np.cumsum(np.bincount(block)))[:-1]
    label, score = cells.label.copy(), cells.score.copy()
    for done, rows in enumerate(groups):
        progress(done, len(groups))
        near = cells[rows]
        box = Box.around(*near.boxes[:, :2].min(axis=0), *near.boxes[:, 2:].max(axis=0)).grown(2)
        pixels, (x, y), scale, _ = read_scaled(slide.pictures[near.image[0]], box, lenet.cell_px / diameter)
        judged = lenet.judged(pixels, near.transformed(scale, -x * scale, -y * scale))
        label[rows], score[rows] = judged.label, judged.score
    return replace(cells, label=label, score=score)
