"""Our window's menus and tool bar."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from napari.settings import get_settings
from npe2 import PluginManager
from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QAction, QMenu, QToolBar

import napari_malaria
from napari_malaria.learning.simulator import sample_path
from napari_malaria.viewer.dock import PLUGIN, STYLE
from napari_malaria.viewer.kit import button, row
from napari_malaria.viewer.recent import add_recent_menu

if TYPE_CHECKING:
    from napari_malaria.viewer.window import Window

ABOUT = (
    "Finds, confirms and counts malaria parasites on thin blood films.\n\n"
    "It supports a reader, and is not a certified medical device."
)
ZOOM_STEP = 2
DAILY_DOCKS = ("Analyse", "Annotate", "Report")


def add(menu: QMenu, text: str, act: Callable[[], object], keys: str = "") -> QAction:
    action = menu.addAction(text)
    action.setShortcut(QKeySequence(keys))
    action.triggered.connect(lambda _checked=False: act())
    return action


def replace_menus(window: "Window") -> None:
    bar, session, analyse = window.viewer.window.main_menu, window.session, window.analyse
    for action in bar.actions():
        bar.removeAction(action)

    file = bar.addMenu("&File")
    add(file, "Open Slide or Photograph…", window.ask_for_slide, "Ctrl+O")
    add(file, "Open Folder of Fields…", window.ask_for_folder, "Ctrl+Shift+O")
    add_recent_menu(file, window.open_soon)
    add(file, "Open Sample", lambda: window.open_soon(sample_path()))
    file.addSeparator()
    save = add(file, "Save Results…", analyse.ask_to_save)
    file.aboutToShow.connect(lambda: save.setEnabled(analyse.save.isEnabled()))
    file.addSeparator()
    add(file, "Quit", window.main.close, "Ctrl+Q")

    view = bar.addMenu("&View")
    add(view, "Zoom In", lambda: zoom(window, ZOOM_STEP), "Ctrl+=")
    add(view, "Zoom Out", lambda: zoom(window, 1 / ZOOM_STEP), "Ctrl+-")
    add(view, "Whole Slide", session.view.fit, "Ctrl+0")
    add(view, "Show or Hide Cells", lambda: analyse.show_cells(not analyse.outlines.isChecked()), "F4")
    view.addSeparator()
    add(view, "Previous Field", lambda: session.step(-1), "Ctrl+PgUp")
    add(view, "Next Field", lambda: session.step(1), "Ctrl+PgDown")
    view.addSeparator()
    add(view, "Light or Dark", lambda: switch_theme(window))

    fill_research(window, bar.addMenu("&Research"))
    version = f"napari-malaria {napari_malaria.__version__}"
    add(bar.addMenu("&Help"), "About", lambda: window.tell(version, f"{version}\n{ABOUT}"))
    window.main.addToolBar(tool_bar(window))


def fill_research(window: "Window", menu: QMenu) -> None:
    """Every dock of the manifest that is not already at hand."""
    for widget in PluginManager.instance().get_manifest(PLUGIN).contributions.widgets or ():
        if widget.display_name not in DAILY_DOCKS:
            add(menu, widget.display_name, partial(window.show_dock, widget.display_name))
    menu.addSeparator()
    add(menu, "Show or Hide Layers", lambda: window.show_layers(all(dock.isHidden() for dock in window.napari_docks)))
    menu.addMenu(window.viewer.window.plugins_menu)


def tool_bar(window: "Window") -> QToolBar:
    bar = QToolBar("Slide", objectName="slide", movable=False, styleSheet=STYLE + "QToolBar { border: none; }")
    buttons = [
        button("Open…", "Open a slide or a photograph. Or drop it, or a folder, on the window", window.ask_for_slide),
        button("−", "Zoom out (or turn the mouse wheel)", lambda: zoom(window, 1 / ZOOM_STEP)),
        button("+", "Zoom in (or turn the mouse wheel)", lambda: zoom(window, ZOOM_STEP)),
        button("Fit", "See the whole picture", window.session.view.fit),
        button("1:1", "See every pixel of the picture", lambda: zoom(window, 1 / window.session.view.zoom)),
    ]
    for widget in buttons:
        widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the keys stay with the gallery
        widget.setMinimumWidth(34)
    bar.addWidget(row(*buttons, window.analyse.fields, None, window.opening))
    bar.setContentsMargins(8, 2, 8, 0)
    return bar


def zoom(window: "Window", factor: float) -> None:
    window.viewer.scene.camera.zoom *= factor


def switch_theme(window: "Window") -> None:
    window.viewer.theme = get_settings().appearance.theme = "light" if window.viewer.theme == "dark" else "dark"
