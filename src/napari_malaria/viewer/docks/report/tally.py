"""A hand counter for the thick film, worked without looking up from the microscope."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QGridLayout, QSpinBox, QWidget

from napari_malaria.cases.entries import ThickFilm
from napari_malaria.cells import Label
from napari_malaria.viewer.widgets.controls import button, hint, label
from napari_malaria.viewer.widgets.keys import CLASS_KEYS, Keys

COUNTERS = {
    "parasites": ("Parasite", CLASS_KEYS[Label.INFECTED]),
    "white_cells": ("White cell", CLASS_KEYS[Label.WHITE_CELL]),
    "gametocytes": ("Gametocyte", CLASS_KEYS[Label.GAMETOCYTE]),
}
IDLE = "Click here, then count with the keys."
LISTENING = "The keys are counting. Backspace takes back the last; a beep says that you have counted enough."


class TallyPad(QWidget):
    def __init__(self, save: Callable[[Callable[[ThickFilm], ThickFilm]], object]) -> None:
        """`save` gets a change to make, since another window may have counted meanwhile."""
        super().__init__()
        self._save, self._film = save, ThickFilm()
        self._pressed: list[str] = []
        self.totals: dict[str, QSpinBox] = {}
        self.result, self.state, keys = label(), hint(IDLE), Keys(self)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        for column, (name, (caption, key)) in enumerate(COUNTERS.items()):
            total = self.totals[name] = QSpinBox(maximum=99_999, keyboardTracking=False)
            total.setToolTip("The total so far. Type it in if you used a hand counter")
            total.valueChanged.connect(partial(self._set, name))
            counter = button(f"{caption}  {key}", f"Count one {caption.lower()} ({key})", partial(self.add, name))
            counter.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            grid.addWidget(counter, 0, column)
            grid.addWidget(total, 1, column)
            keys.bind(key, partial(self.add, name))
        keys.bind("Backspace", self.take_back)
        grid.addWidget(self.state, 2, 0, 1, -1)
        grid.addWidget(self.result, 3, 0, 1, -1)

    def show_film(self, film: ThickFilm) -> None:
        if film != self._film:
            self._pressed.clear()
        self._film = film
        for name, total in self.totals.items():
            total.setValue(getattr(film, name))

    def add(self, name: str) -> None:
        self.setFocus()
        self._pressed.append(name)
        self._change(name, lambda total: total + 1)

    def take_back(self) -> None:
        if self._pressed:
            self._change(self._pressed.pop(), lambda total: max(total - 1, 0))

    def focusInEvent(self, event: Any) -> None:
        self.state.setText(LISTENING)

    def focusOutEvent(self, event: Any) -> None:
        self.state.setText(IDLE)

    def _set(self, name: str, total: int) -> None:
        if total != getattr(self._film, name):
            self._change(name, lambda _: total)

    def _change(self, name: str, step: Callable[[int], int]) -> None:
        def changed(film: ThickFilm) -> ThickFilm:
            return film.model_copy(update={name: step(getattr(film, name))})

        before = self._film
        self._film = changed(before)
        self.show_film(self._film)
        self._save(changed)
        if self._film.enough and not before.enough:
            QApplication.beep()
