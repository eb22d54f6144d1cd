"""The LeNet-5 dock: scores the cells of any segmentation, or a folder of cut-outs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType

import napari
import numpy as np
from magicgui.widgets import ComboBox, Container
from napari.layers import Labels
from qtpy.QtWidgets import QFileDialog

from napari_malaria.analysis.classify import classify, write_calls
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.run import analyze
from napari_malaria.cells import Cells, Label, is_red
from napari_malaria.cells.table import cells_of_mask
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.learning.figures import BLUE, INK, ORANGE
from napari_malaria.methods.papers.otsu_lenet import OtsuLenet, rescored
from napari_malaria.methods.papers.steps import called
from napari_malaria.progress import Progress
from napari_malaria.viewer.docks.papers.comparison import Comparison
from napari_malaria.viewer.docks.papers.dock import MethodDock
from napari_malaria.viewer.docks.papers.method_view import Chosen, SettingsForm, judged_diameter, middle_of
from napari_malaria.viewer.layers.slide import OVERLAY
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.controls import button
from napari_malaria.viewer.widgets.jobs import Job, JobThread
from napari_malaria.viewer.widgets.plot import Plot
from napari_malaria.viewer.widgets.run_control import Scope

OTSU, UNET, ANALYSED = "Otsu", "U-Net", "The Analyse dock"
LAYER = "Layer: "
MOST_MASK_PIXELS = 100_000_000

Finder = Callable[[Region | None, float, Progress], Analysis]
BINS = 50
CHANNELS = [("Red, green and blue", "rgb"), ("Red alone, as published", "red")]


def segmentations(session: Session) -> list[str]:
    masks = [layer for layer in session.viewer.layers if isinstance(layer, Labels) and OVERLAY not in layer.metadata]
    return [OTSU, UNET, ANALYSED, *(LAYER + layer.name for layer in masks)]


def segmentation(session: Session, name: str) -> Finder:
    """Reads what it needs of the window now, and gives a function for a job to call."""
    slide, analysis = session.slide, session.analysis
    assert slide is not None
    if name == UNET:
        method = session.shared(Chosen).unet_hue.value
        return lambda region, diameter, progress: analyze(
            slide, method=method, cell_diameter=diameter, region=region, progress=progress
        )
    if name == ANALYSED:
        if analysis is None:
            raise InputError("There are no cells yet: press Analyse in the Analyse dock first.")
        return lambda region, diameter, progress: _within(analysis, region)

    cells, names = _mask_cells(session, name.removeprefix(LAYER)), tuple(slide.names)
    whole = Region.box(*slide.pictures[session.image].box, session.image) if len(names) > 1 else None
    return lambda region, diameter, progress: _within(
        Analysis(cells(), names, "mask", "", diameter, region=whole), region
    )


def _within(analysis: Analysis, region: Region | None) -> Analysis:
    if region is None:
        return analysis
    cells = analysis.cells
    inside = (cells.image == region.image) & region.contains(cells.x, cells.y)
    return replace(analysis, cells=cells[inside], region=region)


def _mask_cells(session: Session, name: str) -> Callable[[], Cells]:
    from skimage.measure import label as numbered

    if name not in session.viewer.layers:
        raise InputError(f"{name}: there is no such layer any more")
    layer, image = session.viewer.layers[name], session.image
    if layer.multiscale or layer.ndim != 2 or layer.data.size > MOST_MASK_PIXELS:
        raise InputError(f"{name}: only a flat mask of up to {MOST_MASK_PIXELS // 10**6} megapixels can be judged")
    mask = layer.data
    corners = [layer.data_to_world(corner) for corner in ((-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5))]
    origin, right, down = session.view.to_slide(corners)
    scale = (right - origin)[0]
    if not (scale > 0 and np.allclose([right - origin, down - origin], scale * np.eye(2), atol=scale / 1000)):
        raise InputError(f"{name}: this mask is turned or stretched against the slide")

    def cells() -> Cells:
        found = cells_of_mask(numbered(np.asarray(mask), connectivity=1))[0].transformed(scale, *origin)
        return replace(found, image=np.full_like(found.image, image))

    return cells


class LenetDock(MethodDock):
    purpose = "Scores how likely each red cell is infected."
    colours = MappingProxyType({Label.RED_CELL: (0, 114, 178), Label.INFECTED: (255, 0, 200)})

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, "LeNet-5", {}, needs_slide=False)
        self.settings = self.chosen.otsu_lenet
        tip = "Whose cells to judge. Otsu and the U-Net run as they are set in their own docks."
        self.source = ComboBox(label="Cells from", choices=lambda _box: segmentations(self.session), tooltip=tip)
        self._sources = Container(widgets=[self.source])
        self._sources.margins = (0, 0, 0, 0)
        self.column.insertWidget(0, self._sources.native)

        self.histogram = Plot("How many cells have each score. Those right of the line are called infected.", 140)
        self._charted: np.ndarray | None = None
        self.slider = SettingsForm(
            self, self.settings, "threshold", threshold={"widget_type": "FloatSlider", "step": 0.01}
        )
        channels, model = {"choices": CHANNELS}, {"filter": "*.onnx *.safetensors"}
        self.form = SettingsForm(self, self.settings, "channels", "model", channels=channels, model=model)
        self.comparison, self.folder_job = Comparison(self), Job(self, of_slide=False)
        for widget in self.histogram, self.slider, self.comparison:
            self.column.addWidget(widget)
        self.section("Network", self.presets(self.settings, OtsuLenet.as_published), self.form, open=True)
        tip = "Score a folder of pictures, each of one cell on black, into a CSV file"
        self.column.addWidget(button("Classify a folder of cut-outs…", tip, self._ask_for_folder))
        self.column.addWidget(self.folder_job)
        self.column.addStretch()

        self.source.changed.connect(self.redraw_soon)
        self.result_changed.connect(self._chart)
        self.follow(self.settings.changed, self._settings_changed)
        layer_events = self.session.viewer.layers.events
        for event in layer_events.inserted, layer_events.removed:
            self.follow(event, self._list_sources)
        self.show_stored()

    def method(self) -> OtsuLenet:
        return self.settings.value

    def run(self, region: Region | None) -> None:
        if self.source.value == OTSU:
            super().run(region)
        else:
            self._rescore(
                lambda diameter: region,
                partial(self.show_view, asked=True) if self.control.scope is Scope.VIEW else self.show_result,
            )

    def preview(self, *, cells: bool = True, asked: bool = False) -> None:
        if self.source.value == OTSU:
            super().preview(cells=cells, asked=asked)
        elif self.session.slide is not None and (view := self.session.view.box).area:
            image = self.session.image
            self._rescore(lambda diameter: Region.box(*middle_of(view, diameter), image), self.show_view)

    def show_result(self, result: Analysis | None) -> None:
        """Always by the slider's threshold, which may have moved since the run began."""
        super().show_result(result and replace(result, cells=called(result.cells, self.method().threshold)))

    def classify_folder(self, folder: Path, out: Path) -> None:
        lenet = self.method()

        def work(task: JobThread) -> str:
            calls = classify(folder, lenet.weights()[0], task)
            labels = [Label.INFECTED if call.score >= lenet.threshold else Label.RED_CELL for call in calls]
            write_calls([call._replace(label=label) for call, label in zip(calls, labels, strict=True)], out)
            return f"{labels.count(Label.INFECTED):,} of {len(calls):,} cells look infected. Saved as {out}"

        self.folder_job.start(work, self.folder_job.message.say, title="Classifying")

    def _ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a folder of cut-out cells"):
            out, _ = QFileDialog.getSaveFileName(self, "Save the scores as", f"{folder}-scores.csv", "CSV (*.csv)")
            if out:
                self.classify_folder(Path(folder), Path(out))

    def _rescore(self, area: Callable[[float], Region | None], show: Callable[[Analysis], None]) -> None:
        slide, lenet = self.session.slide, self.method()
        if slide is None:
            return
        with self.job.message.catching():
            find = segmentation(self.session, self.source.value)

            def work(task: JobThread) -> Analysis:
                diameter = judged_diameter(slide)
                found = find(area(diameter), diameter, task)
                cells = rescored(slide, found.cells, diameter, lenet, task)
                return replace(
                    found,
                    cells=cells,
                    method=f"{found.method}-lenet",
                    model_version=lenet.version(),
                    model_name=lenet.model_name(),
                )

            self.job.start(work, show, title="Classifying")

    def _list_sources(self, _event: object) -> None:
        self.source.reset_choices()

    def _settings_changed(self, names: set[str]) -> None:
        if names == {"threshold"}:
            trial, is_of_view = self.trial, self._is_of_view
            self.show_result(self.result)
            self._is_of_view = is_of_view
            if trial:
                self.show_trial(replace(trial, cells=called(trial.cells, self.method().threshold)))
        else:
            self.redraw_soon()

    def _chart(self) -> None:
        cells, axes = self.result.cells if self.result else None, self.histogram.axes
        if cells is None or not len(cells):
            self._charted = None
            self.histogram.hide()
            return
        if cells.score is not self._charted:
            self._charted = cells.score
            counts, _ = np.histogram(cells.score[is_red(cells.label) & cells.counted], BINS, (0, 1))
            self.histogram.begin("Score", "Cells")
            self._bars = axes.bar(np.arange(BINS) / BINS, counts, 1 / BINS, align="edge")
            self._line = axes.axvline(0, color=INK)
            axes.set_yscale("symlog", linthresh=1)
            axes.yaxis.set_major_formatter("{x:,.0f}")
            axes.set_xlim(0, 1)
        threshold = self.method().threshold
        self._line.set_xdata([threshold])
        for bar in self._bars:
            bar.set_facecolor(ORANGE if bar.get_center()[0] >= threshold else BLUE)
        self.histogram.finish()
