"""What the three docks share: running a method, showing its cells, and redrawing when a setting changes."""

from collections.abc import Collection, Mapping
from typing import Any

import napari
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QCheckBox, QWidget

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Label
from napari_malaria.cells.index import CellIndex
from napari_malaria.geometry import Region
from napari_malaria.methods.papers.steps import PaperMethod
from napari_malaria.viewer.figures import details_of, percent
from napari_malaria.viewer.kit import Dock, Message, Section, button, label, row
from napari_malaria.viewer.legend import Legend
from napari_malaria.viewer.overlays import CellOverlay
from napari_malaria.viewer.papers.form import Chosen, Settings
from napari_malaria.viewer.papers.look import Diameters, Look, middle_of
from napari_malaria.viewer.papers.step_layers import StepLayer, StepLayers
from napari_malaria.viewer.run_control import RunControl, Scope
from napari_malaria.viewer.running import start_analysis

SETTLE_MS = 80  # a dragged slider sends many values
INSET = 3  # screen pixels, so that these outlines lie beside the default method's and not under them


class MethodDock(Dock):
    result_changed = Signal()
    look_changed = Signal()
    explained: tuple[Label, ...] = tuple(Label)  # by the legend

    def __init__(self, napari_viewer: napari.Viewer, title: str, layers: Mapping[str, StepLayer], **dock: bool) -> None:
        super().__init__(napari_viewer, **dock)
        self.title = title
        self.chosen, self.diameters = self.session.shared(Chosen), self.session.shared(Diameters)
        self.result: Analysis | None = None
        self.look: Look | None = None
        self._index: CellIndex | None = None
        self.overlay = CellOverlay(self.session, f"{title}: cells", inset=INSET)
        self.control = RunControl(self)
        self.job = self.control.job
        self.layers = StepLayers(self, title, layers, self.draw_pictures)
        self.count, self.legend, self.warnings = label(), Legend(), Message()
        self.outlines = QCheckBox("Show these cells", checked=True, toolTip="Untick to hide this method's outlines")
        self.outlines.toggled.connect(lambda _shown: self._outline())
        for widget in self.control, self.count, self.legend, self.warnings, self.outlines:
            self.column.addWidget(widget)

        self._settled = QTimer(self, singleShot=True, interval=SETTLE_MS, timeout=self.preview)
        self.control.requested.connect(self.run)
        self.follow(self.session.slide_leaving, self._forget)
        self.follow(self.session.slide_changed, self.show_stored)
        self.follow(self.session.image_changed, lambda: self._show_look(None))
        self.closed.connect(self._forget)

    def method(self) -> PaperMethod:
        raise NotImplementedError

    # Building a dock

    def section(self, title: str, *widgets: QWidget, open: bool = False) -> Section:
        section = Section(title, open)
        for widget in widgets:
            section.column.addWidget(widget)
        self.column.addWidget(section)
        return section

    def presets(self, settings: Settings[Any], names: Collection[str]) -> QWidget:
        def choose(form: PaperMethod) -> None:
            settings.update(**{name: getattr(form, name) for name in names})

        kind = type(settings.value)
        return row(
            button("Repaired", "Our defaults, which work on real smears", lambda: choose(kind())),
            button("As published", "The paper's own form, for comparison", lambda: choose(kind.published())),
        )

    # Running

    def run(self, region: Region | None) -> None:
        """A view that is small enough is done in one piece, as for a changed setting. The rest goes block by block."""
        slide, method = self.session.slide, self.method()
        if slide is None:
            return

        def go_on(diameter: float) -> None:
            if region and self.control.scope is Scope.VIEW and middle_of(region.bounds, diameter) == region.bounds:
                self.preview()
            else:
                self._show_look(None)
                start_analysis(self.session, self.job, method, region, self._show_growing, diameter)

        self.job.start(lambda task: self.diameters.of(slide), go_on, title="Measuring the cells")

    def redraw_soon(self) -> None:
        """After a change of settings. A run that is under way would no longer match them, and makes way."""
        if self.result is not None or self.job.running:
            self._settled.start()

    def preview(self, *, cells: bool = True) -> None:
        self._settled.stop()
        slide, image = self.session.slide, self.session.image
        if slide is None or not (view := self.session.view.box).area:
            return
        method, wanted = self.method(), self.layers.wanted

        def work(task: object) -> Look:
            diameter = self.diameters.of(slide)
            return Look.at(slide, image, middle_of(view, diameter), diameter, method, wanted)

        def show(look: Look) -> None:
            if cells or self.result is None:
                self.show_result(look.analysis)
            if image == self.session.image:
                self._show_look(look)
            if look.analysis.region and look.analysis.region.bounds != view:
                self.job.message.say("Drawn for the middle of the view. Zoom in to see all of it redrawn.")

        self.job.start(work, show, title="Drawing")

    def draw_pictures(self) -> None:
        if not self.job.running:
            self.preview(cells=False)

    # Showing

    def show_result(self, result: Analysis | None) -> None:
        self.result = result
        self.count.setText(self.describe(result) if result else "Choose an area above, and press Run.")
        self.warnings.warn("\n".join(result.warnings) if result else "")
        counts = result.tally.by_label if result else {}
        self.legend.show_labels([kind for kind in self.explained if counts.get(kind)], counts)
        self.outlines.setVisible(result is not None)
        self._outline()
        self.result_changed.emit()

    def describe(self, result: Analysis) -> str:
        tally = result.tally
        figure = "not available" if tally.percent is None else percent(tally.percent)
        return f"Parasitaemia {area_of(result)}: {figure}\n{details_of(tally)}"

    def show_stored(self) -> None:
        """What an earlier run, in the window or from the command line, has left in the work folder."""
        self.show_result(None)
        if self.session.slide is not None:
            with self.warnings.catching():
                self.show_result(load_analysis(self.session.slide, self.method().name))

    def _show_growing(self, result: Analysis) -> None:
        self.show_result(result)
        if result.finished and self.layers.wanted:
            self.preview(cells=False)

    def _show_look(self, look: Look | None) -> None:
        self.look = look
        self.layers.show_look(look)
        self.look_changed.emit()

    def _outline(self) -> None:
        if self.result is None or not self.outlines.isChecked():
            self.overlay.clear()
            return
        if self._index is None or not self._index.serves(self.result.cells):
            self._index = CellIndex(self.result.cells)
        self.overlay.show(self.result.cells, left_out=self.result.left_out, index=self._index)

    def _forget(self) -> None:
        self._settled.stop()
        self._show_look(None)
        self.show_result(None)


def area_of(result: Analysis) -> str:
    return "so far" if not result.finished else "in this area" if result.region else "over the whole specimen"
