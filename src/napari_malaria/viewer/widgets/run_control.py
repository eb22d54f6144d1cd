"""Where to analyse, the button that does it, and the analysis shown as it grows."""

import time
from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from importlib import import_module

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QRadioButton, QWidget

from napari_malaria.analysis.covered import box_table
from napari_malaria.analysis.plan import usual_scale
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.run import analyze
from napari_malaria.cells import Cells
from napari_malaria.geometry import Box, Region
from napari_malaria.methods.method import Method
from napari_malaria.slides import Slide
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.widgets.controls import button, column_in, row
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import Job, JobThread

# Showing new cells takes time from finding them, so the window waits this many times as long as the last showing took.
PATIENCE = 25
SHORTEST_WAIT, LONGEST_WAIT = 2.0, 5.0
GLIMPSE_CELLS = 70  # a view up to this many diameters square is analysed on its own first


def diameter_of(slide: Slide, method: Method | None = None) -> float | None:
    """None where the slide can't be judged, for `analyze` to say why."""
    scale = usual_scale(slide, method)
    return None if scale.refusal else scale.diameter


class PartialResult:
    """On the job's thread, hands the window the analysis so far whenever it is ready for one."""

    def __init__(self, task: JobThread, show: Callable[[Analysis], object]) -> None:
        self._task, self._show = task, show
        self._glimpsed = Cells.empty()
        self._due = 0.0
        self._started = time.monotonic()

    def glimpse(self, of_view: Analysis, region: Region | None) -> None:
        """The view's own analysis stands until the run has done the view."""
        cells = of_view.cells[region.contains(of_view.cells.x, of_view.cells.y)] if region else of_view.cells
        self._glimpsed = cells[cells.counted]
        blocks = box_table([(of_view.region.image, of_view.region.bounds)] if of_view.region else [])
        self._task.post(self._show, replace(of_view, cells=cells, region=region, finished=False, blocks=blocks))

    def watch(self, so_far: Callable[[], Analysis]) -> None:
        if (now := time.monotonic()) < self._due:
            return
        analysis, seen = so_far(), self._glimpsed
        if len(analysis.cells) and analysis.covers(seen.image, seen.x, seen.y).sum() >= 0.95 * len(seen):
            self._due, self._glimpsed = float("inf"), Cells.empty()
            self._task.post(self._deliver, analysis, time.monotonic() - now)

    def _deliver(self, analysis: Analysis, joining: float) -> None:
        start = time.monotonic()
        try:
            self._show(analysis)
        finally:
            now = time.monotonic()
            eager = (now - self._started) / 2  # at first the view is filling, and the user is watching it
            self._due = now + min(max(PATIENCE * (joining + now - start), SHORTEST_WAIT), eager, LONGEST_WAIT)


def worth_a_glimpse(slide: Slide, view: Region, region: Region | None, diameter: float) -> bool:
    """A block takes half a second, and the view may be a sliver of four of them."""
    asked = region.bounds if region else slide.pictures[view.image].bounds
    seen = view.bounds.clipped(asked).area if region is None or region.image == view.image else 0
    return seen > 0 and view.bounds.area < min((GLIMPSE_CELLS * diameter) ** 2, asked.area / 4)


def get_ready(session: Session, job: Job) -> None:
    """Measure the cells, load the networks and lay the overlay ahead of time, so that Analyse answers at once."""
    slide = session.slide

    def work(task: JobThread) -> None:
        if slide is not None and (diameter := diameter_of(slide)):
            x, y = slide.pictures[0].bounds.centre
            patch = Region.box(*Box.around(x, y, x, y).grown(round(2 * diameter)))
            analyze(slide, region=patch, progress=task)
            import_module("pandas")  # or napari's first labels layer would, on the window's thread
            task.post(session.overlay.repaint)

    job.start(work)


