"""Long work in the window: progress, time left, Cancel, and no result in the wrong place."""

import time
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QCoreApplication, QTimer, Signal
from qtpy.QtWidgets import QBoxLayout, QProgressBar, QWidget

from napari_malaria.viewer.dock import Dock
from napari_malaria.viewer.kit import Message, button, column_in, hint, row
from napari_malaria.viewer.task import Task

POLL_MS = 25
# Without a graphics card, any change of a widget redraws the whole window, at the expense of the work.
SHOW_EVERY_S = 0.5


def time_left(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds), 1)} s left"
    return f"{seconds / 60:.0f} min left" if seconds < 5400 else f"{seconds / 3600:.1f} h left"


class Job(QWidget):
    """Runs one task at a time. Only the newest task is listened to, so an older one's results go nowhere."""

    running_changed = Signal(bool)

    def __init__(self, dock: Dock, *, of_slide: bool = True, sideways: bool = False) -> None:
        super().__init__()
        self._task: Task | None = None
        self._title, self._started, self._shown = "", 0.0, 0.0
        self._timer = QTimer(self, interval=POLL_MS, timeout=self._poll)
        self.bar, self.status, self.message = QProgressBar(), hint(), Message()
        self.bar.setTextVisible(False)
        self.bar.setRange(0, 1000)
        self.cancel_button = button("Cancel", "Stop now, and keep what is finished", self.cancel)
        self._controls = row(self.bar, self.cancel_button)
        column = column_in(self)
        if sideways:
            column.setDirection(QBoxLayout.Direction.LeftToRight)
            self.status.setWordWrap(False)
        for widget in self._controls, self.status, self.message:
            column.addWidget(widget)
            widget.hide()

        threads: list[Task] = []
        self._threads = threads

        def end_threads() -> None:  # without `self`, which Qt may already have deleted
            for thread in threads:
                thread.cancelled = True
            while threads:
                threads.pop().join()

        dock.closed.connect(self.drop)
        for ending in dock.closed, self.destroyed, QCoreApplication.instance().aboutToQuit:
            ending.connect(end_threads)
        if of_slide:
            dock.follow(dock.session.slide_leaving, self.drop)

    @property
    def running(self) -> bool:
        return self._task is not None

    def start(
        self, work: Callable[[Task], Any], on_done: Callable[[Any], object] | None = None, *, title: str = "Working"
    ) -> None:
        if self._task is not None:
            self._task.cancelled = True
        task = Task(work, on_done)
        self._threads[:] = [*filter(Task.is_alive, self._threads), task]
        self._title, self._started = title, time.monotonic()
        self.message.clear()
        task.start()
        self._watch(task)

    def cancel(self) -> None:
        """Ask the work to stop. What it still returns is delivered."""
        if self._task is not None:
            self._task.cancelled = True
            self._show_progress(self._task)

    def drop(self) -> None:
        """Stop the work, and hear no more of it."""
        self.cancel()
        self.message.clear()
        self._watch(None)

    def _watch(self, task: Task | None) -> None:
        was_running, self._task = self.running, task
        if task is None:
            self._timer.stop()
        else:
            self._show_progress(task)
            self._timer.start()
        self._controls.setVisible(self.running)
        self.status.setVisible(self.running)
        if self.running != was_running:
            self.running_changed.emit(self.running)

    def _poll(self) -> None:
        task = self._task
        if task is None:
            return
        ended = not task.is_alive()
        try:
            for callback in task.take_posted():
                if self._task is task:
                    with self.message.catching():
                        callback()
        finally:
            if self._task is task and ended:
                self._finish(task)
            elif self._task is task and time.monotonic() > self._shown + SHOW_EVERY_S:
                self._show_progress(task)

    def _finish(self, task: Task) -> None:
        if task.error:
            self.message.fail(task.error)
        elif task.warnings and not self.message.text():
            self.message.warn("\n".join(task.warnings))
        self._watch(None)

    def _show_progress(self, task: Task) -> None:
        (done, total), seconds = task.steps, task.seconds_left
        self._shown = time.monotonic()
        self.bar.setValue(1000 * done // max(total, 1))
        self.cancel_button.setEnabled(not task.cancelled)
        if task.cancelled:
            text = "Stopping…"
        elif total:
            text = f"{self._title}: {done / total:.0%}" + (f", {time_left(seconds)}" if seconds else "")
        else:
            spent = int(self._shown - self._started)
            text = f"{self._title}…" + (f" {spent} s" if spent else "")
        self.status.setText(text)
