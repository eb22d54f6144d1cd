"""A reader's marks, to and from other programs' files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from napari_malaria.cli.terminal import progress_bar, warn
from napari_malaria.errors import InputError

if TYPE_CHECKING:
    from napari_malaria.slides import Slide

app = typer.Typer()
marks = typer.Typer(help="Import and export readers' marks.", no_args_is_help=True)
app.add_typer(marks, name="marks")

SlidePath = Annotated[str, typer.Argument(metavar="PATH", help="A slide or its address, an image or a folder.")]


@marks.command("import")
def import_(
    path: SlidePath,
    file: Annotated[
        Path, typer.Argument(help="CSV, QuPath GeoJSON, COCO, LabelMe or BBBC041 JSON, ImageScope, ASAP or VOC XML.")
    ],
    reader: Annotated[str, typer.Option(metavar="NAME", help="Whose marks they become.")],
    classes: Annotated[
        list[str] | None, typer.Option("--map", metavar="THEIRS=OURS", help="What an unknown class means. Repeatable.")
    ] = None,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="The field, for a file that names none.")] = None,
    frame: Annotated[
        Literal["stored", "upright"] | None,
        typer.Option(help="Which way up the picture was when they were drawn. Skips the check against its cells."),
    ] = None,
) -> None:
    """Add a file's marks to a reader's. Importing twice doubles nothing, and a failed import changes nothing."""
    from napari_malaria.review.exchange.annotations import Turn
    from napari_malaria.review.exchange.importing import class_named, read_marks, take_in
    from napari_malaria.review.readers import open_marks
    from napari_malaria.review.store import in_bulk
    from napari_malaria.slides import open_slide

    if unpaired := [pair for pair in classes or () if "=" not in pair]:
        raise InputError(f"--map {unpaired[0]}: write it as THEIRS=OURS, such as Positive=infected")
    meanings = {theirs: class_named(ours) for theirs, _, ours in (pair.rpartition("=") for pair in classes or ())}
    slide = open_slide(path)
    store = open_marks(slide, reader)
    with in_bulk(), progress_bar("Importing") as progress:
        turn = Turn(frame) if frame else None
        incoming = read_marks(file, slide, _field(slide, image), progress, frame=turn, reader=store.reader)
        imported = take_in(store, incoming, meanings)
    warn(*store.notices, *imported.warnings)
    typer.echo(imported)


@marks.command()
def export(
    path: SlidePath,
    file: Annotated[Path, typer.Argument(help="Ends in .csv, .geojson (QuPath) or .json (COCO).")],
    reader: Annotated[str | None, typer.Option(metavar="NAME", help="Whose marks.")] = None,
    consensus: Annotated[bool, typer.Option("--consensus", help="The cells on which all who read them agree.")] = False,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="Only this field of a folder.")] = None,
) -> None:
    """Write a reader's marks and regions, or the readers' consensus."""
    from napari_malaria.review.exchange.exporting import cell_diameter_of, export_consensus, export_items
    from napari_malaria.review.readers import open_marks, readers_of
    from napari_malaria.slides import open_slide

    if consensus == (reader is not None):
        raise InputError("Give either --reader NAME or --consensus.")
    slide = open_slide(path)
    if reader is None:
        typer.echo(export_consensus(file, slide, cell_diameter_of(slide), _field(slide, image)))
        return
    store = open_marks(slide, reader)
    warn(*store.notices)
    if not store.items and (others := [other for other in readers_of(slide) if other != store.reader]):
        warn(f"{reader} has no marks on {slide.name}. These readers have: {', '.join(others)}.")
    diameter = cell_diameter_of(slide) if file.suffix.lower() == ".json" else 0  # only COCO needs a size for points
    typer.echo(export_items(file, slide, store.items, diameter, _field(slide, image)))


def _field(slide: Slide, name: str | None) -> int | None:
    if name is not None and name not in slide.names:
        raise InputError(f"{slide.source}: no field is named {name}")
    return None if name is None else slide.names.index(name)
