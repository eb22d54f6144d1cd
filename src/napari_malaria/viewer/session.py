"""What all the docks of one viewer share: the slide's state, the layers that follow it, and the pointer."""

from collections.abc import Callable, Iterator
from typing import Any

import napari
import numpy as np
from psygnal import Signal
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QToolTip

from napari_malaria.cells import Label
from napari_malaria.cells.index import cell_under
from napari_malaria.viewer.layers.cell_drawing import MARKER
from napari_malaria.viewer.layers.data_layers import IdLayer
from napari_malaria.viewer.layers.overlays import SessionOverlay
from napari_malaria.viewer.layers.regions import RunRegion
from napari_malaria.viewer.layers.state import SlideState
from napari_malaria.viewer.layers.state import Spot as Spot
from napari_malaria.viewer.layers.viewport import Click
from napari_malaria.viewer.napari_internals import WindowWatch, without_proxy

DRAG = 4  # screen pixels that a hand may slip during a click


class Session(SlideState):
    theme_changed = Signal()
    window_closing = Signal()  # the last moment to save
    dock_raised = Signal(object)
    clicked = Signal(Click)

    @classmethod
    def of(cls, viewer: napari.Viewer) -> Session:
        """The viewer's one session. It is found through its own mouse callback, and so lives as long as the viewer."""
        viewer = without_proxy(viewer)
        owners = (getattr(callback, "__self__", None) for callback in viewer.mouse_drag_callbacks)
        return next((owner for owner in owners if isinstance(owner, cls)), None) or cls(viewer)

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer)
        self._shared: dict[Callable[..., Any], Any] = {}
        self._tooltip = ""
        self.overlay, self.regions = SessionOverlay(self), RunRegion(self)
        self.ids = IdLayer(self, "Cells")
        self.cells_changed.connect(self._show_ids)
        self._window_watch = WindowWatch(viewer, self.window_closing.emit)
        viewer.events.theme.connect(self._on_theme)
        viewer.mouse_drag_callbacks.append(self._on_press)
        viewer.mouse_move_callbacks.append(self._on_move)
        self._adopt(self.follower.topmost())

    def shared[Shared](self, kind: Callable[[Session], Shared]) -> Shared:
        if kind not in self._shared:
            self._shared[kind] = kind(self)
        return self._shared[kind]

    def close(self) -> None:
        super().close()
        self._window_watch.stop()
        self.viewer.events.theme.disconnect(self._on_theme)
        self.viewer.mouse_drag_callbacks.remove(self._on_press)
        self.viewer.mouse_move_callbacks.remove(self._on_move)

    def cell_at(self, x: float, y: float) -> int | None:
        """The cell under this point. From afar, where only markers show, it is the marker's cell."""
        diameter = self.cell_diameter
        if diameter is None:
            return None
        if self.overlay.shows_markers:
            return self.overlay.marker_near(x, y, 2 * MARKER / self.view.zoom)
        return cell_under(self.cells, x, y, self.image, self.index)

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        active = viewer.layers.selection.active
        drawing = active is not None and active.mode != "pan_zoom"
        start, button, dragged = np.array(event.pos), event.button, False
        x, y = map(float, self.view.to_slide(event.position))
        yield
        while event.type == "mouse_move":
            dragged |= bool(np.abs(event.pos - start).max() > DRAG)
            yield
        if dragged or drawing or self.picture is None or not self.picture.box.contains(*np.array([x, y])):
            return
        row = self.cell_at(x, y)
        if button == 1:
            self.select_row(row, centre=False)
        modifiers = frozenset(getattr(key, "name", key) for key in event.modifiers)
        self.clicked.emit(Click(x, y, self.image, row, button, modifiers))

    def _on_move(self, viewer: Any, event: Any) -> None:
        row = None if event.is_dragging else self.cell_at(*self.view.to_slide(event.position))
        text = "" if row is None else describe(self, row)
        if text != self._tooltip:
            self._tooltip = text
            QToolTip.showText(QCursor.pos(), text)

    def _show_ids(self) -> None:
        self.ids.show(self.cells)

    def _on_theme(self) -> None:
        self.theme_changed.emit()


def describe(session: SlideState, row: int) -> str:
    cells = session.cells
    lines = [Label(cells.label[row]).caption + (", by the reader" if session.decided[row] else "")]
    if not np.isnan(cells.score[row]):
        lines.append(f"Score {cells.score[row]:.2f} (1 is surely infected)")
    if not cells.counted[row]:
        lines.append("Left out of the count")
    return "\n".join(lines)
