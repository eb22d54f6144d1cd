"""How cells and left-out areas look on the slide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from napari_malaria.cells import INFECTED, Cells, Label, is_infected
from napari_malaria.cells.colours import COLOURS, LEFT_OUT, SELECTED, Colour
from napari_malaria.cells.index import CellIndex
from napari_malaria.cells.table import directions
from napari_malaria.geometry import Box
from napari_malaria.viewer.painted import Sheet

OUTLINED_FROM = 16  # a cell's diameter on the sheet; smaller cells get markers instead
MARKER = 5  # radius
SUBPIXEL_BITS = 4
EDGE = (20, 20, 20, 255)
NOTABLE = (*INFECTED, Label.UNSURE)
ORDER = sorted(Label, key=NOTABLE.__contains__)  # so that nothing covers a parasite's outline


def fixed(points: np.ndarray) -> np.ndarray:
    return np.rint(points * 2**SUBPIXEL_BITS).astype(np.int32)


def stroke(sheet: Sheet, polygons: np.ndarray, colour: tuple[int, ...], width: int) -> None:
    cv2.polylines(sheet.pixels, list(fixed(polygons)), True, colour, width, cv2.LINE_AA, SUBPIXEL_BITS)


def stamp(sheet: Sheet, centres: np.ndarray, colours: np.ndarray, radius: int) -> None:
    """Discs with a dark rim, one RGB colour each, with no loop over them."""
    height, width = sheet.pixels.shape[:2]
    pixels = sheet.pixels.view(np.uint32)[..., 0]
    down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    fills = np.insert(colours.astype(np.uint8), 3, 255, axis=1).view(np.uint32)
    for reach, paint in (radius + 0.4, np.array([EDGE], np.uint8).view(np.uint32)), (radius - 0.7, fills):
        disc = np.hypot(down, across) <= reach
        x, y = (np.rint(centres[:, axis, None]).astype(int) + step[disc] for axis, step in enumerate((across, down)))
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        pixels[y[inside], x[inside]] = np.broadcast_to(paint, x.shape)[inside]


def paint_left_out(sheet: Sheet, polygons: Iterable[np.ndarray]) -> None:
    """Grey hatching over each polygon of slide positions."""
    height, width = sheet.pixels.shape[:2]
    mask = np.zeros((height, width), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [fixed(sheet.place(polygon))], 1, cv2.LINE_8, SUBPIXEL_BITS)
    left, top, across, down = cv2.boundingRect(mask)
    if across:
        period = 12
        line = np.array([(*LEFT_OUT, 170 if step < 2 else 60) for step in range(period)], np.uint8).view(np.uint32)
        diagonals = np.resize(np.roll(line, -(int(sheet.corner.sum()) + left + top)), across + down - 1)
        area = Box(left, top, left + across, top + down).slices
        hatching = np.lib.stride_tricks.sliding_window_view(diagonals, across)
        np.copyto(sheet.pixels.view(np.uint32)[..., 0][area], hatching, where=mask[area].view(bool))


def paint_selection(sheet: Sheet, x: float, y: float, diameter: float) -> None:
    """Brackets, clear of the cell, so that its outline and its parasite stay in view."""
    half = max(0.75 * diameter * sheet.scale, 2.5 * MARKER)
    bracket = np.array([(0.5, 1), (1, 1), (1, 0.5)]) * half
    brackets = sheet.place(np.array([x, y])) + bracket * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])[:, None]
    for colour, width in (EDGE, 4), ((*SELECTED, 255), 2):
        cv2.polylines(sheet.pixels, list(fixed(brackets)), False, colour, width, cv2.LINE_AA, SUBPIXEL_BITS)


@dataclass(frozen=True, eq=False)
class CellPainter:
    """Outlines close up. From afar, markers on the cells that matter: the infected and the doubtful."""

    cells: Cells
    decided: np.ndarray
    index: Callable[[], CellIndex]  # asked for only when outlines are drawn
    colour: Colour | None = None  # one for all, in place of each label's
    inset: float = 0

    def outlines_at(self, scale: float) -> bool:
        return self._diameter * scale >= OUTLINED_FROM

    def paint(self, sheet: Sheet, image: int) -> None:
        diameter = self._diameter * sheet.scale
        if self.outlines_at(sheet.scale):
            self._outline(sheet, self.index().within(sheet.box(margin=2 * diameter), image), diameter)
        else:
            self._mark(sheet, image)

    def _outline(self, sheet: Sheet, rows: np.ndarray, diameter: float) -> None:
        cells, decided = self.cells[rows], self.decided[rows]
        vertices = 16 if diameter < 50 else 32
        outlines = sheet.place(cells.outlines(vertices)) - self.inset * directions(vertices)
        close = int(diameter > 110)
        for label in ORDER:
            chosen = cells.label == label
            if not chosen.any():
                continue
            bold = self.colour is not None or label in NOTABLE
            counted = chosen & (cells.counted | decided)
            stroke(sheet, outlines[chosen & ~counted], (*LEFT_OUT, 255), 1)
            for by_reader in False, True:
                width = 1 + bold + close + by_reader
                # A line grows outwards, so that it never covers a parasite at the cell's edge.
                polygons = outlines[counted & (decided == by_reader)] + (width / 2 + bold) * directions(vertices)
                if bold:
                    stroke(sheet, polygons, EDGE, width + 2)
                stroke(sheet, polygons, (*(self.colour or COLOURS[label]), 255), width)
        # A reader's decision also wears a dot.
        dotted, corner = decided & (cells.label > 0), vertices * 7 // 8
        dots = outlines[dotted, corner] + MARKER * directions(vertices)[corner]
        stamp(sheet, dots, self._palette[cells.label[dotted]], MARKER + close - (diameter < 50))

    def _mark(self, sheet: Sheet, image: int) -> None:
        rows = self._marked
        rows = rows[(self.cells.image[rows] == image)]
        rows = rows[sheet.box(margin=2 * MARKER).contains(self.cells.x[rows], self.cells.y[rows])]
        centres = sheet.place(np.stack([self.cells.x[rows], self.cells.y[rows]], axis=1))
        # Markers shrink as they crowd, until they are a map of density that leaves the slide visible.
        spacing = np.sqrt(np.prod(sheet.scales) * self._area_per_marker)
        radius = int(np.clip(spacing / 8, 1, MARKER))
        for by_reader in False, True:
            chosen = np.flatnonzero(self.decided[rows] == by_reader)
            squares = np.floor((centres[chosen] + sheet.corner) / (3 * radius + 1))
            chosen = chosen[np.unique(squares[:, 0] * 2**24 + squares[:, 1], return_index=True)[1]]
            colours = self._palette[self.cells.label[rows[chosen]]]
            if by_reader:
                stamp(sheet, centres[chosen], np.full_like(colours, 255), radius + 3)
            stamp(sheet, centres[chosen], colours, radius)

    @cached_property
    def marked(self) -> np.ndarray:
        label = self.cells.label
        notable = label > 0 if self.colour else is_infected(label) | (label == Label.UNSURE)
        return notable & (self.cells.counted | self.decided)

    @cached_property
    def _marked(self) -> np.ndarray:
        return np.flatnonzero(self.marked)

    @cached_property
    def _area_per_marker(self) -> float:
        """In slide pixels, taking a cell and its share of the glass as two square diameters."""
        return 2 * self._diameter**2 * len(self.cells) / max(len(self._marked), 1) if len(self._marked) > 200 else 1e18

    @cached_property
    def _diameter(self) -> float:
        return typical_diameter(self.cells) or 0

    @cached_property
    def _palette(self) -> np.ndarray:
        return np.array([(0, 0, 0), *(self.colour or COLOURS[label] for label in Label)], np.uint8)


def typical_diameter(cells: Cells) -> float | None:
    """The median, from a sample: as quick on a million cells as on a hundred."""
    return float(np.median(cells[:: len(cells) // 200 + 1].diameters)) if len(cells) else None
