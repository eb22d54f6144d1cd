"""Remaking and measuring the shipped models: `retrain`, `accuracy` and `compare-methods`."""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from napari_malaria.cli.terminal import progress_bar

app = typer.Typer()

Data = Annotated[
    Path, typer.Argument(envvar="NAPARI_MALARIA_DATA", help="The labelled data: fields/, crops/ and thick/.")
]


class Family(StrEnum):
    DEFAULT = "default"
    THICK = "thick"
    PAPERS = "papers"
    AUTOENCODER = "autoencoder"


_TRAINERS = {
    Family.DEFAULT: "recipes.thin.retrain",
    Family.THICK: "recipes.thick.retrain",
    Family.PAPERS: "recipes.papers",
    Family.AUTOENCODER: "recipes.autoencoder",
}


@app.command()
def retrain(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets the weights. Point NAPARI_MALARIA_WEIGHTS at it.")],
    seed: int = 0,
    only: Annotated[Family | None, typer.Option(help="Just these models.")] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="Keep this source from the default method.")
    ] = None,
    effort: Annotated[float, typer.Option(min=0, help="Scales the default method's training steps.")] = 1,
) -> None:
    """Train every shipped model from scratch."""
    out.mkdir(parents=True, exist_ok=True)
    for family in [only] if only else Family:
        options = {"without": without or (), "effort": effort} if family in (Family.DEFAULT, Family.THICK) else {}
        with progress_bar(f"Training: {family}") as progress:
            import_module(f"napari_malaria.learning.{_TRAINERS[family]}").retrain(data, out, seed, progress, **options)
    typer.echo(f"The weights are in {out}")


@app.command()
def accuracy(
    data: Data,
    source: Annotated[list[str] | None, typer.Option(help="Just these sources of test fields.")] = None,
) -> None:
    """Print the default method's accuracy on the test data."""
    from napari_malaria.learning.accuracy import SOURCES, cutout_table, field_table

    typer.echo(field_table(data, source or SOURCES))
    if not source:
        typer.echo(f"\n{cutout_table(data)}")


@app.command()
def compare_methods(data: Data) -> None:
    """Measure the papers' methods, as published and as repaired, beside the default one."""
    from napari_malaria.learning.recipes.compare_papers import tables

    with progress_bar("Methods") as progress:
        text = tables(data, progress)
    typer.echo(text)
