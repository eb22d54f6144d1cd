"""All that one reader has established on one case, as plain data: what a count prints and a report signs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from napari_malaria.cases.counts import Count, Figure
from napari_malaria.cases.details import Details, remarks_in, work_on
from napari_malaria.cases.entries import Specimen, ThickFilm
from napari_malaria.cases.films import films_of
from napari_malaria.cases.severity import (
    GUIDELINES,
    Guideline,
    GuidelineName,
    Species,
    Threshold,
    Verdict,
    threshold_for,
    verdict_on,
)
from napari_malaria.cases.thick_count import ThickCount
from napari_malaria.cells import STAGES, FilmKind, Label
from napari_malaria.errors import InputError
from napari_malaria.review.merged import Merged
from napari_malaria.review.readers import reader_name, readers_of
from napari_malaria.slides import Slide
from napari_malaria.slides.work_folder import work_folder

ASEXUAL = (Label.RING, Label.TROPHOZOITE, Label.SCHIZONT, Label.INFECTED, Label.PARASITE)
THIN_FILM_FROM = 16_000  # per microlitre. Below, a thin film has too few parasites; above, a thick one is crowded


class Coverage(BaseModel):
    """How much of the slide the count speaks for, and what made it."""

    model_config = ConfigDict(frozen=True)

    method: str = ""  # empty for a slide that was never analysed
    model_version: str = ""
    model_name: str = ""
    region_only: bool = False
    finished: bool = True
    sample: str = ""  # how much of the slide, where a run stopped early with its blocks spread over all of it
    cells_left_out: int = 0
    cells_left_out_by_reader: int = 0
    warnings: tuple[str, ...] = ()  # they name the areas that are left out, and why

    @classmethod
    def of(cls, merged: Merged) -> Coverage:
        if (analysis := merged.analysis) is None:
            return cls()
        found = analysis.cells.counted
        return cls(
            method=analysis.method,
            model_version=analysis.model_version,
            model_name=analysis.model_name,
            region_only=analysis.region is not None,
            finished=analysis.finished,
            sample=analysis.extent if analysis.sample else "",
            cells_left_out=int(np.count_nonzero(~found)),
            cells_left_out_by_reader=int(np.count_nonzero(found & ~merged.cells.counted[: len(found)])),
            warnings=analysis.warnings,
        )

    @property
    def partial(self) -> bool:
        return self.region_only or not self.finished


@dataclass(frozen=True)
class Findings:
    reader: str
    specimen: Specimen
    species: tuple[Species, ...]
    comment: str
    count: Count
    thick_film: ThickFilm  # tallied at the microscope
    coverage: Coverage
    guideline_name: GuidelineName
    thick_count: ThickCount | None = None  # of an analysed thick film
    thick_coverage: Coverage | None = None  # where that is another slide

    @classmethod
    def of(cls, merged: Merged, details: Details) -> Findings:
        remarks, work = details.remarks, details.work(merged)
        thin = thin_film(work)
        count = Count.of(thin)
        # Films are never pooled, but a parasite on a second thin film must not be reported as none.
        others = [Count.of(film) for film in work if film is not thin and film.tally.red_cells]
        elsewhere = sum(other.parasites + other.parasites_outside for other in others)
        thick = thick_film_of(work)
        thick_count = ThickCount.of(thick) if thick else None
        spare = [ThickCount.of(film) for film in work if film.has_thick and film is not thick]
        elsewhere += sum(other.confirmed + other.totals.gametocytes + other.parasites_outside for other in spare)
        elsewhere += thick_count.parasites_outside if thick_count else 0
        return cls(
            reader=details.reader,
            specimen=details.specimen,
            species=remarks.species,
            comment=remarks.comment,
            count=replace(count, parasites_outside=count.parasites_outside + elsewhere),
            thick_film=remarks.thick_film,
            coverage=Coverage.of(thin),
            guideline_name=details.laboratory.guideline,
            thick_count=thick_count,
            thick_coverage=Coverage.of(thick) if thick and thick is not thin else None,
        )

    @property
    def guideline(self) -> Guideline:
        return GUIDELINES[self.guideline_name]

    @property
    def cells_needed(self) -> int:
        return self.guideline.cells_needed(self.count.figure.value if self.count.figure else 0)

    def require_work(self, path: object) -> None:
        if not (self.coverage.method or any(self.count.confirmed.by_label.values()) or self.thick_film.started):
            raise InputError(f"{path}: it has no analysis and no marks yet. Run `napari-malaria analyze` on it first.")

    @property
    def can_stop(self) -> bool:
        if self.thick_count and self.thick_count.left:
            return False
        return not self.count.left if self.count.figure else self.thick_totals.enough

    @property
    def parasite_seen(self) -> bool:
        tallied = self.thick_film.parasites or self.thick_film.gametocytes
        return bool(self.count.parasite_seen or tallied or (self.thick_count and self.thick_count.parasite_seen))

    @property
    def leading_thick(self) -> ThickCount | None:
        """The analysed thick film, unless the tally at the microscope has more to say."""

        def weight(totals: ThickFilm) -> tuple[bool, ...]:
            return bool(totals.parasites), bool(totals.gametocytes), totals.enough

        thick = self.thick_count
        return thick if thick and weight(thick.totals) >= weight(self.thick_film) else None

    @property
    def thick_totals(self) -> ThickFilm:
        return self.leading_thick.totals if self.leading_thick else self.thick_film

    @property
    def thick_figure(self) -> Figure | None:
        """In parasites per microlitre."""
        values = self.leading_thick.ratio if self.leading_thick else self.thick_film.per_microlitre(1)
        return Figure(*values).times(self.specimen.white_cells_per_microlitre) if values else None

    @property
    def film(self) -> FilmKind:
        """The one that gives the result: whichever suits the level, if both have a count."""
        if self.count.figure is None:
            return FilmKind.THICK if self.thick_count or self.thick_film.started else FilmKind.THIN
        thin = self.count.figure.value * self.specimen.red_cells_per_microlitre / 100
        thick = self.thick_figure.value if self.thick_figure else 0
        under_review = bool(self.leading_thick and self.leading_thick.left)
        if not thin:
            return FilmKind.THICK if thick or (under_review and not self.count.parasite_seen) else FilmKind.THIN
        is_sound = thick and self.thick_totals.enough and not under_review
        return FilmKind.THICK if is_sound and max(thin, thick) < THIN_FILM_FROM else FilmKind.THIN

    @property
    def percentages(self) -> list[Figure]:
        """The parasitaemia by each film that has a count."""
        thick = self.thick_figure and self.thick_figure.times(100 / self.specimen.red_cells_per_microlitre)
        return [figure for figure in (self.count.figure, thick) if figure]

    @property
    def threshold(self) -> Threshold | None:
        return threshold_for(self.species, self.guideline, self.specimen.red_cells_per_microlitre)

    @property
    def verdict(self) -> Verdict | None:
        """On severity. None while no parasite has been seen."""
        return verdict_on(self.percentages, self.threshold, self.can_stop) if self.parasite_seen else None

    def summary(self) -> dict[str, Any]:
        """One flat row, for JSON and CSV."""
        count, specimen = self.count, self.specimen

        def with_limits(name: str, values: tuple[float, float, float] | None) -> dict[str, float | None]:
            return dict(zip((name, f"{name}_low", f"{name}_high"), values or (None, None, None), strict=True))

        figure, thick = count.figure, self.thick_count
        thin = figure and figure.times(specimen.red_cells_per_microlitre / 100)
        return {
            "specimen": specimen.identifier,
            "patient": specimen.patient,
            "reader": self.reader,
            "species": " + ".join(self.species),
            "red_cells": count.red_cells,
            "confirmed_infected_cells": count.confirmed.infected_cells,
            **{f"confirmed_{stage.key}s": count.confirmed.by_label[stage] for stage in STAGES},
            "unreviewed_suspects": count.unreviewed,
            "unsure_cells": count.unsure,
            "decisions": count.decisions + (thick.seen + thick.white_cells_seen if thick else 0),
            "decisions_left": count.left + (thick.left if thick else 0),
            "can_stop": self.can_stop,
            "estimated_unseen_cells": count.unseen.estimate,
            **with_limits("confirmed_percent", figure),
            **with_limits("per_microlitre", self.thick_figure if self.film is FilmKind.THICK else thin),
            "film": self.film.value,
            "red_cell_count_assumed": specimen.red_cells is None,
            "machine_red_cells": count.machine.red_cells,
            "machine_infected_cells": count.machine.infected_cells,
            "machine_gametocytes": count.machine.gametocytes,
            **with_limits("machine_percent", count.machine_figure),
            "machine_is_missing_parasites": count.machine_is_missing,
            **with_limits("thick_per_microlitre", self.thick_figure),
            "thick_parasites": self.thick_totals.parasites,
            "thick_gametocytes": self.thick_totals.gametocytes,
            "thick_white_cells": self.thick_totals.white_cells,
            "thick_fields": thick and thick.fields,
            "thick_candidates": thick and thick.candidates,
            "thick_candidates_seen": thick and thick.seen,
            "enough_cells": count.red_cells >= self.cells_needed if figure and figure.value else None,
            "severity_threshold": self.threshold and self.threshold.words,
            "severe": {Verdict.MEETS: True, Verdict.BELOW: False}.get(self.verdict or Verdict.UNSETTLED),
            "partial": self.coverage.partial or bool(self.thick_coverage and self.thick_coverage.partial),
            "comment": self.comment,
        }


def thin_film(work: Sequence[Merged]) -> Merged:
    """The film of a case that gives the percentage: the one with most red cells."""
    return work[0] if len(work) == 1 else max(work, key=lambda film: film.tally.red_cells)


def thick_film_of(work: Sequence[Merged]) -> Merged | None:
    """The analysed thick film of a case: the one with most white cells."""
    films = [film for film in work if film.has_thick]
    return max(films, key=lambda film: np.sum(film.found.thick & (film.found.label == Label.WHITE_CELL)), default=None)


def readers_in(slide: Slide) -> list[str]:
    """Everyone with marks on a film of the slide's case or, where there are none, with remarks."""
    films = films_of(slide).slides
    marked = {name.casefold(): name for film in films for name in readers_of(film)}
    return sorted(marked.values()) or [remarks.reader for remarks in remarks_in(work_folder(films[0]))]


def stored_work(slide: Slide, reader: str | None = None, method: str = "default") -> tuple[Merged, Details]:
    """The kept analysis with a reader's marks and details. With no `reader`, that of the only one who has marks."""
    if reader is None:
        readers = readers_in(slide)
        if len(readers) > 1:
            raise InputError(f"{slide.source}: say whose marks to count, with --reader: {', '.join(readers)}")
        reader = readers[0] if readers else None
    name = "" if reader is None else reader_name(reader)
    return work_on(slide, name, method), Details(slide, name)
