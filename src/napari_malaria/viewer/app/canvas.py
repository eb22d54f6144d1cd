"""What our window adds to the canvas: it takes drops, and says so while it is empty."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import (
    QLabel,
    QMainWindow,
    QWidget,
)

from napari_malaria.viewer.napari_internals import canvas_of
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.controls import column_in

DRAGS = (QEvent.Type.DragEnter, QEvent.Type.DragMove, QEvent.Type.Drop)
INVITATION = "Open a case from the list,\nor drop slides and folders here."


class Drops(QObject):
    """Takes them ahead of napari, which would ask for a reader, or open a folder as a stack."""

    def __init__(self, window: QMainWindow, on_drop: Callable[[list[Path]], None]) -> None:
        super().__init__(window)
        self._on_drop = on_drop
        window.setAcceptDrops(True)
        for widget in window, *window.centralWidget().findChildren(QWidget):
            if widget.acceptDrops():
                widget.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() not in DRAGS:
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        event.setAccepted(bool(paths))
        if paths and event.type() == QEvent.Type.Drop:
            QTimer.singleShot(0, lambda: self._on_drop(paths))  # the file manager waits until we return
        return True


class Invitation(QLabel):
    def __init__(self, session: Session) -> None:
        super().__init__(INVITATION, alignment=Qt.AlignmentFlag.AlignCenter)
        self._session = session
        self.setStyleSheet("background: transparent; color: #8a9099; font-size: 15pt")
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        column_in(canvas_of(session.viewer), self)
        self.hide()
        session.slide_changed.connect(self.follow_slide)

    def follow_slide(self) -> None:
        self.setVisible(self._session.slide is None)
