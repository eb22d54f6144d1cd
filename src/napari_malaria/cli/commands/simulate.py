"""The command that draws a simulated slide."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(help="Where the slide and its truth go.")],
    width: Annotated[int, typer.Option(min=64, max=8192, help="In pixels.")] = 5120,
    height: Annotated[int, typer.Option(min=64, max=8192, help="In pixels.")] = 4096,
    seed: Annotated[int, typer.Option(min=0, help="The same seed draws the same slide.")] = 0,
) -> None:
    """Draw a simulated thin film as a DeepZoom slide, with a table of its true cells."""
    from napari_malaria.learning.simulator import write_sample

    typer.echo(write_sample(folder, width, height, seed))
