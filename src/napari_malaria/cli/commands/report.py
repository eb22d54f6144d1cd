"""From marks to answers: `count` and `report`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_malaria.cli.terminal import progress_bar, warn
from napari_malaria.errors import InputError

app = typer.Typer()

Reader = Annotated[
    str | None, typer.Option(metavar="NAME", help="Whose marks. Needed where several readers have some.")
]
Method = Annotated[str, typer.Option(help="Whose analysis: default, otsu-lenet or unet-hue.")]
Guideline = Annotated[str | None, typer.Option(help="Severity threshold: strictest, over-2, from-5 or over-10.")]
RedCells = Annotated[float | None, typer.Option(metavar="MILLIONS", help="The patient's count per µL, such as 4.2.")]
SPECIES = "falciparum, vivax, ovale, malariae, knowlesi, non-falciparum or to-be-confirmed. Repeatable."


@app.command()
def count(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Analysed slides, images or folders.")],
    reader: Reader = None,
    method: Method = "default",
    guideline: Guideline = None,
    red_cells: RedCells = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each specimen.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Also write a row for each specimen.")] = None,
) -> None:
    """Print the machine's and the reader's parasitaemia, and whether review can stop. Changes nothing."""
    import json

    from napari_malaria.cases import wording
    from napari_malaria.cases.findings import Findings, stored_work
    from napari_malaria.slides import open_slide

    rows = []
    for path in paths:
        merged, details = stored_work(slide := open_slide(path), reader, method)
        warn(*details.notices)
        details.laboratory = details.laboratory.changed(**_given(guideline=guideline))
        details.specimen = details.specimen.changed(**_given(red_cells=red_cells))
        findings = Findings.of(merged, details)
        findings.require_work(slide.source)
        rows.append({"slide": slide.name} | findings.summary())
        guide = wording.guide(findings)
        typer.echo(json.dumps(rows[-1]) if as_json else f"{slide.name}\n{wording.as_text(findings)}\n{guide}\n")
    if out:
        from napari_malaria.spreadsheet import write_csv

        write_csv(out, list(rows[0]), [list(row.values()) for row in rows])


@app.command()
def report(
    path: Annotated[str, typer.Argument(help="A slide or its address, an image or a folder of fields.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets the PDF and the HTML. Or name one .pdf or .html.")],
    reader: Reader = None,
    specimen: Annotated[str | None, typer.Option(metavar="ID")] = None,
    patient: Annotated[str | None, typer.Option(metavar="ID", help="Finds this patient's earlier reports.")] = None,
    collected: Annotated[str | None, typer.Option(metavar="DATE", help="As 2026-03-04 or '2026-03-04 14:30'.")] = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="The patient's name.")] = None,
    born: Annotated[str | None, typer.Option(metavar="DATE")] = None,
    requester: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    other_test: Annotated[str | None, typer.Option(metavar="TEXT", help="The result of a rapid test or PCR.")] = None,
    phoned_to: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    species: Annotated[list[str] | None, typer.Option(metavar="NAME", help=SPECIES)] = None,
    comment: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    red_cells: RedCells = None,
    white_cells: Annotated[float | None, typer.Option(metavar="THOUSANDS", help="Per µL, such as 7.5.")] = None,
    thick_film: Annotated[
        tuple[int, int] | None, typer.Option(metavar="PARASITES WHITE_CELLS", help="The reader's thick-film tally.")
    ] = None,
    laboratory: Annotated[str | None, typer.Option(metavar="NAME", help="For the heading.")] = None,
    guideline: Guideline = None,
    method: Method = "default",
    sign: Annotated[bool, typer.Option("--sign", help="Sign off as the reader, or sign an amendment.")] = False,
    preliminary: Annotated[
        bool, typer.Option("--preliminary", help="With --sign: issue it though review is unfinished.")
    ] = False,
    anyway: Annotated[bool, typer.Option("--anyway", help="With --sign: you have checked what it asks about.")] = False,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why a signed report is amended.")] = "",
    signed: Annotated[
        int | None, typer.Option(metavar="N", help="Only copy out a signed report; 1 is the first.")
    ] = None,
) -> None:
    """Write the one-page report: a draft until it is signed. What you give is remembered for the next time."""
    from napari_malaria.cases.films import films_of
    from napari_malaria.cases.findings import Findings, stored_work
    from napari_malaria.cases.report.signing import ReportDraft, signed_report
    from napari_malaria.slides import open_slide

    slide = open_slide(path)
    if signed is not None:
        made = signed_report(films_of(slide).slides[0], signed)
    else:
        merged, details = stored_work(slide, reader, method)
        tally = thick_film and dict(details.remarks.thick_film) | {
            "parasites": thick_film[0],
            "white_cells": thick_film[1],
        }
        remarks = _given(species=species and _species_names(species), comment=comment, thick_film=tally)
        if (remarks or sign) and not details.reader:
            raise InputError("Give --reader NAME: species, comment, thick film and signature are a reader's.")
        counts = _given(red_cells=red_cells, white_cells=white_cells)
        optional = _given(name=name, born=born, requester=requester, other_test=other_test, phoned_to=phoned_to)
        warn(*details.notices)
        details.change(
            specimen=_given(identifier=specimen, patient=patient, collected=collected) | counts | optional,
            remarks=remarks,
            laboratory=_given(name=laboratory, guideline=guideline),
        )
        draft = ReportDraft.of(merged, details)
        Findings.of(merged, details).require_work(slide.source)
        with progress_bar("Report") as progress:
            made = (
                draft.sign(reason, progress, preliminary=preliminary, anyway=anyway) if sign else draft.report(progress)
            )
    typer.echo(f"{made.record.status}: {', '.join(map(str, made.save(out)))}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _species_names(typed: list[str]) -> list[str]:
    """'P. vivax', 'Plasmodium vivax' and 'Vivax' are one name. An empty one names none."""
    names = (re.sub(r"^(plasmodium|p)\b|\.", " ", name.strip()) for text in typed for name in text.lower().split(","))
    return ["-".join(words) for name in names if (words := name.split())]
