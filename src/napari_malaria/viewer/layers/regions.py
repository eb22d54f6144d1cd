"""Regions as Shapes layers: a pen that needs no knowledge of napari's controls, and the reader's saved regions."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely
from napari.layers import Shapes
from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.review.decisions import Review
from napari_malaria.review.marks import AREA_COLOURS, Area, Purpose, geometry_of, new_id, shape_of
from napari_malaria.viewer.layers.data_layers import EditedLayer
from napari_malaria.viewer.layers.overlays import Overlay
from napari_malaria.viewer.layers.state import SlideState
from napari_malaria.viewer.napari_internals import is_being_edited

MODES = {"rectangle": "add_rectangle", "polygon": "add_polygon", "lasso": "add_polygon_lasso", "line": "add_line"}
LINE_WIDTH = 2.5  # on screen
MOST_SHAPES = 300  # napari's layer slows with each
ENDED = ("added", "changed", "removed")


def vertices_of(shape: np.ndarray, kind: str) -> np.ndarray:
    """One of a layer's shapes in the slide's (x, y). napari holds an ellipse as the box around it."""
    if kind == "ellipse":
        turn = np.linspace(0, 2 * np.pi, 64, endpoint=False)[:, None]
        shape = shape.mean(axis=0) + (np.cos(turn) * (shape[1] - shape[0]) + np.sin(turn) * (shape[3] - shape[0])) / 2
    return np.asarray(shape, float)[:, :-3:-1] + 0.5


def keep_line_width(layer: Shapes | None, zoom: float) -> None:
    if layer is not None and not 0.7 < layer.current_edge_width * zoom / LINE_WIDTH < 1.4:
        layer.current_edge_width = layer.edge_width = LINE_WIDTH / zoom


class RegionPen(Overlay):
    """Hands the user a pen for one shape, and then returns to panning. An edit of that shape draws it anew."""

    drawn = Signal(Region)

    def __init__(self, state: SlideState, name: str, colour: str = "#0072b2") -> None:
        super().__init__(state, name)
        self._colour = colour
        self._regions: tuple[Region, ...] = ()
        self._drawing = self._writing = False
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
            self._keep_line_width()
        return self._layer

    def _redraw(self) -> None:
        self.cancel()
        here = [region for region in self._regions if region.image == self.state.image]
        if here or self.layer is not None:
            layer = self._shapes()
            self._writing, layer.data = True, []
            for region in here:
                kind = "line" if len(region.vertices) == 2 else "polygon"
                layer.add(np.array(region.vertices)[:, ::-1] - 0.5, shape_type=kind)
            self._writing = False

    def _on_data(self, event: Any) -> None:
        if not self._writing and event.action in ENDED:
            self._shape_done.start(0)  # napari is still inside its mouse handler

    def _take_shape(self) -> None:
        if (layer := self.layer) is None:
            return
        if layer.nshapes:
            vertices = vertices_of(layer.data[-1], layer.shape_type[-1])
            self.cancel()
            self.drawn.emit(Region(tuple(map(tuple, vertices.tolist())), self.state.image))
        elif not self._drawing:
            self.clear()

    def _keep_line_width(self) -> None:
        keep_line_width(self.layer, self.state.view.zoom)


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


class ShownShape(NamedTuple):
    """One shape of the layer: an area, or one of its parts."""

    vertices: np.ndarray  # as the layer holds them
    area: Area
    polygon: shapely.Geometry  # with its holes, which a shape can't have


class RegionsLayer(EditedLayer):
    """The reader's regions. A shape's `purpose` says whether only its cells count, or none of them."""

    def __init__(self, state: SlideState, signed: Callable[[], Review]) -> None:
        super().__init__(state, "Regions", signed)
        self._shown: list[ShownShape] | None = None
        self._styled = False  # the features and colours are those of `_shown`
        state.view_changed.connect(self._keep_line_width)

    def _is_wanted(self, review: Review) -> bool:
        return bool(review.merged.areas) or super()._is_wanted(review)

    def _write(self, review: Review) -> None:
        import pandas as pd

        areas = [area for area in review.merged.areas if review.merged.anchors.number(area) == self._image]
        areas = sorted(areas, key=lambda area: list(Purpose).index(area.purpose))[:MOST_SHAPES]
        if (layer := self.layer) is None:
            layer, self._shown = self._add(Shapes, None, ndim=2, face_color="transparent"), None
            layer.opacity = 1
        if self._shown is None or {shape.area.id for shape in self._shown} != {area.id for area in areas}:
            parts = [(area, part) for area in areas for part in shapely.get_parts(geometry_of(area.shape)) if part]
            layer.data = []
            if parts:
                layer.visible = True
                layer.add_polygons([np.array(part.exterior.coords[:-1])[:, ::-1] - 0.5 for _, part in parts])
            self._shown = [ShownShape(shape.copy(), *part) for shape, part in zip(layer.data, parts, strict=True)]
        elif self._styled:
            return
        purposes, self._styled = [shape.area.purpose for shape in self._shown], True
        names = [purpose.value for purpose in Purpose]
        next_purpose = layer.feature_defaults["purpose"][0] if "purpose" in layer.feature_defaults else names[0]
        layer.features = pd.DataFrame({"purpose": pd.Categorical([purpose.value for purpose in purposes], names)})
        layer.feature_defaults = {"purpose": next_purpose}
        layer.current_edge_color = "#0072b2"
        if purposes:
            layer.edge_color = np.array([AREA_COLOURS[purpose] for purpose in purposes]) / 255
        self._keep_line_width()

    def _on_data(self, event: Any) -> None:
        if event.action in ENDED:
            self.take_edits(finished=True)

    def _is_mid_edit(self) -> bool:
        return is_being_edited(self.layer)

    def _forget_shown(self) -> None:
        self._shown = None

    def _save_edits(self, layer: Shapes) -> str | None:
        if (before := self._shown) is None:
            return None
        shapes, purposes = layer.data, list(layer.features.get("purpose", ()))
        if len(purposes) != len(shapes) or not set(purposes) <= set(Purpose):
            raise InputError(f"The edit was not kept: a region's purpose is one of {', '.join(Purpose)}.")
        by_vertices = {shape.vertices.tobytes(): shape for shape in before}
        same_places = [shape.tobytes() for shape in shapes] == [shape.vertices.tobytes() for shape in before]
        if same_places and purposes == [shape.area.purpose for shape in before]:
            return None

        now = []
        for at, (vertices, kind) in enumerate(zip(shapes, layer.shape_type, strict=True)):
            if old := before[at] if same_places else by_vertices.get(vertices.tobytes()):
                # Only features that lie where they did: napari leaves them on the wrong rows when `data` is assigned.
                now.append(old._replace(area=replace(old.area, purpose=Purpose(purposes[at]))) if same_places else old)
            else:
                area = before[at].area if len(before) == len(shapes) else Area("", Purpose(purposes[at]))
                now.append(ShownShape(vertices.copy(), replace(area, shape=""), _polygon(vertices, kind)))
        kept = Counter(shape.area for shape in now)
        gone = {area.id for area, parts in Counter(shape.area for shape in before).items() if kept[area] != parts}
        fresh = [at for at, shape in enumerate(now) if shape.area.id in gone or not shape.area.shape]
        self._confirm(max(len(gone), len(fresh)), "regions")
        review = self._signed()
        anchor = review.merged.anchors.anchor(self._image)
        for at in fresh:
            area = replace(now[at].area, shape=shape_of(now[at].polygon), id=new_id(), reader="", time="", **anchor)
            now[at] = now[at]._replace(area=area)
        review.store.change("Edit regions", [now[at].area for at in fresh], gone)
        self._shown, self._styled, cells = now, False, review.merged.cells
        return f"Saved: {cells.counted.sum():,} of {np.count_nonzero(cells.label):,} cells now count."

    def _keep_line_width(self) -> None:
        keep_line_width(self.layer, self.state.view.zoom)


def _polygon(vertices: np.ndarray, kind: str) -> shapely.Geometry:
    if kind in ("line", "path") or not shape_of(polygon := shapely.Polygon(vertices_of(vertices, kind))):
        raise InputError("That region has no area. Draw a rectangle, an ellipse or a polygon around the cells.")
    return polygon
