"""A scale bar that says when it is only an estimate."""

import math
from typing import Any

from qtpy.QtCore import QRect, Qt, Signal
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_malaria.viewer.session import Session

RED_CELL_MICRONS = 7.5
LONGEST_PX = 170


def scale_bar(session: Session, entered: float | None = None) -> tuple[int, str]:
    """A round length: how many pixels of the screen it takes, and its caption."""
    measured = entered or (session.picture.microns_per_pixel if session.picture else None)
    diameter = session.analysis.cell_diameter_px if session.analysis else None
    per_pixel = measured or (diameter and RED_CELL_MICRONS / diameter)
    longest = LONGEST_PX / session.view.zoom * (per_pixel or 1)
    decade = 10 ** math.floor(math.log10(longest))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= longest * 1.000001)
    text = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    if not measured:
        text = f"≈ {text}, estimated" if per_pixel else f"{length:g} px, scale unknown"
    return round(LONGEST_PX * length / longest), text


class ScaleBar(QWidget):
    clicked = Signal()

    def __init__(self, session: Session) -> None:
        tip = f"Where the file gives no scale, it is estimated by taking a red cell as {RED_CELL_MICRONS} µm across.\n"
        super().__init__(toolTip=tip + "Click to enter the true scale.")
        self.entered: float | None = None  # microns a pixel
        self._session = session
        self.setFixedSize(LONGEST_PX + 10, 24)

    def mouseReleaseEvent(self, event: Any) -> None:
        self.clicked.emit()

    def paintEvent(self, event: Any) -> None:
        pixels, text = scale_bar(self._session, self.entered)
        painter = QPainter(self)
        painter.fillRect((self.width() - pixels) // 2, 3, pixels, 3, QColor("white"))
        painter.setPen(QColor("white"))
        painter.drawText(QRect(0, 7, self.width(), 17), Qt.AlignmentFlag.AlignCenter, text)
