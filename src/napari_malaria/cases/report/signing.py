"""From a reader's work to a draft, a signed report or an amendment."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from napari_malaria import __version__
from napari_malaria.cases import archive
from napari_malaria.cases.comparison import TwoReadings
from napari_malaria.cases.details import Details
from napari_malaria.cases.findings import Findings, thick_film_of, thin_film
from napari_malaria.cases.record import Countersignature, Record
from napari_malaria.cases.report import pdf
from napari_malaria.cases.report.page import Strip, html_page, slide_map
from napari_malaria.cases.report.questions import obstacle_to_signing, questions_from_other_cases, questions_on
from napari_malaria.cases.worklist.history import earlier_than
from napari_malaria.cases.worklist.index import Worklist
from napari_malaria.cases.worklist.row import CaseRow
from napari_malaria.cells import INFECTED, Cells, Label, is_infected
from napari_malaria.errors import InputError
from napari_malaria.files import replacing
from napari_malaria.geometry import LeftOut
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.merged import Merged
from napari_malaria.review.snapshots import snapshot
from napari_malaria.slides import Slide
from napari_malaria.slides.fingerprints import digest
from napari_malaria.slides.work_folder import work_folder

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
        return f"{name or 'specimen'}-{kind}" + "-countersigned" * bool(record.countersigned)

    def save(self, target: Path) -> list[Path]:
        """As the one file named, or as both formats in a folder. Only a page of the same case is ever replaced."""
        if target.suffix.lower() in archive.SUFFIXES:
            if target.suffix.lower() not in self.pages:
                raise InputError(f"{target}: this report has no PDF. Save it as HTML, and print that from a browser.")
            paths = [target]
        else:
            stems = (self.file_stem + f"-{number}" * (number > 1) for number in count(1))
            choices = ([target / (stem + suffix) for suffix in self.pages] for stem in stems)
            paths = next(paths for paths in choices if all(map(self._may_take, paths)))
        if (paths[0].parent / archive.RECORD).exists():
            raise InputError(f"{paths[0].parent}: a signed report is kept there, and stays as it is. Save elsewhere.")
        if not self._may_take(paths[0]):
            raise InputError(f"{target}: there is such a file already, and it is not this case's. Give another name.")
        for path in paths:
            with replacing(path) as scratch:
                scratch.write_bytes(self.pages[path.suffix.lower()])
        return paths

    def _may_take(self, path: Path) -> bool:
        there = path.read_bytes() if path.exists() else b""
        return there in (b"", self.pages[path.suffix.lower()]) or _case_mark(self.record) in there


def _case_mark(record: Record) -> bytes:
    """A comment in each page's file."""
    return f"napari-malaria case {digest([record.fingerprint.encode()])}".encode()


def signed_report(case: Slide | Path, number: int | None = None) -> Report:
    """As it was signed, byte for byte: the latest, unless its `number` is given. A path is the case's work folder."""
    filed = archive.filed_in(folder := case if isinstance(case, Path) else work_folder(case))
    if not 1 <= (number := len(filed) if number is None else number) <= len(filed):
        raise InputError(f"{folder.with_suffix('')}: there is no signed report {number}; it has {len(filed)}")
    if (report := filed[number - 1]).record is None or not report.is_whole:
        raise InputError(f"{report.folder}: this report is damaged. Sign the case again, which amends it.")
    return Report(report.record, report.pages())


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
    own_questions: tuple[str, ...]
    thick: tuple[Slide, Cells] | None  # an analysed thick film, and the parasites that are confirmed on it

    @classmethod
    def of(cls, merged: Merged, details: Details) -> ReportDraft:
        record, questions = record_of(merged, details), tuple(_questions(merged, details))
        work = details.work(merged)
        merged, film = thin_film(work), thick_film_of(work)
        thick = (film.anchors.slide, film.cells[is_infected(film.reader_label) & film.cells.thick]) if film else None
        cells = merged.cells[:]
        cells = replace(
            cells, **{name: getattr(cells, name).copy() for name in ("image", "x", "y", "label", "counted")}
        )
        left_out = merged.analysis.left_out if merged.analysis else ()
        slide, reviewed = merged.anchors.slide, merged.reviewed.copy()
        return cls(details.home, slide, record, cells, reviewed, left_out, merged.diameter, questions, thick)

    def questions(self) -> list[str]:
        """What the reader is to check before signing."""
        if self.record.signed:
            return []
        return [*self.own_questions, *questions_from_other_cases(self.record, self._other_cases)]

    def report(self, progress: Progress = unwatched) -> Report:
        return signed_report(self.home) if self.record.signed else self._render(self.record, progress)

    def sign(
        self, reason: str = "", progress: Progress = unwatched, *, preliminary: bool = False, anyway: bool = False
    ) -> Report:
        """An unfinished review is signed only as `preliminary`, and one with `questions` only `anyway`.

        Signing what is signed already changes nothing.
        """
        if self.record.signed:
            return self.report()
        if obstacle := obstacle_to_signing(self.record, preliminary):
            raise InputError(obstacle)
        if len(reason) > LONGEST_REASON:
            raise InputError(f"The reason for an amendment has room for {LONGEST_REASON} characters.")
        if not anyway and (questions := self.questions()):
            raise InputError(f"Not signed. {' '.join(questions)} If all is as it should be, add --anyway.")
        return self._file(self.record.changed(signed=True, time=_now(), reason=reason), progress)

    def _file(self, record: Record, progress: Progress) -> Report:
        report = self._render(record, progress)
        archive.keep(self.home, report.record, report.pages)
        return report

    @cached_property
    def _other_cases(self) -> list[CaseRow]:
        folder, own = str(work_folder(self.home)), {record.key for record in archive.signed_records(self.home)}
        return [row for row in Worklist().refresh() if row.folder != folder and own.isdisjoint(row.reports)]

    def _render(self, record: Record, progress: Progress) -> Report:
        overview = slide_map(self.slide, self.cells, self.reviewed, self.left_out, progress)
        earlier = earlier_than(record, self._other_cases) if record.specimen.patient else []
        html = html_page(record, earlier, overview, len(self.slide.pictures), self._strips())
        pages, mark = {}, _case_mark(record)
        if pdf.CAN_PRINT:
            body, end, offset = pdf.pdf_page(html).rpartition(b"startxref")
            pages[".pdf"] = b"%s%% %s\n%s%s" % (body, mark, end, offset)
        return Report(record, pages | {".html": b"%s\n<!-- %s -->\n" % (html.encode(), mark)})

    def _strips(self) -> list[Strip]:
        strips = []
        for label in INFECTED:
            stage = self.cells[(self.cells.label == label) & self.reviewed & ~self.cells.thick]
            clearest = stage[np.argsort(-stage.score, kind="stable")[:PICTURES_A_STAGE]]
            places = zip(clearest.image.tolist(), clearest.x.tolist(), clearest.y.tolist(), strict=True)
            pictures = [snapshot(self.slide.pictures[image], x, y, self.diameter) for image, x, y in places]
            strips += [Strip(label, len(stage), int((~stage.counted).sum()), pictures)] if pictures else []
        if self.thick and len(self.thick[1]):
            slide, cells = self.thick
            best = cells[np.argsort(-cells.score, kind="stable")[:PICTURES_A_STAGE]]
            views = zip(best.image.tolist(), best.x.tolist(), best.y.tolist(), best.diameters.tolist(), strict=True)
            pictures = [snapshot(slide.pictures[image], x, y, 1.4 * width) for image, x, y, width in views]
            strips.append(Strip(Label.PARASITE, len(cells), int((~cells.counted).sum()), pictures))
        return strips


