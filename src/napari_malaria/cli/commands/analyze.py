"""Finding and judging cells: `analyze`, `batch` and `classify`."""

import atexit
import gc
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_malaria.cli.terminal import complain, progress_bar, warn
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress

if TYPE_CHECKING:
    from napari_malaria.analysis.result import Analysis
    from napari_malaria.slides import Slide

app = typer.Typer()

MethodName = Annotated[str, typer.Option("--method", help="default, otsu-lenet or unet-hue.")]
ModelFile = Annotated[
    Path | None, typer.Option("--model", help="A model that you trained, in place of the shipped one.")
]
Published = Annotated[bool, typer.Option("--as-published", help="A paper's method without our repairs.")]
Diameter = Annotated[
    float | None,
    typer.Option(
        "--cell-diameter", metavar="PX", help="Of a red cell, or a thick film's white cell. Estimated unless given."
    ),
]
FilmName = Annotated[str | None, typer.Option("--film", help="thin or thick. Told from the pictures unless given.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Microns = Annotated[
    float | None, typer.Option("--microns-per-pixel", metavar="UM", help="For sizes in µm, if the file has no scale.")
]
Precision = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Stop when the 95% interval is within this share of the figure, such as 0.1."),
]
RedCells = Annotated[int | None, typer.Option("--red-cells", metavar="N", help="Stop after so many red cells.")]


def _tune_process() -> None:
    """For a process that only analyses. It must come before NumPy is imported."""
    # Imports make many objects and little garbage, and what is left at the end need not be searched for any.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Blocks keep every core busy, so the libraries' own threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")


def _analysed(slide: Slide, progress: Progress, **options: Any) -> Analysis:
    from napari_malaria.analysis.run import analyze
    from napari_malaria.cases.wording import with_missing_note

    return with_missing_note(slide, analyze(slide, keep=True, progress=progress, **options))


@app.command()
def analyze(
    path: Annotated[str, typer.Argument(help="A slide, an image, a folder of fields, or a slide's address.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where cells.csv, fields.csv and summary.json go.")],
    method: MethodName = "default",
    model: ModelFile = None,
    as_published: Published = False,
    film: FilmName = None,
    cell_diameter: Diameter = None,
    microns_per_pixel: Microns = None,
    precision: Precision = None,
    red_cells: RedCells = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the infected red cells of a thin film, or the white cells and candidates of a thick one."""
    _tune_process()
    from napari_malaria.analysis.export import write_results
    from napari_malaria.methods.method import method_named
    from napari_malaria.slides import open_slide

    slide, chosen = open_slide(path), method_named(method, model, as_published)
    options: dict[str, Any] = {"cell_diameter": cell_diameter, "microns_per_pixel": microns_per_pixel}
    options |= {"precision": precision, "red_cells": red_cells, "film": film}
    out.mkdir(parents=True, exist_ok=True)  # an unusable folder should fail before the work, not after
    with progress_bar(slide.name) as progress:
        analysis = _analysed(slide, progress, method=chosen, scheduler=scheduler, **options)
    write_results(analysis, out)
    warn(*analysis.warnings)
    typer.echo(f"{analysis.headline()}\nResults are in {out}")


@app.command()
def batch(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder for each specimen, and specimens.csv.")],
    paths: Annotated[list[str] | None, typer.Argument(help="Specimens: slides, images, or folders of fields.")] = None,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="The specimens' paths, and any columns of your own.")
    ] = None,
    over: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Draw the chart over this column of the sheet, not its first.")
    ] = None,
    group: Annotated[str | None, typer.Option(metavar="COLUMN", help="Draw a line for each value of this one.")] = None,
    method: MethodName = "default",
    model: ModelFile = None,
    as_published: Published = False,
    film: FilmName = None,
    cell_diameter: Diameter = None,
    microns_per_pixel: Microns = None,
    precision: Precision = None,
    red_cells: RedCells = None,
    scheduler: Scheduler = None,
) -> None:
    """Analyse many specimens into one table, skipping those that are done."""
    _tune_process()
    from napari_malaria.analysis.batch import TABLE, analyze_many, entries_in_sheet, entries_of
    from napari_malaria.analysis.chart import Chart, draw_chart
    from napari_malaria.analysis.plan import Settings
    from napari_malaria.methods.method import method_named

    if paths and len(paths) == 1 and not sheet and paths[0].lower().endswith(".csv"):
        sheet = Path(paths.pop())
    if bool(paths) == bool(sheet):
        raise InputError("Give either the specimens' paths, or a --sheet that lists them.")
    if not (entries := entries_in_sheet(sheet) if sheet else entries_of(paths or [], out)):
        raise InputError("Those paths hold only work folders and results, and no specimen.")
    chart, chosen = Chart.of([entry.own for entry in entries], over, group), method_named(method, model, as_published)
    options: dict[str, Any] = {"cell_diameter": cell_diameter, "microns_per_pixel": microns_per_pixel}
    options |= {"precision": precision, "red_cells": red_cells, "film": film}
    analyse = partial(_analysed, method=chosen, scheduler=scheduler, **options)
    with progress_bar("Specimens") as progress:
        rows = analyze_many(entries, out, analyse, f"{Settings(chosen).identity()} {options}", progress)
    failures = [row["error"] for row in rows if row["error"]]
    for failure in failures:
        complain(failure)
    typer.echo(f"{len(rows) - len(failures)} of {len(rows)} specimens are analysed. The table is {out / TABLE}")
    if chart and sheet:
        draw_chart(rows, chart, picture := out / f"chart-{sheet.stem}.png")
        typer.echo(f"The chart is {picture}")
    raise typer.Exit(2 if failures else 0)


@app.command()
def classify(
    folder: Annotated[Path, typer.Argument(help="Pictures of single cells, in subfolders too.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Gets each file's label and score.")],
    model: Annotated[
        str, typer.Option(help="default, lenet5, lenet5-red (as published), or a model file.")
    ] = "default",
) -> None:
    """Judge cells that are already cut out."""
    from napari_malaria.analysis import classify as cutouts
    from napari_malaria.cells import INFECTED

    with progress_bar(folder.name) as progress:
        calls = cutouts.classify(folder, model, progress)
    cutouts.write_calls(calls, out)
    typer.echo(f"{sum(call.label in INFECTED for call in calls):,} of {len(calls):,} cells look infected. See {out}")
