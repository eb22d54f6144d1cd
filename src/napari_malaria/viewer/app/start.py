"""Opens our window: on a slide or on the worklist, and within the screen."""

import gc
import warnings

import napari
from napari.settings import NapariSettings, get_settings
from qtpy.QtCore import QPoint, QRect, QSize, Qt
from qtpy.QtWidgets import (
    QApplication,
)

from napari_malaria.files import config_folder
from napari_malaria.slides import Slide
from napari_malaria.viewer.app.window import DOCK_WIDTH, Window


def run_window(slide: Slide | None) -> None:
    warnings.filterwarnings("ignore", "System theme detection requires a Qt6")
    # Settings of its own, so that this window and the user's napari don't rearrange each other.
    config_folder().mkdir(parents=True, exist_ok=True)
    settings = get_settings(config_folder() / "window.yaml")
    window = show_window(settings)
    window.set_dock_width(max(DOCK_WIDTH, window.main.width() * 27 // 100))  # a wider gallery on a wide screen
    gc.freeze()  # or each full collection, and napari makes one for every layer removed, stalls the window
    if slide is None:
        window.show_worklist()
    else:
        window.open_soon(slide)
    napari.run()


def show_window(settings: NapariSettings) -> Window:
    settings.application.first_time = False
    settings.application.confirm_close_window = False  # closing loses nothing
    settings.appearance.update_status_based_on_layer = False  # the status bar is hidden
    window = Window(napari.Viewer(show=False, show_welcome_screen=False))
    if not _fits_a_screen(settings):
        window.main.setGeometry(window.main.screen().availableGeometry())
        window.main.setWindowState(Qt.WindowState.WindowMaximized)
        settings.application.window_size = settings.application.window_position = None
    # napari greets PyQt5 users with a notice that is meant for programmers.
    level, settings.application.gui_notification_level = settings.application.gui_notification_level, "error"
    window.viewer.show()
    settings.application.gui_notification_level = level
    QApplication.processEvents()  # the canvas takes its size, so that the slide is fitted to it
    return window


def _fits_a_screen(settings: NapariSettings) -> bool:
    """As it was last closed, perhaps on a larger screen or on one that has been unplugged."""
    size, position = settings.application.window_size, settings.application.window_position or (0, 0)
    last = QRect(QPoint(*position), QSize(*size)) if size else None
    return last is not None and any(screen.availableGeometry().contains(last) for screen in QApplication.screens())
