"""Long work in the window: progress, time left, Cancel, and no result in the wrong place."""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from napari.qt.threading import WorkerBase, WorkerBaseSignals
from qtpy.QtCore import QCoreApplication, QThreadPool, QTimer, Signal
from qtpy.QtWidgets import QBoxLayout, QProgressBar, QWidget

from napari_malaria.errors import InputError
from napari_malaria.progress import Cancelled
from napari_malaria.viewer.mesa import keep_triton_out
from napari_malaria.viewer.widgets.controls import Message, button, column_in, hint, row
from napari_malaria.viewer.widgets.dock import Dock

# Without a graphics card, any change of a widget redraws the whole window, at the expense of the work.
SHOW_EVERY_MS = 500

# Not Qt's global pool, where opening a slide would queue behind as few long jobs as there are cores.
THREADS = QThreadPool(maxThreadCount=64, stackSize=16 * 2**20)  # macOS's default stack is too small for NumPy
atexit.register(THREADS.waitForDone)


class JobSignals(WorkerBaseSignals):
    posted = Signal(object)


class JobThread(WorkerBase):
    """A job's work, on a thread. Also the work's `Progress`."""

    def __init__(self, work: Callable[[JobThread], Any], on_done: Callable[[Any], object] | None) -> None:
        super().__init__(SignalsClass=JobSignals)
        self._work, self._on_done = work, on_done
        self._first_step: tuple[float, int] | None = None
        self.steps = (0, 0)  # done, and in all
        self.cancelled = False
        self.ended = threading.Event()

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
        self.posted.emit(partial(callback, *arguments))

    @property
    def seconds_left(self) -> float | None:
        first, (done, total) = self._first_step, self.steps
        if first is None or done <= first[1] or (spent := time.monotonic() - first[0]) < 1:
            return None
        return spent * (total - done) / (done - first[1])

    def work(self) -> None:
        try:
            result = self._work(self)
            if self._on_done is not None:
                self.post(self._on_done, result)
        except Cancelled:
            self.cancelled = True
        finally:
            del self._work, self._on_done  # they hold a slide, which may be closed long before the next job
            self.ended.set()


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
        self._title, self._started, self._error = "", 0.0, ""
        self._warnings: list[str] = []
        self._timer = QTimer(self, interval=SHOW_EVERY_MS, timeout=self._show_progress)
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
                threads.pop().ended.wait()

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
        self._threads[:] = [*(thread for thread in self._threads if not thread.ended.is_set()), task]
        self._title, self._started, self._error, self._warnings = title, time.monotonic(), "", []
        self.message.clear()
        task.posted.connect(self._on_posted)
        task.warned.connect(self._on_warning)
        task.errored.connect(self._on_error)
        task.finished.connect(self._on_finished)
        keep_triton_out()
        THREADS.start(task)
        self._watch(task)

    def cancel(self) -> None:
        """Ask the work to stop. What it still returns is delivered."""
        if self._task is not None:
            self._task.cancelled = True
            self._show_progress()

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
            self._show_progress()
            self._timer.start()
        self._controls.setVisible(self.running)
        self.status.setVisible(self.running)
        if self.running != was_running:
            self.running_changed.emit(self.running)

    def _is_heard(self) -> bool:
        return self._task is not None and self.sender() is self._task.signals

    def _on_posted(self, callback: Callable[[], object]) -> None:
        if self._is_heard():
            with self.message.catching():
                callback()

    def _on_warning(self, details: tuple[Any, ...]) -> None:
        warning, category = details[:2]
        if self._is_heard() and issubclass(category, UserWarning | RuntimeWarning):  # the rest are for programmers
            self._warnings.append(str(warning))

    def _on_error(self, error: Exception) -> None:
        expected = isinstance(error, InputError | OSError)
        if not expected:
            logging.getLogger(__name__).error("A job failed", exc_info=error)
        if self._is_heard():
            fault = f"This stopped on a fault in the program ({type(error).__name__}: {error})."
            self._error = str(error) if expected else fault

    def _on_finished(self) -> None:
        if not self._is_heard():
            return
        if self._error:
            self.message.fail(self._error)
        elif self._warnings and not self.message.text():
            self.message.warn("\n".join(dict.fromkeys(self._warnings)))
        self._watch(None)

    def _show_progress(self) -> None:
        if (task := self._task) is None:
            return
        (done, total), seconds = task.steps, task.seconds_left
        self.bar.setValue(1000 * done // max(total, 1))
        self.cancel_button.setEnabled(not task.cancelled)
        if task.cancelled:
            text = "Stopping…"
        elif total:
            text = f"{self._title}: {done / total:.0%}" + (f", {time_left(seconds)}" if seconds else "")
        else:
            spent = int(time.monotonic() - self._started)
            text = f"{self._title}…" + (f" {spent} s" if spent else "")
        self.status.setText(text)
