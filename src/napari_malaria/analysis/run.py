"""Analyses a slide. The window, the command line and Python all come through here."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_malaria.analysis.blocks import Part, cells_of
from napari_malaria.analysis.covered import box_table
from napari_malaria.analysis.films import THICK
from napari_malaria.analysis.plan import NOT_JUDGED, AnyTask, Plan, Settings, film_named, plan
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.sampling import Enough, Order, counts_of, sample_of, spread_order
from napari_malaria.analysis.store import RunStore
from napari_malaria.analysis.wording import left_out_notes, overlap_notes, refusal_notes, stopped_note
from napari_malaria.analysis.workers import Finished, on_cluster, on_threads
from napari_malaria.cells import Cells, FilmKind, Tally
from napari_malaria.errors import InputError
from napari_malaria.geometry import LeftOut, Region
from napari_malaria.methods.method import Method, method_named
from napari_malaria.progress import Cancelled, Progress, unwatched
from napari_malaria.slides import Slide, open_slide, slide_from_array
from napari_malaria.slides.address import Address


def analyze(
    slide: Any,
    *,
    method: Method | str = "default",
    model: Path | str | None = None,
    cell_diameter: float | None = None,
    microns_per_pixel: float | None = None,
    film: FilmKind | str | None = None,
    region: Region | None = None,
    precision: float | None = None,
    red_cells: int | None = None,
    scheduler: str | None = None,
    keep: bool = False,
    start_at: Region | None = None,
    progress: Progress = unwatched,
    watch: Callable[[Callable[[], Analysis]], None] | None = None,
) -> Analysis:
    """Find and judge every cell of a slide, or of one `region` of it.

    `slide` is a `Slide`, a path or an address, an RGB array, or a napari layer's data. `model` is a file that you
    trained. `cell_diameter`, in full-resolution pixels, is measured on each picture unless given: a red cell's or,
    on a thick film, a white cell's. The default method tells the `film`, "thin" or "thick", unless that is given.
    `microns_per_pixel` stands in for the file's own scale, and serves only the measurements in µm.

    Blocks are taken from all over the film, after those in `start_at`, so a run that stops early is a sample. It stops
    when the 95% interval is within `precision` of the figure (0.1 for a tenth), or after so many `red_cells`, unless
    the film may have no parasite. It also stops if `progress` raises `Cancelled`. Such a result is not `finished`.

    `scheduler` is the address of a Dask cluster. With `keep`, the result goes to the slide's work folder, and a run
    that was stopped resumes. After each block, `watch` gets a function that gives the analysis so far.
    """
    slide, enough = _as_slide(slide), Enough(precision, red_cells)
    method = _as_method(method, model)
    settings = Settings(method, cell_diameter, region, film_named(film))
    settings.check(slide)
    if microns_per_pixel is not None and not 0 < microns_per_pixel < 100:
        raise InputError(f"{slide.name}: a pixel must be above 0 and under 100 µm wide, not {microns_per_pixel}")
    try:
        if len(slide.pictures) == 1:
            slide.pictures[0].prepare(progress)
    except Cancelled:
        return Analysis(Cells.empty(), tuple(slide.names), settings.method.name, region=region, finished=False)

    run = _Run(slide, settings, plan(slide, settings), start_at)
    tasks = run.order.tasks
    store = RunStore(slide, settings, tasks, keep)
    with suppress(Cancelled), closing(_results(slide, tasks, scheduler, store)) as results:
        progress(0, len(tasks))
        for task, part in results:
            run.add(task, part)
            if enough and run.stop_at(enough):
                break
            if watch:
                watch(run.so_far)
            progress(len(run.done), len(tasks))
    analysis = store.finish(run.result())
    return analysis.with_scale(microns_per_pixel) if microns_per_pixel else analysis


def _as_slide(given: Any) -> Slide:
    if isinstance(given, Slide):
        return given
    if isinstance(given, str | os.PathLike | Address):
        return open_slide(given)
    if not all(hasattr(level, "shape") for level in (given if isinstance(given, list | tuple) else [given])):
        raise InputError(f"A {type(given).__name__} can't be analysed. Give a path, an RGB array, or a layer's data.")
    return slide_from_array(given)


def _as_method(method: Method | str, model: Path | str | None) -> Method:
    if isinstance(method, str):
        return method_named(method, Path(model) if model else None)
    if model:
        raise InputError(f"{model}: give a model with a method's name, or in the method's own settings")
    return method


def _results(slide: Slide, tasks: list[AnyTask], scheduler: str | None, store: RunStore) -> Finished:
    fresh = []
    for task in tasks:
        if (part := store.get(task)) is not None:
            yield task, part
        else:
            fresh.append(task)
    with closing(on_cluster(slide, fresh, scheduler) if scheduler else on_threads(slide, fresh)) as results:
        for task, part in results:
            store.put(task, part)
            yield task, part


class _Run:
    """Gathers the finished tasks into an analysis."""

    def __init__(self, slide: Slide, settings: Settings, planned: Plan, view: Region | None) -> None:
        self._slide, self._settings, self._plan = slide, settings, planned
        self.order = spread_order(planned.tasks, view, planned.scale.diameter or 0) if planned.tasks else Order([], 0)
        self.done: dict[AnyTask, Part] = {}
        self._counts = np.zeros((len(planned.tasks), 2), np.int64)  # in the tasks' `order`; 0 until they are done
        self._turn = {task: turn for turn, task in enumerate(self.order.tasks)}
        self._judged = 0  # the longest first part of the order that was not enough
        self._area = sum(task.area.area for task in planned.tasks)
        self._area_judged = 0
        self._version, self._thick_version = settings.method.version(), THICK.version()

    def add(self, task: AnyTask, part: Part) -> None:
        self.done[task] = part
        self._counts[self._turn[task]] = counts_of(Tally.of(part.cells.label[part.cells.counted]))

    def stop_at(self, enough: Enough) -> bool:
        """Only a first part of the order is judged and kept, so the result is the same on any number of cores."""
        tasks = self.order.tasks
        while self._judged < len(tasks) - 1 and tasks[self._judged] in self.done:
            self._area_judged += tasks[self._judged].area.area
            self._judged += 1
            is_spread = self._judged > 2 * self.order.in_view
            if is_spread and enough.is_reached(self._counts[: self._judged], self._area_judged / self._area):
                self.done = {task: self.done[task] for task in tasks[: self._judged]}
                self._counts[self._judged :] = 0
                return True
        return False

    def so_far(self) -> Analysis:
        """Rows keep their places as the table grows, so the seams wait for the result."""
        return replace(self._joined(self.done, Cells.joined(part.cells for part in self.done.values())), finished=False)

    def result(self) -> Analysis:
        """In the tasks' own order, so that the table is the same however the work was scheduled."""
        slide, tasks = self._slide, self._plan.tasks
        done = {task: self.done[task] for task in tasks if task in self.done}
        analysis = self._joined(done, cells_of(done.values()))
        if len(done) > 1 and len(slide.pictures) > 1 and not self._settings.region:
            from napari_malaria.analysis.overlaps import counted_once  # SciPy's geometry is slow to import

            analysis = counted_once(analysis, [picture.fingerprint for picture in slide.pictures])
        if not tasks:
            analysis = replace(analysis, left_out=self._absent_tiles())

        refusals = {task.image: part.scale.refusal for task, part in done.items() if part.scale.refusal}
        notes = refusal_notes(refusals, slide.names) if tasks else [self._plan.scale.refusal or ""]
        notes += left_out_notes([area for area in analysis.left_out if area.reason != NOT_JUDGED], slide.names)
        notes += overlap_notes([(each.region.image, each.counted_in) for each in analysis.overlaps], slide.names)
        notes += self._settings.method.warnings(
            analysis.cells[~thick] if (thick := analysis.cells.thick).any() else analysis.cells
        )
        if not analysis.finished:
            notes.append(stopped_note(len(done), len(tasks), len(slide.pictures) > 1, analysis.sample is not None))
        elif tasks and not len(analysis.cells) and not refusals:
            notes.append("No cells were found.")
        return replace(analysis, warnings=(*slide.warnings, *notes))

    def _joined(self, done: dict[AnyTask, Part], cells: Cells) -> Analysis:
        slide, finished = self._slide, len(done) == len(self._plan.tasks)
        is_sample = not finished and len(done) > max(2 * self.order.in_view, 1)
        # Where there are both films, the diameters are the red cells'.
        judged = sorted(
            (each for each in done.items() if not each[1].scale.refusal), key=lambda each: not each[1].scale.thick
        )
        diameters = {task.image: part.scale.diameter for task, part in judged}
        thick = bool(cells.thick.all()) if len(cells) else self._plan.scale.thick
        known = sorted(filter(None, (part.scale.diameter for _, part in judged if part.scale.thick == thick)))
        return Analysis(
            cells,
            tuple(slide.names),
            self._settings.method.name,
            self._thick_version if thick else self._version + f"+{self._thick_version}" * bool(cells.thick.any()),
            known[len(known) // 2] if known else self._plan.scale.diameter,
            tuple(dict.fromkeys(area for part in done.values() for area in part.left_out)),
            region=self._settings.region,
            finished=finished,
            model_name=(THICK if thick else self._settings.method).model_name(),
            film=FilmKind.THICK if thick else FilmKind.THIN,
            blocks=box_table((task.image, task.area) for task in done if len(cells)),
            sample=sample_of(self._counts, sum(task.area.area for task in done) / self._area) if is_sample else None,
        ).on(slide, diameters)

    def _absent_tiles(self) -> tuple[LeftOut, ...]:
        region = self._settings.region
        picture = self._slide.pictures[image := region.image if region else 0]
        return tuple(gap._replace(image=image) for gap in picture.absent(region.bounds if region else picture.bounds))
