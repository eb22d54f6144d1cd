"""What the colours on the slide mean."""

from collections.abc import Iterable, Mapping

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_malaria.cells import Label
from napari_malaria.cells.colours import COLOURS


def swatch(label: Label) -> QIcon:
    pixmap = QPixmap(48, 48)
    pixmap.fill(Qt.GlobalColor.transparent)
    painter = QPainter(pixmap)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(QColor(150, 150, 150), 3))
    painter.setBrush(QColor(*COLOURS[label]))
    painter.drawEllipse(3, 3, 42, 42)
    painter.end()
    return QIcon(pixmap)


class Legend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        grid.setColumnStretch(1, 1)
        self._rows = {label: (QLabel(), QLabel(label.caption), QLabel()) for label in Label}
        for line, (label, widgets) in enumerate(self._rows.items()):
            widgets[0].setPixmap(swatch(label).pixmap(14, 14))
            widgets[2].setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            for place, widget in enumerate(widgets):
                grid.addWidget(widget, line, place)
        self.show_labels(())

    def show_labels(self, labels: Iterable[Label], counts: Mapping[Label, int] | None = None) -> None:
        shown = set(labels)
        for label, widgets in self._rows.items():
            widgets[2].setText(f"{counts[label]:,}" if counts else "")
            for widget in widgets:
                widget.setVisible(label in shown)
