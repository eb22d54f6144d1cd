"""Long work in the window: progress, time left, Cancel, and no result in the wrong place."""

import logging
import queue
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QCoreApplication, QTimer, Signal
from qtpy.QtWidgets import QBoxLayout, QProgressBar, QWidget

from napari_malaria.errors import InputError
from napari_malaria.progress import Cancelled
from napari_malaria.viewer.widgets.controls import Message, button, column_in, hint, row
from napari_malaria.viewer.widgets.dock import Dock

POLL_MS = 25
# Without a graphics card, any change of a widget redraws the whole window, at the expense of the work.
SHOW_EVERY_S = 0.5


class JobThread(threading.Thread):
    """Also the work's `Progress`."""

    def __init__(self, work: Callable[["JobThread"], Any], on_done: Callable[[Any], object] | None) -> None:
        super().__init__(name="napari-malaria job")
        self._work, self._on_done = work, on_done
        self._posted: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._first_step: tuple[float, int] | None = None
        self.steps = (0, 0)  # done, and in all
        self.cancelled = False
        self.warnings: list[str] = []
        self.error = ""

    def __call__(self, done: int, total: int) -> None:
        # Timed from the first step done here, so that neither setting up nor resuming skews the time left.
        if total != self.steps[1] or done < self.steps[0]:
            self._first_step = None
        if self._first_step is None and done:
            self._first_step = time.monotonic(), done
        self.steps = done, total
        if self.cancelled:
            raise Cancelled

    def post(self, callback: Callable[..., object], *arguments: Any) -> None:
        """Have the window's thread call this, unless the job has been dropped by then."""
        self._posted.put(partial(callback, *arguments))

    def take_posted(self) -> list[Callable[[], object]]:
        return [self._posted.get() for _ in range(self._posted.qsize())]

    @property
    def seconds_left(self) -> float | None:
        first, (done, total) = self._first_step, self.steps
        if first is None or done <= first[1] or (spent := time.monotonic() - first[0]) < 1:
            return None
        return spent * (total - done) / (done - first[1])

    def start(self) -> None:
        if not isinstance(warnings.showwarning, WarningRouter):
            warnings.showwarning = WarningRouter(warnings.showwarning)
        super().start()

    def run(self) -> None:
        try:
            result = self._work(self)
            if self._on_done is not None:
                self.post(self._on_done, result)
        except Cancelled:
            self.cancelled = True
        except (InputError, OSError) as error:
            self.error = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("A job failed")
            self.error = f"This stopped on a fault in the program ({type(error).__name__}: {error})."


class WarningRouter:
    """Gives a task its own warnings, and passes on all others. `catch_warnings` can't: it ignores threads."""

    def __init__(self, others: Callable[..., None]) -> None:
        self._others = others

    def __call__(self, message: Warning | str, *details: Any, **keywords: Any) -> None:
        thread = threading.current_thread()
        if not isinstance(thread, JobThread):
            self._others(message, *details, **keywords)
        elif str(message) not in thread.warnings:
            thread.warnings.append(str(message))


def time_left(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds), 1)} s left"
    return f"{seconds / 60:.0f} min left" if seconds < 5400 else f"{seconds / 3600:.1f} h left"


class Job(QWidget):
    """Runs one task at a time. Only the newest task is listened to, so an older one's results go nowhere."""

    running_changed = Signal(bool)

    def __init__(self, dock: Dock, *, of_slide: bool = True, sideways: bool = False) -> None:
        super().__init__()
        self._task: JobThread | None = None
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

        threads: list[JobThread] = []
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
        self,
        work: Callable[[JobThread], Any],
        on_done: Callable[[Any], object] | None = None,
        *,
        title: str = "Working",
    ) -> None:
        if self._task is not None:
            self._task.cancelled = True
        task = JobThread(work, on_done)
        self._threads[:] = [*filter(JobThread.is_alive, self._threads), task]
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

    def _watch(self, task: JobThread | None) -> None:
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

    def _finish(self, task: JobThread) -> None:
        if task.error:
            self.message.fail(task.error)
        elif task.warnings and not self.message.text():
            self.message.warn("\n".join(task.warnings))
        self._watch(None)

    def _show_progress(self, task: JobThread) -> None:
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
