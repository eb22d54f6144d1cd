"""How cells, the selection and left-out areas look on the slide."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_malaria.cells import PARASITES, Cells, Label, is_infected
from napari_malaria.cells.index import CellIndex
from napari_malaria.cells.labels import COLOURS, LEFT_OUT, SELECTED, Colour
from napari_malaria.cells.table import directions
from napari_malaria.viewer.layers.line_images import Ink, LineImage

OUTLINED_FROM = 20  # a cell's diameter as drawn, in pixels; smaller cells get markers instead
MARKER = 6  # radius
CROWD = 200  # more markers than this may hide the slide
NOTABLE = (*PARASITES, Label.UNSURE)
ORDER = sorted(Label, key=NOTABLE.__contains__)  # so that nothing covers a parasite's outline
LEFT_OUT_INK, SELECTED_INK, HALO_INK = Ink(13, LEFT_OUT), Ink(14, SELECTED, True), Ink(15, (255, 255, 255), True)


def label_inks(colour: Colour | None = None, palette: Mapping[Label, Colour] = COLOURS) -> dict[Label, Ink]:
    """With `colour`, every cell is drawn in it, and as boldly as a parasite."""
    return {label: Ink(label - 1, colour or palette[label], bool(colour) or label in NOTABLE) for label in Label}


def typical_diameter(cells: Cells) -> float | None:
    """The median, from a sample: as quick on a million cells as on a hundred."""
    return float(np.median(cells[:: len(cells) // 200 + 1].diameters)) if len(cells) else None


def paint_selection(lines: LineImage, x: float, y: float, diameter: float) -> None:
    """Brackets, clear of the cell, so that its outline and its parasite stay in view."""
    half = max(0.8 * diameter * lines.scale, 2.5 * MARKER)
    brackets = np.array([(0.5, 1), (1, 1), (1, 0.5)]) * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])[:, None]
    lines.stroke(lines.place(np.array([x, y])) + half * brackets, SELECTED_INK, 2, closed=False)


@dataclass(frozen=True, eq=False)
class CellPainter:
    """Outlines close up. From afar, markers on the cells that matter: the infected and the doubtful."""

    cells: Cells
    decided: np.ndarray
    index: Callable[[], CellIndex]  # asked for only when outlines are drawn
    colour: Colour | None = None
    inset: float = 0

    def outlines_at(self, scale: float) -> bool:
        sparse = 2 if "thick" in self.cells.extra else 1  # small candidates, with room between them
        return sparse * self._diameter * scale >= OUTLINED_FROM

    def paint(self, lines: LineImage, image: int) -> None:
        if self.outlines_at(lines.scale):
            self._outline(lines, image)
        else:
            self._mark(lines, image)

    @cached_property
    def marked(self) -> np.ndarray:
        """Which cells have a marker."""
        label = self.cells.label
        notable = label > 0 if self.colour else is_infected(label) | (label == Label.UNSURE)
        notable |= self.cells.thick & (label == Label.WHITE_CELL)  # so that a missed one stands out
        return notable & (self.cells.counted | self.decided)

    def _outline(self, lines: LineImage, image: int) -> None:
        diameter = self._diameter * lines.scale
        rows = self.index().within(lines.box(margin=1.5 * diameter), image)
        cells, decided = self.cells[rows], self.decided[rows]
        vertices = 16 if diameter < 70 else 32
        outwards = directions(vertices)
        outlines = lines.place(cells.outlines(vertices)) - self.inset * outwards
        close, inks = int(diameter > 110), label_inks(self.colour)
        present = [label for label in ORDER if label in cells.label]
        for label in present:
            ink, counted = inks[label], (cells.label == label) & (cells.counted | decided)
            for by_reader in False, True:
                width = 1 + ink.rimmed + close + by_reader
                # A line grows outwards, so that it never covers a parasite at the cell's edge.
                paths = outlines[counted & (decided == by_reader)] + (width / 2 + ink.rimmed) * outwards
                if width == 1 and diameter > 45:  # a hairline breaks up on screen, and OpenCV's next width is thrice it
                    paths = np.concatenate([paths, paths + 0.7 * outwards])
                lines.stroke(paths, ink, width)
        lines.stroke(outlines[~cells.counted & ~decided & (cells.label > 0)], LEFT_OUT_INK, 1)
        # A reader's decision also has a dot.
        corner, radius = vertices * 7 // 8, MARKER + close - 2 * (diameter < 50)
        for label in present if decided.any() else ():
            dots = outlines[decided & (cells.label == label), corner] + radius * outwards[corner]
            lines.stamp(dots, inks[label], radius)

    def _mark(self, lines: LineImage, image: int) -> None:
        cells, decided = self._markers
        here = lines.box(margin=5 * MARKER).contains(cells.x, cells.y) & (cells.image == image)
        centres = lines.place(np.stack([cells.x[here], cells.y[here]], axis=1))
        labels, decided, radius = cells.label[here], decided[here], self._marker_radius(lines.scale)
        for by_reader in False, True:
            # One marker to a square, so that a heavy infection is a map of density and not a blanket.
            chosen = np.flatnonzero(decided == by_reader)
            squares = np.floor((centres[chosen] + lines.corner) / (2 * radius + 3))
            chosen = chosen[np.unique(squares[:, 0] * 2**24 + squares[:, 1], return_index=True)[1]]
            if by_reader:
                lines.stamp(centres[chosen], HALO_INK, radius + 3)
            for label, ink in label_inks(self.colour).items():
                if (mine := labels[chosen] == label).any():
                    lines.stamp(centres[chosen[mine]], ink, radius)

    def _marker_radius(self, scale: float) -> float:
        """Markers shrink as they crowd. A cell and its share of the glass take about two square diameters."""
        markers = len(self._markers[0])
        spacing = scale * self._diameter * np.sqrt(2 * len(self.cells) / max(markers, 1))
        return float(np.clip(spacing / 5, 2, MARKER)) if markers > CROWD else MARKER

    @cached_property
    def _markers(self) -> tuple[Cells, np.ndarray]:
        rows = np.flatnonzero(self.marked)
        return self.cells[rows], self.decided[rows]

    @cached_property
    def _diameter(self) -> float:
        return typical_diameter(self.cells) or 0
