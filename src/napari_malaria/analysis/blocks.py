"""Cuts a picture into blocks at a method's scale, and runs the method on one, here or on a cluster's worker."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.analysis.block_pixels import HeldPicture, Scratch
from napari_malaria.analysis.measurements import with_parasites
from napari_malaria.analysis.seams import NO_SEAM, Seam, sewn
from napari_malaria.cells import Cells
from napari_malaria.geometry import Box, LeftOut, Region
from napari_malaria.methods.method import (
    BLOCK_GRID,
    MARGIN_CELLS,
    MARGIN_GRID,
    SEAM_CELLS,
    Block,
    BlockCells,
    Method,
    Scale,
)
from napari_malaria.slides import Slide
from napari_malaria.slides.scaled import FULL_RESOLUTION_PIXELS, SHORTFALL, analysed_level, read_scaled, read_squares
from napari_malaria.slides.slide import GLASS, Picture

MANY_BLOCKS = 80
LAST_TURN = 4
GLANCE_CELL_PX = 4
FAINTEST_CELL = 6  # grey levels against the glass
_NEAR = np.ones((3, 3), np.uint8)
_UNIT = 16
_SCRATCH = Scratch()


class Placed(NamedTuple):
    """A block whose (x, y) lies at `origin + (x, y) / scale` in full resolution."""

    block: Block
    origin: tuple[float, float]
    scale: float
    gaps: list[LeftOut]  # grows when `block.detail` meets a damaged tile


@dataclass(frozen=True)
class Canvas:
    """A picture as a method sees it. The scale is a ratio of small whole numbers, so overlapping reads agree."""

    picture: Picture
    diameter: float  # in full-resolution pixels
    level: int
    halvings: int
    steps: int  # how many pixels are made of each `_UNIT`, after the halvings

    @classmethod
    def of(cls, picture: Picture, diameter: float, cell_px: float) -> Canvas:
        level = analysed_level(picture, cell_px / diameter)
        ratio = cell_px / diameter * picture.levels[level].downsample
        halvings = max(math.floor(-math.log2(ratio * SHORTFALL)), 0)
        return cls(picture, diameter, level, halvings, round(ratio * 2**halvings * _UNIT))

    @property
    def scale(self) -> float:
        return self.steps / (_UNIT << self.halvings) / self.picture.levels[self.level].downsample

    def cores(self, box: Box, block_cells: int) -> list[Box]:
        """The blocks that cover a full-resolution box, in this canvas's pixels."""
        side = max(round(block_cells * self.diameter * self.scale / BLOCK_GRID), 1) * BLOCK_GRID
        wanted = _snapped(box.scaled(self.scale), BLOCK_GRID).clipped(self.picture.box.scaled(self.scale))
        return [
            Box(x, y, min(x + side, wanted.x1), min(y + side, wanted.y1))
            for y in range(wanted.y0, wanted.y1, side)
            for x in range(wanted.x0, wanted.x1, side)
        ]

    def read(self, core: Box, scratch: Scratch, margin_cells: float = MARGIN_CELLS) -> Placed:
        """The block holds until the same thread reads into that `scratch` again."""
        level, unit = self.picture.levels[self.level], _UNIT << self.halvings
        wanted = _snapped(core.grown(round(margin_cells * self.diameter * self.scale)), MARGIN_GRID)
        wanted = wanted.clipped(self.picture.box.scaled(self.scale))
        units = Box(*(edge // self.steps for edge in _snapped(wanted, self.steps)))
        source = units.scaled(unit).clipped(Box(0, 0, level.width, level.height))
        pixels, lost = patch = self.picture.read(
            self.level, source, into=scratch.pixels(0, source.height, source.width)
        )
        held = HeldPicture(self.picture, self.level, source, patch)
        for slot, ratio in enumerate([0.5] * self.halvings + [self.steps / _UNIT] * (self.steps != _UNIT), 1):
            if min(pixels.shape[:2]) > 2:
                pixels = scratch.resized(slot, pixels, ratio)
        pixels = pixels[wanted.moved(-units.x0 * self.steps, -units.y0 * self.steps).slices]
        origin = wanted.x0 / self.scale, wanted.y0 / self.scale
        gaps = list(lost)

        def detail(x: np.ndarray, y: np.ndarray, span: float, size: int) -> np.ndarray:
            x, y = origin[0] + x / self.scale, origin[1] + y / self.scale
            level = analysed_level(self.picture, size / span * self.scale)
            return read_squares(held, x, y, span / self.scale, size, level=level, gaps=gaps)

        block = Block(pixels, self.diameter * self.scale, core.moved(-wanted.x0, -wanted.y0), detail)
        return Placed(block, origin, self.scale, gaps)

    def is_blank(self, core: Box) -> bool:
        """Whether a glance at a far coarser level shows nothing but glass, or the dark beyond the lit field."""
        if self.picture.box.area <= FULL_RESOLUTION_PIXELS:
            return False
        box = core.scaled(1 / self.scale).grown(round(self.diameter)).clipped(self.picture.box)
        glance = read_scaled(self.picture, box, GLANCE_CELL_PX / self.diameter)
        return not glance.gaps and cv2.morphologyEx(glance.pixels, cv2.MORPH_GRADIENT, _NEAR).max() < FAINTEST_CELL


def _snapped(box: Box, grid: int) -> Box:
    return Box(box.x0 // grid * grid, box.y0 // grid * grid, -(-box.x1 // grid) * grid, -(-box.y1 // grid) * grid)


def read_block(picture: Picture, box: Box, diameter: float, cell_px: float) -> Placed:
    """A full-resolution box as one block, as a method would be given it."""
    canvas = Canvas.of(picture, diameter, cell_px)
    return canvas.read(box.clipped(picture.box).scaled(canvas.scale), Scratch())


class Part(NamedTuple):
    """What one task found, in full-resolution pixels."""

    cells: Cells
    left_out: tuple[LeftOut, ...]
    scale: Scale
    seam: Seam = NO_SEAM


@dataclass(frozen=True, eq=False)
class Task:
    method: Method
    diameter: float
    image: int
    core: Box  # in the pixels of the picture's `Canvas`
    area: Box  # the same in full resolution
    region: Region | None
    turn: int = field(default=LAST_TURN, kw_only=True)  # tasks of an earlier turn run first

    @property
    def name(self) -> str:
        return "_".join(map(str, (self.image, *self.core)))

    def run(self, slide: Slide) -> Part:
        return self._run(slide.pictures[self.image], lambda x, y: True)

    def _run(self, picture: Picture, is_wanted: Callable[[np.ndarray, np.ndarray], np.ndarray | bool]) -> Part:
        canvas = Canvas.of(picture, self.diameter, self.method.cell_px)
        cells, own, gaps, poor = Cells.empty(), np.zeros(0, bool), [*picture.absent(self.area)], []
        if not canvas.is_blank(self.core):
            block, origin, scale, lost = canvas.read(self.core, _SCRATCH, self.method.margin_cells)
            is_all_gap = lost and block.pixels.min() == GLASS  # such as where a scanner skipped the slide
            cells, areas = BlockCells(cells) if is_all_gap else self.method.find(block)
            cells = with_parasites(cells[block.holds(cells)], block, scale)
            own, cells = block.core.contains(cells.x, cells.y), cells.transformed(1 / scale, *origin)
            gaps += lost
            for area in areas:
                x0, y0, x1, y1 = (np.array(area.box) / scale + origin * 2).round().astype(int).tolist()
                poor.append(LeftOut(Box(x0, y0, x1, y1).clipped(picture.box), area.reason))
        kept, reach = picture.box.contains(cells.x, cells.y) & is_wanted(cells.x, cells.y), SEAM_CELLS * self.diameter
        for gap in set(gaps) if len(cells) else ():
            kept &= ~gap.box.contains(cells.x, cells.y)
        within = self.area
        if self.region:
            kept &= self.region.contains(cells.x, cells.y)
            within = within.clipped(self.region.bounds)
        left_out = (area._replace(image=self.image) for area in gaps + poor if area.box.clipped(within).area)
        cells = replace(cells, image=np.full_like(cells.image, self.image))
        cells, beyond = cells[kept & own], cells[kept & ~own]
        for area in poor:  # these end with the core
            beyond.counted[area.box.grown(math.ceil(reach)).contains(beyond.x, beyond.y)] = False
        # A neighbour reports up to one reach into this core, and our find of that cell may lie as far again.
        at_seam = np.flatnonzero(~self.area.grown(-math.ceil(2 * reach)).contains(cells.x, cells.y))
        return Part(cells, tuple(left_out), Scale(self.diameter, thick=self.method.thick), Seam(at_seam, beyond, reach))


def cells_of(parts: Iterable[Part]) -> Cells:
    return sewn([(part.cells, part.seam) for part in parts])


def block_tasks(picture: Picture, image: int, method: Method, diameter: float, region: Region | None) -> list[Task]:
    """On a large film every fifth block is cut into quarters, which run first: many places make a better sample."""
    canvas = Canvas.of(picture, diameter, method.cell_px)
    cores, turns = canvas.cores(region.bounds if region else picture.bounds, method.block_cells), []
    for core in cores:
        column, row = core.x0 // cores[0].width, core.y0 // cores[0].height
        if len(cores) < MANY_BLOCKS or (column + 2 * row) % 5:
            turns.append((core, LAST_TURN))
        else:
            turns += [(part, (at + column + row) % 4) for at, part in enumerate(_quarters(core)) if part.area]
    return [
        Task(method, diameter, image, core, core.scaled(1 / canvas.scale).clipped(picture.box), region, turn=turn)
        for core, turn in turns
    ]


def _quarters(core: Box) -> list[Box]:
    x, y = (int(middle) // BLOCK_GRID * BLOCK_GRID for middle in core.centre)
    return [Box(x0, y0, x1, y1) for y0, y1 in ((core.y0, y), (y, core.y1)) for x0, x1 in ((core.x0, x), (x, core.x1))]
