"""The worklist, and what is done to a case as a whole: `cases`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from napari_malaria.cli.terminal import complain, progress_bar
from napari_malaria.errors import InputError

app = typer.Typer()
cases = typer.Typer(invoke_without_command=True)
app.add_typer(cases, name="cases")

Film = Annotated[Path, typer.Argument(metavar="PATH", help="A slide, an image or a folder of fields.")]
Reader = Annotated[str, typer.Option(metavar="NAME")]
COLUMNS = ("date", "patient", "specimen", "state", "figure", "species", "slide")


class StateOption(StrEnum):
    WAITING = "waiting"
    TO_REVIEW = "to-review"
    SECOND_READING = "second-reading"
    SIGNED = "signed"


@cases.callback()
def worklist(
    context: typer.Context,
    text: Annotated[str, typer.Option("--search", metavar="WORDS", help="Such as a patient, a name or a date.")] = "",
    state: Annotated[StateOption | None, typer.Option()] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each case.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Also write a row for each case.")] = None,
) -> None:
    """List the cases, the open ones first. Its commands add, join, flag and compare them."""
    if context.invoked_subcommand:
        return
    import json

    from napari_malaria.cases.worklist.index import Worklist
    from napari_malaria.cases.worklist.row import CaseRow, CaseState, search

    with progress_bar("Reading cases") as progress:
        found = search(Worklist().refresh(progress), text, CaseState[state.name] if state else None)
    if out:
        from napari_malaria.spreadsheet import write_csv

        header = list(CaseRow("", "", "", "", "", CaseState.WAITING).summary())
        write_csv(out, header, [list(row.summary().values()) for row in found])
    if as_json:
        typer.echo("".join(json.dumps(row.summary()) + "\n" for row in found), nl=False)
    elif found:
        _print_table(
            [[name.capitalize() for name in COLUMNS], *([getattr(row, name) for name in COLUMNS] for row in found)]
        )
    else:
        typer.echo(
            "No case matches." if text or state else "There are no cases yet. Add some with `cases add PATH...`."
        )


@cases.command()
def add(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Specimens, or folders that hold them.")],
) -> None:
    """Put specimens on the worklist, and analyse those that are waiting."""
    from napari_malaria.cases.worklist.intake import analyse_waiting, enter

    entered, failures = enter(paths)
    for path in entered:
        try:
            with progress_bar(path.name) as progress:
                analyse_waiting(path, progress)
        except (InputError, OSError) as error:
            failures.append(str(error))
    typer.echo(f"On the worklist: {', '.join(path.name for path in entered) or 'nothing new'}")
    for failure in failures:
        complain(failure)
    raise typer.Exit(2 if failures else 0)


@cases.command()
def join(case: Film, film: Annotated[Path, typer.Argument(help="Another film of the same specimen.")]) -> None:
    """Make two films, such as a thin and a thick one, one case with one report."""
    from napari_malaria.cases import films
    from napari_malaria.slides import open_slide

    films.join(slide := open_slide(case), open_slide(film))
    typer.echo(f"One case: {', '.join(film.name for film in films.films_of(slide).slides)}")


@cases.command()
def separate(path: Film) -> None:
    """Take a film out of its case. The case's first film keeps the entries and the reports."""
    from napari_malaria.cases import films
    from napari_malaria.slides import open_slide

    films.separate(open_slide(path))


@cases.command()
def same(path: Film) -> None:
    """Where that is in doubt: this folder is still the specimen whose work is stored."""
    from napari_malaria.slides import open_slide
    from napari_malaria.slides.work_folder import settle

    settle(open_slide(path), same=True)


@cases.command()
def new(path: Film) -> None:
    """Where that is in doubt: this folder is another specimen. The earlier one's photographs are left out."""
    from napari_malaria.slides import open_slide
    from napari_malaria.slides.work_folder import settle

    settle(open_slide(path), same=False)


@cases.command()
def flag(
    path: Film,
    reader: Reader,
    note: Annotated[str, typer.Option(metavar="TEXT", help="The next reader sees it.")] = "",
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take back all of this reader's flags.")] = False,
) -> None:
    """Ask for a second reading."""
    from napari_malaria.cases import flags
    from napari_malaria.cases.details import Details
    from napari_malaria.review.readers import reader_name
    from napari_malaria.slides import open_slide

    details = Details(open_slide(path), reader_name(reader))
    flags.withdraw(details) if withdraw else flags.flag(details, note)


@cases.command()
def compare(
    path: Film,
    reader: Annotated[str, typer.Option(metavar="NAME", help="The second reader, or a trainee.")],
    first: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the last other who signed.")] = None,
    countersign: Annotated[bool, typer.Option("--countersign", help="Countersign the first reader's report.")] = False,
) -> None:
    """Show two readings side by side, with the cells that differ, and score the second against the first."""
    from napari_malaria.cases import wording
    from napari_malaria.cases.comparison import TwoReadings
    from napari_malaria.cases.findings import readers_in, stored_work
    from napari_malaria.cases.report import signing
    from napari_malaria.slides import open_slide

    slide = open_slide(path)
    if first and first.casefold() not in map(str.casefold, readers_in(slide)):
        raise InputError(f"{path}: {first} has not read it")
    readings = TwoReadings.of(*stored_work(slide, reader), first)
    _print_table([["", *readings.readers], *map(list, readings.side_by_side())])
    typer.echo(f"\n{wording.table_of(*readings.score())}\n")
    if cells := readings.differences:
        rows = ([cell.film.names[cell.image], f"{cell.x:.0f}", f"{cell.y:.0f}", *cell.captions] for cell in cells)
        _print_table([["Image", "x", "y", *readings.readers], *rows])
    if countersign:
        typer.echo(signing.countersign(readings).record.status)


def _print_table(rows: list[list[str]]) -> None:
    """Typed text can't move the terminal's cursor."""
    rows = [[text if text.isprintable() else " ".join(ascii(text)[1:-1].split()) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
    typer.echo("\n".join(lines))
