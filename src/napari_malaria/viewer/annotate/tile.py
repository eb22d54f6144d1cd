"""How one cell looks in the gallery. The machine's call is a dashed question; the reader's is solid and ticked."""

from qtpy.QtCore import QPoint, QRect, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPen, QPixmap

from napari_malaria.cells import Label
from napari_malaria.cells.colours import COLOURS, SELECTED
from napari_malaria.viewer.annotate.deck import Card

GAP = 8
CAPTION_HEIGHT = 17
CENTRED = Qt.AlignmentFlag.AlignCenter
GREY = QColor(128, 128, 128, 70)
SHORT = {Label.TROPHOZOITE: "Troph", Label.GAMETOCYTE: "Gamet", Label.RED_CELL: "Uninf", Label.WHITE_CELL: "White"}


def paint_tile(painter: QPainter, tile: QRect, card: Card, picture: QPixmap | None, text: QColor) -> None:
    square = QRect(tile.left(), tile.top(), tile.width(), tile.width())
    caption = QRect(tile.left(), square.bottom() + 1, tile.width(), CAPTION_HEIGHT)
    painter.setPen(text)
    if picture is None or picture.isNull():
        painter.fillRect(square, GREY)
        painter.drawText(square, CENTRED, "" if picture is None else "Unreadable")
    else:
        painter.drawPixmap(square, picture)
        _point_at_centre(painter, square)

    colour = QColor(*COLOURS[card.label]) if card.label else GREY
    painter.fillRect(caption, colour if card.decided else GREY)
    if card.label:
        width, style = (4, Qt.PenStyle.SolidLine) if card.decided else (2, Qt.PenStyle.DashLine)
        painter.setPen(QPen(colour, width, style, join=Qt.PenJoinStyle.MiterJoin))
        painter.drawRect(square.adjusted(width // 2, width // 2, -width // 2, -width // 2))
    font = painter.font()
    font.setBold(card.decided)
    painter.setFont(font)
    painter.setPen(_ink_on(colour) if card.decided else text)
    painter.drawText(caption, CENTRED, _fitting(painter, card, caption.width() - 2))
    if card.note:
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


def _fitting(painter: QPainter, card: Card, width: int) -> str:
    if card.label is None:
        return ""
    names = [card.caption] if card.caption else [card.label.caption, SHORT.get(card.label, card.label.caption)]
    score = "" if card.score is None else f" {card.score:.2f}"
    texts = (
        [f"✓ {name}" for name in names] if card.decided else [f"{name}?{end}" for end in (score, "") for name in names]
    )
    metrics = painter.fontMetrics()
    fits = (text for text in texts if metrics.horizontalAdvance(text) <= width)
    return next(fits, metrics.elidedText(texts[-1], Qt.TextElideMode.ElideRight, width))
