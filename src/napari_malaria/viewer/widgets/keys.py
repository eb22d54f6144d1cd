"""The reader's keys, and how they are heard."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QAbstractSpinBox, QApplication, QLineEdit, QPlainTextEdit, QTextEdit, QWidget

from napari_malaria.cells import Label

# napari has a use for every other letter and digit, on one kind of layer or another.
CLASS_KEYS = {
    Label.INFECTED: "J",
    Label.RED_CELL: "K",
    Label.UNSURE: "U",
    Label.RING: "8",
    Label.TROPHOZOITE: "9",
    Label.SCHIZONT: "0",
    Label.GAMETOCYTE: "G",
    Label.WHITE_CELL: "W",
    Label.PLATELET: "H",
    Label.ARTEFACT: "N",
}
NOTE, RESUME, NEXT_FIELD, PREVIOUS_FIELD = "Q", "/", ".", ","
FLAG = "F2"
TYPED_IN = (QLineEdit, QTextEdit, QPlainTextEdit, QAbstractSpinBox)


def shown(key: str) -> str:
    """As this system writes it: Ctrl is ⌘ on a Mac."""
    return QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText).replace("Return", "Enter")


class Keys(QObject):
    """Hears keys on the widgets it is told to, and on whichever has the focus where `reaches` allows.

    A `QShortcut` would go on deciding cells behind another tab, and would fall silent beside a second gallery.
    """

    def __init__(self, owner: QWidget) -> None:
        super().__init__(owner)
        self.reaches: Callable[[QWidget], bool] = owner.isAncestorOf
        self._actions: dict[str, tuple[Callable[[], object], bool]] = {}
        self._own: list[QWidget] = []
        self.listen_on(owner)
        QApplication.instance().focusChanged.connect(self._follow_focus)

    def bind(self, key: str, action: Callable[[], object], repeats: bool = False) -> None:
        """A held key acts once unless it `repeats`: nobody means to decide fifty cells unseen."""
        self._actions[key] = action, repeats

    @property
    def bound(self) -> list[str]:
        return list(self._actions)

    def listen_on(self, widget: QWidget) -> None:
        self._own.append(widget)
        widget.installEventFilter(self)

    def _follow_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if old is not None and old not in self._own:
            old.removeEventFilter(self)
        if new is not None:
            new.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() not in (QEvent.Type.KeyPress, QEvent.Type.ShortcutOverride):
            return False
        action, repeats = self._actions.get(_name(event), (None, False))
        if action is None or isinstance(QApplication.focusWidget(), TYPED_IN):
            return False
        if watched not in self._own and not self.reaches(watched):
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress and (repeats or not event.isAutoRepeat()):
            action()
        return True


def _name(event: Any) -> str:
    key, modifiers = QKeySequence(event.key()).toString().replace("Enter", "Return"), event.modifiers()
    if modifiers & (Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.MetaModifier):
        return ""
    control = bool(modifiers & Qt.KeyboardModifier.ControlModifier)
    # A French keyboard needs Shift for its digits and its full stop.
    shift = bool(modifiers & Qt.KeyboardModifier.ShiftModifier) and (control or len(key) > 1)
    return "Ctrl+" * control + "Shift+" * shift + key
