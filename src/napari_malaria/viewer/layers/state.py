"""What a viewer shows: the slide, its cells and the selected one. Layers follow it; it knows none but the slide's."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import napari
import numpy as np
from napari.layers import Image
from napari.utils.notifications import show_warning
from psygnal import Signal

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Cells, Label, is_infected
from napari_malaria.cells.index import CellIndex
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.slides import Picture, Slide, open_slide
from napari_malaria.viewer.layers.cell_drawing import typical_diameter
from napari_malaria.viewer.layers.slide import AS_IT_IS, ArrayLayer, Gains, LayerFollower, SlideLayer, slide_layer_for
from napari_malaria.viewer.layers.viewport import Viewport

CLOSE_UP = 220  # a cell's diameter on screen when we go to it


class Spot(NamedTuple):
    """A cell by its place, which outlives the row that it has in any one table."""

    x: float
    y: float
    image: int = 0


class SlideState:
    slide_leaving = Signal()  # the old slide is still in place
    slide_changed = Signal()
    slide_moved = Signal()  # its layer's scale, offset or rotation
    image_changed = Signal()
    plane_changed = Signal()
    analysis_changed = Signal()
    cells_changed = Signal()
    excluded_changed = Signal()
    selection_changed = Signal()
    view_changed = Signal()
    data_layers_toggled = Signal()

    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer = viewer
        self.overrule: Callable[[Cells], tuple[Cells, np.ndarray]] | None = None
        self.cells, self.decided = Cells.empty(), np.zeros(0, bool)
        self._shown: ArrayLayer | SlideLayer | None = None
        self._image, self._has_data_layers = 0, True
        self._gains = AS_IT_IS
        self.calls_hidden = False  # for a trainee: no undecided cell shows as a suspect
        self._analysis: Analysis | None = None
        self.method = "default"  # whose stored analysis a slide opens with
        self._index: CellIndex | None = None
        self._selected: Spot | None = None
        self._excluded: tuple[Region, ...] = ()
        self.overlays: set[object] = set()  # held while on show: one whose dock is gone must still go with the slide
        self.view = Viewport(viewer)
        self.follower = LayerFollower(viewer, self._adopt, self._on_moved)
        camera = viewer.scene.camera
        moves = camera.events.center, camera.events.zoom, viewer.canvas.events.size
        self._links = [(viewer.dims.events.point, self._on_turned), *((event, self._on_view) for event in moves)]
        for event, slot in self._links:
            event.connect(slot)

    def close(self) -> None:
        """Leave the viewer as we found it, but for the slide's layer."""
        self._show(None)
        self.follower.disconnect()
        for event, slot in self._links:
            event.disconnect(slot)

    @property
    def has_data_layers(self) -> bool:
        """Whether cells and marks are also napari's own kinds of layer, which are of no use without the layer list."""
        return self._has_data_layers

    @has_data_layers.setter
    def has_data_layers(self, wanted: bool) -> None:
        self._has_data_layers = wanted
        if not wanted and self.layer is not None:  # or a tool that is out of sight could go on editing
            self.viewer.layers.selection.active = self.layer
        self.data_layers_toggled.emit()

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

    @property
    def plane(self) -> int:
        """The focal plane on screen. Cells and their thumbnails are always of the sharpest, `picture.plane`."""
        return self._shown.plane if isinstance(self._shown, SlideLayer) else 0

    @plane.setter
    def plane(self, plane: int) -> None:
        plane = min(max(plane, 0), self.picture.planes - 1) if self.picture else 0
        if isinstance(self._shown, SlideLayer) and plane != self.plane:
            try:
                with self.follower.paused():
                    self._shown.turn_to(self.image, plane)
            except InputError as error:
                show_warning(str(error))
            self.plane_changed.emit()

    @property
    def gains(self) -> Gains:
        """The light in which this slide is shown. A layer that is not of our reader has napari's own controls."""
        return self._gains

    @gains.setter
    def gains(self, gains: Gains) -> None:
        self._gains = gains
        if isinstance(self._shown, SlideLayer):
            self._shown.light(gains)

    def _on_turned(self) -> None:
        if self._shown and self._shown.image != self._image:
            self._image = self._shown.image
            self.view.follow(self.layer, self.picture, self.image)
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
                shown = None if layer is None else slide_layer_for(self.viewer, layer)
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
            self._image, self._gains = shown.image if shown else 0, AS_IT_IS
            self.follower.watch(self.layer)
            self.view.follow(self.layer, self.picture, self.image)
            self._analysis = self.stored_analysis()
            self._update_cells()
        self.slide_changed.emit()
        self.image_changed.emit()
        self.show_analysis(self._analysis)
        self.selection_changed.emit()

    def _on_moved(self) -> None:
        self.view.follow(self.layer, self.picture, self.image)
        self.slide_moved.emit()

    def _on_view(self) -> None:
        self.view_changed.emit()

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
            return None if self.slide is None else load_analysis(self.slide, self.method)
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
        if self.calls_hidden:
            cells, plain = self.cells, np.where(self.cells.extra.get("thick", False), Label.ARTEFACT, Label.RED_CELL)
            label = np.where(is_infected(cells.label) & ~self.decided, plain, cells.label).astype(np.uint8)
            self.cells = replace(cells, label=label, score=np.full_like(cells.score, np.nan))

    @property
    def excluded(self) -> tuple[Region, ...]:
        """What the reader has left out of the count."""
        return self._excluded

    @excluded.setter
    def excluded(self, regions: tuple[Region, ...]) -> None:
        self._excluded = tuple(regions)
        self.excluded_changed.emit()

    @property
    def index(self) -> CellIndex:
        if self._index is None or not self._index.serves(self.cells):
            self._index = CellIndex(self.cells)
        return self._index

    @property
    def cell_diameter(self) -> float | None:
        """In the picture on show: a folder's fields may differ in magnification."""
        analysis = self._analysis
        here = analysis and analysis.diameters and analysis.diameters[self.image]
        return here or (analysis and analysis.cell_diameter_px) or typical_diameter(self.cells)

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
        self.view.look_within(x, y, zoom or self.view.zoom, (diameter or 0) * 0.6)
