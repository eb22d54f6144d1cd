"""Blinded panels that build a dataset."""

from pathlib import Path
from typing import Annotated

import typer

from napari_malaria.cli.commands.slides import has_display
from napari_malaria.cli.terminal import progress_bar, warn
from napari_malaria.errors import InputError

app = typer.Typer()
panel = typer.Typer(help="Have several readers label cells blind, and keep those they agree on.", no_args_is_help=True)
app.add_typer(panel, name="panel")

Folder = Annotated[Path, typer.Argument(metavar="PANEL", help="The panel's folder.")]
CellsFile = Annotated[Path, typer.Argument(metavar="FILE.cells", help="The reader's file of cells.")]


@panel.command()
def create(
    folder: Folder,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Slides, images or folders of fields.")],
    readers: Annotated[
        list[str] | None, typer.Option("--reader", metavar="NAME", help="Repeat for each. Default: Reader 1 to 4.")
    ] = None,
    cells: Annotated[int | None, typer.Option(help="How many to draw. Default: 1000.")] = None,
    segments: Annotated[int | None, typer.Option(help="Default: as many as readers.")] = None,
    reads: Annotated[int | None, typer.Option(help="Readers of each cell. Default: 2.")] = None,
    suspect_share: Annotated[
        float | None, typer.Option(help="Drawn from the machine's suspects; 0 is a plain draw. Default: 0.5.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="To repeat a draw.")] = None,
) -> None:
    """Draw cells, split them into segments, and write each reader's file."""
    from napari_malaria.cases.details import patient_of
    from napari_malaria.review.panels.plan import Design
    from napari_malaria.review.panels.sampling import create_panel
    from napari_malaria.slides import open_slide

    options = {"readers": readers, "cells": cells, "segments": segments, "reads": reads, "suspect_share": suspect_share}
    design = Design().changed(seed=seed, **{name: value for name, value in options.items() if value is not None})
    with progress_bar("Drawing cells") as progress:
        made = create_panel(folder, [open_slide(path) for path in paths], design, progress, patient_of=patient_of)
    typer.echo(f"Drew {len(made.plan.cells):,} cells. Give each reader their file:")
    for number, assignment in enumerate(made.plan.assignments):
        typer.echo(f"  {assignment.reader}, {len(assignment.cells):,} cells: {made.cells_file(number)}")


@panel.command()
def read(file: CellsFile) -> None:
    """Open a reader's cells in a window of their own. No slides are needed."""
    from napari_malaria.review.panels.packet import Packet

    packet = Packet(file)
    if not has_display():
        raise InputError(f"{file}: its cells are read in a window, and there is no display")
    from napari_malaria.viewer.docks.panels.review_window import read_alone

    read_alone(packet)


@panel.command()
def answers(file: CellsFile, out: Annotated[Path, typer.Argument(metavar="FILE.answers")]) -> None:
    """Write the answers given on this computer to the one file that the reader returns."""
    from napari_malaria.review.panels.packet import Packet

    Packet(file).save_answers(out)
    typer.echo(f"Return {out} to the panel's organiser.")


@panel.command()
def collect(folder: Folder, files: Annotated[list[Path], typer.Argument(metavar="FILE.answers...")]) -> None:
    """Take in the files that readers returned."""
    from napari_malaria.review.panels.panel import Panel

    opened = Panel(folder)
    numbers = [opened.collect(file) for file in files]
    typer.echo("\n".join(map(opened.outcome().progress, numbers)))


@panel.command()
def status(
    folder: Folder,
    disagreements: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the disputed cells.")] = None,
) -> None:
    """Each reader's progress, and their agreement."""
    from napari_malaria.review.panels.panel import Panel, write_disagreements

    outcome = Panel(folder).outcome()
    warn(*outcome.notices)
    progress = map(outcome.progress, range(len(outcome.plan.assignments)))
    typer.echo("\n".join([outcome.summary(), *progress, *outcome.agreement()]))
    if disagreements:
        write_disagreements(outcome, disagreements)


@panel.command()
def adjudicate(folder: Folder, reader: Annotated[str, typer.Option(metavar="NAME", help="The third reader.")]) -> None:
    """Write a third reader's file of the disputed cells that they have not seen."""
    from napari_malaria.review.panels.panel import Panel

    opened = Panel(folder)
    number = opened.adjudicate(reader)
    typer.echo(f"{reader}, {len(opened.plan.assignments[number].cells):,} cells: {opened.cells_file(number)}")


@panel.command()
def export(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder for each label, and manifest.csv.")],
    unanimous: Annotated[bool, typer.Option("--unanimous", help="Only what the first readers agree on.")] = False,
) -> None:
    """Write the dataset, which training reads directly."""
    from napari_malaria.review.panels.panel import Panel, export_dataset

    with progress_bar("Writing cells") as progress:
        written = export_dataset(Panel(folder), out, adjudicated=not unanimous, progress=progress)
    typer.echo(written)
