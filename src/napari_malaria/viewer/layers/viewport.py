"""Between slide pixels, napari's world and the screen: the view, clicks and the pointer."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QToolTip

from napari_malaria.cells import Label
from napari_malaria.geometry import Box, Region

if TYPE_CHECKING:
    from napari_malaria.viewer.session import Session

DRAG = 4  # screen pixels that a hand may slip during a click


class Viewport:
    """Slide positions are (x, y) from the first pixel's corner; napari's are (row, column) from its centre."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._camera = session.viewer.scene.camera
        self._matrix = np.eye(3)  # from a slide's (y, x, 1) to the world
        self.covered = (0, 0)  # the width and height of the canvas's top-left corner that lie under the map

    def follow_layer(self) -> None:
        """Take up the slide layer's scale, offset and rotation."""
        layer = self._session.layer
        if layer is not None:
            corners = (-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5)
            origin, down, across = (np.array(layer.data_to_world(corner))[-2:] for corner in corners)
            self._matrix[:2] = np.stack([down - origin, across - origin, origin], axis=1)

    def to_world(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(points)[..., ::-1] @ self._matrix[:2, :2].T + self._matrix[:2, 2]

    def to_slide(self, positions: ArrayLike) -> np.ndarray:
        offsets = np.asarray(positions)[..., -2:] - self._matrix[:2, 2]
        return (offsets @ np.linalg.inv(self._matrix[:2, :2]).T)[..., ::-1]

    def placement(self, origin: tuple[float, float] = (0, 0), scale: float = 1) -> dict[str, Any]:
        """Keywords for a layer whose top-left corner is at `origin`, with `scale` pixels to each of the slide's."""
        x, y = np.add(origin, 0.5 / scale)
        to_slide = np.array([[1 / scale, 0, y], [0, 1 / scale, x], [0, 0, 1]])
        layer = self._session.layer
        return {"affine": self._matrix @ to_slide, "units": None if layer is None else layer.units[-2:]}

    @property
    def zoom(self) -> float:
        """Screen pixels across one pixel of the slide."""
        return self._camera.zoom * self._pixel_size

    @property
    def centre(self) -> tuple[float, float]:
        x, y = self.to_slide(self._camera.center)
        return float(x), float(y)

    @property
    def screen_size(self) -> tuple[int, int]:
        height, width = self._session.viewer.canvas.size
        return width, height

    @property
    def clear_size(self) -> tuple[int, int]:
        """Of the screen beside the map."""
        width, height = self.screen_size
        return max(width - self.covered[0], 100), max(height, 1)

    @property
    def box(self) -> Box:
        """The part of the picture that is on screen."""
        half = np.array(self.screen_size[::-1]) / (2 * self._camera.zoom)
        corners = self.to_slide(self._camera.center[-2:] + half * [(-1, -1), (-1, 1), (1, -1), (1, 1)])
        picture = self._session.picture
        return Box.around(*corners.min(0), *corners.max(0)).clipped(picture.box if picture else Box(0, 0, 0, 0))

    @property
    def region(self) -> Region:
        return Region.box(*self.box, image=self._session.image)

    def look_at(self, x: float, y: float, zoom: float | None = None) -> None:
        if zoom is not None:
            self._camera.zoom = zoom / self._pixel_size
        self._camera.center = tuple(self.to_world((x, y)))

    def look_beside_map(self, x: float, y: float, zoom: float) -> None:
        self.look_at(x - self.covered[0] / 2 / zoom, y, zoom)

    def fit(self) -> None:
        """Show all of the scanned area, with none of it under the map."""
        if picture := self._session.picture:
            bounds, (width, height) = picture.bounds, self.clear_size
            self.look_beside_map(*bounds.centre, 0.98 * min(width / bounds.width, height / bounds.height))

    @property
    def _pixel_size(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self._matrix))))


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
