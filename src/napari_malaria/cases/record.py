"""What a report says, apart from its pictures: a stored format of its own, in plain values and the words as signed."""

import hashlib
import json
from datetime import datetime
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel, JsonValue, NonNegativeFloat, NonNegativeInt

from napari_malaria.cases import wording
from napari_malaria.cases.entries import Specimen, ThickFilm
from napari_malaria.cases.findings import Findings
from napari_malaria.cases.severity import GUIDELINES, Species
from napari_malaria.cells import INFECTED, FilmKind, Label, Tally
from napari_malaria.json_files import Stored
from napari_malaria.number_text import density, local_time, percent

Words = tuple[str, str, bool]  # a title, its text, and whether it needs attention
Limits = tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]  # a figure, and its 95% interval
_THICK_SEEN = ("thick_parasites", "thick_gametocytes")


class Countersignature(BaseModel, frozen=True):
    reader: str
    time: AwareDatetime
    result: str  # of that reader's own reading


class Record(Stored):
    version: int = 2

    reader: str
    specimen: Specimen
    species: tuple[Species, ...]
    comment: str
    guideline: str
    thick_film: ThickFilm
    analysis: dict[str, JsonValue]  # the method and model, and how much of the slide they covered
    counts: dict[str, NonNegativeInt]
    decisions: NonNegativeInt
    percent: Limits | None
    thick_per_microlitre: Limits | None = None  # where the thick film gives the result
    headline: Words
    lines: tuple[Words, ...] = ()
    notes: tuple[str, ...] = ()
    preliminary: bool = False  # the guide had said to go on

    parasites: str  # a digest of where the confirmed ones lie and what they are
    slide: str
    fingerprint: str
    laboratory: str
    program_version: str
    time: AwareDatetime
    number: int = 1  # among the slide's signed reports
    amendment: int = 0  # how many have followed the first final one
    signed: bool = False
    replaces: datetime | None = None
    changes: tuple[str, ...] = ()
    was_and_is: tuple[tuple[str, str, str], ...] = ()  # each changed value's title, the old value, and the new
    reason: str = ""
    countersigned: Countersignature | None = None

    @classmethod
    def of(cls, findings: Findings, **about: Any) -> Self:
        count = findings.count
        return cls(
            reader=findings.reader,
            specimen=findings.specimen,
            species=findings.species,
            comment=findings.comment,
            guideline=findings.guideline_name,
            thick_film=findings.thick_film,
            analysis=findings.coverage.model_dump(mode="json") | _thick_analysis(findings),
            counts=_counts(count.red_cells, count.machine, count.confirmed, count.parasites_outside)
            | _thick_counts(findings),
            decisions=count.decisions,
            percent=count.figure,
            thick_per_microlitre=findings.thick_figure if findings.film is FilmKind.THICK else None,
            headline=wording.headline(findings),
            lines=tuple(wording.figure_lines(findings)),
            notes=tuple(wording.quality_notes(findings)),
            preliminary=not findings.can_stop,
            **about,
        )

    @classmethod
    def upgraded(cls, data: bytes, version: int) -> bytes:
        return _from_version_1(data) if version == 1 else data

    @property
    def key(self) -> str:
        """The same in every copy of this report."""
        return hashlib.sha256(f"{self.fingerprint} {self.time.timestamp()} {self.number}".encode()).hexdigest()[:16]

    @property
    def needs_action(self) -> bool:
        lines = (wording.Line(*line) for line in self.lines)
        return Species.FALCIPARUM in self.species or any(line.needs_action for line in lines)

    @property
    def status(self) -> str:
        if self.countersigned:
            return "Countersigned report"
        if self.preliminary:
            return "Preliminary report, signed" if self.signed else "Draft"
        if self.amendment:
            return f"Amendment {self.amendment}, signed" if self.signed else "Draft of an amendment"
        return "Signed report" if self.signed else "Draft"

    @property
    def when(self) -> str:
        """The specimen's place in the patient's history."""
        return self.specimen.collected or local_time(self.time)

    @property
    def parasite_seen(self) -> bool:
        seen = any(
            self.counts.get(key) for key in (*(label.key for label in INFECTED), "parasites_outside", *_THICK_SEEN)
        )
        return seen or bool(self.thick_film.parasites or self.thick_film.gametocytes)

    @property
    def _density(self) -> tuple[Limits | None, str]:
        """From the film that gives the result."""
        scale = self.specimen.red_cells_per_microlitre / 100
        thin = self.percent and (self.percent[0] * scale, self.percent[1] * scale, self.percent[2] * scale)
        thick = self.thick_film.per_microlitre(self.specimen.white_cells_per_microlitre)
        thick = self.thick_per_microlitre or (None if thin and thin[0] else thick)
        return (thick, " (thick film)") if thick else (thin, "")

    @property
    def per_microlitre(self) -> Limits | None:
        return self._density[0]

    @property
    def short_density(self) -> str:
        """Parasites per microlitre, for a table."""
        values, film = self._density
        if not values or (self.preliminary and not values[0]):
            return ""
        return (density(values[0]) if values[0] else f"under {density(values[2])}") + film

    def values_since(self, earlier: Record) -> list[tuple[str, str, str]]:
        """What the ward was told before, beside what it is told now."""
        was, now = earlier._values(), self._values()
        return [(title, was[title], value) for title, value in now.items() if value != was[title]]

    def _values(self) -> dict[str, str]:
        specimen = {field.title: getattr(self.specimen, name) for name, field in Specimen.model_fields.items()}
        stages = ((wording.stage_name(label).lower(), self.counts.get(label.key)) for label in INFECTED)
        return {
            "Result": self.headline[0],
            "Per µL": self.short_density,
            "Species": wording.species(self.species),
            "Confirmed": ", ".join(f"{stage} {count:,}" for stage, count in stages if count),
            **{
                title: f"{value:g}" if isinstance(value, float) else value or ""
                for title, value in specimen.items()
                if title
            },
            "Thick film": wording.thick_film(self.thick_film, Specimen()).text.split(". ")[0] * self.thick_film.started,
            "Reader": self.reader,
            "Guideline": GUIDELINES[self.guideline].caption if self.guideline in GUIDELINES else self.guideline,
            "Comment": self.comment,
        }

    def changes_since(self, earlier: Record) -> list[str]:
        """The parts that differ, by name. Looking at more clean cells is no change, unless it moves the figure."""
        printed = {record.percent and percent(record.percent[0]) for record in (self, earlier)}
        count = self.counts != earlier.counts or (self.decisions != earlier.decisions and len(printed) > 1)
        differing = {
            "reader": self.reader.casefold() != earlier.reader.casefold(),
            "specimen details": self.specimen != earlier.specimen,
            "species": self.species != earlier.species,
            "count": count,
            "which cells are confirmed": not count and self.parasites != earlier.parasites,
            "review finished": earlier.preliminary and not self.preliminary,
            "thick film": self.thick_film != earlier.thick_film,
            "analysis": any(self.analysis.get(name) != value for name, value in earlier.analysis.items()),
            "guideline": self.guideline != earlier.guideline,
            "comment": self.comment != earlier.comment,
        }
        return [name for name, differs in differing.items() if differs]


