"""Aids to a hard call, in the dock's menu: a ruler, the display's light, and reading without the machine's calls."""

import math
from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QObject, Qt
from qtpy.QtWidgets import QCheckBox, QDialog, QMenu, QSlider

from napari_malaria.geometry import Region
from napari_malaria.viewer.docks.annotate.navigation import RED_CELL_MICRONS
from napari_malaria.viewer.docks.annotate.slide_gallery import SlideGallery
from napari_malaria.viewer.layers.regions import RegionPen
from napari_malaria.viewer.layers.slide import AS_IT_IS, Gains
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.controls import button, column_in, form_of, hint, row

ONLY_THE_SCREEN = "For this slide and its gallery on the screen. The analysis and the report see the picture as it is."
DARKEST_GLASS = 30  # darker than this is outside the eyepiece


def length_in_words(pixels: float, session: Session, entered: float | None) -> str:
    """In red cells too where they are measured, since that needs no scale."""
    scale, analysis = entered or (session.picture and session.picture.microns_per_pixel), session.analysis
    diameter = session.cell_diameter if analysis and analysis.tally.red_cells else None
    cells = f", or {pixels / diameter:.2f} times a usual red cell" if diameter else ""
    if scale:
        return f"{pixels * scale:.1f} µm{cells}"
    if diameter:
        return f"About {RED_CELL_MICRONS * pixels / diameter:.1f} µm (the scale is estimated){cells}"
    return f"{pixels:.0f} pixels; the scale is not known"


def white_balance(overview: np.ndarray) -> np.ndarray:
    """The gains that make the bare glass, which is the lightest part, a neutral grey of the same brightness."""
    pixels = overview.reshape(-1, 3).astype(float)
    pixels = pixels[(pixels.max(axis=1) > DARKEST_GLASS) & (pixels.min(axis=1) < 255)]
    if not len(pixels):
        return np.ones(3)
    light = pixels.sum(axis=1)
    glass = np.median(pixels[light >= np.percentile(light, 80)], axis=0).clip(1)
    return (glass.mean() / glass).clip(0.5, 2)


class LightDialog(QDialog):
    def __init__(self, gallery: SlideGallery) -> None:
        super().__init__(gallery, windowTitle="Brightness and white balance")
        self._gallery, self._session = gallery, gallery.session
        self.brightness = QSlider(Qt.Orientation.Horizontal, minimum=50, maximum=200, value=100, tracking=False)
        self.brightness.setToolTip("From half to twice the picture's own")
        self.balance = QCheckBox("Make the glass white", toolTip="Takes out the colour of the lamp or the camera")
        self.brightness.valueChanged.connect(self.apply)
        self.balance.toggled.connect(self.apply)
        column = column_in(self, margin=10)
        column.addLayout(form_of({"Brightness": self.brightness, "White balance": self.balance}))
        column.addWidget(hint(ONLY_THE_SCREEN))
        reset = button("Reset", "Show the picture as it is", self.reset)
        column.addWidget(row(reset, None, button("Close", "The light stays as you set it", self.close)))

    def reset(self) -> None:
        self.balance.setChecked(False)
        self.brightness.setValue(100)

    def apply(self) -> None:
        gains, picture = np.full(3, self.brightness.value() / 100), self._session.picture
        with self._gallery.message.catching():
            if self.balance.isChecked() and picture is not None:
                coarsest = len(picture.levels) - 1
                gains *= white_balance(picture.read(coarsest, picture.levels[-1].box, browsing=True).pixels)
            wanted: Gains = (float(gains[0]), float(gains[1]), float(gains[2]))
            if wanted != AS_IT_IS or self._session.gains != AS_IT_IS:
                self._gallery.grid.thumbnails.clear()
                self._session.gains = wanted
                self._gallery.grid.refresh()


class Aids(QObject):
    def __init__(self, gallery: SlideGallery, menu: QMenu, entered_scale: Callable[[], float | None]) -> None:
        super().__init__(gallery)
        self._gallery, self._session, self._entered_scale = gallery, gallery.session, entered_scale
        self.ruler, self.light = RegionPen(gallery.session, "Ruler", "#e60000"), LightDialog(gallery)
        self.ruler.drawn.connect(self._show_length)
        menu.addAction("Measure with a ruler", self.measure)
        menu.addAction("Brightness and white balance…", self.light.show)
        self.hiding = menu.addAction("Hide the machine's calls")
        self.hiding.setCheckable(True)
        self.hiding.toggled.connect(self._hide_calls)
        self._had_data_layers = self._session.has_data_layers

    def measure(self) -> None:
        self.ruler.clear()
        self.ruler.draw("line")
        self._gallery.message.say("Drag across what you want to measure.")

    def _show_length(self, line: Region) -> None:
        self.ruler.show([line])
        words = length_in_words(math.dist(*line.vertices[:2]), self._session, self._entered_scale())
        self._gallery.message.say(f"{words}. Esc takes the ruler away.")

    def _hide_calls(self, hidden: bool) -> None:
        session = self._session
        if hidden:  # napari's own layers would give them away
            self._had_data_layers = session.has_data_layers
        session.calls_hidden, session.has_data_layers = hidden, self._had_data_layers and not hidden
        session.refresh_cells()
        self._gallery.message.say("The machine's calls are hidden. Give each cell its class's key." * hidden)
