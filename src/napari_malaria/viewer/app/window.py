"""Our own window, with its menus: napari, with only what a pathologist needs in sight."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
from napari.settings import get_settings
from npe2 import PluginManager
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import (
    QAction,
    QDockWidget,
    QFileDialog,
    QMenu,
    QMessageBox,
    QTabWidget,
    QToolBar,
    QWidget,
)

import napari_malaria
from napari_malaria.cases.worklist.intake import are_loose_photographs, specimens_in
from napari_malaria.errors import InputError
from napari_malaria.launcher import add_launchers
from napari_malaria.learning.simulator import sample_path, thick_sample_path
from napari_malaria.slides import Slide
from napari_malaria.slides.address import Source
from napari_malaria.viewer.app.canvas import Drops, Invitation
from napari_malaria.viewer.docks.report.counter import show_counter
from napari_malaria.viewer.napari_internals import dock_tabs_of, ignore_keys, layer_docks_of, main_window_of
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.controls import button, row
from napari_malaria.viewer.widgets.dock import PLUGIN, STYLE, Dock, bring_up
from napari_malaria.viewer.widgets.jobs import Job
from napari_malaria.viewer.widgets.opening import add_recent_menu, ask_for_address, open_soon

ABOUT = (
    "Finds, confirms and counts malaria parasites on thin and thick blood films.\n\n"
    "It supports a reader, and is not a certified medical device."
)
ZOOM_STEP = 2
DAILY_DOCKS = ("Cases", "Analyse", "Annotate", "Report")
DOCK_WIDTH = 400
TABS = """
QTabBar { background: transparent; border: none; qproperty-drawBase: 0; }
QTabBar::tab { background: transparent; border: none; border-bottom: 2px solid #808080; padding: 6px 10px; }
QTabBar::tab:selected { border-bottom: 3px solid #0a84c9; background: rgba(10, 132, 201, 50); }
"""


def add(menu: QMenu, text: str, act: Callable[[], object], keys: str = "") -> QAction:
    action = menu.addAction(text)
    action.setShortcut(QKeySequence(keys))
    action.triggered.connect(lambda _checked=False: act())
    return action


def replace_menus(window: Window) -> None:
    bar, session, analyse = window.viewer.window.main_menu, window.session, window.analyse
    for action in bar.actions():
        bar.removeAction(action)

    file = bar.addMenu("&File")
    add(file, "Open Slide or Photograph…", window.ask_for_slide, "Ctrl+O")
    add(file, "Open Folder of Fields…", window.ask_for_folder, "Ctrl+Shift+O")
    add(file, "Open Address…", window.ask_for_address, "Ctrl+L")
    add_recent_menu(file, window.open_soon)
    add(file, "Open Sample", lambda: window.open_soon(sample_path()))
    add(file, "Open Thick-Film Sample", lambda: window.open_soon(thick_sample_path()))
    file.addSeparator()
    add(file, "Tally a Thick Film by Hand…", lambda: show_counter(window.main))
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
    add(view, "Find a Case\tCtrl+F", window.cases.find)  # the dock has these keys, in any napari
    add(view, "Previous Case\tF7", lambda: window.cases.step(-1))
    add(view, "Next Case\tF8", lambda: window.cases.step(1))
    view.addSeparator()
    add(view, "Light or Dark", lambda: switch_theme(window))

    fill_research(window, bar.addMenu("&Research"))
    version = f"napari-malaria {napari_malaria.__version__}"
    help_menu = bar.addMenu("&Help")
    add(help_menu, "Add to Applications" if sys.platform == "darwin" else "Add to Start Menu", window.add_launchers)
    add(help_menu, "About", lambda: window.tell(version, f"{version}\n{ABOUT}"))
    window.main.addToolBar(tool_bar(window))


def fill_research(window: Window, menu: QMenu) -> None:
    """Every dock of the manifest that is not already at hand."""
    for widget in PluginManager.instance().get_manifest(PLUGIN).contributions.widgets or ():
        if widget.display_name not in DAILY_DOCKS:
            add(menu, widget.display_name, partial(window.show_dock, widget.display_name))
    menu.addSeparator()
    add(menu, "Show or Hide Layers", lambda: window.show_layers(all(dock.isHidden() for dock in window.napari_docks)))
    menu.addMenu(window.viewer.window.plugins_menu)


def tool_bar(window: Window) -> QToolBar:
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
    bar.addWidget(row(*buttons, window.analyse.fields, None, window.analyse.watch, window.opening))
    bar.setContentsMargins(8, 2, 8, 0)
    return bar


def zoom(window: Window, factor: float) -> None:
    window.viewer.scene.camera.zoom *= factor


def switch_theme(window: Window) -> None:
    window.viewer.theme = get_settings().appearance.theme = "light" if window.viewer.theme == "dark" else "dark"


class Window:
    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer, self.session = viewer, Session.of(viewer)
        self.main = main_window_of(viewer)
        self.napari_docks = self.main.findChildren(QDockWidget)
        self.show_layers(False)
        self.main.statusBar().hide()
        self.main.setTabPosition(Qt.DockWidgetArea.RightDockWidgetArea, QTabWidget.TabPosition.North)
        self.main.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        for name in DAILY_DOCKS:  # the tab names it, and it can't be closed by mistake
            self.show_dock(name).setTitleBarWidget(QWidget())
        self.cases, self.analyse = (self.show_dock(name).widget() for name in DAILY_DOCKS[:2])
        self.set_dock_width(DOCK_WIDTH)
        self.opening = Job(self.analyse, of_slide=False, sideways=True)
        self.opening.running_changed.connect(self._tell_failure)
        replace_menus(self)
        Drops(self.main, self.open_dropped)
        self.cases.setAcceptDrops(False)  # the whole window takes them
        self._invitation = Invitation(self.session)
        ignore_keys(viewer)  # they would delete, hide, drag or transpose the slide, or turn it to 3-D
        self._research: list[QDockWidget] = []  # the one that was in front last comes last
        self._raised = QTimer(self.main, singleShot=True, timeout=self._fit_tabs)
        self.session.dock_raised.connect(self._on_raised)
        self.session.slide_changed.connect(self._on_slide)
        self._on_slide()

    def show_dock(self, name: str) -> QDockWidget:
        holder = bring_up(self.viewer, name).parent()
        self._style_tabs()
        return holder

    def show_worklist(self) -> None:
        self.show_dock(DAILY_DOCKS[0])
        self._invitation.follow_slide()

    def _style_tabs(self) -> None:
        for tabs in dock_tabs_of(self.viewer):
            if tabs.styleSheet() != TABS:
                tabs.setStyleSheet(TABS)
                tabs.setElideMode(Qt.TextElideMode.ElideNone)

    def _on_raised(self, dock: Dock) -> None:
        if (holder := dock.parent()) is not None and holder.windowTitle() not in DAILY_DOCKS:
            self._research = [*(other for other in self._research if other is not holder), holder]
            self._raised.start()

    def _fit_tabs(self) -> None:
        """Hide the research docks that were used longest ago, until every tab is in sight. They keep their work."""
        self._style_tabs()
        daily = self.analyse.parent()
        tabbed = self.main.tabifiedDockWidgets(daily)
        self._research = [holder for holder in self._research if holder in tabbed and not holder.isHidden()]
        for tabs in dock_tabs_of(self.viewer):
            widths = {tabs.tabText(at): tabs.tabRect(at).width() for at in range(tabs.count())}
            if tabs.isVisible() and daily.windowTitle() in widths:
                while len(self._research) > 1 and sum(widths.values()) > tabs.width():
                    self._research[0].hide()
                    widths.pop(self._research.pop(0).windowTitle(), None)

    def set_dock_width(self, pixels: int) -> None:
        self.main.resizeDocks([self.analyse.parent()], [pixels], Qt.Orientation.Horizontal)

    def show_layers(self, shown: bool) -> None:
        self.session.has_data_layers = shown
        for dock in self.napari_docks:
            dock.hide()
        if shown:  # as tabs: one above the other, they leave the list a single row on a laptop
            layers, controls = layer_docks_of(self.viewer)
            self.main.tabifyDockWidget(layers, controls)
            for dock in controls, layers:
                dock.show()
                dock.raise_()

    def open_soon(self, source: Source | Slide) -> None:
        open_soon(self.session, self.opening, source)

    def open_dropped(self, paths: list[Path]) -> None:
        # People drag a DeepZoom slide's tiles, and a slide's work, along with it.
        paths = [path for path in paths if not path.name.endswith(("_files", ".malaria"))] or paths
        try:
            if are_loose_photographs(paths):
                advice = "Put each specimen's photographs in a folder of its own, and drop the folders."
                self.tell("One specimen, or several?", f"These may be one specimen's photographs, or several. {advice}")
            elif len(paths) > 1 or specimens_in(paths[0]):
                self.show_worklist()
                self.cases.queue.enter(paths)
            elif paths[0].is_dir() and not any(paths[0].glob("[!.]*")):
                self.analyse.watch.wait_for(paths[0])
            else:
                self.open_soon(paths[0])
        except OSError as error:
            self.tell("This can't be opened", f"{error.filename}: {error.strerror}")

    def ask_for_slide(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self.main, "Open a slide or a photograph", self._folder())
        if file:
            self.open_soon(Path(file))

    def ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.main, "Open a folder of fields", self._folder()):
            self.open_dropped([Path(folder)])

    def ask_for_address(self) -> None:
        try:
            if address := ask_for_address(self.main):
                self.open_soon(address)
        except InputError as error:
            self.tell("This can't be opened", str(error))

    def add_launchers(self) -> None:
        try:
            places = "\n".join(map(str, add_launchers()))
            self.tell("Added", f"From now on, open {PLUGIN} as you do any other program.\n\n{places}")
        except OSError as error:
            self.tell("Not added", f"{error.filename}: {error.strerror}")

    def tell(self, title: str, text: str) -> None:
        box = QMessageBox(QMessageBox.Icon.Information, title, text, parent=self.main)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.open()

    def _tell_failure(self) -> None:
        """In a box, since the tool bar has no room for it."""
        if failure := self.opening.message.failure:
            self.tell("This can't be opened", failure)
        self.opening.message.clear()

    def _folder(self) -> str:
        slide = self.session.slide
        return str(slide.path.parent if slide and slide.path else Path.home())

    def _on_slide(self) -> None:
        slide, layer = self.session.slide, self.session.layer
        self.viewer.title = f"{slide.name} – {PLUGIN}" if slide else PLUGIN
        if layer is not None:
            ignore_keys(layer)
