"""The papers' methods against the default one: `compare-methods`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_malaria.cli.commands.models import Data
from napari_malaria.cli.progress_bar import progress_bar

app = typer.Typer()


@app.command()
def compare_methods(
    data: Data,
    page: Annotated[Path | None, typer.Option(metavar="FILE.md", help="Rewrite the tables on this page.")] = None,
) -> None:
    """Measure the papers' methods, as published and as repaired, beside the default one."""
    from napari_malaria.learning.papers.comparison import rewrite, tables

    with progress_bar("Methods") as progress:
        text = tables(data, progress)
    typer.echo(text)
    if page:
        rewrite(page, text)
