"""Signed reports. Each is kept with its case, and the latest is also listed under its patient on this computer."""

import hashlib
import re
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from napari_malaria.cases.entries import key_of
from napari_malaria.cases.record import Record
from napari_malaria.errors import InputError
from napari_malaria.files import data_folder, put_in_place, scratch_beside
from napari_malaria.json_files import DamagedFile
from napari_malaria.slides import Slide
from napari_malaria.slides.work_folder import work_folder

RECORD = "record.json"
SUFFIXES = (".pdf", ".html")


class Filed(NamedTuple):
    """A signed report's folder."""

    folder: Path
    record: Record | None  # None where it is damaged

    @property
    def number(self) -> int:
        """A report that was signed in a read-only place may share its number, and then has more in its name."""
        return int(re.split(r"\D", self.folder.name)[0])

    @property
    def time(self) -> datetime:
        return self.record.time if self.record else datetime.fromtimestamp(self.folder.stat().st_mtime).astimezone()

    @property
    def is_whole(self) -> bool:
        return self.record is not None and all(file.stat().st_size for file in self.folder.glob("report.*"))

    def pages(self) -> dict[str, bytes]:
        files = {suffix: self.folder / f"report{suffix}" for suffix in SUFFIXES}
        return {suffix: file.read_bytes() for suffix, file in files.items() if suffix == ".html" or file.exists()}


def filed_in(work: Path) -> list[Filed]:
    """The reports in a case's work folder, oldest first."""
    filed = [Filed(file.parent, record_at(file)) for file in work.glob(f"reports/[0-9]*/{RECORD}")]
    return sorted(filed, key=lambda report: (report.number, report.time))


def record_at(file: Path) -> Record | None:
    try:
        return Record.parse(file.read_bytes(), file)
    except DamagedFile:
        return None


def signed_records(home: Slide) -> list[Record]:
    """Oldest first."""
    return [filed.record for filed in filed_in(work_folder(home)) if filed.record]


def keep(home: Slide, record: Record, pages: dict[str, bytes]) -> None:
    """All of a signed report's files or none, and never in place of another's."""
    earlier = signed_records(home)
    folder = work_folder(home, create=True) / "reports" / str(record.number)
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


def _listing(record: Record) -> Path:
    """It keeps a result in the patient's history after its slide has been taken away."""
    names = key_of(record.specimen.patient), record.fingerprint
    patient_key, slide_key = (hashlib.sha256(text.encode()).hexdigest()[:24] for text in names)
    return data_folder() / "patients" / patient_key / f"{slide_key}.json"
