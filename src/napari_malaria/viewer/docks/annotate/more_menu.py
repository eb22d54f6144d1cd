"""The dock's menu: import and export, classes from other programs, recent slides, history and the reader's name."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Qt
from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QListWidget,
    QMessageBox,
    QScrollArea,
    QWidget,
)

from napari_malaria.cells import Label
from napari_malaria.review.decisions import Review
from napari_malaria.review.exchange.annotations import Turn
from napari_malaria.review.exchange.exporting import export_items
from napari_malaria.review.exchange.formats import IMPORTED, WRITERS
from napari_malaria.review.exchange.frames import FrameInDoubt
from napari_malaria.review.exchange.importing import Imported, map_classes, read_marks, take_in, unmapped_classes
from napari_malaria.review.marks import Purpose
from napari_malaria.viewer.docks.annotate.slide_cells import local_time
from napari_malaria.viewer.docks.annotate.slide_gallery import SlideGallery
from napari_malaria.viewer.docks.annotate.tools import menu_button
from napari_malaria.viewer.review_state import ask_reader
from napari_malaria.viewer.widgets.controls import column_in, label, literal
from napari_malaria.viewer.widgets.jobs import Job, JobThread
from napari_malaria.viewer.widgets.opening import add_recent_menu, open_soon

MOST_CLASSES_ASKED = 200
MOST_STEPS_SHOWN = 5000
EXPORTS = {"Table (*.csv)": ".csv", "QuPath (*.geojson)": ".geojson", "COCO (*.json)": ".json"}


class HistoryDialog(QDialog):
    def __init__(self, review: Review, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="History, latest first")
        steps = QListWidget(toolTip="Each of your steps on this slide")
        for step in review.store.history[::-1][:MOST_STEPS_SHOWN]:
            action = step.action if step.kind == "do" else f"{step.kind.capitalize()}: {step.action}"
            place = f"  at {step.marks[0].x:.0f}, {step.marks[0].y:.0f}" if len(step.marks) == 1 else ""
            steps.addItem(f"{local_time(step.time)}   {step.reader}   {action}{place}")
        column_in(self, steps, margin=8)
        self.resize(520, 420)
        self.finished.connect(self.deleteLater)


class ClassDialog(QDialog):
    def __init__(self, review: Review, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="What do these classes mean?")
        self.choices: dict[tuple[str, bool], QComboBox] = {}
        rows, area = QWidget(), QScrollArea(widgetResizable=True)
        form = QFormLayout(rows)
        for (name, of_regions), count in unmapped_classes(review).most_common(MOST_CLASSES_ASKED):
            choice = self.choices[name, of_regions] = QComboBox(toolTip="Our class for these")
            choice.addItems(["Keep as it is", *(meaning.caption for meaning in _meanings(of_regions))])
            form.addRow(label(f"{name[:60]} ({count:,} {'regions' if of_regions else 'cells'})"), choice)
        area.setWidget(rows)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        column_in(self, label("A cell whose class is kept as it is counts as unsure."), area, buttons, margin=10)
        self.finished.connect(self.deleteLater)

    @property
    def meanings(self) -> dict[str, Label | Purpose]:
        chosen = {key: choice.currentIndex() for key, choice in self.choices.items()}
        return {name: _meanings(of_regions)[index - 1] for (name, of_regions), index in chosen.items() if index}


def _meanings(of_regions: bool) -> list[Label | Purpose]:
    return [Purpose.COUNT, Purpose.LEAVE_OUT] if of_regions else list(Label)


class MoreMenu(QObject):
    def __init__(self, gallery: SlideGallery, job: Job) -> None:
        super().__init__(gallery)
        self._gallery, self._job, self._session = gallery, job, gallery.session
        self.button, menu = menu_button("More", "Import and export, history, reader, flags, ruler and light", gallery)
        self.menu = menu
        self._import = menu.addAction("Import marks…", self._choose_import)
        self._export = menu.addAction("Export marks…", self._choose_export)
        self._map = menu.addAction("Map imported classes…", self.ask_for_classes)
        self._history = menu.addAction("History…", self._show_history)
        self._reader = menu.addAction("", self._change_reader)
        menu.addSeparator()
        self.recent = add_recent_menu(menu, partial(open_soon, self._session, job))
        menu.aboutToShow.connect(self._update_menu)
        job.running_changed.connect(self._on_job)

    def import_file(self, path: Path, frame: Turn | None = None) -> None:
        """Into a reading of the job's own, which then takes the place of the one on show."""
        gallery, image, analysis = self._gallery, self._session.image, self._session.analysis
        if not gallery.attempt(gallery.signed):
            return
        slide, reader = gallery.signed().slide, gallery.signed().store.reader

        def work(task: JobThread) -> tuple[Review, Imported, bool] | FrameInDoubt:
            try:
                incoming = read_marks(path, slide, image, task, frame=frame, reader=reader)
            except FrameInDoubt as doubt:
                return doubt
            review = Review(slide, reader, analysis)
            task(0, 0)  # the last moment to cancel
            return review, take_in(review, incoming), any(item.unmapped for item in incoming.items)

        def show(result: tuple[Review, Imported, bool] | FrameInDoubt) -> None:
            self._ask_for_frame(path, result) if isinstance(result, FrameInDoubt) else self._show_import(*result)

        self._job.start(work, show, title="Importing")
        gallery.state.importing = True

    def _show_import(self, review: Review, imported: Imported, unmapped: bool) -> None:
        self._gallery.state.take_up(review)
        self._gallery.message.say(" ".join([str(imported), *imported.warnings]), "warn" if imported.warnings else "say")
        if unmapped:
            self.ask_for_classes()

    def _ask_for_frame(self, path: Path, doubt: FrameInDoubt) -> None:
        text = f"{path.name} was not imported: {doubt.cause}\n\nMarks on the wrong cells would change the count."
        self.frame_question = box = QMessageBox(QMessageBox.Icon.Warning, "Import marks", text, parent=self._gallery)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
        choices = {"Drawn as shown here": Turn.STORED, "Drawn turned upright": Turn.UPRIGHT}
        for caption, frame in (choices if doubt.is_turned else {"Import all the same": Turn.STORED}).items():
            choice = box.addButton(caption, QMessageBox.ButtonRole.DestructiveRole)
            choice.clicked.connect(lambda _=False, frame=frame: self.import_file(path, frame))
        box.open()

    def _on_job(self, running: bool) -> None:
        self.button.setEnabled(not running)
        self._gallery.state.importing &= running

    def export_file(self, path: Path) -> None:
        """QuPath opens one picture at a time, so of a folder it gets the field on show."""
        if (review := self._gallery.state.review) is not None:
            image = self._session.image if path.suffix.lower() == ".geojson" else None
            export = partial(export_items, path, review.slide, review.store.items, review.merged.diameter, image)
            self._job.start(lambda task: export(), self._gallery.message.say, title="Exporting")

    def ask_for_classes(self) -> None:
        if (review := self._gallery.state.review) is not None and unmapped_classes(review):
            self.class_dialog = dialog = ClassDialog(review, self._gallery)
            dialog.accepted.connect(lambda: self._gallery.attempt(lambda: map_classes(review, dialog.meanings)))
            dialog.open()

    def _update_menu(self) -> None:
        state = self._gallery.state
        review = state.review
        self._import.setEnabled(review is not None)
        self._export.setEnabled(bool(review and review.store.items))
        self._map.setEnabled(bool(review and unmapped_classes(review)))
        self._history.setEnabled(bool(review and review.store.history))
        self._reader.setText(literal(f"Reader: {state.reader or 'not named yet'}…"))

    def _start_in(self) -> Path:
        slide = self._session.slide
        return slide.path if slide and slide.path else Path.home() / "slide"

    def _choose_import(self) -> None:
        kinds = f"Marks ({' '.join('*' + suffix for suffix in IMPORTED)})"
        if name := QFileDialog.getOpenFileName(self._gallery, "Import marks", str(self._start_in().parent), kinds)[0]:
            self.import_file(Path(name))

    def _choose_export(self) -> None:
        start = self._start_in()
        dialog = QFileDialog(self._gallery, "Export marks", str(start.parent / f"{start.stem.replace('.', '-')}-marks"))
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setNameFilters(list(EXPORTS))
        # The dialog adds the suffix itself, so that its warning against overwriting is about the right file.
        dialog.setDefaultSuffix(next(iter(WRITERS)))
        dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(EXPORTS[kind]))
        if dialog.exec():
            self.export_file(Path(dialog.selectedFiles()[0]))

    def _change_reader(self) -> None:
        if name := ask_reader(self._gallery, again=True):
            self._gallery.state.set_reader(name)

    def _show_history(self) -> None:
        if (review := self._gallery.state.review) is not None:
            HistoryDialog(review, self._gallery).open()
