"""The Panels dock: draw a panel, hand out its cells, follow it, and export the dataset."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QAbstractItemView, QFileDialog, QInputDialog, QListWidget, QListWidgetItem, QSpinBox, QWidget

from napari_malaria.cases.details import patient_of
from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress
from napari_malaria.review.panels.packet import ANSWERS_SUFFIX, CELLS_SUFFIX, Packet
from napari_malaria.review.panels.panel import Panel, export_dataset, write_disagreements
from napari_malaria.review.panels.plan import MOST_CELLS, Design
from napari_malaria.review.panels.sampling import create_panel
from napari_malaria.review.panels.votes import Votes
from napari_malaria.slides import open_slide
from napari_malaria.viewer.docks.panels.review_window import ReviewWindow
from napari_malaria.viewer.widgets.controls import (
    Section,
    ask_for_new_folder,
    button,
    column_in,
    empty_out,
    form_of,
    heading,
    hint,
    label,
    row,
    text_box,
)
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.gallery.grid import pixmap_of
from napari_malaria.viewer.widgets.jobs import Job

MOST_SHOWN = 300
Disputes = list[tuple[np.ndarray, str]]
WELCOME = (
    "In a panel, several readers label the same cells blind, and the cells that they agree on become a dataset. "
    "Draw a new panel, open one, or read the file of cells that you were sent."
)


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


def disputes_of(panel: Panel, outcome: Votes) -> Disputes:
    """Each one's picture and votes; those that still wait for a third reader come first."""
    cells = np.flatnonzero(outcome.disputed)
    shown = cells[np.argsort(outcome.adjudicated[cells] > 0, kind="stable")][:MOST_SHOWN].tolist()

    def described(cell: int) -> str:
        votes = [f"{reader}: {label.caption.lower()}" for reader, label in outcome.votes_on(cell)]
        settled = outcome.adjudicated[cell]
        verdict = f"Adjudicated as {Label(settled).caption.lower()}" if settled else "Waits for a third reader"
        return "\n".join([*votes, verdict])

    return list(zip(panel.pictures(shown), map(described, shown), strict=True))


