"""A worklist's row from a work folder alone: the slide is not opened, and need not be there."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from napari_malaria.analysis.store import stored_tally
from napari_malaria.cases import films, wording
from napari_malaria.cases.archive import RECORD, filed_in, record_at
from napari_malaria.cases.details import remarks_in
from napari_malaria.cases.entries import Specimen, key_of
from napari_malaria.cases.flags import open_flags
from napari_malaria.cases.record import Record
from napari_malaria.cases.worklist.row import CaseRow, CaseState, searchable
from napari_malaria.errors import InputError
from napari_malaria.number_text import local_time, percent
from napari_malaria.slides import work_folder


def rows_in(folder: Path) -> list[CaseRow]:
    """Of a work folder, or of a patient's folder of signed results."""
    if folder.suffix != work_folder.SUFFIX:
        return [row for file in sorted(folder.glob("[!.]*.json")) for row in _result(file)]
    if (about := work_folder.record_in(folder)) is None:
        about = {"name": folder.stem, "fingerprint": ""}
    in_store = folder.parent == work_folder.work_store()
    source = str(about.get("source", "") if in_store else folder.parent / about["name"])
    row = CaseRow(str(folder), source, about["name"], about["fingerprint"], "", CaseState.TO_REVIEW)
    try:
        is_case = source or (folder / "specimen.json").exists()  # not the sample, or a layer of napari's
        links = films.FilmLinks.load(folder / films.FILE, [])
        row = row._replace(slide=" + ".join(Path(path).name for path in links.paths) or row.slide)
        is_listed_with_another = links.own and (Path(source).parent / links.paths[0]).exists()
        return [_case(folder, row)] if is_case and not is_listed_with_another else []
    except (InputError, OSError) as error:
        return [row._replace(figure="Can't be read", note=str(error), words=searchable(row.slide))]


def _case(folder: Path, row: CaseRow) -> CaseRow:
    filed, remarks, notices = filed_in(folder), remarks_in(folder), list[str]()
    signed = [(each.folder / RECORD, each.record) for each in filed if each.record]
    records = [record for _, record in signed]
    specimen = Specimen.load(folder / "specimen.json", notices)
    if signed:
        row = _signed(row, *signed[-1])
        specimen = records[-1].specimen if notices else specimen
        if records[-1].preliminary or specimen != records[-1].specimen or not filed[-1].is_whole:
            row = row._replace(state=CaseState.TO_REVIEW)
        if key_of(specimen.patient) != row.signed_for:
            row = row._replace(figure="Signed for another patient", species="", urgent=False)
    else:
        row = _unsigned(folder, row, begun=bool(remarks) or (folder / "marks").exists())
    flags = open_flags(remarks, records)
    notes = [f"{reader}: {flag.note}" for reader, flag in flags if flag.note]
    row = row._replace(
        state=CaseState.SECOND_READING if flags else row.state,
        date=specimen.collected or row.date,
        patient=specimen.patient,
        name=specimen.name,
        specimen=specimen.identifier,
        note="\n".join(notes),
        readers=tuple({*(reader for reader, _ in flags), *(record.reader for record in records)}),
        reports=tuple(record.key for record in records),
    )
    return _with_words(row, specimen, records)


def _unsigned(folder: Path, row: CaseRow, begun: bool) -> CaseRow:
    """The machine's figure stands only until a reader has begun, whose decisions may show that it is wrong."""
    first = next((file for file in (folder / work_folder.RECORD, folder) if file.exists()), folder)
    row = row._replace(date=local_time(datetime.fromtimestamp(first.stat().st_mtime)))
    if begun:
        return row._replace(figure="Review begun")
    if (tally := stored_tally(folder)) is None:
        return row._replace(state=CaseState.WAITING)
    return row._replace(figure=f"Machine: {percent(tally.percent)}" if tally.percent else "Not yet reviewed")


def _signed(row: CaseRow, file: Path, record: Record) -> CaseRow:
    return row._replace(
        state=CaseState.SIGNED,
        date=record.when,
        figure=record.headline[0] + " (preliminary)" * record.preliminary,
        species=wording.species(record.species).removeprefix("Mixed infection: ") if record.species else "",
        urgent=record.needs_action,
        record=str(file),
        signed_for=key_of(record.specimen.patient),
    )


def _result(file: Path) -> list[CaseRow]:
    with suppress(InputError, OSError):
        if record := record_at(file):
            specimen = record.specimen
            row = _signed(CaseRow("", "", record.slide, record.fingerprint, "", CaseState.SIGNED), file, record)
            row = row._replace(patient=specimen.patient, name=specimen.name, specimen=specimen.identifier)
            return [_with_words(row._replace(reports=(record.key,)), specimen, [record])]
    return []


def _with_words(row: CaseRow, specimen: Specimen, records: list[Record]) -> CaseRow:
    """Those of every report, so that one which was amended since is found too."""
    words = [row.slide, row.date, row.state, row.figure, row.species, row.note]
    for each in specimen, *(record.specimen for record in records):
        words += [each.identifier, each.patient, each.name, each.born, each.requester]
    for record in records:
        words += [record.reader, record.comment, local_time(record.time), *record.species]
    return row._replace(words=searchable(" ".join(dict.fromkeys(words))))
