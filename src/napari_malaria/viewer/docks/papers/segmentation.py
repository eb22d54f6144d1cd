"""The Segmentation dock: the first paper's colour prefilter, threshold and filling."""

from types import MappingProxyType
from typing import NamedTuple

import napari
import numpy as np
from qtpy.QtWidgets import QWidget

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells, Label, is_infected
from napari_malaria.geometry import Region
from napari_malaria.methods.papers.prefilter import ColourRange, Prefilter, Tiles
from napari_malaria.methods.papers.segmentation import OtsuCells
from napari_malaria.slides import Slide
from napari_malaria.viewer.docks.papers.dock import MethodDock, area_of, numbered, plain, tinted
from napari_malaria.viewer.docks.papers.method_view import Settings, SettingsForm, judged_diameter
from napari_malaria.viewer.layers.overlays import PictureOverlay
from napari_malaria.viewer.widgets.controls import button, column_in, hint, label
from napari_malaria.viewer.widgets.jobs import JobThread
from napari_malaria.viewer.widgets.run_control import RunControl, Scope

MOST_EXAMPLES = 100
FIELDS = OtsuCells.model_fields.keys()
LAYERS = {
    "Tile": plain("The picture at the size at which it is thresholded (the paper's Figure 2a)"),
    "Otsu threshold": plain("What is darker than Otsu's threshold (Figure 2b)"),
    "Filled": plain("The same with dots removed and holes filled (Figure 2c)"),
    "Red cells": numbered("What is kept as a red cell, each in its own colour"),
}


class SuspectTiles(NamedTuple):
    colours: ColourRange
    tiles: dict[int, Tiles]  # by picture
    kept: int
    seen: int
    lost: int
    examples: int


def suspect_tiles(
    slide: Slide, region: Region | None, examples: Cells, diameter: float, prefilter: Prefilter, task: JobThread
) -> SuspectTiles:
    lost = prefilter.lost(slide, examples, diameter, task)
    colours = prefilter.range_of(prefilter.colours_of(slide, examples, diameter))
    images = [region.image] if region else range(len(slide.pictures))
    tiles, kept, seen = {}, 0, 0
    for place, image in enumerate(images):

        def progress(done: int, total: int, place: int = place) -> None:
            task(1000 * place + 1000 * done // total, 1000 * len(images))

        picture = slide.pictures[image]
        found = prefilter.tiles(picture, region.bounds if region else picture.bounds, diameter, colours, progress)
        tiles[image], kept, seen = found, kept + int(found.suspect.sum()), seen + found.suspect.size
    return SuspectTiles(colours, tiles, kept, seen, int(lost.sum()), len(examples))


class PrefilterPanel(QWidget):
    def __init__(self, dock: MethodDock) -> None:
        super().__init__()
        self._dock, self.settings = dock, Settings(Prefilter())
        self.suspects: SuspectTiles | None = None
        self.overlay = dock.own(PictureOverlay(dock.session, "Suspect tiles", **tinted("", "#f0c800", 0.25).style))
        self.form = SettingsForm(dock, self.settings, *Prefilter.model_fields)
        self.control, self.summary = RunControl(dock, "Find suspect tiles"), label()
        self._hide = button("Hide the tiles", "Take the suspect tiles off the slide", self.clear)
        about = hint("Shows where a parasite's colours occur. It never changes a count: every tile is still analysed.")
        column_in(self, about, self.form, self.control, self.summary, self._hide)
        self.control.requested.connect(self.run)
        dock.follow(self.settings.changed, self._settings_changed)
        dock.follow(dock.session.slide_leaving, self.clear)
        dock.follow(dock.session.image_changed, self._draw)
        self.clear()

    def run(self, region: Region | None) -> None:
        session, job, prefilter = self._dock.session, self.control.job, self.settings.value
        slide, infected = session.slide, is_infected(session.cells.label)
        marked = (infected & session.decided).sum() >= 2
        examples = session.cells[infected & session.decided if marked else infected]
        if slide is None or len(examples) < 2:
            job.message.warn("Mark at least two infected cells in the Annotate dock, or press Analyse to find some.")
            return
        examples = examples[np.argsort(-examples.score, kind="stable")[:MOST_EXAMPLES]]
        job.start(
            lambda task: suspect_tiles(slide, region, examples, judged_diameter(slide), prefilter, task),
            lambda suspects: self._show(suspects, "that you marked" if marked else "that the machine found"),
            title="Finding tiles",
        )

    def clear(self) -> None:
        self.suspects = None
        self.summary.hide()
        self._hide.hide()
        self._draw()

    def _settings_changed(self) -> None:
        if self.suspects and self.control.scope is Scope.VIEW:
            self.control.run()
        else:
            self.control.job.drop()
            self.clear()

    def _show(self, suspects: SuspectTiles, whose: str) -> None:
        self.suspects = suspects
        colours, _, kept, seen, lost, examples = suspects
        ranges = ", ".join(f"{name} {low}–{high}" for name, low, high in zip("RGB", *colours, strict=True))
        self.summary.setText(
            f"Kept {kept:,} of {seen:,} tiles ({kept / max(seen, 1):.0%}), shown in yellow.\n"
            f"Range: {ranges}.\n"
            f"It would lose {lost:,} of {examples:,} infected cells {whose}, each tested on the others' range."
        )
        self.summary.show()
        self._hide.show()
        self._draw()

    def _draw(self) -> None:
        session = self._dock.session
        tiles = self.suspects.tiles.get(session.image) if self.suspects else None
        if tiles is None or session.picture is None:
            self.overlay.clear()
            return
        times = int(np.clip(2000 // max(tiles.suspect.shape), 1, 32))  # so that the last tiles end with the picture
        scale = times / tiles.side
        end = session.picture.box.moved(-tiles.origin[0], -tiles.origin[1]).scaled(scale)
        self.overlay.show(tiles.suspect.repeat(times, 0).repeat(times, 1)[: end.y1, : end.x1], tiles.origin, scale)


class SegmentationDock(MethodDock):
    purpose = "Outlines the red cells by how dark they are."
    explained = (Label.WHITE_CELL, Label.ARTEFACT)  # red cells are not yet judged, so none is "uninfected"
    colours = MappingProxyType({Label.RED_CELL: (0, 114, 178)})
    judges = False

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, "Otsu", LAYERS)
        self.settings = self.chosen.otsu_lenet
        self.form, self.prefilter = SettingsForm(self, self.settings, *FIELDS), PrefilterPanel(self)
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
