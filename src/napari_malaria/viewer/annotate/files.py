"""The dock's menu: import and export, classes from other programs, recent slides, history and the reader's name."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject
from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QListWidget,
    QScrollArea,
    QWidget,
)

from napari_malaria.cells import Label
from napari_malaria.review.exchange.exporting import export_items
from napari_malaria.review.exchange.formats import IMPORTED, WRITERS
from napari_malaria.review.exchange.importing import Incoming, map_classes, read_marks, take_in, unmapped_classes
from napari_malaria.review.marks import Purpose
from napari_malaria.review.preferences import Preferences
from napari_malaria.viewer.annotate.identity import ask_reader
from napari_malaria.viewer.annotate.slide_deck import local_time
from napari_malaria.viewer.annotate.slide_desk import SlideDesk
from napari_malaria.viewer.annotate.tools import menu_button
from napari_malaria.viewer.jobs import Job
from napari_malaria.viewer.kit import column_in, label

if TYPE_CHECKING:
    from napari_malaria.review.reading import Reading

EXPORTS = {"Table (*.csv)": ".csv", "QuPath (*.geojson)": ".geojson", "COCO (*.json)": ".json"}
MOST_CLASSES_ASKED = 200
MOST_STEPS_SHOWN = 5000


def recent_slides() -> list[Path]:
    return [Path(path) for path in Preferences.load().recent]


class Files(QObject):
    def __init__(self, desk: SlideDesk, job: Job) -> None:
        super().__init__(desk)
        self._desk, self._job, self._session = desk, job, desk.session
        self.button, self.menu = menu_button("More", "Import and export marks, recent slides, history, reader", desk)
        self.menu.aboutToShow.connect(self._fill)

    def import_file(self, path: Path) -> None:
        desk, slide, image = self._desk, self._session.slide, self._session.image

        def finish(incoming: Incoming) -> None:
            imported = take_in(desk.signed(), incoming)
            desk.message.say(" ".join([str(imported), *imported.warnings]), "warn" if imported.warnings else "say")
            if any(item.unmapped for item in incoming.items):
                self.ask_for_classes()

        if slide is not None:
            self._job.start(lambda task: read_marks(path, slide, image, task), finish, title="Importing")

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

    def _fill(self) -> None:
        menu, workspace = self.menu, self._desk.workspace
        reading = workspace.reading
        menu.clear()
        menu.addAction("Import marks…", self._choose_import).setEnabled(reading is not None)
        menu.addAction("Export marks…", self._choose_export).setEnabled(bool(reading and reading.store.items))
        menu.addAction("Map imported classes…", self.ask_for_classes).setEnabled(
            bool(reading and unmapped_classes(reading))
        )
        menu.addAction("History…", self._show_history).setEnabled(bool(reading and reading.store.history))
        menu.addAction(f"Reader: {workspace.reader or 'not named yet'}…".replace("&", "&&"), self._change_reader)
        menu.addSeparator()
        menu.addAction("Recent slides").setEnabled(False)
        for path in recent_slides():
            menu.addAction(f"   {path.name}  ({path.parent.name})".replace("&", "&&"), partial(self._open, path))

    def _open(self, path: Path) -> None:
        with self._desk.message.catching():
            self._session.open(path)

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
        if (reading := self._desk.workspace.reading) is None:
            return
        dialog, steps = QDialog(self._desk, windowTitle="History, latest first"), QListWidget()
        for step in reading.store.history[::-1][:MOST_STEPS_SHOWN]:
            action = step.action if step.kind == "do" else f"{step.kind.capitalize()}: {step.action}"
            place = f"  at {step.marks[0].x:.0f}, {step.marks[0].y:.0f}" if len(step.marks) == 1 else ""
            steps.addItem(f"{local_time(step.time)}   {step.reader}   {action}{place}")
        column_in(dialog, margin=8).addWidget(steps)
        dialog.resize(520, 420)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()


class ClassDialog(QDialog):
    def __init__(self, reading: "Reading", parent: QWidget) -> None:
        super().__init__(parent, windowTitle="What do these classes mean?")
        self.choices: dict[tuple[str, bool], QComboBox] = {}
        rows, area = QWidget(), QScrollArea(widgetResizable=True)
        form = QFormLayout(rows)
        for (name, of_regions), count in unmapped_classes(reading).most_common(MOST_CLASSES_ASKED):
            choice = self.choices[name, of_regions] = QComboBox(toolTip="Our class for these")
            choice.addItems(["Keep as it is", *(meaning.caption for meaning in _meanings(of_regions))])
            form.addRow(label(f"{name[:60]} ({count:,} {'regions' if of_regions else 'cells'})"), choice)
        area.setWidget(rows)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        column = column_in(self, margin=10)
        for widget in label("A cell whose class is kept as it is counts as unsure."), area, buttons:
            column.addWidget(widget)
        self.finished.connect(self.deleteLater)

    @property
    def meanings(self) -> dict[str, Label | Purpose]:
        chosen = {key: choice.currentIndex() for key, choice in self.choices.items()}
        return {name: _meanings(of_regions)[index - 1] for (name, of_regions), index in chosen.items() if index}


def _meanings(of_regions: bool) -> list[Label | Purpose]:
    return [Purpose.COUNT, Purpose.LEAVE_OUT] if of_regions else list(Label)
