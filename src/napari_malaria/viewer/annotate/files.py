"""The dock's menu: import and export, classes from other programs, recent slides, history and the reader's name."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFileDialog

from napari_malaria.review.exchange.exporting import export_items
from napari_malaria.review.exchange.formats import IMPORTED, WRITERS
from napari_malaria.review.exchange.importing import Imported, map_classes, read_marks, take_in, unmapped_classes
from napari_malaria.review.reading import Reading
from napari_malaria.viewer.annotate.dialogs import ClassDialog, HistoryDialog
from napari_malaria.viewer.annotate.identity import ask_reader
from napari_malaria.viewer.annotate.slide_desk import SlideDesk
from napari_malaria.viewer.annotate.tools import menu_button
from napari_malaria.viewer.jobs import Job
from napari_malaria.viewer.kit import literal
from napari_malaria.viewer.opening import open_soon
from napari_malaria.viewer.recent import add_recent_menu
from napari_malaria.viewer.task import Task

EXPORTS = {"Table (*.csv)": ".csv", "QuPath (*.geojson)": ".geojson", "COCO (*.json)": ".json"}


class Files(QObject):
    def __init__(self, desk: SlideDesk, job: Job) -> None:
        super().__init__(desk)
        self._desk, self._job, self._session = desk, job, desk.session
        self.button, menu = menu_button("More", "Import and export marks, recent slides, history, reader", desk)
        self._import = menu.addAction("Import marks…", self._choose_import)
        self._export = menu.addAction("Export marks…", self._choose_export)
        self._map = menu.addAction("Map imported classes…", self.ask_for_classes)
        self._history = menu.addAction("History…", self._show_history)
        self._reader = menu.addAction("", self._change_reader)
        menu.addSeparator()
        self.recent = add_recent_menu(menu, partial(open_soon, self._session, job))
        menu.aboutToShow.connect(self._update_menu)
        job.running_changed.connect(self._on_job)

    def import_file(self, path: Path) -> None:
        """Into a reading of the job's own, which then takes the place of the one on show."""
        desk, image, analysis = self._desk, self._session.image, self._session.analysis
        if not desk.attempt(desk.signed):
            return
        slide, reader = desk.signed().slide, desk.signed().store.reader

        def work(task: Task) -> tuple[Reading, Imported, bool]:
            incoming = read_marks(path, slide, image, task)
            reading = Reading(slide, reader, analysis)
            task(0, 0)  # the last moment to cancel
            return reading, take_in(reading, incoming), any(item.unmapped for item in incoming.items)

        self._job.start(work, lambda result: self._show_import(*result), title="Importing")
        desk.workspace.importing = True

    def _show_import(self, reading: Reading, imported: Imported, unmapped: bool) -> None:
        self._desk.workspace.take_up(reading)
        self._desk.message.say(" ".join([str(imported), *imported.warnings]), "warn" if imported.warnings else "say")
        if unmapped:
            self.ask_for_classes()

    def _on_job(self, running: bool) -> None:
        self.button.setEnabled(not running)
        self._desk.workspace.importing &= running

    def export_file(self, path: Path) -> None:
        """QuPath opens one picture at a time, so of a folder it gets the field on show."""
        if (reading := self._desk.workspace.reading) is not None:
            image = self._session.image if path.suffix.lower() == ".geojson" else None
            export = partial(export_items, path, reading.slide, reading.store.items, reading.merged.diameter, image)
            self._job.start(lambda task: export(), self._desk.message.say, title="Exporting")

    def ask_for_classes(self) -> None:
        if (reading := self._desk.workspace.reading) is not None and unmapped_classes(reading):
            self.class_dialog = dialog = ClassDialog(reading, self._desk)
            dialog.accepted.connect(lambda: self._desk.attempt(lambda: map_classes(reading, dialog.meanings)))
            dialog.open()

    def _update_menu(self) -> None:
        workspace = self._desk.workspace
        reading = workspace.reading
        self._import.setEnabled(reading is not None)
        self._export.setEnabled(bool(reading and reading.store.items))
        self._map.setEnabled(bool(reading and unmapped_classes(reading)))
        self._history.setEnabled(bool(reading and reading.store.history))
        self._reader.setText(literal(f"Reader: {workspace.reader or 'not named yet'}…"))

    def _start_in(self) -> Path:
        slide = self._session.slide
        return slide.path if slide and slide.path else Path.home() / "slide"

    def _choose_import(self) -> None:
        kinds = f"Marks ({' '.join('*' + suffix for suffix in IMPORTED)})"
        if name := QFileDialog.getOpenFileName(self._desk, "Import marks", str(self._start_in().parent), kinds)[0]:
            self.import_file(Path(name))

    def _choose_export(self) -> None:
        start = self._start_in()
        dialog = QFileDialog(self._desk, "Export marks", str(start.parent / f"{start.stem.replace('.', '-')}-marks"))
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setNameFilters(list(EXPORTS))
        # The dialog adds the suffix itself, so that its warning against overwriting is about the right file.
        dialog.setDefaultSuffix(next(iter(WRITERS)))
        dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(EXPORTS[kind]))
        if dialog.exec():
            self.export_file(Path(dialog.selectedFiles()[0]))

    def _change_reader(self) -> None:
        if name := ask_reader(self._desk, again=True):
            self._desk.workspace.set_reader(name)

    def _show_history(self) -> None:
        if (reading := self._desk.workspace.reading) is not None:
            HistoryDialog(reading, self._desk).open()
