"""The two plots that follow the k slider. They are painted by Qt, since matplotlib can't keep up with a drag."""

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_malaria.learning.augmentation.preview import Preview
from napari_malaria.learning.figures import BLUE, INK, ORANGE


class LivePlot(QWidget):
    def __init__(self, tip: str, height: int) -> None:
        super().__init__()
        self._preview: Preview | None = None
        self._k = 0.0
        self.setToolTip(tip)
        self.setFixedHeight(height)

    def display(self, preview: Preview, k: float) -> None:
        self._preview, self._k = preview, k
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self._preview is not None:
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self.draw(painter, self._preview)

    def draw(self, painter: QPainter, preview: Preview) -> None:
        raise NotImplementedError


class ScorePlot(LivePlot):
    """Its k axis lines up with the strips above it."""

    def __init__(self) -> None:
        super().__init__(
            "LeNet-5's score of the mixed cell at each k. Above the dotted line it is called infected.", 80
        )

    def draw(self, painter: QPainter, preview: Preview) -> None:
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
        painter.drawText(legend, Qt.AlignmentFlag.AlignLeft, "Infection score over k")
        for domain, colour, style in (
            ("feature", ORANGE, Qt.PenStyle.DashLine),
            ("spatial", BLUE, Qt.PenStyle.SolidLine),
        ):
            scores = preview.scores[domain].tolist()
            painter.setPen(QPen(QColor(colour), 2, style))
            painter.drawPolyline(QPolygonF([at(step / (len(scores) - 1), score) for step, score in enumerate(scores)]))
            painter.drawText(legend, Qt.AlignmentFlag.AlignRight, domain.capitalize())
            legend.setRight(legend.right() - self.fontMetrics().horizontalAdvance(domain) - 14)


class FeaturePlot(LivePlot):
    def __init__(self) -> None:
        super().__init__("Each bar spans one feature's values in A and B. The dot is its value at this k.", 70)

    def draw(self, painter: QPainter, preview: Preview) -> None:
        middle, step = self.height() / 2, self.width() / preview.features.shape[1]
        scale = (middle - 5) / (float(np.abs(preview.features).max()) + 1e-6)
        painter.setPen(QPen(QColor(INK), 1, Qt.PenStyle.DotLine))
        painter.drawLine(QLineF(0, middle, self.width(), middle))
        heights = middle - scale * np.vstack([preview.features, preview.features_at(self._k)])
        for column, (first, second, mixed) in enumerate(heights.T.tolist()):
            x = (column + 0.5) * step
            painter.setPen(QPen(QColor(128, 128, 128, 130), 4, cap=Qt.PenCapStyle.RoundCap))
            painter.drawLine(QLineF(x, first, x, second))
            painter.setPen(QPen(QColor(ORANGE), 6, cap=Qt.PenCapStyle.RoundCap))
            painter.drawPoint(QPointF(x, mixed))
