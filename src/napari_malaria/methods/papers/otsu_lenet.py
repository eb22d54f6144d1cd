"""The first paper's pipeline: LeNet-5 classifies the cells that Otsu's method, or any other, has found."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from napari_malaria.cells import Cells, is_red
from napari_malaria.geometry import Box
from napari_malaria.methods.method import Block
from napari_malaria.methods.papers.crops import crops_of_cells
from napari_malaria.methods.papers.lenet import SHIPPED, score_crops
from napari_malaria.methods.papers.segmentation import OtsuCells
from napari_malaria.methods.papers.steps import Steps, called
from napari_malaria.progress import Progress, unwatched
from napari_malaria.slides import Slide
from napari_malaria.slides.scaled import read_scaled


class OtsuLenet(OtsuCells):
    name: ClassVar[str] = "otsu-lenet"
    as_published: ClassVar[dict[str, Any]] = {**OtsuCells.as_published, "channels": "red"}

    channels: Literal["rgb", "red"] = Field(
        "rgb", title="Colours", description="The paper uses the red channel alone, in which parasites show least."
    )
    model: Path | None = Field(
        None,
        title="Own weights",
        description="A LeNet-5 of your own, as .onnx or .safetensors. Leave empty for the shipped one.",
    )
    threshold: float = Field(
        0.5, ge=0, le=1, title="Threshold", description="A cell that scores this or more is called infected."
    )

    def weights(self) -> tuple[Path, ...]:
        return (self.model or SHIPPED[self.channels],)

    def judged(self, pixels: np.ndarray, cells: Cells) -> Cells:
        """The red cells of any segmentation of these pixels, scored and called."""
        red = is_red(cells.label)
        score = np.zeros(len(cells), np.float32)
        score[red] = score_crops(crops_of_cells(pixels, cells[red]), *self.weights())
        return called(replace(cells, score=score), self.threshold)

    def steps(self, block: Block) -> Steps:
        found = super().steps(block)
        return Steps(self.judged(block.pixels, found.cells[block.holds(found.cells)]), found.pictures)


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
