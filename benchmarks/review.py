"""Reviewing a million cells in our window: a key, an undo, a filter, a scroll, and reopening the slide."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import Row
from benchmarks.slides import DIAMETER, repeating_cells, write_repeating_slide
from benchmarks.window import Bench, in_own_process
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import save_analysis
from napari_malaria.cells import is_infected
from napari_malaria.review.decisions import Review
from napari_malaria.slides import open_slide

REPEATS = 20
EARLIER_MARKS, PAGE = 10_000, 20
KEYS = 30
READER = "benchmark"


def write_reviewed_slide(path: Path) -> int:
    """With an analysis, and the marks of some hours' work. Returns the number of cells."""
    slide, cells, rng = (
        open_slide(write_repeating_slide(path, REPEATS)),
        repeating_cells(REPEATS),
        np.random.default_rng(0),
    )
    cells = replace(cells, score=((rng.random(len(cells)) + is_infected(cells.label)) / 2).astype(np.float32))
    analysis = Analysis(cells, tuple(slide.names), cell_diameter_px=DIAMETER)
    save_analysis(slide, analysis)
    review = Review(slide, READER, analysis)
    for page in rng.choice(len(cells), (EARLIER_MARKS // PAGE, PAGE), replace=False):
        review.accept(page)
    return len(cells)


class ReviewBench(Bench):
    def until_shown(self, act: Callable[[], object]) -> tuple[float, float]:
        """Seconds until the gallery has been redrawn, and until the slide has too."""
        self.settle()
        start = self.clock()
        act()
        self.dock.gallery.grid.viewport().repaint()
        grid = self.clock() - start
        for _ in range(3):  # the slide moves in one turn, and is drawn in the next
            self.turn()
        return grid, self.clock() - start

    def median_ms(self, acts: list[Callable[[], object]]) -> list[float]:
        return [1000 * statistics.median(times) for times in zip(*map(self.until_shown, acts), strict=True)]

    def press(self, key: str) -> None:
        from qtpy.QtGui import QKeySequence
        from qtpy.QtTest import QTest

        QTest.keySequence(self.dock.gallery.grid, QKeySequence(key))

    def review(self, scratch: Path) -> list[Row]:
        count = write_reviewed_slide(path := scratch / "million.dzi")
        self.dock = dock = self.window.show_dock("Annotate").widget()
        dock.state.set_reader(READER)
        grid, bar = dock.gallery.grid, dock.gallery.grid.verticalScrollBar()
        self.session.open(path)
        self.press("Right")
        keys = self.median_ms([partial(self.press, key) for key in "JK8" * (KEYS // 3)])
        assert len(dock.state.review.store.marks) == EARLIER_MARKS + KEYS
        undo = self.median_ms([partial(self.press, "Ctrl+Z")] * 10)
        moves = self.median_ms([partial(self.press, "Right")] * 10)
        choices = [
            (dock.filters.classes, 1),
            (dock.filters.classes, 0),
            (dock.filters.status, 1),
            (dock.filters.scores, 3),
        ]
        choices += [(dock.filters.scores, 0), (dock.filters.status, 0)]
        filters = self.median_ms([partial(choice.setCurrentIndex, index) for choice, index in choices])
        scroll = self.median_ms([partial(bar.setValue, bar.maximum() // 9 * ninth) for ninth in range(1, 9)])

        def reopen() -> None:
            self.session.open(path)
            self.turn()
            self.wait(lambda: not grid.thumbnails.busy)

        self.session.open(write_repeating_slide(scratch / "other.dzi", 1))
        reopening = self.until_shown(reopen)[1]
        assert self.session.decided.sum() == EARLIER_MARKS + KEYS - 10
        what = f"among {count:,} cells and {EARLIER_MARKS:,} marks"
        bare = f"{moves[1]:.0f} ms to go there without deciding"
        return [
            Row(f"From a key to the next cell in the gallery, saved, {what}", f"{keys[0]:.0f} ms", "budget 50 ms"),
            Row(
                "The same, until the slide is redrawn at that cell",
                f"{keys[1]:.0f} ms",
                bare,
                f"{keys[1] / moves[1]:.2f} times the time",
            ),
            Row("Undo, until the gallery shows it", f"{undo[0]:.0f} ms", "budget 100 ms"),
            Row("A change of filter", f"{filters[0]:.0f} ms", "budget 100 ms"),
            Row("A jump of the gallery's scroll bar, before the pictures arrive", f"{scroll[0]:.0f} ms"),
            Row("Reopening, until the thumbnails are there", f"{reopening:.2f} s", "budget 2 s"),
        ]


def run(scratch: Path) -> list[Row]:
    return in_own_process("benchmarks.review", scratch)


if __name__ == "__main__":
    bench, folder = ReviewBench(), Path(sys.argv[1])
    bench.leave_rows(folder, bench.review(folder))
