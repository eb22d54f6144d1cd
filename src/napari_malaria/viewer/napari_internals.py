"""All that we rely on in napari beyond its documented API. Look here first when a new napari breaks something."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import napari
import numpy as np
from napari.layers import Layer, Shapes
from napari.layers._multiscale_data import MultiScaleData
from napari.layers.utils.layer_utils import expand_corners_to_chunk_boundaries
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QDockWidget, QMainWindow, QOpenGLWidget, QTabBar

from napari_malaria.errors import InputError

MOST_PIXELS_AT_ONCE = 2**28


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


class Levels(MultiScaleData):
    """A pyramid that napari's own writers can save. They raise on its plain one, or save only the coarsest level."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.shape[0] * self.shape[1] > MOST_PIXELS_AT_ONCE:
            raise InputError("This layer is too large to hold whole. Save it alone, as a napari-malaria file type.")
        return np.asarray(self[0], dtype)


def make_savable(layer: Layer) -> None:
    """Needed again whenever its data is set."""
    if layer.multiscale:
        layer._data = Levels(layer.data)


def show_finer_levels(layer: Layer) -> None:
    """For a pyramid whose second level is its finest: napari would magnify the first from a zoom of 1 up."""
    choose_level = layer._update_level_and_corners

    def choose_finer(view: np.ndarray, canvas_shape: Any, axes: list[int]) -> None:
        if len(axes) != 2 or (view[1] - view[0] > canvas_shape).any():
            choose_level(view, canvas_shape, axes)
            return
        factors = layer.downsample_factors[:, axes]
        level = int(np.flatnonzero(((view[1] - view[0]) / factors >= canvas_shape).all(axis=1)).max(initial=1))
        corners, last = np.zeros((2, 2), int), np.take(layer.data[level].shape, axes) - 1
        corners[:, axes] = np.clip([np.floor(view[0] / factors[level]), np.ceil(view[1] / factors[level])], 0, last)
        corners, drawn = expand_corners_to_chunk_boundaries(corners, layer.data[level], axes), layer.corner_pixels
        if level != layer.data_level or (corners[0] < drawn[0]).any() or (corners[1] > drawn[1]).any():
            layer._data_level, layer.corner_pixels = level, corners
            layer.refresh(extent=False, thumbnail=False)

    layer._update_level_and_corners = choose_finer


def is_being_edited(layer: Shapes) -> bool:
    """Its data holds a shape that is half drawn or half dragged. No event ends a drawing that is dropped."""
    return bool(layer._is_creating or layer._is_moving)


def rest_while_hidden(layer: Layer) -> None:
    """napari works out what each layer has in view at every frame, even a hidden one's."""
    follow_view = layer._update_draw
    layer._update_draw = lambda *view, **named: follow_view(*view, **named) if layer.visible else None
