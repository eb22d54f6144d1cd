"""Two readings side by side, with the cells that differ."""

import numpy as np
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QDialog, QGridLayout, QListView, QListWidget, QListWidgetItem, QWidget

from napari_malaria.cases.comparison import TwoReadings
from napari_malaria.cases.report.signing import obstacle_to_countersigning
from napari_malaria.number_text import counted
from napari_malaria.progress import Progress
from napari_malaria.viewer.widgets.controls import (
    Message,
    button,
    column_in,
    empty_out,
    heading,
    hint,
    label,
    literal,
    row,
)
from napari_malaria.viewer.widgets.gallery.grid import pixmap_of

MOST_SHOWN = 120
THUMBNAIL_PX = 112


def pictures_of(readings: TwoReadings, progress: Progress) -> list[np.ndarray]:
    pictures = []
    for done, cell in enumerate(shown := readings.differences[:MOST_SHOWN]):
        progress(done, len(shown))
        pictures.append(cell.picture())
    return pictures


class ComparisonView(QDialog):
    """A trainee reads the score and closes it. A second reader goes on to one of its three buttons."""

    look_requested = Signal()
    countersign_requested = Signal()
    amend_requested = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="Two readings")
        self.readings: TwoReadings | None = None
        self.score, self.title, self.message, table = Message(), heading(""), Message(), QWidget()
        self._table = QGridLayout(table)
        self._table.setContentsMargins(0, 0, 0, 0)
        self._table.setHorizontalSpacing(16)
        self._table.setVerticalSpacing(3)
        for column in 1, 2:
            self._table.setColumnStretch(column, 1)
        self.cells = QListWidget(viewMode=QListView.ViewMode.IconMode, resizeMode=QListView.ResizeMode.Adjust)
        self.cells.setIconSize(QSize(THUMBNAIL_PX, THUMBNAIL_PX))
        self.cells.setMovement(QListView.Movement.Static)
        self.cells.setSelectionMode(QListView.SelectionMode.NoSelection)
        self.cells.setGridSize(QSize(THUMBNAIL_PX + 50, THUMBNAIL_PX + 2 * self.fontMetrics().lineSpacing() + 16))
        self.look = self._closing(
            "Look at these again", "In Annotate, where you can change your call", self.look_requested
        )
        self.amend = self._closing(
            "Report my reading instead…", "See the page with your own result, and sign it", self.amend_requested
        )
        self.countersign = self._closing("", "Their result stands, with your name added", self.countersign_requested)
        self.countersign.setProperty("primary", True)
        close = button("Close", "Sign nothing", self.close)
        close.setAutoDefault(False)
        buttons = row(close, self.look, None, self.amend, self.countersign)
        column = column_in(self, table, self.score, self.title, self.cells, self.message, buttons, margin=12)
        column.setStretchFactor(self.cells, 1)
        self.resize(900, self.screen().availableGeometry().height() * 9 // 10)

    def show_readings(self, readings: TwoReadings, pictures: list[np.ndarray]) -> None:
        self.readings, (first, second) = readings, readings.readers
        empty_out(self._table)
        for column, name in enumerate((first, f"{second} (you)"), 1):
            self._table.addWidget(heading(name), 0, column)
        for line, (title, *both) in enumerate(readings.side_by_side(), 1):
            self._table.addWidget(hint(title), line, 0, Qt.AlignmentFlag.AlignTop)
            for column, text in enumerate(both, 1):
                self._table.addWidget(words := label(text), line, column, Qt.AlignmentFlag.AlignTop)
                words.setStyleSheet("font-size: 14pt; font-weight: bold" * (line == 1))
        lines = readings.score()
        tone = "warn" if any(line.alert for line in lines) else "say"
        self.score.say("\n".join(f"{line.title}: {line.text}" for line in lines), tone)
        self.cells.clear()
        for cell, pixels in zip(readings.differences, pictures, strict=False):
            calls = zip(("They", "You"), cell.captions, strict=True)
            words = "\n".join(f"{name}: {call.lower()}" for name, call in calls)
            self.cells.addItem(QListWidgetItem(QIcon(pixmap_of(pixels)), words))
        cells = len(readings.differences)
        part = f" (the first {len(pictures)} are shown)" * (cells > len(pictures))
        self.title.setText(f"{counted(cells, 'cell')} called differently{part}" if cells else "No cell differs")
        obstacle = obstacle_to_countersigning(readings)
        self.message.say(obstacle or "")
        self.look.setEnabled(bool(cells))
        self.countersign.setEnabled(not obstacle)
        self.countersign.setText(literal(f"Countersign {first}'s report"))
        self.open()

    def _closing(self, text: str, tip: str, signal: Signal) -> QWidget:
        made = button(text, tip, lambda: (self.close(), signal.emit()))
        made.setAutoDefault(False)  # Enter must not sign
        return made
