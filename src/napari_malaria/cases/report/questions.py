"""What stands in the way of signing, and what the reader is asked about first."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from napari_malaria.cases.entries import key_of
from napari_malaria.cases.findings import Findings
from napari_malaria.cases.record import Record
from napari_malaria.cases.worklist.row import CaseRow
from napari_malaria.number_text import density

DISAGREEMENT = 10  # times, between the thin and the thick film's counts
FEWEST_ADDED = 5


def obstacle_to_signing(record: Record, preliminary: bool = False) -> str | None:
    if not record.reader:
        return "A report is signed in the reader's name, and none is given."
    if not record.specimen.identifier:
        return "Give the specimen's identifier before signing."
    has_thick = record.thick_film.started or "thick_fields" in record.counts
    if record.percent is None and not has_thick and not record.parasite_seen:
        return "There is nothing to sign: no red cells were counted, and there is no thick-film tally."
    if record.preliminary and not preliminary:
        return "Review is unfinished, so this can't be signed. Go on until it can stop, or issue a preliminary report."
    return None


def questions_on(findings: Findings) -> Iterator[str]:
    specimen, now = findings.specimen, f"{datetime.now():%Y-%m-%d %H:%M}"
    for title, date in ("collection date", specimen.collected), ("birth date", specimen.born):
        if date > now:
            yield f"The {title}, {date}, lies in the future."
    if specimen.collected and specimen.collected[:10] < specimen.born <= now:
        yield f"The specimen was collected before the birth date, {specimen.born}."
    if findings.parasite_seen and not findings.species and findings.can_stop:
        yield "Parasites were seen, but no species is named. If it is open, choose “to be confirmed”."
    if findings.species and not findings.parasite_seen:
        yield "A species is named, but no parasite was confirmed."
    if findings.count.added >= max(FEWEST_ADDED, findings.count.parasites / 4):
        added = f"{findings.count.added:,} of the {findings.count.parasites:,} confirmed parasites"
        yield f"{added} lie on no cell that the machine found. If they were imported, check that they are in place."
    if findings.count.figure and findings.count.has_estimate and (thick := findings.thick_figure):
        thin = findings.count.figure.times(specimen.red_cells_per_microlitre / 100)
        lower, higher = sorted([thin, thick])
        if higher.value >= DISAGREEMENT * (lower.value or lower.high):  # finding nothing says only "under this"
            counts = (density(figure.value) if figure.value else "none" for figure in (thin, thick))
            yield "The films differ tenfold or more: {} per µL on the thin one, and {} on the thick.".format(*counts)


def questions_from_other_cases(record: Record, others: Iterable[CaseRow]) -> Iterator[str]:
    specimen, asked = record.specimen, set()
    identifier, patient = key_of(specimen.identifier), key_of(specimen.patient)
    for row in others:
        if identifier and row.patient and key_of(row.specimen) == identifier and key_of(row.patient) != patient:
            question = f"Specimen {row.specimen} is also entered for patient {row.patient} ({row.date})."
        elif patient and row.name and specimen.name and key_of(row.patient) == patient:
            if sorted(key_of(row.name).replace(",", " ").split()) == sorted(
                key_of(specimen.name).replace(",", " ").split()
            ):
                continue
            question = f"Patient {row.patient} has the name {row.name} on another specimen."
        else:
            continue
        if question not in asked:
            asked.add(question)
            yield question
