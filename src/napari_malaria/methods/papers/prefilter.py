"""The first paper's colour prefilter, which tells where to look.

No count uses it. The tiles that it drops still hold red cells, and may hold parasites of a colour that it has not
seen: leaving them out would raise a parasitaemia, and calling them uninfected would lower it.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from napari_malaria.cells import Cells
from napari_malaria.geometry import Box
from napari_malaria.progress import Progress, unwatched
from napari_malaria.slides import Picture, Slide
from napari_malaria.slides.scaled import read_scaled, read_squares

CELL_PX = 48
TILES_A_READ = 8  # across


class ColourRange(NamedTuple):
    low: np.ndarray  # red, green, blue
    high: np.ndarray

    def holds(self, pixels: np.ndarray) -> np.ndarray:
        return cv2.inRange(pixels, self.low, self.high) > 0


class Tiles(NamedTuple):
    """Tiles `side` full-resolution pixels wide on a grid from the picture's corner, from the one at `origin` on."""

    suspect: np.ndarray
    origin: tuple[int, int]
    side: int


class Prefilter(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    whole_cells: bool = Field(
        False,
        title="Learn from whole cells",
        description="As published. A whole cell is mostly haemoglobin, so every tile with a red cell becomes suspect.",
    )
    widen: int = Field(
        6, ge=0, le=64, title="Widen by", description="Levels of 255, at both ends: wider loses fewer infected cells."
    )
    tile: int = Field(4, ge=1, le=16, title="Tile, in cells", description="The side of a tile, in cell diameters.")

    def colours_of(self, slide: Slide, infected: Cells, diameter: float) -> np.ndarray:
        """The least and greatest RGB of each cell's parasite, as (cell, 2, 3). It absorbs the most green."""
        offsets = np.arange(CELL_PX) + 0.5 - CELL_PX / 2
        inside = np.hypot(offsets, offsets[:, None]) < 0.45 * CELL_PX
        extremes = np.zeros((len(infected), 2, 3), int)
        for image in np.unique(infected.image):
            here = infected.image == image
            squares = read_squares(slide.pictures[image], infected.x[here], infected.y[here], diameter, CELL_PX)
            pixels = squares[:, inside]
            if not self.whole_cells:
                pixels = np.take_along_axis(pixels, pixels[..., 1:2].argsort(axis=1)[:, :4], axis=1)
            extremes[here] = np.stack([pixels.min(axis=1), pixels.max(axis=1)], axis=1)
        return extremes

    def range_of(self, colours: np.ndarray) -> ColourRange:
        low, high = colours[:, 0].min(axis=0) - self.widen, colours[:, 1].max(axis=0) + self.widen
        return ColourRange(low.clip(0, 255), high.clip(0, 255))

    def tiles(
        self, picture: Picture, box: Box, diameter: float, colours: ColourRange, progress: Progress = unwatched
    ) -> Tiles:
        """The tiles under a full-resolution box. One pixel in the range makes a tile suspect."""
        side = round(self.tile * diameter)
        grid = box.clipped(picture.box).scaled(1 / side)
        suspect = np.zeros((grid.height, grid.width), bool)
        step = math.ceil(TILES_A_READ * 4 / self.tile)
        corners = [(x, y) for y in range(grid.y0, grid.y1, step) for x in range(grid.x0, grid.x1, step)]
        for done, (x, y) in enumerate(corners):
            progress(done, len(corners))
            part = Box(x, y, x + step, y + step).clipped(grid)
            pixels, origin, scale, _ = read_scaled(picture, part.scaled(side).clipped(picture.box), CELL_PX / diameter)
            found = colours.holds(pixels)
            for axis, first, last in ((0, part.y0, part.y1), (1, part.x0, part.x1)):
                starts = np.rint((np.arange(first, last) * side - origin[1 - axis]) * scale).astype(int)
                found = np.logical_or.reduceat(found, starts.clip(0, found.shape[axis] - 1), axis)
            suspect[part.moved(-grid.x0, -grid.y0).slices] = found
        return Tiles(suspect, (grid.x0 * side, grid.y0 * side), side)

    def lost(self, slide: Slide, infected: Cells, diameter: float, progress: Progress = unwatched) -> np.ndarray:
        """Which of two or more cells would be dropped by the range learned from the others.

        A range always holds the cells that it was learned from, so testing on those would never show a loss.
        """
        colours, lost = self.colours_of(slide, infected, diameter), np.zeros(len(infected), bool)
        for row, (image, x, y) in enumerate(zip(infected.image, infected.x, infected.y, strict=True)):
            progress(row, len(infected))
            others, spot = self.range_of(np.delete(colours, row, axis=0)), Box(int(x), int(y), int(x) + 1, int(y) + 1)
            lost[row] = not self.tiles(slide.pictures[image], spot, diameter, others).suspect.any()
        return lost
