"""The Cases dock."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QComboBox, QFileDialog, QLineEdit, QMenu, QShortcut

from napari_malaria.cases.record import Record
from napari_malaria.cases.report.signing import signed_report
from napari_malaria.cases.worklist.history import change_since_the_first, course_of, draw_curve, results_of
from napari_malaria.cases.worklist.index import Worklist
from napari_malaria.cases.worklist.row import CaseRow, CaseState, search
from napari_malaria.errors import InputError
from napari_malaria.number_text import counted
from napari_malaria.slides import Slide, open_slide
from napari_malaria.slides.identity import InDoubt
from napari_malaria.slides.work_folder import work_folder
from napari_malaria.viewer.docks.report.case_menu import add_film
from napari_malaria.viewer.docks.report.preview import ReportPreview
from napari_malaria.viewer.docks.worklist.analysis_queue import AnalysisQueue
from napari_malaria.viewer.docks.worklist.case_list import CaseList, is_blind_to
from napari_malaria.viewer.live_count import LiveCount
from napari_malaria.viewer.napari_internals import main_window_of
from napari_malaria.viewer.review_state import ask_reader
from napari_malaria.viewer.widgets.controls import Message, button, hint, literal, row
from napari_malaria.viewer.widgets.dock import Dock, bring_up
from napari_malaria.viewer.widgets.jobs import Job, JobThread
from napari_malaria.viewer.widgets.opening import ready_to_show

REFRESH_MS = 5000
EMPTY = "No cases yet"
NOT_AT_HAND = "This case's folder is not at hand. Drop the folder that holds it on the window, or press Add."
BEGINS_IN = {CaseState.WAITING: "Analyse", CaseState.SIGNED: "Report"}


class CasesDock(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, scrolls=False, needs_slide=False)
        self.live_count = self.session.shared(LiveCount)
        self.rows: list[CaseRow] = []
        self._worklist: Worklist | None = None
        self._is_stale = False
        self._order: list[str] = []  # as it was when a case was opened: signing and typing move a row
        self._curve_of: object = None
        self.plot: Any = None
        self.search = QLineEdit(placeholderText="Search (Ctrl+F)", clearButtonEnabled=True)
        self.search.setToolTip("By patient, name, specimen, date, reader, species or comment")
        self.states = QComboBox(toolTip="Show only the cases in this state")
        self.states.addItems(["All cases", *(state.capitalize() for state in CaseState)])
        self.list, self.queue, self.note, self.change, self.count = (
            CaseList(),
            AnalysisQueue(self),
            Message(),
            hint(),
            hint(),
        )
        self.reading, self.job = Job(self, of_slide=False), Job(self, of_slide=False)
        self.preview = ReportPreview(self)
        self.open = button(
            "Open", "Open the picked case (Enter). F8 and F7 open the next and the last", self._open_picked, True
        )
        self.report = button("Report…", "The picked case's latest signed report, to print or save", self.show_report)
        self.analyse = button("", "Analyse them in turn, while you go on", self._analyse_waiting)
        self.reader = button("", "Let another reader sit down", self._change_reader)
        self._soon = QTimer(self, singleShot=True, interval=300, timeout=self.refresh)
        self._often = QTimer(self, interval=REFRESH_MS, timeout=self._follow_case)
        self._lay_out()
        self._connect()
        self._filter()
        self._soon.start()
        self._often.start()

    def _lay_out(self) -> None:
        add = button(
            "Add…", "A folder of specimens, or one that a colleague shares. Or drop them here", self._ask_to_add
        )
        for made in add, self.report:
            made.setStyleSheet("QPushButton { padding: 8px }")
        self.states.setFixedWidth(round(1.9 * self.fontMetrics().horizontalAdvance("All cases")) + 20)
        self.states.view().setMinimumWidth(190)
        self.reading.setParent(self)
        self.reading.hide()
        self.column.addWidget(row(self.search, self.states, stretching=self.search))
        self.column.addWidget(self.list, 1)
        for widget in (
            self.note,
            self.change,
            self.queue,
            self.job,
            row(self.count, self.analyse, self.reader, stretching=self.count),
        ):
            self.column.addWidget(widget)
        self.column.addWidget(row(self.open, self.report, add, stretching=self.open))
        self.setAcceptDrops(True)

    def _connect(self) -> None:
        self.search.textChanged.connect(self._narrow)
        self.search.returnPressed.connect(self._open_picked)
        self.states.currentIndexChanged.connect(self._narrow)
        self.list.activated.connect(self._open_picked)
        self.list.selectionModel().selectionChanged.connect(self._show_picked)
        self.list.customContextMenuRequested.connect(self._offer)
        self.queue.advanced.connect(self.refresh)
        self.reading.running_changed.connect(self._catch_up)
        self.front_changed.connect(lambda _: self._follow_case())
        self.follow(self.live_count.case_changed, self._follow_case)
        self.follow(self.session.slide_changed, self._follow_slide)
        for timer in self._soon, self._often:
            self.closed.connect(timer.stop)
        # On the window, since a dock behind another tab hears no keys.
        for key, act in ("Ctrl+F", self.find), ("F8", lambda: self.step(1)), ("F7", lambda: self.step(-1)):
            shortcut = QShortcut(QKeySequence(key), main_window_of(self.session.viewer), activated=act)
            self.closed.connect(lambda shortcut=shortcut: (shortcut.setEnabled(False), shortcut.deleteLater()))

    def refresh(self) -> None:
        self._is_stale = self.reading.running
        if not self._is_stale:
            self.reading.start(self._read, self._show_rows)

    def find(self) -> None:
        bring_up(self.session.viewer, "Cases")
        self.search.setFocus()
        self.search.selectAll()

    def step(self, by: int) -> None:
        """After the last comes the first."""
        listed, here = {row.key: row for row in self.list.cases.rows if row.source}, self.list.cases.open_folder
        self._order = list(dict.fromkeys([*self._order, *listed]))
        order = self._order[::by]
        at = order.index(here) if here in order else -1
        if row := next((listed[key] for key in order[at + 1 :] + order[: max(at, 0)] if key in listed), None):
            self.open_case(row)
        else:
            bring_up(self.session.viewer, "Cases")
            self.job.message.say("The list has no other case.")

    def open_case(self, row: CaseRow) -> None:
        def show(slide: Slide) -> None:
            self.session.open(slide)
            dock = bring_up(
                self.session.viewer, BEGINS_IN.get(row.state, "Annotate" if self.session.analysis else "Analyse")
            )
            if hasattr(dock, "gallery"):
                dock.gallery.begin()

        self.list.pick(row.key)
        self.job.start(lambda task: ready_to_show(_slide_of(row), task), show, title=f"Opening {row.slide}")

    def show_report(self) -> None:
        if (row := self.list.picked) and row.folder:
            self.preview.show_soon(self.job, lambda _progress: signed_report(Path(row.folder)))
        else:
            self.job.message.warn(NOT_AT_HAND)

    def dragEnterEvent(self, event: Any) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: Any) -> None:
        self.queue.enter(Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile())

    def _read(self, task: JobThread) -> list[CaseRow]:
        if self._worklist is None:
            self._worklist = Worklist()
            task.post(self._show_rows, self._worklist.rows)  # as they were, while the folders are looked at
        return self._worklist.refresh(task)

    def _catch_up(self, reading: bool) -> None:
        if self._is_stale and not reading:
            self.refresh()

    def _follow_case(self) -> None:
        if self.in_front:  # behind another tab, every key would pay for a list that nobody sees
            self._soon.start()

    def _show_rows(self, rows: list[CaseRow]) -> None:
        self.rows = rows
        self._filter()

    def _narrow(self) -> None:
        self._filter()
        self._order = [row.key for row in self.list.cases.rows]
        self.list.scrollTo(self.list.currentIndex())

    def _filter(self) -> None:
        found = search(self.rows, self.search.text(), [None, *CaseState][self.states.currentIndex()])
        self.list.cases.reader = reader = self.live_count.state.reader
        self.list.cases.results_hidden = self.session.calls_hidden
        self.list.show_rows(found)
        if found and self.search.text() and self.list.picked is None:
            self.list.pick(found[0].key)
        part = f"{len(found):,} of " * (len(found) < len(self.rows))
        self.count.setText(part + counted(len(self.rows), "case") if self.rows else EMPTY)
        waiting = len(search(self.rows, state=CaseState.WAITING))
        self.analyse.setText(f"Analyse {waiting:,} waiting")
        self.analyse.setVisible(waiting > 0 and not self.queue.job.running)
        self.reader.setText(
            literal(
                f"Reader: {self.fontMetrics().elidedText(reader or 'not named', Qt.TextElideMode.ElideRight, 110)}…"
            )
        )
        self._show_picked()

    def _show_picked(self) -> None:
        row = self.list.picked
        self.open.setEnabled(row is not None)
        self.report.setEnabled(bool(row and row.reports))
        self.note.warn(row.note if row else "")
        theirs = [
            other for other in self.rows if row and row.patient and other.patient.casefold() == row.patient.casefold()
        ]
        theirs = [
            other for other in theirs if not (self.session.calls_hidden or is_blind_to(other, self.list.cases.reader))
        ]
        if theirs != self._curve_of:
            self._curve_of = theirs
            self._draw(course_of(results_of(theirs[0].patient, theirs)) if len(theirs) > 1 else [])

    def _draw(self, course: list[Record]) -> None:
        self.change.setText(f"{course[-1].specimen.patient}: {change_since_the_first(course)}" if course else "")
        self.change.setVisible(bool(course))
        if course and self.plot is None:
            from napari_malaria.viewer.widgets.plot import Plot  # Matplotlib is slow to import

            self.plot = Plot("This patient's signed counts, with their 95% intervals", 140)
            self.column.insertWidget(self.column.indexOf(self.change), self.plot)
        if course:
            self.plot.begin("Days since the first", "Per µL")
            draw_curve(self.plot.axes, course)
            self.plot.finish()
        elif self.plot is not None:
            self.plot.hide()

    def _follow_slide(self) -> None:
        self.list.cases.open_folder = ""
        with suppress(InputError, OSError):
            if self.session.slide is not None:
                self.list.cases.open_folder = str(work_folder(self.live_count.details.home))
                self.list.pick(self.list.cases.open_folder)
        if self.list.cases.open_folder not in self._order:
            self._order = [row.key for row in self.list.cases.rows]
        self._soon.start()

    def _open_picked(self) -> None:
        if row := self.list.picked:
            self._order = [each.key for each in self.list.cases.rows]
            self.open_case(row)

    def _offer(self, at: QPoint) -> None:
        row, slide = self.list.picked, self.session.slide
        if row and row.source and slide and row.folder != self.list.cases.open_folder:
            menu = QMenu(self)
            menu.addAction(literal(f"Add as a film of the open case, {slide.name}"), lambda: self.join(row))
            menu.aboutToHide.connect(menu.deleteLater)
            menu.popup(self.list.viewport().mapToGlobal(at))

    def join(self, row: CaseRow) -> None:
        with self.job.message.catching():
            add_film(self.live_count, self.job, row.source)

    def _analyse_waiting(self) -> None:
        self.queue.analyse(row.source for row in search(self.rows, state=CaseState.WAITING) if row.source)

    def _ask_to_add(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Add a specimen's folder, or a folder of specimens"):
            self.queue.enter([Path(folder)])

    def _change_reader(self) -> None:
        if name := ask_reader(self, again=True):
            self.live_count.state.set_reader(name)
            self._filter()


def _slide_of(row: CaseRow) -> Slide:
    """Never another specimen that has since taken this one's place."""
    if not row.source:
        raise InputError(NOT_AT_HAND)
    slide = open_slide(row.source)
    with suppress(InDoubt):  # the window asks
        if work_folder(slide) != Path(row.folder) and work_folder(slide).name != Path(row.folder).name:
            raise InputError(f"{row.source} now holds another specimen. This case's reports can still be opened.")
    return slide
