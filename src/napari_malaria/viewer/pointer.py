"""Clicks on the slide, and what the cell under the pointer is."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QToolTip

from napari_malaria.cells import Label

if TYPE_CHECKING:
    from napari_malaria.viewer.session import Session

DRAG = 4  # screen pixels that a hand may slip during a click


class Click(NamedTuple):
    x: float
    y: float
    image: int
    row: int | None  # of the session's cells
    button: int = 1
    modifiers: frozenset[str] = frozenset()


class Pointer:
    def __init__(self, session: "Session") -> None:
        self.session = session
        self._told = ""
        session.viewer.mouse_drag_callbacks.append(self.on_press)
        session.viewer.mouse_move_callbacks.append(self.on_move)

    def disconnect(self) -> None:
        self.session.viewer.mouse_drag_callbacks.remove(self.on_press)
        self.session.viewer.mouse_move_callbacks.remove(self.on_move)

    def on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        session, active = self.session, viewer.layers.selection.active
        drawing = active is not None and active.mode != "pan_zoom"
        start, button, dragged = np.array(event.pos), event.button, False
        x, y = map(float, session.view.to_slide(event.position))
        yield
        while event.type == "mouse_move":
            dragged |= bool(np.abs(event.pos - start).max() > DRAG)
            yield
        if dragged or drawing or session.picture is None or not session.picture.box.contains(*np.array([x, y])):
            return
        row = session.cell_at(x, y)
        if button == 1:
            session.select_row(row, centre=False)
        modifiers = frozenset(getattr(key, "name", key) for key in event.modifiers)
        session.clicked.emit(Click(x, y, session.image, row, button, modifiers))

    def on_move(self, viewer: Any, event: Any) -> None:
        row = None if event.is_dragging else self.session.cell_at(*self.session.view.to_slide(event.position))
        text = "" if row is None else describe(self.session, row)
        if text != self._told:
            self._told = text
            QToolTip.showText(QCursor.pos(), text)


def describe(session: "Session", row: int) -> str:
    cells = session.cells
    lines = [Label(cells.label[row]).caption + (", by the reader" if session.decided[row] else "")]
    if not np.isnan(cells.score[row]):
        lines.append(f"Score {cells.score[row]:.2f} (1 is surely infected)")
    if not cells.counted[row]:
        lines.append("Left out of the count")
    return "\n".join(lines)
