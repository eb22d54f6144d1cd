"""An analysis as a job, shown as it grows."""

import time
from collections.abc import Callable
from dataclasses import replace

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells
from napari_malaria.geometry import Region
from napari_malaria.methods.method import Method
from napari_malaria.viewer.jobs import Job
from napari_malaria.viewer.session import Session
from napari_malaria.viewer.task import Task

# Showing new cells takes time from finding them, so the window waits this many times as long as the last showing took.
PATIENCE = 25
LONGEST_WAIT = 3.0


class Growth:
    """Gathers blocks on the job's thread, and hands the window the table so far whenever it is ready for one."""

    def __init__(self, task: Task, so_far: Analysis, show: Callable[[Analysis], object]) -> None:
        self._task, self._so_far, self._show = task, so_far, show
        self._blocks: list[Cells] = []
        self._due = 0.0
        self._started = time.monotonic()

    def add(self, cells: Cells) -> None:
        self._blocks.append(cells)
        if len(cells) and (now := time.monotonic()) >= self._due:
            self._due = float("inf")
            self._so_far = replace(self._so_far, cells=Cells.joined([self._so_far.cells, *self._blocks]))
            self._blocks.clear()
            self._task.post(self._deliver, self._so_far, time.monotonic() - now)

    def _deliver(self, analysis: Analysis, joining: float) -> None:
        start = time.monotonic()
        self._show(analysis)
        now = time.monotonic()
        # At first, though, the view is filling, and the user is watching it.
        eager = (now - self._started) / 4
        self._due = now + min(max(PATIENCE * (joining + now - start), 1), eager, LONGEST_WAIT)


def start_analysis(
    session: Session,
    job: Job,
    method: Method | str,
    region: Region | None,
    show: Callable[[Analysis], object] | None = None,
    cell_diameter: float | None = None,
) -> None:
    """Begins where the user is looking, and keeps its blocks, so that a cancelled run resumes."""
    slide, view = session.slide, session.view.region
    if slide is None:
        return
    deliver = show or session.show_analysis

    def work(task: Task) -> Analysis:
        from napari_malaria.analysis.run import analyze

        names = tuple(picture.name for picture in slide.pictures)
        name = method if isinstance(method, str) else method.name
        growth = Growth(task, Analysis(Cells.empty(), names, name, region=region, finished=False), deliver)
        return analyze(
            slide,
            method=method,
            cell_diameter=cell_diameter,
            region=region,
            keep=True,
            start_at=view if view.bounds.area else None,
            progress=task,
            on_cells=growth.add,
        )

    job.start(work, deliver, title="Analysing")
