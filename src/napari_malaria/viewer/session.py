"""What all the docks of one viewer share: the slide, its cells and where the user is looking."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import napari
import numpy as np
from napari.layers import Image
from napari.utils.notifications import show_warning
from psygnal import Signal

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Cells
from napari_malaria.cells.index import CellIndex
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.slides import Picture, Slide, open_slide
from napari_malaria.viewer.layers.cell_drawing import MARKER, typical_diameter
from napari_malaria.viewer.layers.overlays import Overlay, SessionOverlay
from napari_malaria.viewer.layers.regions import RunRegion
from napari_malaria.viewer.layers.slide import ArrayLayer, LayerFollower, SlideLayer, taken_up
from napari_malaria.viewer.layers.viewport import Click, Pointer, Viewport
from napari_malaria.viewer.napari_internals import CloseWatch, canvas_of

Shared = TypeVar("Shared")
CLOSE_UP = 90  # a cell's diameter on screen when we go to it


class Spot(NamedTuple):
    """A cell by its place, which outlives the row that it has in any one table."""

    x: float
    y: float
    image: int = 0


class Session:
    slide_leaving = Signal()  # the old slide is still in place
    slide_changed = Signal()
    slide_moved = Signal()  # its layer's scale, offset or rotation
    image_changed = Signal()
    analysis_changed = Signal()
    cells_changed = Signal()
    selection_changed = Signal()
    view_changed = Signal()
    theme_changed = Signal()
    window_closing = Signal()  # the last moment to save
    clicked = Signal(Click)

    @classmethod
    def of(cls, viewer: napari.Viewer) -> "Session":
        """The viewer's one session. It is found through its own mouse callback, and so lives as long as the viewer."""
        viewer = getattr(viewer, "__wrapped__", viewer)  # napari's proxy would wrap our objects too, and is slow
        owners = (getattr(callback, "__self__", None) for callback in viewer.mouse_drag_callbacks)
        return next((owner.session for owner in owners if isinstance(owner, Pointer)), None) or cls(viewer)

    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer = viewer
        self.overrule: Callable[[Cells], tuple[Cells, np.ndarray]] | None = None
        self.cells, self.decided = Cells.empty(), np.zeros(0, bool)
        self._shown: ArrayLayer | SlideLayer | None = None
        self._image = 0
        self._analysis: Analysis | None = None
        self._index: CellIndex | None = None
        self._selected: Spot | None = None
        self._excluded: tuple[Region, ...] = ()
        self._shared: dict[Callable[..., Any], Any] = {}
        self.overlays: set[Overlay] = set()  # held while on show: one whose dock is gone must still go with the slide
        self.view = Viewport(self)
        self.follower = LayerFollower(viewer, self._adopt, self._on_moved)
        self.overlay, self.regions, self.pointer = SessionOverlay(self), RunRegion(self), Pointer(self)
        camera = viewer.scene.camera
        moves = camera.events.center, camera.events.zoom, viewer.canvas.events.size
        self._links = [(viewer.dims.events.point, self._on_turned), *((event, self._on_view) for event in moves)]
        self._links += [(viewer.events.theme, self._on_theme), (viewer.layers.events.removing, self._before_removal)]
        for event, slot in self._links:
            event.connect(slot)
        self._close_watch = CloseWatch(viewer, self.window_closing.emit)
        self._adopt(self.follower.topmost())

    def shared(self, kind: Callable[["Session"], Shared]) -> Shared:
        if kind not in self._shared:
            self._shared[kind] = kind(self)
        return self._shared[kind]

    def close(self) -> None:
        """Leave the viewer as we found it, but for the slide's layer."""
        self._show(None)
        self.follower.disconnect()
        self.pointer.disconnect()
        self._close_watch.deleteLater()
        for event, slot in self._links:
            event.disconnect(slot)

    # The slide

    @property
    def slide(self) -> Slide | None:
        return self._shown.slide if self._shown else None

    @property
    def layer(self) -> Image | None:
        return self._shown.layer if self._shown else None

    @property
    def picture(self) -> Picture | None:
        return self._shown.slide.pictures[self.image] if self._shown else None

    @property
    def image(self) -> int:
        return self._image

    @image.setter
    def image(self, image: int) -> None:
        if self._shown and image != self.image:
            before = self._shown.slide.pictures[self.image].box
            try:
                with self.follower.paused():
                    self._shown.turn_to(image)
            except InputError as error:
                show_warning(str(error))
                return
            self._on_turned()
            if self._shown.slide.pictures[image].box != before:
                self.view.fit()

    def _on_turned(self) -> None:
        if self._shown and self._shown.image != self._image:
            self._image = self._shown.image
            self.image_changed.emit()

    def step(self, fields: int) -> None:
        if self.slide is not None:
            self.image = min(max(self.image + fields, 0), len(self.slide.names) - 1)

    def open(self, source: str | Path | Slide) -> None:
        """Show this in place of the open slide, which stays if this one can't be read."""
        shown = SlideLayer(source if isinstance(source, Slide) else open_slide(source))
        old = self.layer
        with self.follower.paused():
            self._leave()
            if old is not None:
                self.viewer.layers.remove(old)
            self.viewer.layers.append(shown.layer)
        self._show(shown)
        self.view.fit()

    def _adopt(self, layer: Image | None) -> None:
        shown = None
        try:
            with self.follower.paused():
                shown = None if layer is None else taken_up(self.viewer, layer)
        except InputError as error:
            show_warning(str(error))
        self._show(shown)

    def _leave(self) -> None:
        if self._shown is not None:
            self.slide_leaving.emit()
            self._shown.close()
            self._shown = None

    def _show(self, shown: ArrayLayer | SlideLayer | None) -> None:
        with self.follower.paused():
            self._leave()
            self._shown, self.overrule, self._selected, self._excluded = shown, None, None, ()
            self._image = shown.image if shown else 0
            self.follower.watch(self.layer)
            self.view.follow_layer()
            self._analysis = self.stored_analysis()
            self._update_cells()
        self.slide_changed.emit()
        self.image_changed.emit()
        self.show_analysis(self._analysis)
        self.selection_changed.emit()

    def _on_moved(self) -> None:
        self.view.follow_layer()
        self.slide_moved.emit()

    def _on_view(self) -> None:
        self.view_changed.emit()

    def _before_removal(self) -> None:
        """napari frees a layer's shaders in whichever OpenGL context is current. If that is Qt's own, Mesa crashes."""
        canvas_of(self.viewer).makeCurrent()

    def _on_theme(self) -> None:
        self.theme_changed.emit()

    # Its cells

    @property
    def analysis(self) -> Analysis | None:
        return self._analysis

    @analysis.setter
    def analysis(self, analysis: Analysis | None) -> None:
        self.show_analysis(analysis)

    def show_analysis(self, analysis: Analysis | None) -> None:
        self._analysis = analysis
        self._update_cells()
        self.analysis_changed.emit()
        self.cells_changed.emit()

    def stored_analysis(self) -> Analysis | None:
        try:
            return None if self.slide is None else load_analysis(self.slide)
        except (InputError, OSError) as error:
            show_warning(str(error))
            return None

    def refresh_cells(self) -> None:
        """Show what `overrule` now makes of the machine's cells."""
        self._update_cells()
        self.cells_changed.emit()

    def _update_cells(self) -> None:
        found = self._analysis.cells if self._analysis else Cells.empty()
        self.cells, self.decided = self.overrule(found) if self.overrule else (found, np.zeros(len(found), bool))

    @property
    def excluded(self) -> tuple[Region, ...]:
        """What the reader has left out of the count."""
        return self._excluded

    @excluded.setter
    def excluded(self, regions: tuple[Region, ...]) -> None:
        self._excluded = tuple(regions)
        self.overlay.follow_cells()

    @property
    def index(self) -> CellIndex:
        if self._index is None or not self._index.serves(self.cells):
            self._index = CellIndex(self.cells)
        return self._index

    @property
    def cell_diameter(self) -> float | None:
        return (self._analysis and self._analysis.cell_diameter_px) or typical_diameter(self.cells)

    def cell_at(self, x: float, y: float) -> int | None:
        """The cell under this point. From afar, where only markers show, it is the marker's cell."""
        diameter = self.cell_diameter
        if diameter is None:
            return None
        if self.overlay.shows_markers:
            return self.overlay.marker_near(x, y, 2 * MARKER / self.view.zoom)
        row = self.index.nearest(x, y, 1.5 * diameter, self.image, shown=self.cells.label)
        if row is None:
            return None
        inside = np.hypot(self.cells.x[row] - x, self.cells.y[row] - y) <= 1.1 * self.cells.radii[row].max()
        return row if inside else None

    # The selected one

    @property
    def selected(self) -> Spot | None:
        return self._selected

    @selected.setter
    def selected(self, spot: Spot | None) -> None:
        if spot != self._selected:
            self._selected = spot
            self.selection_changed.emit()

    @property
    def selected_row(self) -> int | None:
        spot, reach = self._selected, (self.cell_diameter or 0) / 4
        return None if spot is None else self.index.nearest(spot.x, spot.y, reach, spot.image, self.cells.label)

    def select_row(self, row: int | None, centre: bool = True) -> None:
        cells = self.cells
        spot = None if row is None else Spot(float(cells.x[row]), float(cells.y[row]), int(cells.image[row]))
        if spot is not None and centre:
            self.centre_on(*spot)
        self.selected = spot

    def centre_on(self, x: float, y: float, image: int | None = None, span: float | None = None) -> None:
        """Keeps the user's zoom, unless cells are too small at it to be judged."""
        if image is not None:
            self.image = image
        zoom, diameter = self.view.screen_size[0] / span if span else None, self.cell_diameter
        if zoom is None and diameter and diameter * self.view.zoom < CLOSE_UP / 2:
            zoom = CLOSE_UP / diameter
        self.view.look_at(x, y, zoom)
