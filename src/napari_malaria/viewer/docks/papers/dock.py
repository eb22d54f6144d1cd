"""What the three docks share: running a method, showing its cells and steps, and redrawing when a setting changes."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import napari
import numpy as np
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QCheckBox, QGridLayout, QWidget

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Label
from napari_malaria.cells.index import CellIndex
from napari_malaria.cells.labels import COLOURS, Colour
from napari_malaria.geometry import Region
from napari_malaria.methods.papers.steps import PaperMethod
from napari_malaria.viewer.docks.papers.method_view import Chosen, Settings, ViewResult, judged_diameter, middle_of
from napari_malaria.viewer.docks.papers.result_actions import ResultActions
from napari_malaria.viewer.layers.overlays import CellOverlay, Overlay, PictureOverlay
from napari_malaria.viewer.review_state import MethodLayers
from napari_malaria.viewer.widgets.controls import Message, Section, button, label, row
from napari_malaria.viewer.widgets.dock import NO_SLIDE, Dock
from napari_malaria.viewer.widgets.machine_count import Legend, estimate_of, model_of
from napari_malaria.viewer.widgets.run_control import RunControl, Scope, start_analysis

SETTLE_MS = 80  # a dragged slider sends many values
INSET = 3  # screen pixels, so that these outlines lie beside the default method's and not under them
EARLIER = "The result below is of the earlier settings, until you press Run."


class StepLayer(NamedTuple):
    tip: str
    style: dict[str, Any]  # for the layer
    is_map: bool = False  # of a measure, so it gets a colour bar


def plain(tip: str) -> StepLayer:
    return StepLayer(tip, {})


def mapped(tip: str, colormap: str = "gray") -> StepLayer:
    return StepLayer(tip, {"colormap": colormap}, is_map=True)


def numbered(tip: str) -> StepLayer:
    return StepLayer(tip, {"labels": True, "opacity": 0.6})


def tinted(tip: str, colour: str, opacity: float = 1) -> StepLayer:
    """A mask that leaves the slide in sight around it."""
    colormap = {"name": f"clear to {colour}", "colors": [colour + "00", colour + "ff"]}
    return StepLayer(tip, {"colormap": colormap, "contrast_limits": (0, 1), "opacity": opacity})


class StepLayers(QWidget):
    def __init__(self, dock: MethodDock, layers: Mapping[str, StepLayer]) -> None:
        super().__init__()
        self._dock = dock
        self._viewed: ViewResult | None = None
        self._overlays = {
            title: dock.own(PictureOverlay(dock.session, f"{dock.title}: {title}", **layer.style))
            for title, layer in layers.items()
        }
        self._see_through = {title for title, layer in layers.items() if "opacity" in layer.style}
        self._maps = {title for title, layer in layers.items() if layer.is_map}
        self.boxes = {title: QCheckBox(title, toolTip=layer.tip) for title, layer in layers.items()}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        for place, (title, box) in enumerate(self.boxes.items()):
            grid.addWidget(box, *divmod(place, 2))
            box.toggled.connect(lambda ticked, title=title: self._toggled(title, ticked))

    @property
    def wanted(self) -> list[str]:
        return [title for title, box in self.boxes.items() if box.isChecked()]

    def show_steps(self, viewed: ViewResult | None) -> None:
        self._viewed = viewed
        for title, box in self.boxes.items():
            self._draw(title, box.isChecked())

    def _toggled(self, title: str, ticked: bool) -> None:
        self._draw(title, ticked)
        if ticked and title not in self._see_through:  # it has covered them
            for other in self._see_through.intersection(self.wanted):
                self._draw(other, False)
                self._draw(other, True)
        if ticked and self._viewed is None:
            self._dock.draw_pictures()

    def _draw(self, title: str, ticked: bool) -> None:
        viewed = self._viewed
        if ticked and viewed is not None:
            self._overlays[title].show(picture := viewed.picture(title), viewed.origin, viewed.scale)
            if title in self._maps and (layer := self._overlays[title].layer) is not None:
                low, high = np.percentile(picture, (0.5, 99.5)).tolist()  # one speck would leave the rest black
                layer.contrast_limits, layer.colorbar.visible = (low, max(high, low + 1e-6)), True
        else:
            self._overlays[title].clear()


class MethodDock(Dock):
    result_changed = Signal()
    steps_changed = Signal()
    purpose: str  # shown until there is a result
    explained: tuple[Label, ...] = tuple(Label)  # by the legend
    colours: Mapping[Label, Colour]  # its own, so that its cells can be told from the default method's
    judges = True

    def __init__(self, napari_viewer: napari.Viewer, title: str, layers: Mapping[str, StepLayer], **dock: bool) -> None:
        super().__init__(napari_viewer, **dock)
        self.title = title
        self.chosen = self.session.shared(Chosen)
        self.result: Analysis | None = None
        self.trial: Analysis | None = None  # the view under changed settings, beside a result of a larger area
        self._is_of_view = False
        self.viewed: ViewResult | None = None
        self._index: CellIndex | None = None
        self._overlays: list[Overlay] = []
        self.overlay = self.own(
            CellOverlay(self.session, f"{title}: outlines", inset=INSET, palette=COLOURS | dict(self.colours))
        )
        self.data_layers = MethodLayers(self.session, title)
        self.control = RunControl(self)
        self.job = self.control.job
        self.layers = StepLayers(self, layers)
        self.count, self.legend, self.warnings = label(), Legend(COLOURS | dict(self.colours)), Message()
        self.trial_note, self.result_actions = Message(), ResultActions(self, self.judges)
        self.outlines = QCheckBox("Show these cells", checked=True, toolTip="Untick to hide this method's outlines")
        self.outlines.toggled.connect(lambda _shown: self._outline())
        for widget in (
            self.control,
            self.trial_note,
            self.count,
            self.legend,
            self.warnings,
            self.outlines,
            self.result_actions,
        ):
            self.column.addWidget(widget)

        self._settled = QTimer(self, singleShot=True, interval=SETTLE_MS, timeout=self.preview)
        self._turned = QTimer(self, singleShot=True, interval=SETTLE_MS, timeout=self._follow_field)
        self.control.requested.connect(self._settled.stop)  # or a redraw that is still due would cut the run short
        self.control.requested.connect(self.run)
        self.follow(self.session.slide_leaving, self._forget)
        self.follow(self.session.slide_changed, self.show_stored)
        self.follow(self.session.image_changed, self._field_turned)
        self.follow(self.session.viewer.layers.events.inserted, self._hide_if_behind)
        self.closed.connect(self._forget)
        self.front_changed.connect(self._on_front)

    def method(self) -> PaperMethod:
        raise NotImplementedError

    # Building a dock

    def own[Owned: Overlay](self, overlay: Owned) -> Owned:
        """It shows only while this dock does: on top of each other, the methods' outlines can't be told apart."""
        self._overlays.append(overlay)
        return overlay

    def section(self, title: str, *widgets: QWidget, open: bool = False) -> Section:
        section = Section(title, open)
        for widget in widgets:
            section.column.addWidget(widget)
        self.column.addWidget(section)
        return section

    def presets(self, settings: Settings[Any], names: Collection[str]) -> QWidget:
        """A button for each form of the method. It stays down while the named settings are that form's."""

        def preset(text: str, tip: str, form: PaperMethod) -> QWidget:
            values = form.model_dump(include=set(names))

            def mark() -> None:
                widget.setChecked(settings.value.model_dump(include=set(names)) == values)

            widget = button(text, tip, lambda: settings.update(**values))
            widget.setCheckable(True)
            widget.clicked.connect(mark)
            self.follow(settings.changed, mark)
            mark()
            return widget

        kind = type(settings.value)
        return row(
            preset("Repaired", "Our defaults, which work on real smears", kind()),
            preset("As published", "The paper's own form, for comparison", kind.published()),
        )

    # Running

    def run(self, region: Region | None) -> None:
        """A view that is small enough is done in one piece, as for a changed setting. The rest goes block by block."""
        slide, method = self.session.slide, self.method()
        if slide is None:
            return

        def go_on(diameter: float) -> None:
            if region and self.control.scope is Scope.VIEW and middle_of(region.bounds, diameter) == region.bounds:
                self.preview(asked=True)
            else:
                self._show_steps(None)
                start_analysis(self.session, self.job, method, region, self._show_growing)

        self.job.start(lambda task: judged_diameter(slide), go_on, title="Measuring the cells")

    def redraw_soon(self) -> None:
        """After a change of settings. A run that is under way would no longer match them, and makes way."""
        if self.result is not None or self.job.running:
            self._settled.start()

    def preview(self, *, cells: bool = True, asked: bool = False) -> None:
        """Unless it was `asked` for, it replaces only another view's result."""
        self._settled.stop()
        slide, image = self.session.slide, self.session.image
        if slide is None or not (view := self.session.view.box).area:
            return
        method, wanted = self.method(), self.layers.wanted

        def work(task: object) -> ViewResult:
            diameter = judged_diameter(slide)
            return ViewResult.at(slide, image, middle_of(view, diameter), diameter, method, wanted)

        def show(viewed: ViewResult) -> None:
            if cells or self.result is None:
                self.show_view(viewed.analysis, asked)
            if image == self.session.image:
                self._show_steps(viewed)
            if viewed.analysis.region and viewed.analysis.region.bounds != view:
                self.job.message.say("Drawn for the middle of the view. Zoom in to see all of it redrawn.")

        self.job.start(work, show, title="Drawing")

    def draw_pictures(self) -> None:
        if not self.job.running:
            self.preview(cells=False)

    def _field_turned(self) -> None:
        self._show_steps(None)
        self._turned.start()

    def _follow_field(self) -> None:
        result = self.result
        if result is None or not result.finished or not self.in_front:
            return
        moved_on = result.region and result.region.image != self.session.image and self.control.scope is Scope.VIEW
        if self.trial or (moved_on and self._is_of_view):
            self.preview()
        elif self.layers.wanted:
            self.draw_pictures()

    # Showing

    def show_view(self, result: Analysis, asked: bool = False) -> None:
        if asked or self._is_of_view or self.result is None:
            self.show_result(result)
            self._is_of_view = True
        else:
            self.show_trial(result)

    def show_trial(self, trial: Analysis) -> None:
        self.trial = trial
        self.trial_note.warn(f"The outlines are of the new settings. {self.describe(trial)}\n{EARLIER}")
        self._outline()
        self.result_changed.emit()

    def show_result(self, result: Analysis | None) -> None:
        self.result, self.trial, self._is_of_view = result, None, False
        self.trial_note.clear()
        self.result_actions.show_result(result)
        advice = NO_SLIDE if self.session.slide is None else "Choose an area above, and press Run."
        self.count.setText(self.describe(result) if result else f"{self.purpose} {advice}")
        self.warnings.warn("\n".join(result.warnings) if result else "")
        counts = result.tally.by_label if result else {}
        self.legend.show_labels([kind for kind in self.explained if counts.get(kind)], counts)
        self.outlines.setVisible(result is not None)
        self._outline()
        self.data_layers.show(result)
        self.result_changed.emit()

    def describe(self, result: Analysis) -> str:
        return f"{area_of(result).capitalize()}:\n{estimate_of(result)}\n{model_of(result)}".strip()

    def show_stored(self) -> None:
        """What an earlier run, in the window or from the command line, has left in the work folder."""
        self.show_result(None)
        if self.session.slide is not None:
            with self.warnings.catching():
                if stored := load_analysis(self.session.slide, self.method().name):
                    self.show_result(stored)
                    self.job.message.say("From an earlier run, whose settings may differ from those below.")

    def _show_growing(self, result: Analysis) -> None:
        self.show_result(result)
        if result.finished and self.layers.wanted:
            self.preview(cells=False)

    def _show_steps(self, viewed: ViewResult | None) -> None:
        self.viewed = viewed
        self.layers.show_steps(viewed)
        self.steps_changed.emit()

    def _outline(self) -> None:
        shown = self.trial or self.result
        if shown is None or not self.outlines.isChecked():
            self.overlay.clear()
            return
        if self._index is None or not self._index.serves(shown.cells):
            self._index = CellIndex(shown.cells)
        self.overlay.show(shown.cells, left_out=shown.left_out, index=self._index)

    def _on_front(self, in_front: bool) -> None:
        for overlay in self._overlays:
            if overlay.layer is not None:
                overlay.layer.visible = in_front

    def _hide_if_behind(self, _event: object) -> None:
        if not self.in_front:
            self._on_front(False)

    def _forget(self) -> None:
        self._settled.stop()
        self._turned.stop()
        for overlay in self._overlays:
            overlay.clear()
        self._show_steps(None)
        self.show_result(None)


def area_of(result: Analysis) -> str:
    return "so far" if not result.finished else "in this area" if result.region else "in all"