class Disagreements(QListWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setIconSize(QSize(84, 84))
        self.setMinimumHeight(270)
        self.setSpacing(2)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setToolTip(f"The first {MOST_SHOWN} disputed cells. Don't show them to a reader who has not finished")

    def show_disputes(self, disputes: Disputes) -> None:
        self.clear()
        for picture, text in disputes:
            self.addItem(QListWidgetItem(QIcon(pixmap_of(picture)), text))


class PanelsDock(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, needs_slide=False)
        self.panel: Panel | None = None
        self.outcome: Votes | None = None
        self.review: ReviewWindow | None = None
        self.job, self.form, self.welcome = Job(self, of_slide=False), DesignForm(), hint(WELCOME)
        self.new = Section("New panel", open=True)
        self.new.column.addWidget(self.form)
        self.new.column.addWidget(button("Draw cells…", "Name a folder for the panel", self._ask_to_create, True))
        opening = row(
            button("Open a panel…", "The folder of a panel that was drawn before", self._ask_for_panel),
            button("Read my cells…", f"The {CELLS_SUFFIX} file that the organiser sent you", self._ask_for_cells),
        )
        for widget in self.welcome, opening, self.new, self.job, self._open_panel_controls():
            self.column.addWidget(widget)
        self.column.addStretch()
        self.closed.connect(self._stop_reading)

    def _open_panel_controls(self) -> QWidget:
        self.name, self.summary, self.agreement, self.readers = heading(""), label(), label(), QWidget()
        self.name.setMinimumWidth(1)
        self.agreement.setToolTip("Kappa is agreement beyond chance: 1 is perfect, 0 none")
        column_in(self.readers).setSpacing(2)
        self.third = button("Third reader…", "Give the disputed cells to another reader", self._ask_for_third_reader)
        collect = button("Collect answers…", "Take in the files that readers returned", self._ask_to_collect)
        refresh = button("Refresh", "Look again at what the readers have done", lambda: self._then_show(lambda *_: ""))
        self.export = button("Export dataset…", "Cut-outs by label, for training", self._ask_to_export, primary=True)
        self.disputes, self.disagreements = Section("Disagreements"), Disagreements()
        self.disputes.column.addWidget(self.disagreements)
        self.disputes.column.addWidget(button("Save as a table…", "Every disputed cell, as CSV", self._ask_for_table))
        self.controls = QWidget()
        steps = row(collect, self.third, refresh)
        outcome = self.agreement, self.export, self.disputes
        column_in(self.controls, self.name, self.summary, self.readers, steps, *outcome)
        self.controls.hide()
        return self.controls

    def draw(self, folder: Path) -> None:
        with self.job.message.catching():
            design, paths, slide = self.form.design, self.form.paths, self.session.slide
            if not paths and slide is None:
                raise InputError("Open a slide, or add slides to draw from.")

            def work(progress: Progress) -> tuple[Panel, str]:
                slides = [slide] if slide and not paths else [open_slide(path) for path in paths]
                return create_panel(folder, slides, design, progress, patient_of=patient_of), ""

            self._run(work, "Drawing cells")

    def open_panel(self, folder: Path) -> None:
        self._run(lambda _progress: (Panel(folder), ""), "Opening the panel")

    def read(self, cells: Path) -> None:
        self._stop_reading()
        with self.job.message.catching():
            self.review = ReviewWindow(Packet(cells), self)
            self.review.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            self.review.setWindowModality(Qt.WindowModality.WindowModal)
            self.review.closed.connect(self._after_reading)
            self.disputes.unfold(False)  # the other readers' votes must not show behind it
            self.review.show()

    def read_assignment(self, number: int) -> None:
        with self.job.message.catching():
            if self.panel is not None:
                self.read(self.panel.hand_out(number))

    def send(self, number: int, folder: Path) -> None:
        self._then_show(lambda panel, _: f"Send the reader this file: {shutil.copy(panel.hand_out(number), folder)}")

    def collect(self, files: list[Path]) -> None:
        def work(panel: Panel, _progress: Progress) -> str:
            readers = [panel.plan.assignments[number].reader for number in list(map(panel.collect, files))]
            return f"Took in the answers of {', '.join(readers)}."

        self._then_show(work)

    def adjudicate(self, reader: str) -> None:
        def work(panel: Panel, _progress: Progress) -> str:
            panel.adjudicate(reader)
            return ""

        self._then_show(work)

    def export_to(self, folder: Path) -> None:
        self._then_show(lambda panel, progress: export_dataset(panel, folder, progress=progress), "Writing cells")

    def _then_show(self, work: Callable[[Panel, Progress], str], title: str = "Reading the answers") -> None:
        if (panel := self.panel) is not None:
            self._run(lambda progress: (panel, work(panel, progress)), title)

    def _run(self, work: Callable[[Progress], tuple[Panel, str]], title: str) -> None:
        def and_look(progress: Progress) -> tuple[Panel, Votes, Disputes, str]:
            panel, said = work(progress)
            outcome = panel.outcome()
            return panel, outcome, disputes_of(panel, outcome), said

        self.job.start(and_look, lambda result: self._show(*result), title=title)

    def _show(self, panel: Panel, outcome: Votes, disputes: Disputes, said: str) -> None:
        self.panel, self.outcome = panel, outcome
        self.welcome.hide()
        self.new.unfold(False)
        self.controls.show()
        self.job.message.say("\n".join([said, *outcome.notices]).strip(), "warn" if outcome.notices else "say")
        self.name.setText(panel.folder.absolute().name)
        self.summary.setText(outcome.summary())
        self.agreement.setText("\n".join(outcome.agreement()))
        self.third.setEnabled(bool(outcome.queued.any()))
        self.export.setEnabled(bool(outcome.labels.any()))
        self.disputes.setVisible(bool(disputes))
        self.disagreements.show_disputes(disputes)
        empty_out(layout := self.readers.layout())
        for number in range(len(outcome.plan.assignments)):
            read = button("Read", "This reader works here, blind", partial(self.read_assignment, number))
            send = button("Send…", "Save this reader's one small file of cells", partial(self._ask_to_send, number))
            progress = label(outcome.progress(number))
            layout.addWidget(row(progress, read, send, stretching=progress))

    def _stop_reading(self) -> None:
        if (window := self.review) is not None:
            window.closed.disconnect(self._after_reading)
            self.review = None
            window.close()

    def _after_reading(self) -> None:
        self.review = None
        if self.isVisible() and not self.job.running:
            self._then_show(lambda *_: "")

    def _with_folder(self, question: str, use: Callable[[Path], object]) -> None:
        if folder := QFileDialog.getExistingDirectory(self, question):
            use(Path(folder))

    def _ask_to_create(self) -> None:
        if folder := ask_for_new_folder(self, "Name a new folder for the panel", "panel"):
            self.draw(folder)

    def _ask_for_panel(self) -> None:
        self._with_folder("Open a panel's folder", self.open_panel)

    def _ask_to_export(self) -> None:
        if folder := ask_for_new_folder(self, "Name a new folder for the dataset", "dataset"):
            self.export_to(folder)

    def _ask_to_send(self, number: int) -> None:
        self._with_folder("Save the reader's file in", partial(self.send, number))

    def _ask_for_cells(self) -> None:
        if file := QFileDialog.getOpenFileName(self, "Open your cells", "", f"Cells (*{CELLS_SUFFIX})")[0]:
            self.read(Path(file))

    def _ask_to_collect(self) -> None:
        if files := QFileDialog.getOpenFileNames(self, "Collect answers", "", f"Answers (*{ANSWERS_SUFFIX})")[0]:
            self.collect([Path(file) for file in files])

    def _ask_for_third_reader(self) -> None:
        name, accepted = QInputDialog.getText(self, "Third reader", "Their name. They get the disputed cells, blind:")
        if accepted:
            self.adjudicate(name)

    def _ask_for_table(self) -> None:
        file = QFileDialog.getSaveFileName(self, "Save the disagreements", "disagreements.csv", "CSV (*.csv)")[0]
        with self.job.message.catching():
            if file and self.outcome is not None:
                write_disagreements(self.outcome, Path(file))
                self.job.message.say(f"Saved {file}")
