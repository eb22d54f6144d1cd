"""A slide's cells, as the gallery sees them."""

from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.geometry import Box
from napari_malaria.review.merged import Merged
from napari_malaria.review.reading import Reading
from napari_malaria.slides.scaled import read_scaled
from napari_malaria.viewer.annotate.deck import Card

SURROUNDINGS = 1.7  # a thumbnail's side, in cell diameters


def local_time(stamp: str) -> str:
    try:
        return f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M}"
    except (ValueError, OverflowError, OSError):  # an imported file may say anything
        return stamp


class SlideDeck:
    """Over one table of cells, so that a thumbnail on its way is never of another table's row."""

    def __init__(self, merged: Merged, signed: Callable[[], Reading]) -> None:
        self.merged, self._signed = merged, signed

    def card(self, row: int) -> Card:
        cells, mark = self.merged.cells, self.merged.mark_at.get(row)
        score = None if np.isnan(cells.score[row]) else float(cells.score[row])
        lines = [f"{mark.label.caption}: {mark.reader}, {local_time(mark.time)}"] if mark else []
        if row < len(self.merged.found):
            scored = "" if score is None else f", score {score:.2f}"
            lines.append(f"The machine's call: {Label(self.merged.found.label[row]).caption.lower()}{scored}")
        if not cells.counted[row]:
            lines.append("Left out of the count")
        return Card(
            Label(cells.label[row]) if cells.label[row] else None,
            mark is not None,
            score,
            mark.note if mark else "",
            "\n".join(lines),
            mark.class_name if mark and mark.unmapped else "",
            self._square(row),
        )

    def picture(self, row: int, size: int) -> np.ndarray:
        image, x, y, span = self._square(row)
        picture = self.merged.anchors.slide.pictures[image]
        square = Box(0, 0, span, span).moved(round(x - span / 2), round(y - span / 2))
        return read_scaled(picture, square, size / span, browsing=True).pixels  # beyond the edge is blank glass

    def decide(self, rows: Sequence[int], label: Label) -> None:
        self._signed().decide(rows, label)

    def undo(self) -> Sequence[int]:
        return self._signed().undo()

    def redo(self) -> Sequence[int]:
        return self._signed().redo()

    def _square(self, row: int) -> tuple[int, float, float, int]:
        """All at one magnification, as enlargement is a sign of the species. Only a huge cell gets more room."""
        cells = self.merged.cells
        span = max(SURROUNDINGS * self.merged.diameter, 2.4 * float(cells.radii[row].max()))
        return int(cells.image[row]), float(cells.x[row]), float(cells.y[row]), round(span)
