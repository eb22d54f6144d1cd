"""A tick box for each intermediate picture, which shows it as a layer."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from qtpy.QtWidgets import QCheckBox, QGridLayout, QWidget

from napari_malaria.viewer.overlays import PictureOverlay
from napari_malaria.viewer.papers.look import Look

if TYPE_CHECKING:
    from napari_malaria.viewer.papers.dock import MethodDock


class StepLayer(NamedTuple):
    tip: str
    style: dict[str, Any]  # for the layer


def grey(tip: str, **style: Any) -> StepLayer:
    return StepLayer(tip, style)


def numbered(tip: str) -> StepLayer:
    return StepLayer(tip, {"labels": True, "opacity": 0.6})


def tinted(tip: str, colour: str, opacity: float = 1) -> StepLayer:
    """A mask that leaves the slide in sight around it."""
    colormap = {"name": f"clear to {colour}", "colors": [colour + "00", colour + "ff"]}
    return StepLayer(tip, {"colormap": colormap, "contrast_limits": (0, 1), "opacity": opacity})


class StepLayers(QWidget):
    def __init__(self, dock: "MethodDock", layers: Mapping[str, StepLayer]) -> None:
        super().__init__()
        self._dock = dock
        self._look: Look | None = None
        self._overlays = {
            title: dock.own(PictureOverlay(dock.session, f"{dock.title}: {title}", **layer.style))
            for title, layer in layers.items()
        }
        self._see_through = {title for title, layer in layers.items() if "opacity" in layer.style}
        self.boxes = {title: QCheckBox(title, toolTip=layer.tip) for title, layer in layers.items()}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        for place, (title, box) in enumerate(self.boxes.items()):
            grid.addWidget(box, *divmod(place, 2))
            box.toggled.connect(lambda ticked, title=title: self._toggled(title, ticked))

    @property
    def wanted(self) -> list[str]:
        return [title for title, box in self.boxes.items() if box.isChecked()]

    def show_look(self, look: Look | None) -> None:
        self._look = look
        for title, box in self.boxes.items():
            self._draw(title, box.isChecked())

    def _toggled(self, title: str, ticked: bool) -> None:
        self._draw(title, ticked)
        if ticked and title not in self._see_through:  # it has covered them
            for other in self._see_through.intersection(self.wanted):
                self._draw(other, False)
                self._draw(other, True)
        if ticked and self._look is None:
            self._dock.draw_pictures()

    def _draw(self, title: str, ticked: bool) -> None:
        look = self._look
        if ticked and look is not None:
            self._overlays[title].show(look.picture(title), look.origin, look.scale)
        else:
            self._overlays[title].clear()
