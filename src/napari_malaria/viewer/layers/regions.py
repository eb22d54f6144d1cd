"""Drawing on the slide, with no need to know napari's layer controls."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from napari.layers import Shapes
from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_malaria.geometry import Region
from napari_malaria.viewer.layers.overlays import Overlay
from napari_malaria.viewer.layers.state import SlideState

MODES = {"rectangle": "add_rectangle", "polygon": "add_polygon", "lasso": "add_polygon_lasso", "line": "add_line"}
LINE_WIDTH = 2.5  # on screen


class RegionPen(Overlay):
    """Hands the user a pen for one shape, and then returns to panning."""

    drawn = Signal(Region)

    def __init__(self, state: SlideState, name: str, colour: str = "#0072b2") -> None:
        super().__init__(state, name)
        self._colour = colour
        self._regions: tuple[Region, ...] = ()
        self._drawing = False
        self._zoom = 0.0
        self._shape_done = QTimer(singleShot=True, timeout=self._take_shape)
        state.image_changed.connect(self._redraw)
        state.view_changed.connect(self._keep_line_width)

    def draw(self, shape: str = "rectangle") -> None:
        if self.state.slide is not None:
            layer = self._shapes()
            self.state.viewer.layers.selection.active = layer
            layer.mode = MODES[shape]
            self._drawing = True

    def show(self, regions: Iterable[Region]) -> None:
        self._regions = tuple(regions)
        self._redraw()

    def cancel(self) -> None:
        """Put the pen down."""
        drawing, self._drawing = self._drawing, False
        if drawing and self.layer is not None:
            self.layer.mode = "pan_zoom"
            self.state.viewer.layers.selection.active = self.state.layer

    def clear(self) -> None:
        self.cancel()
        self._regions = ()
        super().clear()

    def _shapes(self) -> Shapes:
        if self.layer is None:
            self._add(Shapes, None, ndim=2, edge_color=self._colour, face_color="transparent", opacity=1)
            assert self._layer is not None
            self._layer.events.data.connect(self._on_data)
            self._zoom = 0
            self._keep_line_width()
        return self._layer

    def _redraw(self) -> None:
        self.cancel()
        here = [region for region in self._regions if region.image == self.state.image]
        if here or self.layer is not None:
            layer = self._shapes()
            layer.data = []
            for region in here:
                kind = "line" if len(region.vertices) == 2 else "polygon"
                layer.add(np.array(region.vertices)[:, ::-1] - 0.5, shape_type=kind)

    def _on_data(self, event: Any) -> None:
        if self._drawing and event.action == "added":
            self._shape_done.start(0)  # napari is still inside its mouse handler

    def _take_shape(self) -> None:
        if self._drawing and self.layer is not None and self.layer.nshapes:
            vertices = self.layer.data[-1][:, ::-1] + 0.5
            region = Region(tuple((float(x), float(y)) for x, y in vertices), self.state.image)
            self.cancel()
            self.drawn.emit(region)

    def _keep_line_width(self) -> None:
        zoom = self.state.view.zoom
        if self.layer is not None and not 0.7 < self._zoom / zoom < 1.4:
            self._zoom = zoom
            self.layer.current_edge_width = self.layer.edge_width = LINE_WIDTH / zoom


class RunRegion(RegionPen):
    """The one region that the docks run on. Drawing another replaces it."""

    changed = Signal()

    def __init__(self, state: SlideState) -> None:
        super().__init__(state, "Region")
        self.drawn.connect(self.choose)

    @property
    def current(self) -> Region | None:
        return self._regions[0] if self._regions and self.layer is not None else None

    def choose(self, region: Region) -> None:
        self.show([region])
        self.changed.emit()

    def clear(self) -> None:
        super().clear()
        self.changed.emit()
