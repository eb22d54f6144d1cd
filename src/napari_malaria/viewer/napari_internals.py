"""The parts of napari's window that its API does not name."""

from collections.abc import Callable
from typing import Any

import napari
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QMainWindow, QOpenGLWidget


def main_window_of(viewer: napari.Viewer) -> QMainWindow:
    return viewer.window.main_menu.window()


def canvas_of(viewer: napari.Viewer) -> QOpenGLWidget:
    return main_window_of(viewer).centralWidget().findChild(QOpenGLWidget)


class CloseWatch(QObject):
    """Calls back while the docks still exist. napari may yet ask the user, and stay open."""

    def __init__(self, viewer: napari.Viewer, on_close: Callable[[], object]) -> None:
        super().__init__(main := main_window_of(viewer))
        self._on_close = on_close
        main.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Close:
            self._on_close()
        return False
