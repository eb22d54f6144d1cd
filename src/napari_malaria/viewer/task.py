"""One piece of long work on a thread of its own. It never touches Qt: all it has to say waits in a queue."""

import logging
import queue
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from napari_malaria.errors import InputError
from napari_malaria.progress import Cancelled


class Task(threading.Thread):
    """Also the work's `Progress`."""

    def __init__(self, work: Callable[["Task"], Any], on_done: Callable[[Any], object] | None) -> None:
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
        if not isinstance(thread, Task):
            self._others(message, *details, **keywords)
        elif str(message) not in thread.warnings:
            thread.warnings.append(str(message))
