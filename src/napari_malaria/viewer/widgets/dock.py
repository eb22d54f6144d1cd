"""What makes every dock look and behave alike."""

from collections.abc import Callable
from typing import Any

import napari
from napari.utils.theme import get_theme
from psygnal import SignalInstance
from qtpy.QtCore import QEvent, QObject, QSize, Qt, QTimer, Signal
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QDockWidget,
    QFrame,
    QScrollArea,
    QSizePolicy,
    QSlider,
    QStackedLayout,
    QWidget,
)

from napari_malaria.viewer.napari_internals import main_window_of
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.controls import column_in, hint

# Greys and tints are translucent, so that they suit napari's dark and light themes alike.
STYLE = """
QLabel[role="heading"] { font-weight: bold; padding-top: 6px; }
QTextEdit[role="entry"] { background: rgba(128, 128, 128, 70); }
QLabel[role="figure"] { font-size: 22pt; font-weight: bold; qproperty-indent: 2; }
QLabel[role="say"], QLabel[role="warn"], QLabel[role="fail"] { padding: 6px; border-radius: 3px; }
QLabel[role="say"] { background: rgba(128, 128, 128, 40); }
QLabel[role="warn"] { background: rgba(230, 159, 0, 60); }
QLabel[role="fail"] { background: rgba(213, 60, 0, 80); }
QPushButton { padding: 4px 8px; }
QPushButton[primary="true"] { background: #0072b2; color: white; font-weight: bold; padding: 8px; }
QPushButton[primary="true"]:hover { background: #0a84c9; }
QPushButton[primary="true"]:disabled { background: rgba(128, 128, 128, 60); color: #8a9099; }
QProgressBar::chunk { background: #0a84c9; }
QPushButton[role="section"] { background: transparent; font-weight: bold; padding: 4px 0; }
"""
# Also the manifest's display name: napari names a dock by the one in its menus and by the other in its API, and would
# open two if they differed.
PLUGIN = "napari-malaria"
NO_SLIDE = "Drop a slide, a photograph or a folder of fields on the window, or open one from the File menu."


def bring_up(viewer: napari.Viewer, name: str) -> Any:
    """The dock of that name in the manifest: opened if it is not, and put in front."""
    holder, dock = viewer.window.add_plugin_dock_widget(PLUGIN, name)
    dock.join_tabs()
    holder.show()
    holder.raise_()
    return dock


class WheelScrolls(QObject):
    """Gives the wheel back to the dock, or a number that passed under the pointer would change unnoticed."""

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event is None or event.type() != QEvent.Type.Wheel:
            return False
        event.ignore()
        return True


class Dock(QWidget):
    """A column of controls over the viewer's session."""

    closed = Signal()
    front_changed = Signal(bool)  # its tab came to the front, or went behind another

    def __init__(self, napari_viewer: napari.Viewer, *, scrolls: bool = True, needs_slide: bool = True) -> None:
        super().__init__()
        self.session = Session.of(napari_viewer)
        self.in_front, self._has_tab = True, False
        self._docked = QTimer(self, singleShot=True, timeout=self.join_tabs)
        self._follow_theme()
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        connections: list[tuple[SignalInstance, Callable[..., Any]]] = []
        self._connections = connections

        def disconnect() -> None:
            while connections:
                signal, slot = connections.pop()
                signal.disconnect(slot)

        self.follow(self.session.theme_changed, self._follow_theme)
        self.closed.connect(disconnect)
        self.destroyed.connect(disconnect)

        body = QWidget()
        self.column = column_in(body, margin=6)
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self._scrolling(body) if scrolls else body)
        if needs_slide:
            advice, page, more = hint(NO_SLIDE), QWidget(), QWidget()
            advice.setAlignment(Qt.AlignmentFlag.AlignCenter)
            advice.setMargin(24)
            self.without_slide = column_in(more)
            column_in(page, advice, more, margin=6).addStretch()
            self._pages.addWidget(self._scrolling(page))
            self.follow(self.session.slide_changed, self._show_page)
            self._show_page()

    def follow(self, signal: SignalInstance, slot: Callable[..., Any]) -> None:
        """Connect for as long as this dock is open."""
        signal.connect(slot)
        self._connections.append((signal, slot))

    def sizeHint(self) -> QSize:
        return QSize(350, 600)

    def changeEvent(self, event: Any) -> None:
        if event.type() == QEvent.Type.ParentChange:
            if (holder := self.parent()) is None:  # napari closes a dock by taking the widget out of it
                self.closed.emit()
            elif isinstance(holder, QDockWidget):
                holder.visibilityChanged.connect(self._on_visibility)
                self._docked.start()
                self._keep_the_wheel()
        super().changeEvent(event)

    def _keep_the_wheel(self) -> None:
        guard = WheelScrolls(self)
        for control in self.findChildren((QAbstractSpinBox, QComboBox, QSlider)):
            control.installEventFilter(guard)
            if control.focusPolicy() == Qt.FocusPolicy.WheelFocus:
                control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def join_tabs(self) -> None:
        """Once, as soon as napari has docked it: its menu would stack our docks, each too short to use."""
        holder, main = self.parent(), main_window_of(self.session.viewer)
        if not isinstance(holder, QDockWidget) or self._has_tab:
            return
        self._has_tab = True
        holder.setWindowTitle(holder.windowTitle().removesuffix(f" ({PLUGIN})"))
        others = [dock.parent() for dock in main.findChildren(Dock) if dock is not self and dock._has_tab]
        if docked := [other for other in others if not other.isFloating() and not other.isHidden()]:
            main.tabifyDockWidget(docked[-1], holder)
            holder.show()
            holder.raise_()

    def _on_visibility(self, in_front: bool) -> None:
        self.in_front = in_front
        self.front_changed.emit(in_front)
        if in_front:
            self.session.dock_raised.emit(self)

    def _follow_theme(self) -> None:
        red, green, blue = get_theme(self.session.viewer.theme).text.as_rgb_tuple()[:3]
        self.setStyleSheet(f'{STYLE} QLabel[role="hint"] {{ color: rgba({red}, {green}, {blue}, 175); }}')

    def _show_page(self) -> None:
        self._pages.setCurrentIndex(int(self.session.slide is None))

    @staticmethod
    def _scrolling(body: QWidget) -> QScrollArea:
        area = QScrollArea()
        area.setWidgetResizable(True)
        area.setFrameShape(QFrame.Shape.NoFrame)
        area.setWidget(body)
        return area
