"""A grid of thumbnails, read on a thread. Only those on screen exist, so a million cost what a dozen do."""

import html
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache
from qtpy.QtCore import QEvent, QObject, QPoint, QRect, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QImage, QPainter, QPalette, QPixmap
from qtpy.QtWidgets import QAbstractScrollArea, QFrame, QToolTip

from napari_malaria.errors import InputError
from napari_malaria.viewer.widgets.gallery.tile import (
    CAPTION_HEIGHT,
    GAP,
    CellInfo,
    CellSource,
    paint_choice,
    paint_tile,
)

CACHE_BYTES = 128 << 20
POLL_MS = 15
Read = Callable[[], np.ndarray]
MARGIN = GAP // 2
TALLEST_SCROLL = 2**31 - 1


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


class ThumbnailGrid(QAbstractScrollArea):
    """A *position* counts along the list on show; a *row* is the source's own number for a cell."""

    picked = Signal(int)  # a row, each time the reader goes to one

    def __init__(self) -> None:
        super().__init__()
        self.source: CellSource | None = None
        self.rows = np.empty(0, np.intp)
        self.position: int | None = None
        self.empty_text = ""
        self.is_loading = False  # some picture on the page has not arrived
        self.thumbnails = Thumbnails(self)
        self._chosen: set[int] | range = set()
        self._anchor = 0
        self._wanted_px = 100
        self.thumbnails.arrived.connect(self.refresh)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def show_rows(self, rows: Sequence[int] | np.ndarray, position: int | None = None) -> None:
        self.rows = np.asarray(rows, np.intp)
        self.position, self._chosen, self._anchor = position, set(), position or 0
        self._fit_scroll_bar()

    def refresh(self) -> None:
        self.viewport().update()

    def set_thumbnail_size(self, pixels: int) -> None:
        self._wanted_px = pixels
        self._fit_scroll_bar()
        self.reveal()

    @property
    def row(self) -> int | None:
        return None if self.position is None else int(self.rows[self.position])

    @property
    def chosen_positions(self) -> list[int]:
        return sorted(self._chosen) or ([] if self.position is None else [self.position])

    @property
    def chosen(self) -> list[int]:
        """The rows that a decision would fall on."""
        return self.rows[self.chosen_positions].tolist()

    @property
    def columns(self) -> int:
        return max(round(self.viewport().width() / (self._wanted_px + GAP)), 1)

    @property
    def page(self) -> range:
        """The positions whose pictures are wholly on screen."""
        top, pitch = self.verticalScrollBar().value(), self._pitch.height()
        first, last = -((MARGIN - top) // pitch), (top + self.viewport().height() + CAPTION_HEIGHT + MARGIN) // pitch
        return range(first * self.columns, min(last * self.columns, len(self.rows)))

    @property
    def page_rows(self) -> np.ndarray:
        return self.rows[self.page.start : self.page.stop]

    def position_of(self, row: int) -> int | None:
        return int(found[0]) if len(found := np.flatnonzero(self.rows == row)) else None

    def go_to(self, position: int | None, *, extend: bool = False, tell: bool = True) -> None:
        """Pick a cell; with `extend`, choose all from the one picked before."""
        self.position = None if position is None or not len(self.rows) else min(max(position, 0), len(self.rows) - 1)
        if extend and self.position is not None:
            self._chosen = range(min(self._anchor, self.position), max(self._anchor, self.position) + 1)
        else:
            self._chosen, self._anchor = set(), self.position or 0
        self.reveal()
        if tell and self.row is not None:
            self.picked.emit(self.row)

    def step(self, cells: int, extend: bool = False) -> None:
        self.go_to(self.page.start if self.position is None else self.position + cells, extend=extend)

    def choose(self, rows: Sequence[int] | np.ndarray, current: int | None) -> None:
        """Put a choice back after the list has changed, without scrolling."""
        self.position = None if current is None else self.position_of(current)
        self._anchor = self.position or 0
        self._chosen = set(np.flatnonzero(np.isin(self.rows, rows)).tolist()) if len(rows) > 1 else set()

    def choose_page(self) -> None:
        self._chosen = self.page
        self.refresh()

    def reveal(self, at_top: bool = False) -> None:
        if self.position is not None:
            bar, pitch = self.verticalScrollBar(), self._pitch.height()
            top = self.position // self.columns * pitch
            bar.setValue(top if at_top else min(max(bar.value(), top + pitch - self.viewport().height()), top))
        self.refresh()

    def tile(self, position: int) -> QRect:
        (line, column), pitch = divmod(position, self.columns), self._pitch
        corner = QPoint(
            column * pitch.width() + MARGIN, line * pitch.height() + MARGIN - self.verticalScrollBar().value()
        )
        return QRect(corner, pitch - QSize(GAP, GAP))

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self.viewport())
        text = self.palette().color(QPalette.ColorRole.WindowText)
        if self.source is None or not len(self.rows):
            painter.setPen(text)
            flags = int(Qt.AlignmentFlag.AlignCenter) | int(Qt.TextFlag.TextWordWrap)
            painter.drawText(self.viewport().rect().adjusted(16, 0, -16, 0), flags, self.empty_text)
            return
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        font = painter.font()
        font.setPixelSize(11)
        painter.setFont(font)
        size = -(-int((self._pitch.width() - GAP) * self.devicePixelRatioF()) // 32) * 32
        first = self.verticalScrollBar().value() // self._pitch.height() * self.columns
        count = (self.viewport().height() // self._pitch.height() + 2) * self.columns
        wanted, page, self.is_loading = [], self.page, False
        for position in range(first, min(first + 2 * count, len(self.rows))):  # the next page is read ahead
            row = int(self.rows[position])
            info = self.source.info(row)
            key = _key(info, row, size)
            wanted.append((key, partial(self.source.picture, row, size)))
            self.is_loading |= position in page and self.thumbnails.get(key) is None
            if (tile := self.tile(position)).top() - MARGIN < self.viewport().height():
                if position == self.position or position in self._chosen:
                    paint_choice(painter, tile, current=position == self.position)
                    painter.fillRect(tile, self.palette().color(QPalette.ColorRole.Window))
                paint_tile(painter, tile, info, self.thumbnails.get(key), text)
        self.thumbnails.want(wanted)

    def resizeEvent(self, event: Any) -> None:
        self._fit_scroll_bar()
        self.reveal()

    def mousePressEvent(self, event: Any) -> None:
        if (position := self._position_at(event.pos())) is None:
            return
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            chosen = set(self.chosen_positions) ^ {position}
            self.go_to(position if position in chosen else max(chosen, default=position))
            self._chosen = chosen
        else:
            self.go_to(position, extend=bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))

    def mouseMoveEvent(self, event: Any) -> None:
        if event.buttons() and (position := self._position_at(event.pos())) not in (None, self.position):
            self.go_to(position, extend=True)

    def viewportEvent(self, event: Any) -> bool:
        if event.type() != QEvent.Type.ToolTip:
            return super().viewportEvent(event)
        position, tip = self._position_at(event.pos()), ""
        if position is not None and self.source is not None:
            info = self.source.info(int(self.rows[position]))
            tip = html.escape(f"{info.details}\n{info.note}".strip())
        QToolTip.showText(event.globalPos(), tip and f"<p style='white-space: pre-wrap'>{tip}</p>", self)
        return True

    @property
    def _pitch(self) -> QSize:
        width = max(self.viewport().width() // self.columns, 3 * GAP)
        return QSize(width, width + CAPTION_HEIGHT)

    def _position_at(self, point: QPoint) -> int | None:
        line, column = (
            (point.y() + self.verticalScrollBar().value()) // self._pitch.height(),
            point.x() // self._pitch.width(),
        )
        position = line * self.columns + column
        return position if 0 <= column < self.columns and 0 <= position < len(self.rows) else None

    def _fit_scroll_bar(self) -> None:
        bar, height = self.verticalScrollBar(), self.viewport().height()
        bar.setRange(0, min(max(-(-len(self.rows) // self.columns) * self._pitch.height() - height, 0), TALLEST_SCROLL))
        bar.setPageStep(height)
        bar.setSingleStep(self._pitch.height() // 3)
        self.refresh()


def _key(info: CellInfo, row: int, size: int) -> Hashable:
    return row if info.picture_key is None else info.picture_key, size
