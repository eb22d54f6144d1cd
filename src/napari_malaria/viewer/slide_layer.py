"""The napari layer that shows a slide."""

from typing import Any

from napari.layers import Image, Layer
from qtpy.QtCore import QObject, Qt, QTimer, Signal

from napari_malaria.slides import Slide, slide_from_array
from napari_malaria.slides.preview import Previewer
from napari_malaria.viewer.overlays import OVERLAY
from napari_malaria.viewer.reader import layer_data

SHARPEN_MS = 30  # tiles that arrive within this time are drawn together


def shows_a_slide(layer: Layer | None) -> bool:
    return isinstance(layer, Image) and layer.rgb and layer.ndim == 2 and OVERLAY not in layer.metadata


def slide_of(layer: Image) -> Slide:
    slide = layer.metadata.get("slide")
    return slide if isinstance(slide, Slide) else slide_from_array(layer.data, layer.name)


class SlideLayer(QObject):
    """Turns a layer to any of its slide's pictures.

    With `previews`, the layer's arrays never wait for the disk: they answer with coarser pixels, and the layer is
    redrawn as tiles arrive. Such arrays are for the eye alone, so a layer that the user made keeps its exact ones.
    """

    _tiles_arrived = Signal()

    def __init__(self, slide: Slide, layer: Image | None, previews: bool) -> None:
        super().__init__()
        self.slide, self._previews = slide, previews
        self._previewer: Previewer | None = None
        self._soon = QTimer(self, singleShot=True, interval=SHARPEN_MS, timeout=self._sharpen)
        self._tiles_arrived.connect(self._sharpen_soon, Qt.ConnectionType.QueuedConnection)
        if layer is None:
            levels, keywords = self._picture(0)
            self.layer = Image(levels, **keywords)
        else:
            self.layer = layer
            if previews and "slide" in layer.metadata:
                self.turn_to(self.image)

    @property
    def image(self) -> int:
        return self.layer.metadata.get("image", 0) if "slide" in self.layer.metadata else 0

    def turn_to(self, image: int) -> None:
        levels, keywords = self._picture(image)
        self.layer.metadata.update(keywords["metadata"])
        self.layer.data = levels

    def close(self) -> None:
        self._soon.stop()
        if self._previewer is not None:
            self._previewer.close()
            self._previewer = None

    def _picture(self, image: int) -> tuple[Any, dict[str, Any]]:
        picture = self.slide.pictures[image]
        self.close()
        if self._previews:
            self._previewer = Previewer(picture, self._tiles_arrived.emit)
        return layer_data(self.slide, image, self._previewer)[:2]

    def _sharpen_soon(self) -> None:
        if self._previewer is not None and not self._soon.isActive():
            self._soon.start()

    def _sharpen(self) -> None:
        self.layer.refresh(extent=False, thumbnail=False)
