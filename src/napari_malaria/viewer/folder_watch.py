"""An open folder is watched, so that photographs are analysed as the camera saves them."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QHBoxLayout, QWidget

from napari_malaria.cases.archive import signed_records
from napari_malaria.cases.worklist.intake import Arrivals
from napari_malaria.errors import InputError
from napari_malaria.number_text import counted
from napari_malaria.viewer.live_count import LiveCount
from napari_malaria.viewer.widgets.controls import button, label
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import Job
from napari_malaria.viewer.widgets.keys import TYPED_IN

LOOK_EVERY_MS = 1000


class FolderWatch(QWidget):
    """Hidden until a photograph comes. `take_in` opens the folder afresh, and analyses it as `job`."""

    def __init__(self, dock: Dock, job: Job, take_in: Callable[[Path], object]) -> None:
        super().__init__()
        self._dock, self._session, self._job, self._take_in = dock, dock.session, job, take_in
        self._live_count = dock.session.shared(LiveCount)
        self._arrivals: Arrivals | None = None
        self._pending = False
        self._is_fresh = False  # the open slide has every photograph that has come
        self.status = label()
        self.status.setWordWrap(False)
        self.take = button("Take them in", "Analyse the new photographs, and count them with the rest", self._take)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in self.status, self.take:
            layout.addWidget(widget)
        self.timer = QTimer(self, interval=LOOK_EVERY_MS, timeout=self._look)
        dock.closed.connect(self.timer.stop)
        dock.follow(self._session.slide_changed, self._follow_slide)
        job.running_changed.connect(self._on_job)
        self._follow_slide()

    def wait_for(self, folder: Path) -> None:
        """One that has no photograph yet."""
        self._watch(folder)
        self._say(f"Waiting for the first photograph in {folder.name}")

    def _follow_slide(self) -> None:
        slide = self._session.slide
        folder = slide.path if slide and slide.is_folder else None
        if slide and self._arrivals and self._arrivals.folder == folder:  # opened afresh, with what has come
            self._arrivals.take(set(slide.names))
            self._is_fresh = True
            self._pending = bool(self.status.text()) and not (
                self._session.analysis and self._session.analysis.finished
            )
        else:
            self._watch(folder)
            self._say("")

    def _watch(self, folder: Path | None) -> None:
        self._arrivals, self._pending = Arrivals(folder) if folder else None, False
        self.timer.start() if folder else self.timer.stop()

    def _look(self) -> None:
        if self._arrivals is not None and self._arrivals.have_come():
            self._pending, self._is_fresh = True, False
        if self._pending and not self._job.running:
            if cause := self._cause_to_wait():
                self._say(cause, offer=True)
            else:
                self._take()

    def _cause_to_wait(self) -> str:
        """The gallery must not change under a reader's keys, nor a signed case take in the next patient's blood."""
        slide = self._session.slide
        with suppress(InputError, OSError):
            is_open = self._arrivals and slide and slide.path == self._arrivals.folder
            if is_open and any(not record.preliminary for record in signed_records(self._live_count.details.home)):
                return "New photographs, since this case was signed"
        is_reviewing = self._session.decided.any() and not self._dock.in_front
        is_busy = QApplication.activeModalWidget() or isinstance(QApplication.focusWidget(), TYPED_IN)
        return "New photographs have come" if is_reviewing or (is_busy and not self._dock.in_front) else ""

    def _take(self) -> None:
        if self._arrivals is not None:
            self._say("Analysing the new photographs…")
            self._take_in(self._arrivals.folder)
            self._pending = False
            self._show_count()

    def _on_job(self, running: bool) -> None:
        if running and self._is_fresh:  # the user's own Analyse has taken them in
            self._pending = False
        self._show_count()

    def _show_count(self) -> None:
        if self._job.running or self._pending or not self.status.text() or self._session.slide is None:
            return
        text = counted(len(self._session.slide.names), "field")
        with suppress(InputError, OSError):
            findings = self._live_count.findings
            if cells := findings.count.red_cells:
                enough = ": enough for a count" * (cells >= findings.cells_needed)
                text += f", {cells:,} of {findings.cells_needed:,} red cells{enough}"
            if findings.thick_count:
                text += f", {findings.thick_totals.white_cells:,} white cells of the 200 to 500 that a count needs"
        self._say(text)

    def _say(self, text: str, offer: bool = False) -> None:
        self.status.setText(text)
        self.status.setVisible(bool(text))
        self.take.setVisible(offer)
