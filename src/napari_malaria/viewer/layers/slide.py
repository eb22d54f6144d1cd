"""The napari layer that shows a slide: the RGB image that was added or picked last."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer
from napari.utils.notifications import show_warning
from qtpy.QtCore import QObject, Qt, QTimer, Signal

from napari_malaria.geometry import Box
from napari_malaria.slides import Slide, slide_from_array
from napari_malaria.slides.lazy import for_display
from napari_malaria.slides.preview import Previewer
from napari_malaria.viewer.napari_internals import make_savable, wrap_slicing
from napari_malaria.viewer.reader import layer_data

OVERLAY = "napari-malaria overlay"  # in a layer's metadata: never take this layer for a slide
SHARPEN_MS = 30  # tiles that arrive within this time are drawn together
PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")
Gains = tuple[float, float, float]  # of red, green and blue, for the screen alone
AS_IT_IS: Gains = (1, 1, 1)


def lit(pixels: np.ndarray, gains: Gains) -> np.ndarray:
    if gains == AS_IT_IS:
        return pixels
    import cv2

    return cv2.LUT(pixels, (np.arange(256)[:, None, None] * gains).clip(0, 255).round().astype(np.uint8))


class LitPreviewer(Previewer):
    gains = AS_IT_IS

    def read(self, level: int, box: Box) -> np.ndarray:
        return lit(super().read(level, box), self.gains)


def shows_a_slide(layer: Layer | None) -> bool:
    return isinstance(layer, Image) and layer.rgb and OVERLAY not in layer.metadata


class ArrayLayer:
    """Any RGB layer. The planes of a stack are the fields of one specimen, and napari's sliders step through them."""

    def __init__(self, viewer: napari.Viewer, layer: Image) -> None:
        self.layer, self._dims = layer, viewer.dims
        levels = list(layer.data) if layer.multiscale else [layer.data]
        self._planes = levels[0].shape[:-3]
        if not self._planes:
            self.slide = slide_from_array(levels, layer.name)
            return
        fields = [
            slide_from_array([level[plane] for level in levels], f"{layer.name} {number}").pictures[0]
            for number, plane in enumerate(np.ndindex(self._planes), 1)
        ]
        self.slide = Slide(fields, layer.name, None)

    @property
    def image(self) -> int:
        if not self._planes:
            return 0
        plane = np.rint(self.layer.world_to_data(self._dims.point)[:-2]).astype(int)
        return int(np.ravel_multi_index(tuple(plane), self._planes, mode="clip"))

    def turn_to(self, image: int) -> None:
        point = self.layer.data_to_world((*np.unravel_index(image, self._planes), 0, 0))
        self._dims.point = (*self._dims.point[: -len(point)], *point[:-2], *self._dims.point[-2:])

    def close(self) -> None:
        pass


class SlideLayer(QObject):
    """A layer of our own reader. It never waits for the disk: it draws coarser pixels, and sharpens as tiles arrive."""

    _tiles_arrived = Signal()

    def __init__(self, slide: Slide, layer: Image | None = None) -> None:
        super().__init__()
        self.slide = slide
        self._previewer: LitPreviewer | None = None
        self._gains = AS_IT_IS
        self._fault, self.plane = "", 0
        self._soon = QTimer(self, singleShot=True, interval=SHARPEN_MS, timeout=self._sharpen)
        self._tiles_arrived.connect(self._sharpen_soon, Qt.ConnectionType.QueuedConnection)
        if layer is None:
            levels, keywords = self._picture(0)
            self.layer = Image(levels, **{"interpolation2d": "linear"} | keywords)
            make_savable(self.layer)
        else:
            self.layer = layer
            self.turn_to(self.image)
        wrap_slicing(self.layer, for_display)

    @property
    def image(self) -> int:
        return self.layer.metadata.get("image", 0)

    def turn_to(self, image: int, plane: int | None = None) -> None:
        levels, keywords = self._picture(image, plane)
        self.layer.metadata.update(keywords["metadata"])
        self.layer.data = levels
        make_savable(self.layer)

    def light(self, gains: Gains) -> None:
        self._gains = gains
        if self._previewer is not None:
            self._previewer.gains = gains
            self.layer.refresh(extent=False, thumbnail=False)

    def close(self) -> None:
        self._soon.stop()
        if self._previewer is not None:
            self._previewer.close()
            self._previewer = None

    def _picture(self, image: int, plane: int | None = None) -> tuple[Any, dict[str, Any]]:
        picture = self.slide.pictures[image]
        previewer = LitPreviewer(picture if plane is None else picture.at_plane(plane), self._tiles_arrived.emit)
        previewer.gains = self._gains
        self.close()
        self._previewer, self.plane = previewer, previewer.picture.plane
        return layer_data(self.slide, image, previewer)[:2]

    def _sharpen_soon(self) -> None:
        if self._previewer is not None and not self._soon.isActive():
            self._soon.start()

    def _sharpen(self) -> None:
        fault = str((self._previewer and self._previewer.error) or "")
        if not fault:
            self.layer.refresh(extent=False, thumbnail=False)
        elif fault != self._fault:
            show_warning(fault)
        self._fault = fault


def slide_layer_for(viewer: napari.Viewer, layer: Image) -> ArrayLayer | SlideLayer:
    slide = layer.metadata.get("slide")
    return SlideLayer(slide, layer) if isinstance(slide, Slide) else ArrayLayer(viewer, layer)


class LayerFollower:
    def __init__(self, viewer: napari.Viewer, adopt: Callable[[Image | None], None], moved: Callable[[], None]) -> None:
        self._layers, self._adopt, self._moved = viewer.layers, adopt, moved
        self.layer: Image | None = None
        self.is_paused = False
        self._layers.events.inserted.connect(self._on_offered, position="last")
        self._layers.events.removed.connect(self._on_removed, position="last")
        self._layers.selection.events.active.connect(self._on_offered, position="last")

    def topmost(self) -> Image | None:
        return next(filter(shows_a_slide, [self._layers.selection.active, *reversed(self._layers)]), None)

    def watch(self, layer: Image | None) -> None:
        for watched, verb in (self.layer, "disconnect"), (layer, "connect"):
            if watched is not None:
                getattr(watched.events.data, verb)(self._on_data)
                for name in PLACEMENT:
                    getattr(watched.events[name], verb)(self._on_moved)
        self.layer = layer

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While we change the layers ourselves, napari's shifts of selection are not the user's choices."""
        before, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = before

    def disconnect(self) -> None:
        self._layers.events.inserted.disconnect(self._on_offered)
        self._layers.events.removed.disconnect(self._on_removed)
        self._layers.selection.events.active.disconnect(self._on_offered)

    def _on_offered(self, event: Any) -> None:
        layer = event.value
        if not self.is_paused and layer is not self.layer and shows_a_slide(layer) and layer in self._layers:
            self._adopt(layer)

    def _on_removed(self, event: Any) -> None:
        if not self.is_paused and event.value is self.layer:
            self._adopt(self.topmost())

    def _on_data(self) -> None:
        """Other pixels are another slide, to which no result of the last one belongs."""
        if not self.is_paused and self.layer is not None:
            if "slide" in self.layer.metadata:
                del self.layer.metadata["slide"]
            self._adopt(self.layer if shows_a_slide(self.layer) else None)

    def _on_moved(self) -> None:
        self._moved()
