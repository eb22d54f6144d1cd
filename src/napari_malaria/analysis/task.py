"""The work on one block: the same function on a thread here and on a cluster's worker."""

from dataclasses import dataclass, replace

import numpy as np

from napari_malaria.analysis.blocks import Canvas
from napari_malaria.cells import Cells
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.methods.method import Findings, Method
from napari_malaria.slides import Slide


@dataclass(frozen=True, eq=False)
class Task:
    method: Method
    diameter: float
    image: int
    core: Box  # in the pixels of the picture's `Canvas`
    area: Box  # the same in full resolution
    region: Region | None

    @property
    def name(self) -> str:
        return "_".join(map(str, (self.image, *self.core)))

    def run(self, slide: Slide) -> Findings:
        picture = slide.pictures[self.image]
        canvas = Canvas.of(picture, self.diameter, self.method.cell_px)
        cells, gaps, poor = Cells.empty(), [*picture.absent(self.area)], []
        if not canvas.is_blank(self.core):
            block, origin, scale, lost = canvas.read(self.core)
            cells, areas = self.method.find(block)
            cells = cells[block.core.contains(cells.x, cells.y)].transformed(1 / scale, *origin)
            gaps += lost
            for area in areas:
                x0, y0, x1, y1 = (np.array(area.box) / scale + origin * 2).round().astype(int).tolist()
                poor.append(LeftOut(Box(x0, y0, x1, y1).clipped(picture.box), area.reason))
        kept = picture.box.contains(cells.x, cells.y)
        for gap in set(gaps) if len(cells) else ():
            kept &= ~gap.box.contains(cells.x, cells.y)
        within = self.area
        if self.region:
            kept &= self.region.contains(cells.x, cells.y)
            within = within.clipped(self.region.bounds)
        left_out = (area._replace(image=self.image) for area in gaps + poor if area.box.clipped(within).area)
        return Findings(replace(cells, image=np.full_like(cells.image, self.image))[kept], tuple(left_out))


def tasks_for(slide: Slide, method: Method, diameter: float, region: Region | None) -> list[Task]:
    tasks = []
    for image in [region.image] if region else range(len(slide.pictures)):
        picture = slide.pictures[image]
        canvas = Canvas.of(picture, diameter, method.cell_px)
        for core in canvas.cores(region.bounds if region else picture.bounds, method.block_cells):
            tasks.append(
                Task(method, diameter, image, core, core.scaled(1 / canvas.scale).clipped(picture.box), region)
            )
    return tasks


def nearest_first(tasks: list[Task], place: Region) -> list[Task]:
    x, y = place.bounds.centre

    def remoteness(task: Task) -> tuple[int, float]:
        return abs(task.image - place.image), max(abs(task.area.centre[0] - x), abs(task.area.centre[1] - y))

    return sorted(tasks, key=remoteness)
