"""All that we rely on in napari beyond its documented API. Look here first when a new napari breaks something."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import napari
from napari.layers import Layer
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QDockWidget, QMainWindow, QOpenGLWidget, QTabBar


def without_proxy(viewer: napari.Viewer) -> napari.Viewer:
    """napari hands plugins a proxy, which would wrap our own objects too, and is slow."""
    return getattr(viewer, "__wrapped__", viewer)


# The window


def main_window_of(viewer: napari.Viewer) -> QMainWindow:
    return viewer.window.main_menu.window()


def canvas_of(viewer: napari.Viewer) -> QOpenGLWidget:
    return main_window_of(viewer).centralWidget().findChild(QOpenGLWidget)


def layer_docks_of(viewer: napari.Viewer) -> tuple[QDockWidget, QDockWidget]:
    """napari's list of layers, and its controls for the selected one."""
    main = main_window_of(viewer)
    return main.findChild(QDockWidget, "layer list"), main.findChild(QDockWidget, "layer controls")


def dock_tabs_of(viewer: napari.Viewer) -> list[QTabBar]:
    main = main_window_of(viewer)
    return [tabs for tabs in main.findChildren(QTabBar) if tabs.parent() is main]


class WindowWatch(QObject):
    """Calls back on closing, while the docks still exist. napari may yet ask the user, and stay open."""

    def __init__(self, viewer: napari.Viewer, on_close: Callable[[], object]) -> None:
        super().__init__(main := main_window_of(viewer))
        self._viewer, self._on_close = viewer, on_close
        main.installEventFilter(self)
        viewer.layers.events.removing.connect(self._before_removal)

    def stop(self) -> None:
        self._viewer.layers.events.removing.disconnect(self._before_removal)
        self.deleteLater()

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Close:
            self._on_close()
        return False

    def _before_removal(self) -> None:
        """napari frees a layer's shaders in whichever OpenGL context is current. If that is Qt's own, Mesa crashes."""
        canvas_of(self._viewer).makeCurrent()


# Keys


def ignore_keys(owner: napari.Viewer | Layer) -> None:
    """Turn off all of napari's keys for it. In a keymap, an ellipsis stands for any key."""
    owner.keymap[...] = lambda _owner: None


# Layers


def wrap_slicing(layer: Layer, context: Callable[[], AbstractContextManager[None]]) -> None:
    """Have napari enter `context` whenever it reads the layer for the screen, in place of its settings for dask."""
    layer._slicing_state.dask_optimized_slicing = context