def start_analysis(
    session: Session,
    job: Job,
    method: Method,
    region: Region | None,
    show: Callable[[Analysis], object] | None = None,
    cell_diameter: float | None = None,
    film: str | None = None,
) -> None:
    """Begins where the user is looking, and keeps its blocks, so that a cancelled run resumes."""
    slide, view = session.slide, session.view.region
    if slide is None:
        return
    before = None if show else session.analysis
    show = show or session.show_analysis

    def grow(analysis: Analysis) -> None:
        if analysis.may_replace(before):
            show(analysis)

    def deliver(analysis: Analysis) -> None:
        looked_at_a_region = analysis.finished and region is not None and analysis.cells.counted.any()
        if looked_at_a_region or analysis.may_replace(before):
            show(analysis)
        else:
            why = " ".join(analysis.warnings) if analysis.finished else "Stopped."
            job.message.warn(f"{why} The earlier result stays.")

    def work(task: JobThread) -> Analysis:
        growth = PartialResult(task, grow)
        if len(slide.pictures) == 1:
            slide.pictures[0].prepare(task)
            diameter = cell_diameter or diameter_of(slide, method)
            if diameter and worth_a_glimpse(slide, view, region, diameter):
                growth.glimpse(
                    analyze(slide, method=method, cell_diameter=cell_diameter, film=film, region=view), region
                )
        task(0, 0)  # stopped before it began, it replaces nothing
        return analyze(
            slide,
            method=method,
            cell_diameter=cell_diameter,
            region=region,
            keep=True,
            start_at=view if view.bounds.area else None,
            progress=task,
            watch=growth.watch,
        )

    job.start(work, deliver, title="Analysing")


class Scope(Enum):
    SLIDE = "Whole slide", "Everything that is open: the whole slide, or every field of a folder"
    VIEW = "View", "Only what is on screen now"
    REGION = "Region", "Only an area that you draw on the slide"


class RunControl(QWidget):
    requested = Signal(object)  # a Region, or None for the whole slide

    def __init__(self, dock: Dock, text: str = "Run", scope: Scope = Scope.VIEW) -> None:
        super().__init__()
        self._session = dock.session
        self.job = Job(dock)
        self.button = button(text, "Start on the area chosen above", self.run, primary=True)
        self._choices = {choice: QRadioButton(choice.value[0]) for choice in Scope}
        for choice, radio in self._choices.items():
            radio.setToolTip(choice.value[1])
            radio.clicked.connect(lambda _checked=False, choice=choice: self._choose(choice))
        self._pens = row(
            button("Draw a box", "Drag a box on the slide", lambda: self._draw("rectangle")),
            button("Draw freehand", "Trace around an area of the slide", lambda: self._draw("lasso")),
        )
        self._scopes = row(*self._choices.values(), None)
        column_in(self, self._scopes, self._pens, self.button, self.job)
        self.scope = scope
        self.job.running_changed.connect(self._show_running)
        dock.follow(self._session.regions.changed, self._region_changed)
        dock.follow(self._session.slide_changed, self._name_whole)
        self._name_whole()

    @property
    def scope(self) -> Scope:
        return next(choice for choice, radio in self._choices.items() if radio.isChecked())

    @scope.setter
    def scope(self, scope: Scope) -> None:
        self._choices[scope].setChecked(True)
        self._pens.setVisible(scope is Scope.REGION)

    def run(self) -> None:
        session, scope = self._session, self.scope
        if session.slide is None:
            self.job.message.warn("Open a slide first.")
        elif scope is Scope.SLIDE:
            self.requested.emit(None)
        elif (region := session.view.region if scope is Scope.VIEW else session.regions.current) is None:
            self._draw("rectangle")
        elif not region.bounds.clipped(session.slide.pictures[region.image].box).area:
            self.job.message.warn(f"The {scope.value[0].lower()} holds none of the slide. Choose an area on it.")
        else:
            self.requested.emit(region)

    def _choose(self, scope: Scope) -> None:
        self.scope = scope
        if scope is not Scope.REGION:
            self._session.regions.clear()
        elif self._session.regions.current is None:
            self._draw("rectangle")

    def _draw(self, shape: str) -> None:
        self._session.regions.draw(shape)
        self.job.message.say(f"Drag on the slide to draw the region, then press {self.button.text()}.")

    def _region_changed(self) -> None:
        if self.job.message.text().startswith("Drag on the slide"):
            self.job.message.clear()

    def _name_whole(self) -> None:
        slide = self._session.slide
        several = slide is not None and len(slide.pictures) > 1
        self._choices[Scope.SLIDE].setText("All fields" if several else Scope.SLIDE.value[0])

    def _show_running(self, running: bool) -> None:
        self.button.setEnabled(not running)
