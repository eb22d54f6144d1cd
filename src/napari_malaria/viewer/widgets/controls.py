"""The small widgets and layouts that docks are made of. `dock.STYLE` styles them by their roles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import (
    QWIDGETSIZE_MAX,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QTextEdit,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_malaria.errors import InputError


def label(text: str = "", role: str = "") -> QLabel:
    """Text that stays text, whoever typed it."""
    widget = QLabel(text)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setWordWrap(True)
    widget.setProperty("role", role)
    return widget


def literal(text: str) -> str:
    """For a button or a menu, where an ampersand would underline the next letter."""
    return text.replace("&", "&&")


def heading(text: str) -> QLabel:
    return label(text, "heading")


def hint(text: str = "") -> QLabel:
    return label(text, "hint")


def button(text: str, tip: str, on_click: Callable[[], object], primary: bool = False) -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tip)
    widget.setProperty("primary", primary)
    widget.clicked.connect(lambda _checked=False: on_click())
    return widget


def text_box(tip: str, height: int) -> QTextEdit:
    box = QTextEdit(toolTip=tip, acceptRichText=False, tabChangesFocus=True)
    box.setProperty("role", "entry")  # napari would style it as a console
    box.setFixedHeight(height)
    return box


def row(*widgets: QWidget | None, stretching: QWidget | None = None) -> QWidget:
    """Side by side. The slack goes to a None, or to `stretching`."""
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        if widget is None:
            layout.addStretch()
        else:
            layout.addWidget(widget, int(widget is stretching))
    return holder


def column_in(holder: QWidget, *widgets: QWidget, margin: int = 0) -> QVBoxLayout:
    layout = QVBoxLayout(holder)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(6)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def form_of(fields: dict[str, QWidget | QLayout]) -> QFormLayout:
    form = QFormLayout()
    form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for title, field in fields.items():
        form.addRow(title, field)
    return form


def ask_for_new_folder(parent: QWidget, title: str, name: str) -> Path | None:
    """A dialog for folders takes only those that exist, so this asks as for a file to save."""
    typed = QFileDialog.getSaveFileName(parent, title, name, options=QFileDialog.Option.DontConfirmOverwrite)[0]
    return Path(typed) if typed else None


def empty_out(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        item.widget().hide()
        item.widget().deleteLater()


class Section(QCollapsible):
    """Controls that most users never need, folded away under a title."""

    def __init__(self, title: str, open: bool = False) -> None:
        super().__init__(title, expandedIcon=QIcon(), collapsedIcon=QIcon())  # its own ignore the theme
        self._title = title
        self.column = self.content().layout()
        for layout in self.layout(), self.column:
            layout.setContentsMargins(0, 0, 0, 0)
            layout.setSpacing(6)
        toggle = self.toggleButton()
        toggle.setProperty("role", "section")
        toggle.setToolTip("Show or hide these controls")
        self.setDuration(0)
        self.toggled.connect(self._show_content)
        self.unfold(open)

    def unfold(self, open: bool = True) -> None:
        (self.expand if open else self.collapse)(animate=False)

    def _show_content(self, open: bool) -> None:
        """superqt only limits its height: that clips text which grows later, and leaves folded controls to Tab."""
        self.content().setVisible(open)
        self.content().setMaximumHeight(QWIDGETSIZE_MAX)
        self.setText(f"{'▾' if open else '▸'} {self._title}")


class Message(QLabel):
    """A note that takes no room while there is nothing to say."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # a long path must not widen the dock
        self.hide()

    def say(self, text: str, role: str = "say") -> None:
        self.setText(text)
        self.setHidden(not text)
        if role != self.property("role"):
            self.setProperty("role", role)
            self.style().unpolish(self)
            self.style().polish(self)

    def warn(self, text: str) -> None:
        self.say(text, "warn")

    def fail(self, text: str) -> None:
        self.say(text, "fail")

    def clear(self) -> None:
        self.say("")

    @property
    def failure(self) -> str:
        return self.text() if self.property("role") == "fail" else ""

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self.fail(str(error))
