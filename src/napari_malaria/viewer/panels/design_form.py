"""The settings of a new panel."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QListWidget, QSpinBox, QWidget

from napari_malaria.review.panels.plan import MOST_CELLS, Design
from napari_malaria.viewer.kit import button, column_in, form_of, hint, row, text_box


class DesignForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        usual = Design()
        self.paths: list[Path] = []
        self.slides = QListWidget(maximumHeight=64, toolTip="Slides that have no analysis yet are analysed first")
        self.note = hint("Cells are drawn from the open slide, unless you add slides here.")
        self.readers = text_box("One name on each line", 96)
        self.readers.setPlainText("\n".join(usual.readers))
        self.cells = QSpinBox(minimum=1, maximum=MOST_CELLS, value=usual.cells, singleStep=100)
        self.cells.setToolTip("How many cells to draw, evenly from all the slides")
        self.segments = QSpinBox(maximum=100, specialValueText="One for each reader")
        self.segments.setToolTip("The cells are split into this many equal parts")
        self.reads = QSpinBox(minimum=usual.reads, toolTip="How many readers see each cell")
        self.suspects = QSpinBox(maximum=100, value=round(100 * usual.suspect_share), singleStep=10, suffix="%")
        self.suspects.setToolTip("The share drawn from the cells that the machine calls infected. 0 is a plain draw")

        choices = row(
            button("Add slides…", "Slides or photographs, each a specimen", self._ask_for_slides),
            button("Add folder…", "A folder of fields, as one specimen", self._ask_for_folder),
            button("Clear", "Empty the list of slides", lambda: self.set_paths([])),
        )
        draw = {"Readers": self.readers, "Cells": self.cells, "Suspects": self.suspects}
        form = form_of(draw | {"Segments": self.segments, "Reads per cell": self.reads})
        column_in(self, self.note, self.slides, choices).addLayout(form)
        self.set_paths([])

    @property
    def design(self) -> Design:
        return Design().changed(
            readers=[line for line in self.readers.toPlainText().splitlines() if line.strip()],
            cells=self.cells.value(),
            segments=self.segments.value() or None,
            reads=self.reads.value(),
            suspect_share=self.suspects.value() / 100,
        )

    def set_paths(self, paths: list[Path]) -> None:
        self.paths = list(dict.fromkeys(paths))
        self.slides.clear()
        self.slides.addItems([path.name for path in self.paths])
        self.slides.setVisible(bool(paths))
        self.note.setVisible(not paths)

    def _ask_for_slides(self) -> None:
        self.set_paths([*self.paths, *map(Path, QFileDialog.getOpenFileNames(self, "Add slides")[0])])

    def _ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Add a folder of fields"):
            self.set_paths([*self.paths, Path(folder)])
