"""From a reader's work to a draft, a signed report or an amendment."""

import hashlib
import re
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from napari_malaria import __version__
from napari_malaria.cases.details import Details
from napari_malaria.cases.findings import Findings, thin_film
from napari_malaria.cases.report import archive, pdf
from napari_malaria.cases.report.overview import slide_map
from napari_malaria.cases.report.page import Strip, html_page
from napari_malaria.cases.report.record import Record
from napari_malaria.cells import INFECTED, Cells, is_infected
from napari_malaria.errors import InputError
from napari_malaria.files import replacing
from napari_malaria.geometry import LeftOut
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.merged import Merged
from napari_malaria.review.snapshots import snapshot
from napari_malaria.slides import Slide

SUFFIXES = (".pdf", ".html")
PICTURES_A_STAGE = 6
LONGEST_REASON = 200


@dataclass(frozen=True)
class Report:
    record: Record
    pages: dict[str, bytes]  # by suffix

    @property
    def html(self) -> str:
        return self.pages[".html"].decode()

    @property
    def file_stem(self) -> str:
        """Drafts, reports and amendments get different names, so that saving one never replaces another."""
        record = self.record
        name = re.sub(r"[^\w-]+", "_", record.specimen.identifier or record.slide)[:50].strip("_")
        kind = f"amendment-{record.amendment}" if record.amendment else "report"
        kind = "draft" if not record.signed else f"preliminary-{record.number}" if record.preliminary else kind
        return f"{name or 'specimen'}-{kind}"

    def save(self, target: Path) -> list[Path]:
        """As the one file named, or as both formats in a folder."""
        single = target.suffix.lower() in SUFFIXES
        if single and target.suffix.lower() not in self.pages:
            raise InputError(f"{target}: this report has no PDF. Save it as HTML, and print that from a browser.")
        paths = [target] if single else [target / (self.file_stem + suffix) for suffix in self.pages]
        if (paths[0].parent / archive.RECORD).exists():
            raise InputError(f"{paths[0].parent}: a signed report is kept there, and stays as it is. Save elsewhere.")
        for path in paths:
            with replacing(path) as scratch:
                scratch.write_bytes(self.pages[path.suffix.lower()])
        return paths


def signed_report(slide: Slide, number: int) -> Report:
    """As it was signed, byte for byte. The first has number 1."""
    records = {record.number: record for record in archive.signed_records(slide)}
    if number not in records:
        raise InputError(f"{slide.path or slide.name}: there is no signed report {number}; it has {len(records)}")
    folder = archive.folder_of(slide, number)
    files = {suffix: folder / f"report{suffix}" for suffix in SUFFIXES}
    pages = {suffix: file.read_bytes() for suffix, file in files.items() if suffix == ".html" or file.exists()}
    return Report(records[number], pages)


@dataclass(frozen=True, eq=False)
class ReportDraft:
    """A reader's work at one moment. It shares nothing that later marks change, so a thread can render it."""

    home: Slide  # the film that the case's reports are kept with
    slide: Slide  # the thin film
    record: Record  # the latest signed one if nothing has changed since, else a draft
    cells: Cells
    reviewed: np.ndarray
    left_out: tuple[LeftOut, ...]
    diameter: float

    @classmethod
    def of(cls, merged: Merged, details: Details) -> "ReportDraft":
        record, merged = record_of(merged, details), thin_film(details.work(merged))
        cells = merged.cells[:]
        cells = replace(
            cells, **{name: getattr(cells, name).copy() for name in ("image", "x", "y", "label", "counted")}
        )
        left_out = merged.analysis.left_out if merged.analysis else ()
        return cls(details.home, merged.anchors.slide, record, cells, merged.reviewed.copy(), left_out, merged.diameter)

    def report(self, progress: Progress = unwatched) -> Report:
        record = self.record
        return signed_report(self.home, record.number) if record.signed else self._render(record, progress)

    def sign(self, reason: str = "", progress: Progress = unwatched, *, preliminary: bool = False) -> Report:
        """An unfinished review is signed only as `preliminary`. Signing what is signed already changes nothing."""
        if self.record.signed:
            return self.report()
        if obstacle := obstacle_to_signing(self.record, preliminary):
            raise InputError(obstacle)
        if len(reason) > LONGEST_REASON:
            raise InputError(f"The reason for an amendment has room for {LONGEST_REASON} characters.")
        report = self._render(self.record.changed(signed=True, time=_now(), reason=reason), progress)
        archive.keep(self.home, report.record, report.pages)
        return report

    def _render(self, record: Record, progress: Progress) -> Report:
        overview = slide_map(self.slide, self.cells, self.reviewed, self.left_out, progress)
        earlier = archive.earlier_records(self.home, record)
        html = html_page(record, earlier, overview, len(self.slide.pictures), self._strips())
        printed = {".pdf": pdf.pdf_page(html)} if pdf.CAN_PRINT else {}
        return Report(record, printed | {".html": html.encode()})

    def _strips(self) -> list[Strip]:
        strips = []
        for label in INFECTED:
            stage = self.cells[(self.cells.label == label) & self.reviewed]
            clearest = stage[np.argsort(-stage.score, kind="stable")[:PICTURES_A_STAGE]]
            places = zip(clearest.image.tolist(), clearest.x.tolist(), clearest.y.tolist(), strict=True)
            pictures = [snapshot(self.slide.pictures[image], x, y, self.diameter) for image, x, y in places]
            strips += [Strip(label, len(stage), int((~stage.counted).sum()), pictures)] if pictures else []
        return strips


def record_of(merged: Merged, details: Details) -> Record:
    """The latest signed record if it still holds, else a draft: of an amendment, where one was signed before."""
    slide = details.home
    parasites = Cells.joined([film.cells[is_infected(film.reader_label)] for film in details.work(merged)])
    places = sorted(zip(parasites.x.tolist(), parasites.y.tolist(), parasites.label.tolist(), strict=True))
    draft = Record.of(
        Findings.of(merged, details),
        parasites=hashlib.sha256(repr(places).encode()).hexdigest()[:16],
        slide=", ".join(film.name for film in details.films).encode(errors="replace").decode(),
        fingerprint=slide.fingerprint,
        laboratory=details.laboratory.name,
        program_version=__version__,
        time=_now(),
    )
    if not (signed := archive.signed_records(slide)):
        return draft
    last = signed[-1]
    if not (changes := draft.changes_since(last)):
        return last
    amendment = last.amendment + 1 if last.amendment or not last.preliminary else 0
    return draft.changed(number=last.number + 1, amendment=amendment, replaces=last.time, changes=changes)


def obstacle_to_signing(record: Record, preliminary: bool = False) -> str | None:
    if not record.reader:
        return "A report is signed in the reader's name, and none is given."
    if not record.specimen.identifier:
        return "Give the specimen's identifier before signing."
    if record.percent is None and not record.thick_film.started and not record.parasite_seen:
        return "There is nothing to sign: no red cells were counted, and there is no thick-film tally."
    if record.preliminary and not preliminary:
        return "Review is unfinished, so this can't be signed. Go on until it can stop, or issue a preliminary report."
    return None


def _now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)