def _counts(red_cells: int, machine: Tally, confirmed: Tally, outside: int) -> dict[str, int]:
    return {
        "red_cells": red_cells,
        "machine_red_cells": machine.red_cells,
        "machine_infected_cells": machine.infected_cells,
        "machine_gametocytes": machine.gametocytes,
        **{label.key: confirmed.by_label[label] for label in (*INFECTED, Label.UNSURE)},
        "parasites_outside": outside,
    }


def _thick_analysis(findings: Findings) -> dict[str, JsonValue]:
    return {"thick": findings.thick_coverage.model_dump(mode="json")} if findings.thick_coverage else {}


def _thick_counts(findings: Findings) -> dict[str, int]:
    if (thick := findings.thick_count) is None:
        return {}
    counts = thick.totals.model_dump() | {"confirmed": thick.confirmed, "unsure": thick.unsure, "fields": thick.fields}
    return {f"thick_{name}": count for name, count in counts.items()}


class _CountOfVersion1(BaseModel):
    red_cells: int
    machine: Tally
    confirmed: Tally
    unreviewed: int
    parasites_outside: int
    figure: Limits | None
    sampled: JsonValue = None


class _FindingsOfVersion1(BaseModel, extra="allow"):
    count: _CountOfVersion1
    specimen: Specimen
    thick_film: ThickFilm
    coverage: JsonValue
    guideline_name: str

    @property
    def title(self) -> str:
        """For lists of reports. The signed page itself is kept as it was."""
        count, thick = self.count, self.thick_film
        if count.figure and count.figure[0]:
            return ("About " if count.sampled else "At least " * bool(count.unreviewed)) + percent(count.figure[0])
        if thick.parasites and thick.white_cells:
            per_microlitre = self.specimen.white_cells_per_microlitre * thick.parasites / thick.white_cells
            return f"{density(per_microlitre)} per µL (thick film)"
        if count.confirmed.infected_cells or count.parasites_outside or thick.parasites:
            return "Parasites confirmed; no count"
        if count.confirmed.gametocytes or thick.gametocytes:
            return "Gametocytes confirmed"
        return "No parasite confirmed" if count.confirmed.by_label[Label.UNSURE] else "No parasite found"


class _RecordOfVersion1(BaseModel, extra="allow"):
    findings: _FindingsOfVersion1
    number: int = 1


def _from_version_1(data: bytes) -> bytes:
    old = _RecordOfVersion1.model_validate_json(data)
    count, record = old.findings.count, old.model_dump(mode="json")
    findings = record.pop("findings")
    renamed = {
        "version": 2,
        "guideline": findings["guideline_name"],
        "analysis": findings["coverage"],
        "counts": _counts(count.red_cells, count.machine, count.confirmed, count.parasites_outside),
        "decisions": sum(count.confirmed.by_label.values()),
        "percent": count.figure,
        "headline": (old.findings.title, "", False),
        "amendment": old.number - 1,
    }
    return json.dumps(findings | record | renamed).encode()
