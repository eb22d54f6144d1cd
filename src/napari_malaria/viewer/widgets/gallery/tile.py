"""What a gallery needs to know of a cell, and how it looks: the machine's call dashed, the reader's solid."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from qtpy.QtCore import QPoint, QRect, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPen, QPixmap

from napari_malaria.cells import Label
from napari_malaria.cells.labels import COLOURS, SELECTED

GAP = 8
CAPTION_HEIGHT = 17
CENTRED = Qt.AlignmentFlag.AlignCenter
GREY = QColor(128, 128, 128, 70)
SHORT = {Label.TROPHOZOITE: "Troph", Label.GAMETOCYTE: "Gamet", Label.RED_CELL: "Uninf", Label.WHITE_CELL: "White"}


class CellInfo(NamedTuple):
    label: Label | None  # None shows no call at all
    decided: bool  # by the reader, not the machine
    note: str = ""
    details: str = ""  # for the tooltip
    caption: str = ""  # in place of the label's
    picture_key: Hashable = None  # equal for equal pictures; None where the row says as much
    confirmed_beside: tuple[tuple[float, float], ...] = ()  # other cells' places from the centre, in picture widths


class CellSource(Protocol):
    """Cells by row number. A change that can't be saved raises `InputError`."""

    def info(self, row: int) -> CellInfo: ...

    def picture(self, row: int, size: int) -> np.ndarray:
        """An RGB square, best of that size. Called on a worker thread."""
        ...

    def decide(self, rows: Sequence[int], label: Label) -> None: ...

    def undo(self) -> Sequence[int]:
        """Returns the rows that it touched."""
        ...

    def redo(self) -> Sequence[int]: ...


def paint_tile(painter: QPainter, tile: QRect, info: CellInfo, picture: QPixmap | None, text: QColor) -> None:
    square = QRect(tile.left(), tile.top(), tile.width(), tile.width())
    caption = QRect(tile.left(), square.bottom() + 1, tile.width(), CAPTION_HEIGHT)
    painter.setPen(text)
    if picture is None or picture.isNull():
        painter.fillRect(square, GREY)
        painter.drawText(square, CENTRED, "" if picture is None else "Unreadable")
    else:
        painter.drawPixmap(square, picture)
        _point_at_centre(painter, square)
        for place in info.confirmed_beside:
            _tick_neighbour(painter, square, *place)

    colour = QColor(*COLOURS[info.label]) if info.label else GREY
    painter.fillRect(caption, colour if info.decided else GREY)
    if info.label:
        width, style = (4, Qt.PenStyle.SolidLine) if info.decided else (2, Qt.PenStyle.DashLine)
        painter.setPen(QPen(colour, width, style, join=Qt.PenJoinStyle.MiterJoin))
        painter.drawRect(square.adjusted(width // 2, width // 2, -width // 2, -width // 2))
    font = painter.font()
    font.setBold(info.decided)
    painter.setFont(font)
    painter.setPen(_ink_on(colour) if info.decided else text)
    painter.drawText(caption, CENTRED, _fitting(painter, info, caption.width() - 2))
    if info.note:
        badge = QRect(square.right() - 19, square.top() + 5, 15, 15)
        painter.fillRect(badge, QColor(255, 244, 170))
        painter.setPen(QColor("black"))
        painter.drawText(badge, CENTRED, "…")


def paint_choice(painter: QPainter, tile: QRect, *, current: bool) -> None:
    """In the gap around the tile, so that it hides nothing."""
    outer = tile.adjusted(-GAP // 2, -GAP // 2, GAP // 2, GAP // 2)
    painter.fillRect(outer, QColor(*SELECTED) if current else QColor(0, 150, 200))


def key_cap(key: str, label: Label) -> QIcon:
    """A class's key, in its colour. Written after the name, "Ring 8" would read as a count."""
    pixmap, colour = QPixmap(64, 64), QColor(*COLOURS[label])
    pixmap.fill(Qt.GlobalColor.transparent)
    painter = QPainter(pixmap)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(QColor(160, 160, 160), 4))
    painter.setBrush(colour)
    painter.drawRoundedRect(2, 2, 60, 60, 12, 12)
    font = painter.font()
    font.setPixelSize(44)
    font.setBold(True)
    painter.setFont(font)
    painter.setPen(_ink_on(colour))
    painter.drawText(pixmap.rect(), CENTRED, key)
    painter.end()
    return QIcon(pixmap)


def _ink_on(colour: QColor) -> QColor:
    return QColor("black" if 0.3 * colour.red() + 0.59 * colour.green() + 0.11 * colour.blue() > 130 else "white")


def _point_at_centre(painter: QPainter, square: QRect) -> None:
    """Ticks on the edges say which of several cells is meant."""
    painter.setPen(QPen(QColor(0, 0, 0, 150), 1))
    half, centre = square.width() // 2, square.center()
    for direction in QPoint(1, 0), QPoint(-1, 0), QPoint(0, 1), QPoint(0, -1):
        painter.drawLine(centre + direction * (half - 1), centre + direction * (half - 4 - half // 10))


def _tick_neighbour(painter: QPainter, square: QRect, across: float, down: float) -> None:
    """At the edge that faces it, so that it hides nothing of this cell."""
    outwards = (square.width() / 2 - 9) / max(abs(across), abs(down), 1e-6)
    badge = QRect(0, 0, 14, 14)
    badge.moveCenter(square.center() + QPoint(round(across * outwards), round(down * outwards)))
    painter.fillRect(badge, QColor(*COLOURS[Label.INFECTED]))
    painter.setPen(QColor("white"))
    painter.drawText(badge, CENTRED, "✓")


def _fitting(painter: QPainter, info: CellInfo, width: int) -> str:
    if info.label is None:
        return info.caption
    names = [info.caption] if info.caption else [info.label.caption, SHORT.get(info.label, info.label.caption)]
    texts = [f"✓ {name}" if info.decided else f"{name}?" for name in names]
    metrics = painter.fontMetrics()
    fits = (text for text in texts if metrics.horizontalAdvance(text) <= width)
    return next(fits, metrics.elidedText(texts[-1], Qt.TextElideMode.ElideRight, width))
