"""Finding and judging cells: `analyze`, `batch` and `classify`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_malaria.cli.terminal import complain, progress_bar, warn

app = typer.Typer()

MethodName = Annotated[str, typer.Option("--method", help="default, otsu-lenet or unet-hue.")]
ModelFile = Annotated[
    Path | None, typer.Option("--model", help="A model that you trained, in place of the shipped one.")
]
Diameter = Annotated[
    float | None, typer.Option("--cell-diameter", metavar="PX", help="Of a red cell. Estimated unless given.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]


@app.command()
def analyze(
    path: Annotated[Path, typer.Argument(help="A slide, an image, or a folder of fields.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where cells.csv and summary.json go.")],
    method: MethodName = "default",
    model: ModelFile = None,
    cell_diameter: Diameter = None,
    scheduler: Scheduler = None,
) -> None:
    """Find every red cell of a specimen, and the infected ones."""
    from napari_malaria.analysis import run
    from napari_malaria.analysis.export import write_results
    from napari_malaria.cases.wording import with_missing_note
    from napari_malaria.methods.method import method_named
    from napari_malaria.slides import open_slide

    slide, chosen = open_slide(path), method_named(method, model)
    out.mkdir(parents=True, exist_ok=True)  # an unusable folder should fail before the work, not after
    with progress_bar(slide.name) as progress:
        analysis = run.analyze(
            slide, method=chosen, cell_diameter=cell_diameter, scheduler=scheduler, keep=True, progress=progress
        )
    analysis = with_missing_note(slide, analysis)
    write_results(analysis, out)
    warn(*analysis.warnings)
    typer.echo(f"{analysis.headline()}\nResults are in {out}")


@app.command()
def batch(
    paths: Annotated[list[Path], typer.Argument(help="Specimens: slides, images, or folders of fields.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder for each specimen, and specimens.csv.")],
    method: MethodName = "default",
    model: ModelFile = None,
    cell_diameter: Diameter = None,
    scheduler: Scheduler = None,
) -> None:
    """Analyse many specimens into one table, skipping those that are done."""
    from napari_malaria.analysis.batch import TABLE, analyze_many
    from napari_malaria.methods.method import method_named

    chosen = method_named(method, model)
    with progress_bar("Specimens") as progress:
        rows = analyze_many(paths, out, chosen, cell_diameter=cell_diameter, scheduler=scheduler, progress=progress)
    failures = [row["error"] for row in rows if row["error"]]
    for failure in failures:
        complain(failure)
    typer.echo(f"{len(rows) - len(failures)} of {len(rows)} specimens are analysed. The table is {out / TABLE}")
    raise typer.Exit(2 if failures else 0)


@app.command()
def classify(
    folder: Annotated[Path, typer.Argument(help="Pictures of single cells, in subfolders too.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Gets each file's label and score.")],
    model: Annotated[str, typer.Option(help="default, lenet5, or a model file.")] = "default",
) -> None:
    """Judge cells that are already cut out."""
    from napari_malaria.analysis import classify as cutouts
    from napari_malaria.cells import INFECTED

    with progress_bar(folder.name) as progress:
        calls = cutouts.classify(folder, model, progress)
    cutouts.write_calls(calls, out)
    typer.echo(f"{sum(call.label in INFECTED for call in calls):,} of {len(calls):,} cells look infected. See {out}")
