"""Small pictures of cells in rows, as large as the dock's width allows."""

from collections.abc import Collection, Sequence

import numpy as np
from qtpy.QtCore import QRectF, QSize, Qt, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_malaria.learning.figures import BLUE

LARGEST = 220  # pixels across one picture


class Pictures(QWidget):
    clicked = Signal(int)

    def __init__(self, columns: int, tip: str, caption_lines: int = 1) -> None:
        super().__init__()
        self.columns, self._caption_lines = columns, caption_lines
        self.pictures = np.zeros((0, 1, 1, 3), np.uint8)
        self.captions: Sequence[str] = ()
        self._framed: int | None = None
        self._dimmed: Collection[int] = ()
        self.setToolTip(tip)
        policy = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)

    def display(self, pictures: np.ndarray | Sequence[np.ndarray], captions: Sequence[str] = ()) -> None:
        """RGB uint8 squares of one size."""
        resized = len(pictures) != len(self.pictures)
        self.pictures, self.captions = np.ascontiguousarray(pictures), captions
        if resized:
            self.updateGeometry()
        self.update()

    def mark(self, framed: int | None = None, dimmed: Collection[int] = ()) -> None:
        self._framed, self._dimmed = framed, dimmed
        self.update()

    def heightForWidth(self, width: int) -> int:
        rows = -(-len(self.pictures) // self.columns)
        return round(rows * (min(width / self.columns, LARGEST) + self._caption_lines * self.fontMetrics().height()))

    def sizeHint(self) -> QSize:
        return QSize(300, self.heightForWidth(300))

    def place(self, index: int) -> QRectF:
        """Of a picture with its caption."""
        row, column = divmod(index, self.columns)
        width = self.width() / self.columns
        height = min(width, LARGEST) + self._caption_lines * self.fontMetrics().height()
        return QRectF(column * width, row * height, width, height)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for index, picture in enumerate(self.pictures):
                place, side = self.place(index), len(picture)
                across = min(place.width(), LARGEST) - (2 if self.columns > 6 else 4)
                square = QRectF(place.center().x() - across / 2, place.top() + 1, across, across)
                painter.setOpacity(0.25 if index in self._dimmed else 1)
                painter.drawImage(square, QImage(picture.data, side, side, 3 * side, QImage.Format.Format_RGB888))
                if self.captions:
                    painter.setPen(self.palette().windowText().color())
                    painter.drawText(
                        place.adjusted(0, across + 2, 0, 0), Qt.AlignmentFlag.AlignHCenter, self.captions[index]
                    )
                if index == self._framed:
                    painter.setPen(QPen(QColor(BLUE), 2))
                    painter.drawRect(square)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        for index in range(len(self.pictures)):
            if event and self.place(index).toRect().contains(event.pos()):
                self.clicked.emit(index)
                return
