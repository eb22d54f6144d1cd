"""Pictures read on a thread, so that a slow disk never holds up a key or a scroll."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable

import numpy as np
from cachetools import LRUCache
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtGui import QImage, QPixmap

from napari_malaria.errors import InputError

CACHE_BYTES = 128 << 20
POLL_MS = 15
Read = Callable[[], np.ndarray]


def pixmap_of(rgb: np.ndarray) -> QPixmap:
    height, width = rgb.shape[:2]
    pixels = np.ascontiguousarray(rgb, np.uint8).tobytes()
    return QPixmap.fromImage(QImage(pixels, width, height, 3 * width, QImage.Format.Format_RGB888).copy())


class Thumbnails(QObject):
    """The thread lives only while there is something to read, and touches nothing of Qt's."""

    arrived = Signal()
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._kept: LRUCache[Hashable, QPixmap] = LRUCache(CACHE_BYTES, lambda p: 4 * p.width() * p.height() + 1000)
        self._wanted: deque[tuple[Hashable, Read]] = deque()
        self._done: deque[tuple[Hashable, np.ndarray | str]] = deque()
        self._thread: threading.Thread | None = None
        self._timer = QTimer(self, interval=POLL_MS, timeout=self._collect)

    @property
    def busy(self) -> bool:
        return self._timer.isActive()

    def get(self, key: Hashable) -> QPixmap | None:
        """A null pixmap for a picture that could not be read."""
        return self._kept.get(key)

    def want(self, pictures: Iterable[tuple[Hashable, Read]]) -> None:
        """These, in this order, in place of whatever was wanted before."""
        lacking = [picture for picture in pictures if picture[0] not in self._kept]
        self._wanted.clear()
        self._wanted.extend(lacking)
        if lacking and not self.busy:
            self._timer.start()
            self._collect()

    def clear(self) -> None:
        self._wanted.clear()
        self._timer.stop()
        if self._thread is not None:
            self._thread.join()
        self._done.clear()
        self._kept.clear()

    def _collect(self) -> None:
        working = self._thread is not None and self._thread.is_alive()
        results = [self._done.popleft() for _ in range(len(self._done))]
        for key, result in results:
            self._kept[key] = QPixmap() if isinstance(result, str) else pixmap_of(result)
        if not working and self._wanted:
            self._thread = threading.Thread(target=_read_all, args=(self._wanted, self._done), name="thumbnails")
            self._thread.start()
        elif not working:
            self._timer.stop()
        if errors := [result for _, result in results if isinstance(result, str)]:
            self.failed.emit(errors[0])
        if results:
            self.arrived.emit()


def _read_all(wanted: deque[tuple[Hashable, Read]], done: deque[tuple[Hashable, np.ndarray | str]]) -> None:
    while True:
        try:
            key, read = wanted.popleft()
        except IndexError:
            return
        try:
            done.append((key, read()))
        except (InputError, OSError) as error:
            done.append((key, str(error)))
