"""Where a panel's reader works: the Annotate gallery and its keys, over pictures alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QApplication, QFileDialog, QLabel, QProgressBar, QWidget

from napari_malaria.cells import Label
from napari_malaria.review.panels.packet import ANSWERS_SUFFIX, Packet
from napari_malaria.viewer.widgets.controls import Message, button, column_in, heading, hint, row
from napari_malaria.viewer.widgets.dock import STYLE
from napari_malaria.viewer.widgets.gallery.gallery import Gallery
from napari_malaria.viewer.widgets.gallery.grid import pixmap_of
from napari_malaria.viewer.widgets.gallery.tile import CellInfo

CLOSE_UP_PX = 360
HOW = "Decide on the cell in the middle of each picture. Every decision is saved at once: stop whenever you like."


class PacketDeck:
    def __init__(self, packet: Packet) -> None:
        self._packet = packet

    def info(self, row: int) -> CellInfo:
        label = self._packet.label(row)
        return CellInfo(label, decided=label is not None)

    def picture(self, row: int, size: int) -> np.ndarray:
        return self._packet.picture(row)

    def decide(self, rows: Sequence[int], label: Label) -> None:
        self._packet.decide(rows, label)

    def undo(self) -> Sequence[int]:
        return [int(place) for place in self._packet.store.undo()]

    def redo(self) -> Sequence[int]:
        return [int(place) for place in self._packet.store.redo()]


class ReviewWindow(QWidget):
    """A window of its own, which has nothing of the slide, the machine or the other readers to show."""

    closed = Signal()

    def __init__(self, packet: Packet, parent: QWidget | None = None) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.packet, self.gallery, self.message = packet, Gallery(), Message()
        self.setWindowTitle("Panel reading")
        self.setStyleSheet(STYLE)
        self.close_up = QLabel(scaledContents=True, toolTip="The cell that your next key decides")
        self.close_up.setFixedSize(CLOSE_UP_PX, CLOSE_UP_PX)
        self.bar = QProgressBar(maximum=len(packet), format="%v of %m read", toolTip="How far you have come")
        self.bar.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.save = button("Save answers to return…", "The one file that goes back to the organiser", self._ask_to_save)
        self.save.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.save.setVisible(not packet.in_panel)

        side = QWidget()
        side.setFixedWidth(CLOSE_UP_PX)
        column = column_in(side, heading(packet.cover.reader), self.close_up, self.bar, hint(HOW), self.message)
        column.addStretch()
        column.addWidget(self.save)
        column_in(self, row(side, self.gallery), margin=8)

        self.gallery.listen_on(self)
        self.gallery.set_source(PacketDeck(packet))
        self.gallery.show_rows(range(len(packet)))
        self.gallery.changed.connect(self._show_progress)
        self.gallery.grid.picked.connect(self._show_close_up)
        packet.store.noticed.connect(self._warn)
        self.gallery.message.warn("\n".join(packet.store.notices))
        self._show_progress()
        self._show_close_up()
        self.resize(self.screen().availableGeometry().size() * 0.9)
        self.gallery.setFocus()

    def save_answers(self, path: Path) -> None:
        with self.message.catching():
            self.packet.save_answers(path)
            self.message.say(f"Return this file to the panel's organiser: {path}")

    def closeEvent(self, event: Any) -> None:
        self.gallery.set_source(None)
        self.closed.emit()

    def _show_progress(self) -> None:
        self.bar.setValue(done := min(len(self.packet.store.marks), len(self.packet)))
        then = "Your answers are in the panel." if self.packet.in_panel else "Now save your answers, and return them."
        self.message.say(f"You have read every cell. {then}" if done == len(self.packet) else "")

    def _show_close_up(self, _row: int = 0) -> None:
        self.close_up.clear()
        with self.gallery.message.catching():
            if (place := self.gallery.grid.row) is not None:
                self.close_up.setPixmap(pixmap_of(self.packet.picture(place)))

    def _warn(self, text: str) -> None:
        self.gallery.message.warn(text)

    def _ask_to_save(self) -> None:
        start = str(Path.home() / self.packet.path.with_suffix(ANSWERS_SUFFIX).name)
        file, _ = QFileDialog.getSaveFileName(self, "Save your answers", start, f"Answers (*{ANSWERS_SUFFIX})")
        if file:
            self.save_answers(Path(file.removesuffix(ANSWERS_SUFFIX) + ANSWERS_SUFFIX))


def read_alone(packet: Packet) -> None:
    """Without a viewer, for a reader who has only their file."""
    from napari.qt import get_qapp

    application: QApplication = get_qapp()
    window = ReviewWindow(packet)
    window.show()
    application.exec()
