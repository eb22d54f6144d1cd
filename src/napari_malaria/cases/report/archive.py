"""Signed reports. Each is kept with its slide, and the latest is also listed under its patient on this computer."""

import hashlib
import unicodedata
from pathlib import Path

from napari_malaria.cases.report.record import Record
from napari_malaria.errors import InputError
from napari_malaria.files import data_folder, put_in_place, scratch_beside
from napari_malaria.slides import Slide
from napari_malaria.slides.work_folder import work_folder

RECORD = "record.json"


def folder_of(slide: Slide, number: int, *, create: bool = False) -> Path:
    return work_folder(slide, create=create) / "reports" / str(number)


def signed_records(slide: Slide) -> list[Record]:
    """Oldest first."""
    files = folder_of(slide, 1).parent.glob(f"[0-9]*/{RECORD}")
    return sorted((Record.parse(file.read_bytes(), file) for file in files), key=lambda record: record.number)


def keep(slide: Slide, record: Record, pages: dict[str, bytes]) -> None:
    """All of a signed report's files or none, and never in place of another's."""
    earlier = signed_records(slide)
    folder = folder_of(slide, record.number, create=True)
    with scratch_beside(folder) as whole:
        record.save(whole / RECORD)
        for suffix, page in pages.items():
            (whole / f"report{suffix}").write_bytes(page)
        if folder.exists():
            raise InputError(f"{folder}: this report was signed meanwhile in another window. Make the report again.")
        put_in_place(whole, folder)
    for superseded in earlier:  # it may have named the wrong patient
        _listing(superseded).unlink(missing_ok=True)
    if record.specimen.patient:
        record.save(_listing(record))


def earlier_records(slide: Slide, record: Record) -> list[Record]:
    """The same patient's other signed specimens, up to this one's date, oldest first."""
    if not record.specimen.patient:
        return []
    others = [Record.parse(file.read_bytes(), file) for file in _listing(record).parent.glob("[!.]*.json")]
    before = [other for other in others if other.when[: len(record.when)] <= record.when]
    return sorted((other for other in before if not slide.matches(other.fingerprint)), key=lambda other: other.when)


def _listing(record: Record) -> Path:
    patient = " ".join(unicodedata.normalize("NFKC", record.specimen.patient).casefold().split())
    patient_key, slide_key = (hashlib.sha256(text.encode()).hexdigest()[:24] for text in (patient, record.fingerprint))
    return data_folder() / "patients" / patient_key / f"{slide_key}.json"
