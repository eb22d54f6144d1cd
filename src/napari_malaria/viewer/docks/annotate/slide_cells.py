"""What the gallery shows of each of a slide's cells: its picture, caption and tooltip."""

from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.geometry import Box
from napari_malaria.review.decisions import Review
from napari_malaria.review.merged import Merged
from napari_malaria.slides.scaled import read_scaled
from napari_malaria.viewer.layers.slide import lit
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.gallery.tile import CellInfo

SURROUNDINGS = 1.7  # a thumbnail's side, in cell diameters
PASSED = "Any parasite?"


def local_time(stamp: str) -> str:
    try:
        return f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M}"
    except ValueError, OverflowError, OSError:  # an imported file may say anything
        return stamp


class SlideCells:
    """Over one table of cells, so that a thumbnail on its way is never of another table's row."""

    def __init__(self, merged: Merged, signed: Callable[[], Review], session: Session) -> None:
        self.merged, self._signed, self._session = merged, signed, session

    def info(self, row: int) -> CellInfo:
        cells, mark = self.merged.cells, self.merged.mark_at.get(row)
        score = None if np.isnan(cells.score[row]) else float(cells.score[row])
        thick = self.merged.has_thick and cells.thick[row]
        lines = [f"{mark.label.caption}: {mark.reader}, {local_time(mark.time)}"] if mark else []
        if row < len(self.merged.found) and not self._session.calls_hidden:
            scored = "" if score is None else f". Suspicion {score:.2f}, where 1 is surely infected"
            lines.append(f"The machine's call: {Label(self.merged.found.label[row]).caption.lower()}{scored}")
        if not cells.counted[row]:
            lines.append("Left out of the count")
        label = Label(cells.label[row]) if cells.label[row] else None
        # The machine's "uninfected" is not put to the reader: the question is whether it has missed a parasite.
        hidden = self._session.calls_hidden and not (thick and label is Label.WHITE_CELL)
        passed = mark is None and (hidden or label is (Label.ARTEFACT if thick else Label.RED_CELL))
        return CellInfo(
            None if passed else label,
            mark is not None,
            mark.note if mark else "",
            "\n".join(lines),
            PASSED if passed else mark.class_name if mark and mark.unmapped else "",
            self._square(row),
            () if mark else self._confirmed_beside(row),
        )

    def _confirmed_beside(self, row: int) -> tuple[tuple[float, float], ...]:
        """A neighbour's parasite shows in this cell's thumbnail too, and must not be counted again."""
        (image, x, y, span), others = self._square(row), self.merged.confirmed_parasites
        across, down = (others.x - x) / span, (others.y - y) / span
        near = (np.maximum(abs(across), abs(down)) < 0.7) & (others.image == image)
        return tuple(zip(across[near].tolist(), down[near].tolist(), strict=True))

    def picture(self, row: int, size: int) -> np.ndarray:
        image, x, y, span = self._square(row)
        picture = self.merged.anchors.slide.pictures[image]
        square = Box(0, 0, span, span).moved(round(x - span / 2), round(y - span / 2))
        pixels = read_scaled(picture, square, size / span, browsing=True).pixels  # beyond the edge is blank glass
        return lit(pixels, self._session.gains)

    def decide(self, rows: Sequence[int], label: Label) -> None:
        self._signed().decide(rows, label)

    def undo(self) -> Sequence[int]:
        return self._signed().undo()

    def redo(self) -> Sequence[int]:
        return self._signed().redo()

    def _square(self, row: int) -> tuple[int, float, float, int]:
        """All at one magnification, as enlargement is a sign of the species. Only a huge cell gets more room."""
        cells = self.merged.cells
        span = max(SURROUNDINGS * self.merged.diameter_in(cells.image[row]), 2.4 * float(cells.radii[row].max()))
        if self.merged.has_thick and cells.thick[row]:  # a bare parasite is a quarter of a white cell's width
            span = 4 * float(cells.radii[row].max())
        return int(cells.image[row]), float(cells.x[row]), float(cells.y[row]), round(span)
