"""Our own window: napari, with only what a pathologist needs in sight."""

from pathlib import Path

import napari
import platformdirs
from napari.settings import NapariSettings, get_settings
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QDockWidget, QFileDialog, QMessageBox, QTabWidget, QWidget

from napari_malaria.errors import InputError
from napari_malaria.slides import Slide
from napari_malaria.viewer.drops import Drops
from napari_malaria.viewer.menus import replace_menus
from napari_malaria.viewer.session import Session

PLUGIN = "napari-malaria"
DAILY_DOCKS = ("Analyse", "Annotate", "Report")
DOCK_WIDTH = 400


class Window:
    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer, self.session = viewer, Session.of(viewer)
        self.session.previews = True
        self.main = viewer.window.main_menu.window()
        self.napari_docks = self.main.findChildren(QDockWidget)
        self.show_layers(False)
        self.main.statusBar().hide()
        self.main.setTabPosition(Qt.DockWidgetArea.RightDockWidgetArea, QTabWidget.TabPosition.North)
        self.main.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        holders = [self.show_dock(name) for name in DAILY_DOCKS]
        for holder in holders:  # the tab names it, and it can't be closed by mistake
            holder.setTitleBarWidget(QWidget())
        self.analyse = self.show_dock(DAILY_DOCKS[0]).widget()
        self.main.resizeDocks(holders[:1], [DOCK_WIDTH], Qt.Orientation.Horizontal)
        replace_menus(self)
        Drops(self.main, self.open_dropped)
        self.session.slide_changed.connect(self._on_slide)
        self._on_slide()

    def show_dock(self, name: str) -> QDockWidget:
        holder, _ = self.viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)
        holder.setWindowTitle(name)
        holder.show()
        holder.raise_()
        return holder

    def show_layers(self, shown: bool) -> None:
        for dock in self.napari_docks:
            dock.setVisible(shown and dock.objectName() in ("layer list", "layer controls"))

    def open(self, source: Path | Slide) -> None:
        QApplication.setOverrideCursor(Qt.CursorShape.WaitCursor)
        try:
            self.session.open(source)
        except (InputError, OSError) as error:
            self.tell("This can't be opened", str(error))
        finally:
            QApplication.restoreOverrideCursor()

    def open_dropped(self, paths: list[Path]) -> None:
        # A DeepZoom slide is a file and a folder, and people drag both.
        paths = [path for path in paths if not path.name.endswith("_files")] or paths
        if len(paths) == 1:
            self.open(paths[0])
        else:
            advice = "To count several photographs as one specimen, put them in a folder and drop that."
            self.tell("One specimen at a time", f"Drop one slide, photograph or folder. {advice}")

    def ask_for_slide(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self.main, "Open a slide or a photograph", self._folder())
        if file:
            self.open(Path(file))

    def ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.main, "Open a folder of fields", self._folder()):
            self.open(Path(folder))

    def tell(self, title: str, text: str) -> None:
        box = QMessageBox(QMessageBox.Icon.Information, title, text, parent=self.main)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.open()

    def _folder(self) -> str:
        slide = self.session.slide
        return str(slide.path.parent if slide and slide.path else Path.home())

    def _on_slide(self) -> None:
        slide, layer = self.session.slide, self.session.layer
        self.viewer.title = f"{slide.name} – {PLUGIN}" if slide else PLUGIN
        if layer is not None:
            layer.locked = True  # napari's Delete keys would close the slide


def run_window(slide: Slide) -> None:
    # Settings of its own, so that this window and the user's napari don't rearrange each other.
    settings = get_settings(platformdirs.user_config_path(PLUGIN, appauthor=False, ensure_exists=True) / "window.yaml")
    window = show_window(settings)
    window.open(slide)
    napari.run()


def show_window(settings: NapariSettings) -> Window:
    first_time, settings.application.first_time = settings.application.first_time, False
    settings.application.confirm_close_window = False  # closing loses nothing
    settings.appearance.update_status_based_on_layer = False  # the status bar is hidden
    window = Window(napari.Viewer(show=False, show_welcome_screen=False))
    if first_time:
        window.main.setGeometry(window.main.screen().availableGeometry())
        window.main.setWindowState(Qt.WindowState.WindowMaximized)
    # napari greets PyQt5 users with a notice that is meant for programmers.
    level, settings.application.gui_notification_level = settings.application.gui_notification_level, "error"
    window.viewer.show()
    settings.application.gui_notification_level = level
    QApplication.processEvents()  # the canvas takes its size, so that the slide is fitted to it
    return window
