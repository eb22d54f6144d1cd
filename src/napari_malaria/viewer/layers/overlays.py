"""Layers that lie on the slide, and go when it does."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils import DirectLabelColormap
from qtpy.QtCore import QTimer

from napari_malaria.cells import Cells, Label
from napari_malaria.cells.index import CellIndex
from napari_malaria.cells.labels import COLOURS, Colour
from napari_malaria.geometry import LeftOut, Region
from napari_malaria.viewer.layers.cell_drawing import (
    HALO_INK,
    LEFT_OUT_INK,
    SELECTED_INK,
    CellPainter,
    label_inks,
    paint_selection,
)
from napari_malaria.viewer.layers.line_images import STEP, LineImage, Pyramid, colour_table
from napari_malaria.viewer.layers.slide import OVERLAY
from napari_malaria.viewer.layers.state import SlideState
from napari_malaria.viewer.napari_internals import Levels, make_savable, show_finer_levels


class Overlay:
    """Owns one layer, made when there is first something to show, and made again if the user deletes it."""

    def __init__(self, state: SlideState, name: str) -> None:
        self.state, self.name = state, name
        self._layer: Layer | None = None
        self._origin, self._scale = (0.0, 0.0), 1.0
        state.slide_leaving.connect(self.clear)
        state.slide_moved.connect(self._place)

    @property
    def layer(self) -> Layer | None:
        return self._layer if self._layer in self.state.viewer.layers else None

    def clear(self) -> None:
        self._remove()

    def _remove(self) -> None:
        layer, self._layer = self.layer, None
        self.state.overlays.discard(self)
        if layer is None:
            return
        layers = self.state.viewer.layers
        if layer in layers.selection and self.state.layer not in layers:
            # The user is deleting this layer along with the slide, and napari expects to find it still there.
            QTimer.singleShot(0, lambda: layer in layers and layers.remove(layer))
        else:
            with self._keeping_active():
                layers.remove(layer)

    @contextmanager
    def _keeping_active(self) -> Iterator[None]:
        """A result that arrives mid-drawing must not take the pen away, nor make another image the slide."""
        layers = self.state.viewer.layers
        active = layers.selection.active
        with self.state.follower.paused():
            yield
            for layer in active, self.state.layer:
                if layer in layers:
                    layers.selection.active = layer
                    break

    def _add(self, kind: type[Layer], data: Any, **keywords: Any) -> Any:
        placement = self.state.view.placement(self._origin, self._scale)
        # With napari's usual depth test, a layer that lies flat on the slide sometimes loses to it and vanishes.
        keywords.setdefault("blending", "translucent_no_depth")
        metadata = {OVERLAY: True} | keywords.pop("metadata", {})
        self._layer = kind(data, name=self.name, metadata=metadata, **placement, **keywords)
        if kind is Labels:
            self._protect_pixels()
        self.state.overlays.add(self)
        with self._keeping_active():
            self.state.viewer.layers.append(self._layer)
        return self._layer

    def _set_pixels(self, pixels: Any) -> None:
        assert self._layer is not None
        self._layer.data = pixels
        self._protect_pixels()

    def _protect_pixels(self) -> None:
        assert self._layer is not None
        self._layer.editable = False  # painting would change no count, and be lost at the next change
        make_savable(self._layer)

    def _place(self) -> None:
        if self.layer is not None:
            placement = self.state.view.placement(self._origin, self._scale)
            for name in "scale", "translate", "affine":
                setattr(self.layer, name, placement[name])
            if self.layer.units != placement["units"]:
                self.layer.units = placement["units"]


class PictureOverlay(Overlay):
    """An intermediate picture of some method, over the place it was made from."""

    def __init__(self, state: SlideState, name: str, labels: bool = False, **keywords: Any) -> None:
        super().__init__(state, name)
        self._kind, self._keywords = Labels if labels else Image, keywords
        state.image_changed.connect(self.clear)

    def show(self, pixels: np.ndarray, origin: tuple[float, float] = (0, 0), scale: float = 1) -> None:
        self._origin, self._scale = origin, scale
        if self.layer is not None and self.layer.data.shape[2:] != pixels.shape[2:]:
            self.clear()
        if self.layer is None:
            colour = {"rgb": pixels.ndim == 3} if self._kind is Image else {}
            self._add(self._kind, pixels, **colour | self._keywords)
            self._move_under_outlines()
            return
        self._set_pixels(pixels)
        self._place()
        if self._kind is Image and "contrast_limits" not in self._keywords:
            self.layer.reset_contrast_limits()

    def _move_under_outlines(self) -> None:
        """It would hide them."""
        layers = self.state.viewer.layers
        outlines = [at for at, layer in enumerate(layers) if OVERLAY in layer.metadata and layer.multiscale]
        if outlines:
            with self._keeping_active():
                layers.move(len(layers) - 1, outlines[0])


class CellOverlay(Overlay):
    """A table of cells. Only what is on screen is ever painted, so a million cost what a thousand do."""

    def __init__(
        self,
        state: SlideState,
        name: str,
        colour: Colour | None = None,
        inset: float = 0,
        palette: Mapping[Label, Colour] = COLOURS,
    ) -> None:
        super().__init__(state, name)
        self._colour, self._inset, self._palette = colour, inset, palette
        self._painter: CellPainter | None = None
        self._left_out: Sequence[LeftOut] = ()
        self._pyramid: Pyramid | None = None
        self._soon = QTimer(singleShot=True, timeout=self._redraw)
        state.image_changed.connect(self._fit_picture)

    def show(
        self,
        cells: Cells,
        decided: np.ndarray | None = None,
        left_out: Sequence[LeftOut] = (),
        index: CellIndex | None = None,
    ) -> None:
        decided = np.zeros(len(cells), bool) if decided is None else decided
        self._painter = CellPainter(cells, decided, cache(lambda: index or CellIndex(cells)), self._colour, self._inset)
        self._left_out = left_out
        self.repaint()

    def repaint(self) -> None:
        """Many changes in one turn of the event loop are painted once."""
        if self.layer is not None and self._pyramid is not None:
            self._pyramid.forget()
            self._soon.start(0)
        elif self.state.picture is not None:
            self._pyramid = Pyramid(self.state.picture.box, self._paint)
            table = colour_table(
                [*label_inks(self._colour, self._palette).values(), LEFT_OUT_INK, SELECTED_INK, HALO_INK]
            )
            colours = DirectLabelColormap(color_dict=dict(enumerate(table)) | {None: table[0]})
            levels = Levels(self._pyramid.levels)
            self._add(Labels, levels, multiscale=True, cache=False, colormap=colours, opacity=1)
            show_finer_levels(self._layer)

    def clear(self) -> None:
        self._soon.stop()
        self._painter, self._left_out = None, ()
        super().clear()

    def _redraw(self) -> None:
        if self.layer is not None:
            self.layer.refresh(extent=False, thumbnail=False)

    def _fit_picture(self) -> None:
        if self.layer is not None and self.state.picture is not None:
            self._pyramid = Pyramid(self.state.picture.box, self._paint)
            self._set_pixels(Levels(self._pyramid.levels))

    def _paint(self, lines: LineImage) -> None:
        if self._painter is not None:
            self._painter.paint(lines, self.state.image)
        if areas := self._areas_left_out(lines):
            lines.hatch([lines.place(np.array(area.vertices)) for area in areas], LEFT_OUT_INK)

    def _areas_left_out(self, lines: LineImage) -> list[Region]:
        box, image = lines.box(), self.state.image
        return [Region.box(*area.box) for area in self._left_out if area.image == image and area.box.clipped(box).area]


class SessionOverlay(CellOverlay):
    """The session's own cells, with the reader's left-out regions and the selection, all in one layer."""

    def __init__(self, state: SlideState) -> None:
        super().__init__(state, "Outlines")
        state.cells_changed.connect(self.follow_cells)
        state.excluded_changed.connect(self.follow_cells)
        state.selection_changed.connect(self._follow_selection)

    def follow_cells(self) -> None:
        state = self.state
        left_out = state.analysis.left_out if state.analysis else ()
        if not (len(state.cells) or left_out or state.excluded or state.selected):
            self.clear()
        else:
            self._painter, self._left_out = CellPainter(state.cells, state.decided, lambda: state.index), left_out
            self.repaint()

    @property
    def shows_markers(self) -> bool:
        return self._painter is not None and not self._painter.outlines_at(self.state.view.zoom * STEP)

    def marker_near(self, x: float, y: float, reach: float) -> int | None:
        shown = self._painter.marked if self._painter else None
        return self.state.index.nearest(x, y, reach, self.state.image, shown)

    def _follow_selection(self) -> None:
        if self.layer is not None or self.state.selected is not None:
            self.repaint()

    def _paint(self, lines: LineImage) -> None:
        super()._paint(lines)
        spot = self.state.selected
        if spot is not None and spot.image == self.state.image:
            paint_selection(lines, spot.x, spot.y, self.state.cell_diameter or 0)

    def _areas_left_out(self, lines: LineImage) -> list[Region]:
        excluded = [region for region in self.state.excluded if region.image == self.state.image]
        return super()._areas_left_out(lines) + excluded