def record_of(merged: Merged, details: Details) -> Record:
    """The latest signed record if it still holds, else a draft: of an amendment, where one was signed before."""
    draft = _draft(merged, details)
    if not (filed := archive.filed_in(work_folder(details.home))):
        return draft
    last = next((each.record for each in reversed(filed) if each.record), None)
    changes = draft.changes_since(last) if last else []
    if not filed[-1].is_whole:
        changes.append("the earlier report's file was damaged")
    elif last and not changes:
        return last
    follows_preliminary = last and last.preliminary and not last.amendment and filed[-1].record
    return draft.changed(
        number=_next_number(filed),
        amendment=0 if follows_preliminary else (last.amendment if last else 0) + 1,
        replaces=filed[-1].time,
        changes=changes,
        was_and_is=draft.values_since(last) if last else (),
    )


def obstacle_to_countersigning(readings: TwoReadings) -> str | None:
    first, second = readings.readers
    if not (record := record_of(*readings.first_work)).signed:
        return f"The reading by {first} is not signed as it stands, so it can't be countersigned."
    if record.preliminary:
        return f"The report by {first} is only preliminary."
    if record.countersigned:
        return f"It was countersigned by {record.countersigned.reader}."
    if readings.findings[1].parasite_seen and not record.parasite_seen:
        return f"{second} has confirmed parasites, so a report of none can't be countersigned."
    return None


def countersign(readings: TwoReadings, progress: Progress = unwatched) -> Report:
    """The first reader's report again, with the second reader's name and result on it."""
    if obstacle := obstacle_to_countersigning(readings):
        raise InputError(obstacle)
    draft = ReportDraft.of(*readings.first_work)
    signed = draft.record if draft.record.lines else _worded_afresh(draft.record, _draft(*readings.first_work))
    second = Countersignature(reader=readings.readers[1], time=_now(), result=readings.in_words())
    number = _next_number(archive.filed_in(work_folder(draft.home)))
    return draft._file(signed.changed(number=number, countersigned=second), progress)


def _worded_afresh(signed: Record, fresh: Record) -> Record:
    """The first release's records hold no words."""
    return signed.changed(headline=fresh.headline, lines=fresh.lines, notes=fresh.notes)


def _next_number(filed: list[archive.Filed]) -> int:
    return max(filed[-1].number, len(filed)) + 1


def _draft(merged: Merged, details: Details) -> Record:
    parasites = Cells.joined([film.cells[is_infected(film.reader_label)] for film in details.work(merged)])
    places = sorted(zip(parasites.x.tolist(), parasites.y.tolist(), parasites.label.tolist(), strict=True))
    return Record.of(
        Findings.of(merged, details),
        parasites=hashlib.sha256(repr(places).encode()).hexdigest()[:16],
        slide=", ".join(film.name for film in details.films).encode(errors="replace").decode(),
        fingerprint=details.home.fingerprint,
        laboratory=details.laboratory.name,
        program_version=__version__,
        time=_now(),
    )


def _questions(merged: Merged, details: Details) -> Iterator[str]:
    yield from questions_on(Findings.of(merged, details))
    yield from (f"The case's film {name} can't be found, and is not on this report." for name in details.missing_films)
    for film in details.work(merged) if len(details.films) > 1 else ():
        if not (film.analysis and film.analysis.cells.counted.any()) and not film.reviewed.any():
            yield f"The case's film {film.anchors.slide.name} has no count, and has not been read."
    last = next(reversed(archive.signed_records(details.home)), None)
    if last and not last.preliminary and last.fingerprint != details.home.fingerprint:
        whose = f"specimen {last.specimen.identifier}" + f" of {last.specimen.patient}" * bool(last.specimen.patient)
        yield f"The folder's photographs have changed since it was signed as {whose}. Are all of that specimen?"


def _now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)
