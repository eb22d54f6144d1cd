"""The widget on which napari draws."""

import napari
from qtpy.QtWidgets import QOpenGLWidget


def canvas_of(viewer: napari.Viewer) -> QOpenGLWidget:
    return viewer.window.main_menu.window().centralWidget().findChild(QOpenGLWidget)
