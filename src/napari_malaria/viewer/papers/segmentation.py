"""The Segmentation dock: the first paper's prefilter, threshold and filling."""

import napari

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Label
from napari_malaria.methods.papers.segmentation import OtsuCells
from napari_malaria.viewer.papers.dock import MethodDock, area_of
from napari_malaria.viewer.papers.form import Form
from napari_malaria.viewer.papers.prefilter import PrefilterPanel
from napari_malaria.viewer.papers.step_layers import grey, numbered

FIELDS = OtsuCells.model_fields.keys()
LAYERS = {
    "Tile": grey("The picture at the size at which it is thresholded (the paper's Figure 2a)"),
    "Otsu threshold": grey("What is darker than Otsu's threshold (Figure 2b)"),
    "Filled": grey("The same with dots removed and holes filled (Figure 2c)"),
    "Red cells": numbered("What is kept as a red cell, each in its own colour"),
}


class SegmentationDock(MethodDock):
    purpose = "Outlines the red cells by how dark they are."
    explained = (Label.WHITE_CELL, Label.ARTEFACT)  # red cells are not yet judged, so none is "uninfected"

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, "Otsu", LAYERS)
        self.settings = self.chosen.otsu_lenet
        self.form, self.prefilter = Form(self, self.settings, *FIELDS), PrefilterPanel(self)
        self.section("Settings", self.presets(self.settings, FIELDS), self.form, open=True)
        self.section("Show the steps", self.layers, open=True)
        self.section("Colour prefilter", self.prefilter)
        self.column.addStretch()
        self.follow(self.settings.changed, self._settings_changed)
        self.show_stored()

    def method(self) -> OtsuCells:
        return OtsuCells(**{name: getattr(self.settings.value, name) for name in FIELDS})

    def describe(self, result: Analysis) -> str:
        return f"{result.tally.red_cells:,} red cells {area_of(result)}. The LeNet-5 dock judges them."

    def _settings_changed(self, names: set[str]) -> None:
        if names & FIELDS:
            self.redraw_soon()
