"""Which of the viewer's layers is the slide: the RGB image that was added or picked last."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import napari
from napari.layers import Image

from napari_malaria.viewer.slide_layer import shows_a_slide

PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")


class LayerFollower:
    def __init__(self, viewer: napari.Viewer, adopt: Callable[[Image | None], None], moved: Callable[[], None]) -> None:
        self._layers, self._adopt, self._moved = viewer.layers, adopt, moved
        self.layer: Image | None = None
        self._paused = False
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
        before, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = before

    def disconnect(self) -> None:
        self._layers.events.inserted.disconnect(self._on_offered)
        self._layers.events.removed.disconnect(self._on_removed)
        self._layers.selection.events.active.disconnect(self._on_offered)

    def _on_offered(self, event: Any) -> None:
        layer = event.value
        if not self._paused and layer is not self.layer and shows_a_slide(layer) and layer in self._layers:
            self._adopt(layer)

    def _on_removed(self, event: Any) -> None:
        if not self._paused and event.value is self.layer:
            self._adopt(self.topmost())

    def _on_data(self) -> None:
        """Other pixels are another slide, to which no result of the last one belongs."""
        if not self._paused and self.layer is not None:
            if "slide" in self.layer.metadata:
                del self.layer.metadata["slide"]
            self._adopt(self.layer if shows_a_slide(self.layer) else None)

    def _on_moved(self) -> None:
        self._moved()
