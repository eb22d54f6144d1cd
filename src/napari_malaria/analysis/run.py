"""Analyses a slide. The window, the command line and Python all come through here."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from napari_malaria.analysis.blocks import Task, nearest_first, tasks_for
from napari_malaria.analysis.covered import box_table
from napari_malaria.analysis.diameter import MAX_DIAMETER, MIN_DIAMETER, Survey, survey, too_small
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import RunStore
from napari_malaria.analysis.wording import left_out_notes
from napari_malaria.analysis.workers import Finished, on_cluster, on_threads
from napari_malaria.cells import Cells
from napari_malaria.errors import InputError
from napari_malaria.geometry import LeftOut, Region
from napari_malaria.methods.method import BlockCells, Method, method_named
from napari_malaria.progress import Cancelled, Progress, unwatched
from napari_malaria.slides import Slide, open_slide


def analyze(
    slide: Slide | Path | str,
    *,
    method: Method | str = "default",
    cell_diameter: float | None = None,
    region: Region | None = None,
    scheduler: str | None = None,
    keep: bool = False,
    start_at: Region | None = None,
    progress: Progress = unwatched,
    on_cells: Callable[[Cells], None] | None = None,
) -> Analysis:
    """Find and judge every cell of a slide, or of one `region` of it.

    `cell_diameter`, in full-resolution pixels, is estimated from the picture unless given. `scheduler` is the address
    of a Dask cluster. With `keep`, the result goes to the slide's work folder, and a run that is stopped resumes.
    Blocks near `start_at` come first, and `on_cells` gets the cells of each. If `progress` raises `Cancelled`, the
    result holds the cells so far and is not `finished`.
    """
    slide = slide if isinstance(slide, Slide) else open_slide(slide)
    method = method_named(method) if isinstance(method, str) else method
    _check(slide, cell_diameter, region)
    if cell_diameter is None:
        diameter, refusal = survey(slide, region)
    else:
        diameter, refusal = Survey(cell_diameter, too_small(cell_diameter) if cell_diameter < MIN_DIAMETER else None)
    tasks = tasks_for(slide, method, diameter, region) if diameter and not refusal else []

    done: dict[Task, BlockCells] = {}
    store = RunStore(slide, tasks, keep)
    queue = nearest_first(tasks, start_at) if start_at else tasks
    try:
        progress(0, len(tasks))
        with closing(_results(slide, queue, scheduler, store)) as results:
            for task, block_cells in results:
                done[task] = block_cells
                if on_cells:
                    on_cells(block_cells.cells)
                progress(len(done), len(tasks))
    except Cancelled:
        pass

    # In the tasks' own order, so that the table is the same however the work was scheduled.
    found = [done[task] for task in tasks if task in done]
    cells = Cells.joined(block_cells.cells for block_cells in found)
    areas = [area for block_cells in found for area in block_cells.left_out]
    if not tasks:
        areas += _absent_tiles(slide, region)
    left_out = tuple(dict.fromkeys(areas))
    finished = len(done) == len(tasks)
    warnings = [*slide.warnings, *([refusal] if refusal else []), *left_out_notes(left_out, slide.names)]
    if not finished:
        warnings.append(f"Stopped after {len(done):,} of {len(tasks):,} blocks: the count is partial.")
    elif tasks and not len(cells):
        warnings.append("No cells were found.")
    about = method.name, method.version(), diameter, left_out, tuple(warnings), region, finished
    blocks = box_table((task.image, task.area) for task in tasks if task in done and len(cells))
    return store.finish(Analysis(cells, tuple(slide.names), *about, blocks))


def _check(slide: Slide, diameter: float | None, region: Region | None) -> None:
    if diameter is not None and not 0 < diameter <= MAX_DIAMETER:
        raise InputError(
            f"{slide.name}: the cell diameter must be above 0 and at most {MAX_DIAMETER} px, not {diameter}"
        )
    if region is None:
        return
    if len(region.vertices) < 3 or not region.bounds.area:
        raise InputError(f"{slide.name}: that region has no area")
    if not (0 <= region.image < len(slide.pictures) and region.bounds.clipped(slide.pictures[region.image].box).area):
        raise InputError(f"{slide.name}: that region lies outside the picture")


def _absent_tiles(slide: Slide, region: Region | None) -> list[LeftOut]:
    if region:
        return [gap._replace(image=region.image) for gap in slide.pictures[region.image].absent(region.bounds)]
    pictures = enumerate(slide.pictures)
    return [gap._replace(image=image) for image, picture in pictures for gap in picture.absent(picture.bounds)]


def _results(slide: Slide, tasks: list[Task], scheduler: str | None, store: RunStore) -> Finished:
    fresh = []
    for task in tasks:
        if (block_cells := store.get(task)) is not None:
            yield task, block_cells
        else:
            fresh.append(task)
    with closing(on_cluster(slide, fresh, scheduler) if scheduler else on_threads(slide, fresh)) as results:
        for task, block_cells in results:
            store.put(task, block_cells)
            yield task, block_cells
