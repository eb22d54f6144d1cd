"""A gallery with the buttons and keys that decide its cells."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtWidgets import QPushButton, QSizePolicy, QSlider, QWidget

from napari_malaria.cells import STAGES, Label
from napari_malaria.cells.labels import on_film
from napari_malaria.review.readers import Preferences
from napari_malaria.viewer.widgets.controls import Message, button, column_in, hint, row
from napari_malaria.viewer.widgets.gallery.grid import ThumbnailGrid
from napari_malaria.viewer.widgets.gallery.tile import CellSource, key_cap
from napari_malaria.viewer.widgets.keys import CLASS_KEYS, Keys, shown

BUTTON_ROWS = (
    (Label.INFECTED, Label.RED_CELL, Label.UNSURE),
    STAGES,
    (Label.WHITE_CELL, Label.PLATELET, Label.ARTEFACT),
)
MEANINGS = {
    Label.INFECTED: "A red cell with a parasite, of whatever stage",
    Label.RED_CELL: "A red cell with no parasite",
    Label.UNSURE: "You can't tell",
    Label.RING: "A red cell with a ring form",
    Label.TROPHOZOITE: "A red cell with a growing or mature trophozoite",
    Label.SCHIZONT: "A red cell with a dividing parasite",
    Label.GAMETOCYTE: "A sexual form. It is reported apart from the parasitaemia",
    Label.WHITE_CELL: "A white cell",
    Label.PLATELET: "A platelet on its own. A red cell with a platelet on it is uninfected",
    Label.ARTEFACT: "Not a cell at all. A red cell with precipitate on it is uninfected",
}
ON_THICK_FILM = {
    Label.INFECTED: ("Parasite", "A parasite, of whatever asexual stage"),
    Label.RED_CELL: ("No parasite", "Anything else: it is kept as an artefact"),
}
FARTHEST_SKIP = 20_000  # decided cells passed over in search of the next undecided one


class Gallery(QWidget):
    changed = Signal()  # after a decision, an undo or a redo

    def __init__(self) -> None:
        super().__init__()
        self.grid, self.message, self.place, self.keys = ThumbnailGrid(), Message(), hint(), Keys(self)
        self.grid.setMinimumHeight(110)
        self.grid.thumbnails.failed.connect(self.message.fail)
        self.grid.picked.connect(self.show_place)
        self.keys.listen_on(self.grid)
        self.place.setWordWrap(False)
        self.place.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.size_slider = self._size_slider()
        self.undo_button = self.key_button("Undo", "Ctrl+Z", "Take back your last step", self.undo, show_key=False)
        self.redo_button = self.key_button("Redo", "Ctrl+Shift+Z", "Do it after all", self.redo, show_key=False)
        self.buttons = {label: self._class_button(label) for label in CLASS_KEYS}
        self._bind_movement()

        self.column = column_in(self)
        self.column.setSpacing(3)
        self.column.addWidget(self.grid, 1)
        self.column.addWidget(self.message)
        self.controls = row(self.place, self.size_slider, self.undo_button, self.redo_button, stretching=self.place)
        self.column.addWidget(self.controls)
        for labels in BUTTON_ROWS:
            self.column.addWidget(row(*(self.buttons[label] for label in labels)))
        self.setFocusProxy(self.grid)

    def name_buttons(self, thick: bool) -> None:
        """The keys stay the same on a thick film, where there is no red cell to be infected or not."""
        for label, words in ON_THICK_FILM.items():
            (text, tip), key = words if thick else (label.caption, MEANINGS[label]), CLASS_KEYS[label]
            self.buttons[label].setText(text)
            self.buttons[label].setIcon(key_cap(key, on_film(label, thick)))
            self.buttons[label].setToolTip(f"{tip} ({shown(key)})")
            self.buttons[label].setAccessibleName(f"{text} ({key})")

    def set_source(self, source: CellSource | None) -> None:
        self.grid.thumbnails.clear()
        self.grid.source = source
        self.message.clear()
        self.show_rows([])

    def show_rows(self, rows: Sequence[int] | np.ndarray) -> None:
        """These cells in this order, with the first undecided one ready for a key."""
        self.grid.show_rows(rows)
        self.grid.verticalScrollBar().setValue(0)
        self.grid.go_to(self.undecided_from(0) or 0, tell=False)
        self.show_place()

    def listen_on(self, widget: QWidget) -> None:
        """Hear the keys anywhere within that widget."""
        self.keys.listen_on(widget)
        self.keys.reaches = widget.isAncestorOf

    def decide(self, label: Label) -> None:
        if self.grid.source is not None and (rows := self.grid.chosen):
            self.settle(partial(self.grid.source.decide, rows, label))

    def settle(self, decision: Callable[[], object], advance: bool = True) -> bool:
        """Make a decision on the chosen cells and, once it is saved, go on to the next. Says whether it was."""
        grid = self.grid
        last = max(grid.chosen_positions, default=None)
        revisiting = grid.source is not None and all(grid.source.info(row).decided for row in grid.chosen)
        if not self.attempt(decision):
            return False
        if advance and last is not None:
            following = last + 1 if revisiting else self.undecided_from(last + 1)
            if following is None or following >= len(grid.rows):
                following = self.undecided_from(0)
            if following is None:
                self.message.say("Every cell in this list is decided.")
            grid.go_to(last if following is None else following)
        return True

    def attempt(self, change: Callable[[], object]) -> bool:
        """Make a change, or say why it could not be made."""
        self.message.clear()
        self.grid.refresh()
        with self.message.catching():
            change()
            self.changed.emit()
            return True
        return False

    def undo(self) -> None:
        if (source := self.grid.source) is not None:
            self.attempt(lambda: self.return_to(source.undo()))

    def redo(self) -> None:
        if (source := self.grid.source) is not None:
            self.attempt(lambda: self.return_to(source.redo()))

    def return_to(self, rows: Sequence[int]) -> None:
        """Show the reader the first of the cells that an undo or a redo changed."""
        if len(rows) and len(positions := np.flatnonzero(np.isin(self.grid.rows, rows))):
            self.grid.go_to(int(positions[0]))

    def undecided_from(self, start: int) -> int | None:
        source, rows = self.grid.source, self.grid.rows
        for position in range(start, len(rows) if source else 0):
            if position - start >= FARTHEST_SKIP or (source and not source.info(int(rows[position])).decided):
                return position
        return None

    def show_place(self) -> None:
        position, count = self.grid.position, len(self.grid.rows)
        self.place.setText(
            "" if not count else f"{count:,} cells" if position is None else f"{position + 1:,} of {count:,}"
        )

    def key_button(
        self, text: str, key: str, tip: str, action: Callable[[], object], show_key: bool = True
    ) -> QPushButton:
        """A button that never takes the keys away from the gallery."""
        made = button(
            f"{text} ({shown(key)})" if key and show_key else text, f"{tip} ({shown(key)})" if key else tip, action
        )
        made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        made.setStyleSheet("QPushButton { padding: 4px 3px; }")
        made.pressed.connect(self.grid.setFocus)
        if key:
            self.keys.bind(key, action)
        return made

    def closeEvent(self, event: Any) -> None:
        self.grid.thumbnails.clear()

    def _class_button(self, label: Label) -> QPushButton:
        key = CLASS_KEYS[label]
        made = self.key_button(label.caption, key, MEANINGS[label], lambda: self.decide(label), show_key=False)
        made.setIcon(key_cap(key, label))
        made.setIconSize(QSize(18, 18))
        made.setAccessibleName(f"{label.caption} ({key})")
        return made

    def _size_slider(self) -> QSlider:
        slider = QSlider(Qt.Orientation.Horizontal, minimum=48, maximum=300, toolTip="The size of the thumbnails")
        slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        slider.setFixedWidth(80)
        slider.valueChanged.connect(self.grid.set_thumbnail_size)
        slider.setValue(min(max(Preferences.load().thumbnail_px, 49), 300))
        slider.sliderReleased.connect(lambda: Preferences.change(thumbnail_px=slider.value()))
        return slider

    def _bind_movement(self) -> None:
        grid = self.grid
        moves: dict[str, Callable[[], int]] = {
            "Right": lambda: 1,
            "Left": lambda: -1,
            "Down": lambda: grid.columns,
            "Up": lambda: -grid.columns,
            "PgDown": lambda: max(len(grid.page), 1),
            "PgUp": lambda: -max(len(grid.page), 1),
            "End": lambda: len(grid.rows),
            "Home": lambda: -len(grid.rows),
        }

        def move(key: str, extend: bool) -> None:
            grid.step(moves[key](), extend)

        for key in moves:
            self.keys.bind(key, partial(move, key, False), repeats=True)
            self.keys.bind(f"Shift+{key}", partial(move, key, True), repeats=True)
        self.keys.bind("Ctrl+A", grid.choose_page)
