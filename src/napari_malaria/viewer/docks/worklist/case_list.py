"""The list of cases, two lines to each, so that it fits beside the slide."""

import html
from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QRect, QSize, Qt
from qtpy.QtGui import QColor, QFont, QFontMetrics, QPainter
from qtpy.QtWidgets import QListView, QStyle, QStyledItemDelegate

from napari_malaria.cases.entries import key_of
from napari_malaria.cases.worklist.row import CaseRow, CaseState

# Translucent, so that they suit the dark and the light theme alike.
STATE_COLOURS = {
    CaseState.WAITING: QColor(128, 128, 128, 70),
    CaseState.TO_REVIEW: QColor(10, 132, 201, 110),
    CaseState.SECOND_READING: QColor(230, 159, 0, 120),
    CaseState.SIGNED: QColor(0, 158, 115, 90),
}
URGENT, PICKED, RULE = QColor(213, 40, 0, 130), QColor(10, 132, 201, 60), QColor(128, 128, 128, 60)
PAD = 6


def is_blind_to(row: CaseRow, reader: str | None) -> bool:
    return row.state is CaseState.SECOND_READING and key_of(reader or "") not in map(key_of, row.readers)


class CaseModel(QAbstractListModel):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[CaseRow] = []
        self.reader: str | None = None
        self.open_folder = ""
        self.results_hidden = False  # from a trainee

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    def data(self, index: QModelIndex, role: int = 0) -> str | None:
        if role not in (Qt.ItemDataRole.ToolTipRole, Qt.ItemDataRole.AccessibleTextRole):
            return None
        row = self.rows[index.row()]
        lines = filter(None, [*self.words(row), row.note, row.source])
        if role == Qt.ItemDataRole.AccessibleTextRole:
            return ", ".join(lines)
        return f"<p>{'<br>'.join(map(html.escape, lines))}</p>"

    def words(self, row: CaseRow) -> tuple[str, str, str, str]:
        """Who, the result, which specimen, and the state."""
        who = "  ".join(filter(None, [row.patient, row.name]))
        result = (
            ""
            if self.results_hidden or is_blind_to(row, self.reader)
            else "  ".join(filter(None, [row.figure, row.species]))
        )
        specimen = "  ·  ".join(filter(None, [row.specimen or row.slide * bool(who), row.date]))
        return who or row.slide, result, specimen, row.state.capitalize()


class CaseDelegate(QStyledItemDelegate):
    def sizeHint(self, option: Any, index: QModelIndex) -> QSize:
        return QSize(100, 2 * option.fontMetrics.lineSpacing() + 3 * PAD)

    def paint(self, painter: QPainter, option: Any, index: QModelIndex) -> None:
        model = index.model()
        row = model.rows[index.row()]
        who, result, specimen, state = model.words(row)
        ink, box = option.palette.text().color(), option.rect.adjusted(PAD + 2, PAD, -PAD, -PAD)
        top, bottom = (QRect(box.left(), y, box.width(), box.height() // 2) for y in (box.top(), box.center().y() + 2))
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, PICKED)
        if row.folder and row.folder == model.open_folder:
            painter.fillRect(option.rect.adjusted(0, 0, 3 - option.rect.width(), 0), QColor(10, 132, 201))
        painter.fillRect(option.rect.adjusted(0, option.rect.height() - 1, 0, 0), RULE)

        bold = QFont(option.font)
        bold.setBold(True)
        room = top.width() - min(QFontMetrics(bold).horizontalAdvance(who) + 2 * PAD, top.width() // 2)
        taken = min(option.fontMetrics.horizontalAdvance(result), room - PAD) + 2 * PAD if result else 0
        if row.urgent:
            painter.fillRect(top.adjusted(top.width() - taken, 0, 0, -1), URGENT)
        _write(painter, top.adjusted(0, 0, -PAD, 0), result, option.font, ink, room - PAD, right=True)
        _write(painter, top, who, bold, ink, top.width() - taken - PAD)
        badge = bottom.adjusted(bottom.width() - option.fontMetrics.horizontalAdvance(state) - 2 * PAD, 0, 0, 0)
        painter.fillRect(badge, STATE_COLOURS[row.state])
        _write(painter, badge.adjusted(0, 0, -PAD, 0), state, option.font, ink, badge.width(), right=True)
        ink.setAlpha(175)
        _write(painter, bottom, specimen, option.font, ink, bottom.width() - badge.width() - PAD)
        painter.restore()


def _write(painter: QPainter, box: QRect, text: str, font: QFont, ink: QColor, room: int, right: bool = False) -> None:
    metrics, side = QFontMetrics(font), Qt.AlignmentFlag.AlignRight if right else Qt.AlignmentFlag.AlignLeft
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, room)
    painter.setFont(font)
    painter.setPen(ink)
    painter.drawText(box, side | Qt.AlignmentFlag.AlignVCenter, text)


class CaseList(QListView):
    def __init__(self) -> None:
        super().__init__(uniformItemSizes=True)
        self.cases = CaseModel()
        self.setModel(self.cases)
        self.setItemDelegate(CaseDelegate(self))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)

    @property
    def picked(self) -> CaseRow | None:
        chosen = self.selectedIndexes()
        return self.cases.rows[chosen[0].row()] if chosen else None

    def show_rows(self, rows: list[CaseRow]) -> None:
        """The picked case stays picked."""
        if rows != self.cases.rows:
            picked, scrolled = self.picked, self.verticalScrollBar().value()
            self.cases.beginResetModel()
            self.cases.rows = rows
            self.cases.endResetModel()
            if picked:
                self.pick(picked.key)
            self.verticalScrollBar().setValue(scrolled)
        self.viewport().update()

    def pick(self, key: str) -> None:
        if (at := next((at for at, row in enumerate(self.cases.rows) if row.key == key), None)) is not None:
            self.setCurrentIndex(self.cases.index(at))
