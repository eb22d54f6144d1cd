"""Rows of cells, and the two plots that follow the k slider: painted by Qt, since matplotlib can't keep up."""

from collections.abc import Collection, Sequence

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, QSize, Qt, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_malaria.learning.augmentation.preview import PairPreview
from napari_malaria.learning.figures import BLUE, GREEN, INK, ORANGE

LARGEST = 220  # pixels across one picture
MOST_FEATURES = 30


class Pictures(QWidget):
    clicked = Signal(int)

    def __init__(self, columns: int, tip: str, caption_lines: int = 1) -> None:
        super().__init__()
        self.columns, self._caption_lines = columns, caption_lines
        self.pictures = np.zeros((0, 1, 1, 3), np.uint8)
        self.captions: Sequence[str] = ()
        self._framed: Collection[int] = ()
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

    def mark(self, framed: Collection[int] = (), dimmed: Collection[int] = ()) -> None:
        self._framed, self._dimmed = framed, dimmed
        self.update()

    @property
    def _caption_height(self) -> int:
        return self._caption_lines * self.fontMetrics().height()

    def heightForWidth(self, width: int) -> int:
        rows = -(-len(self.pictures) // self.columns)
        return round(rows * (min(width / self.columns, LARGEST) + self._caption_height))

    def sizeHint(self) -> QSize:
        return QSize(300, self.heightForWidth(300))

    def place(self, index: int) -> QRectF:
        """Of a picture with its caption."""
        row, column = divmod(index, self.columns)
        width = self.width() / self.columns
        height = min(width, LARGEST) + self._caption_height
        return QRectF(column * width, row * height, width, height)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for index, picture in enumerate(self.pictures):
                place, side = self.place(index), len(picture)
                across = min(place.width(), place.height() - self._caption_height) - (2 if self.columns > 6 else 4)
                square = QRectF(place.center().x() - across / 2, place.top() + 1, across, across)
                painter.setOpacity(0.25 if index in self._dimmed else 1)
                painter.drawImage(square, QImage(picture.data, side, side, 3 * side, QImage.Format.Format_RGB888))
                if self.captions:
                    painter.setPen(self.palette().windowText().color())
                    painter.drawText(
                        place.adjusted(0, across + 2, 0, 0), Qt.AlignmentFlag.AlignHCenter, self.captions[index]
                    )
                if index in self._framed:
                    painter.setPen(QPen(QColor(BLUE), 2))
                    painter.drawRect(square)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        for index in range(len(self.pictures)):
            if event and self.place(index).toRect().contains(event.pos()):
                self.clicked.emit(index)
                return


class FittedPictures(Pictures):
    """As large as the room that they are given allows."""

    def __init__(self, columns: int, rows: int, side: int, tip: str) -> None:
        super().__init__(columns, tip, caption_lines=0)
        self._rows = rows
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(20 * columns, side * rows)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def place(self, index: int) -> QRectF:
        row, column = divmod(index, self.columns)
        width, height = self.width() / self.columns, self.height() / self._rows
        return QRectF(column * width, row * height, width, height)


class LivePlot(QWidget):
    def __init__(self, tip: str, height: int) -> None:
        super().__init__()
        self._preview: PairPreview | None = None
        self._k = 0.0
        self.setToolTip(tip)
        self.setFixedHeight(height)

    def display(self, preview: PairPreview, k: float) -> None:
        self._preview, self._k = preview, k
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self._preview is not None:
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self.draw(painter, self._preview)

    def draw(self, painter: QPainter, preview: PairPreview) -> None:
        raise NotImplementedError


class ScorePlot(LivePlot):
    def __init__(self) -> None:
        super().__init__(
            "LeNet-5's score of the mixed cell at each k. Above the dotted line it is called infected.", 80
        )

    def draw(self, painter: QPainter, preview: PairPreview) -> None:
        margin, line = self.width() / 22, self.fontMetrics().height()
        area = QRectF(margin, line + 4, self.width() - 2 * margin, self.height() - line - 10)

        def at(k: float, score: float) -> QPointF:
            return QPointF(area.left() + k * area.width(), area.bottom() - score * area.height())

        painter.fillRect(area, QColor(128, 128, 128, 30))
        painter.setPen(QPen(QColor(INK), 1, Qt.PenStyle.DotLine))
        painter.drawLine(at(0, 0.5), at(1, 0.5))
        painter.setPen(QColor(INK))
        painter.drawLine(at(self._k, 0), at(self._k, 1))
        painter.drawText(QPointF(2, area.top() + line / 3), "1")
        painter.drawText(QPointF(2, area.bottom() + line / 4), "0")
        legend = QRectF(margin, 0, area.width(), line)
        painter.drawText(legend, Qt.AlignmentFlag.AlignLeft, "Score over k")
        for domain, caption, colour, style in (
            ("feature-path", "A to B", GREEN, Qt.PenStyle.SolidLine),
            ("feature", "Equation 2", ORANGE, Qt.PenStyle.DashLine),
            ("spatial", "Equation 1", BLUE, Qt.PenStyle.DotLine),
        ):
            scores = preview.scores[domain].tolist()
            painter.setPen(QPen(QColor(colour), 2, style))
            painter.drawPolyline(QPolygonF([at(step / (len(scores) - 1), score) for step, score in enumerate(scores)]))
            painter.drawText(legend, Qt.AlignmentFlag.AlignRight, caption)
            legend.setRight(legend.right() - self.fontMetrics().horizontalAdvance(caption) - 14)


class FeaturePlot(LivePlot):
    def __init__(self) -> None:
        tip = "Each bar spans one feature's values in A and B. At this k, orange is equation 2 and green A to B."
        super().__init__(tip, 70)

    def draw(self, painter: QPainter, preview: PairPreview) -> None:
        shown = np.sort(np.argsort(np.ptp(preview.features, axis=0))[-MOST_FEATURES:])
        values = np.vstack(
            [preview.features, *(preview.features_at(name, self._k) for name in ("feature", "feature-path"))]
        )[:, shown]
        middle, step = self.height() / 2, self.width() / len(shown)
        painter.setPen(QPen(QColor(INK), 1, Qt.PenStyle.DotLine))
        painter.drawLine(QLineF(0, middle, self.width(), middle))
        heights = middle - (middle - 5) * values / (float(np.abs(values).max()) + 1e-6)
        for column, (first, second, *mixed) in enumerate(heights.T.tolist()):
            x = (column + 0.5) * step
            painter.setPen(QPen(QColor(128, 128, 128, 130), 4, cap=Qt.PenCapStyle.RoundCap))
            painter.drawLine(QLineF(x, first, x, second))
            for height, colour, width in zip(mixed, (ORANGE, GREEN), (7, 4), strict=True):
                painter.setPen(QPen(QColor(colour), width, cap=Qt.PenCapStyle.RoundCap))
                painter.drawPoint(QPointF(x, height))
