"""Specimens that are entered and analysed in turn, while the reader does something else."""

from collections.abc import Iterable
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_malaria.cases.worklist.intake import analyse_waiting, enter
from napari_malaria.slides.address import Source, source_of
from napari_malaria.viewer.widgets.controls import Message, column_in
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import Job

MOST_FAILURES_SHOWN = 3


class AnalysisQueue(QWidget):
    """One that fails is named, and the rest go on. Cancel leaves the rest waiting."""

    advanced = Signal()

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._session = dock.session
        self._dropped: list[Path] = []
        self._waiting: list[Source] = []
        self._failures: list[str] = []
        self.job, self.message = Job(dock, of_slide=False), Message()
        self.job.cancel_button.clicked.connect(self._forget)
        self.job.running_changed.connect(self._go_on)
        dock.closed.connect(self._forget)
        column_in(self, self.job, self.message)

    def enter(self, paths: Iterable[Path]) -> None:
        self._dropped += paths
        self._begin()

    def analyse(self, sources: Iterable[str]) -> None:
        self._waiting = list(dict.fromkeys([*self._waiting, *map(source_of, sources)]))
        self._begin()

    def _begin(self) -> None:
        if not self.job.running:
            self._failures.clear()
            self._go_on(False)

    def _forget(self) -> None:
        self._dropped, self._waiting = [], []

    def _go_on(self, running: bool) -> None:
        if running:
            return
        self._failures += filter(None, [self.job.message.failure])
        self.job.message.clear()
        more = f"\nand {len(self._failures) - MOST_FAILURES_SHOWN} more" * (len(self._failures) > MOST_FAILURES_SHOWN)
        self.message.fail("\n".join(self._failures[:MOST_FAILURES_SHOWN]) + more)
        if self._dropped:
            paths, self._dropped = self._dropped, []
            self.job.start(lambda task: enter(paths, task), lambda made: self._entered(*made), title="Entering")
        elif self._waiting:
            source = self._waiting.pop(0)
            title = f"Analysing {source.name}" + f" ({len(self._waiting)} more)" * bool(self._waiting)
            self.job.start(lambda task: analyse_waiting(source, task), lambda _: self._analysed(source), title=title)
        self.advanced.emit()

    def _entered(self, paths: list[Path], failures: list[str]) -> None:
        self._waiting = list(dict.fromkeys([*self._waiting, *paths]))
        self._failures += failures

    def _analysed(self, source: Source) -> None:
        session = self._session
        if session.slide and session.slide.source == source and not (session.analysis and session.analysis.finished):
            session.analysis = session.stored_analysis()
