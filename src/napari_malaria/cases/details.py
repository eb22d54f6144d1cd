"""What people add to a count: about the specimen, from the reader, and for the whole laboratory."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from napari_malaria.cases.severity import GuidelineName, Species
from napari_malaria.cells import exact_interval
from napari_malaria.errors import InputError
from napari_malaria.files import config_folder
from napari_malaria.json_files import Stored
from napari_malaria.review.readers import file_stem
from napari_malaria.slides import Slide
from napari_malaria.slides.work_folder import work_folder

Seen = Annotated[int, Field(ge=0, le=10**9)]
ASSUMED_RED_CELLS = 5_000_000  # per microlitre
ASSUMED_WHITE_CELLS = 8_000
FEWEST_WHITE_CELLS = 100  # under this, a thick film is no result
LONGEST_NAME = 80
LONGEST_COMMENT = 800  # what one page has room for

Values = dict[str, Any] | None


class ThickFilm(BaseModel):
    model_config = ConfigDict(frozen=True)

    parasites: Seen = 0  # asexual ones
    gametocytes: Seen = 0
    white_cells: Seen = 0

    @property
    def started(self) -> bool:
        return bool(self.parasites or self.gametocytes or self.white_cells)

    @property
    def white_cells_needed(self) -> int:
        return 200 if self.parasites >= 100 else 500

    @property
    def enough(self) -> bool:
        return self.white_cells >= self.white_cells_needed

    def per_microlitre(self, white_cells_per_microlitre: float) -> tuple[float, float, float] | None:
        """The density and its exact 95% limits, as a ratio of two counts. None with too few white cells."""
        if self.white_cells < FEWEST_WHITE_CELLS:
            return None
        low, high = (share / (1 - share) for share in exact_interval(self.parasites, self.parasites + self.white_cells))
        scale = white_cells_per_microlitre
        return scale * self.parasites / self.white_cells, scale * low, scale * high


class Specimen(Stored):
    """The same for every reader of the slide."""

    identifier: str = Field(default="", title="Specimen", max_length=LONGEST_NAME)
    patient: str = Field(default="", title="Patient", max_length=LONGEST_NAME)
    collected: str = Field(default="", title="Collected")
    red_cells: float | None = Field(default=None, title="Red-cell count, in millions per µL", ge=0.3, le=12)
    white_cells: float | None = Field(default=None, title="White-cell count, in thousands per µL", ge=0.1, le=500)

    @field_validator("collected")
    @classmethod
    def _year_first(cls, typed: str) -> str:
        if not typed:
            return ""
        try:
            when = datetime.fromisoformat(typed.replace("/", "-"))
        except ValueError:  # 03/04/2026 is March to one reader and April to another
            raise ValueError("write the year first, as in 2026-03-04 or 2026-03-04 14:30") from None
        return when.strftime("%Y-%m-%d %H:%M" if len(typed) > len("2026-03-04") else "%Y-%m-%d")

    @property
    def red_cells_per_microlitre(self) -> float:
        return self.red_cells * 1e6 if self.red_cells else ASSUMED_RED_CELLS

    @property
    def white_cells_per_microlitre(self) -> float:
        return self.white_cells * 1e3 if self.white_cells else ASSUMED_WHITE_CELLS


class Remarks(Stored):
    """One reader's own, so that a second reader is not led by the first."""

    reader: str = ""
    species: tuple[Species, ...] = Field(default=(), title="Species")
    comment: str = Field(default="", title="Comment", max_length=LONGEST_COMMENT)
    thick_film: ThickFilm = Field(default=ThickFilm(), title="Thick film")

    @field_validator("species")
    @classmethod
    def _in_order(cls, named: tuple[Species, ...]) -> tuple[Species, ...]:
        return tuple(species for species in Species if species in named)


class LoneCount(Specimen):
    """A thick-film tally of a specimen that has no picture."""

    thick_film: ThickFilm = ThickFilm()


class Laboratory(Stored):
    name: str = Field(default="", title="Laboratory", max_length=LONGEST_NAME)
    guideline: GuidelineName = Field(default="strictest", title="Guideline")


class Details:
    """Each change is saved at once, on top of whatever another window has saved meanwhile."""

    def __init__(self, slide: Slide, reader: str = "") -> None:
        self.slide, self.reader = slide, reader
        self.specimen = Specimen.load(self._specimen_file())
        self.remarks = Remarks.load(self._remarks_file()) if reader else Remarks()
        self.laboratory = Laboratory.load(_laboratory_file())

    def change(self, *, specimen: Values = None, remarks: Values = None, laboratory: Values = None) -> None:
        """One wrong value raises `InputError`, and none is saved."""
        now = Details(self.slide, self.reader)
        self.specimen, self.remarks, self.laboratory = (
            now.specimen.changed(**specimen or {}),
            now.remarks.changed(reader=self.reader, **remarks or {}),
            now.laboratory.changed(**laboratory or {}),
        )
        try:
            if specimen:
                self.specimen.save(self._specimen_file(create=True))
            if remarks:
                self.remarks.save(self._remarks_file(create=True))
            if laboratory:
                self.laboratory.save(_laboratory_file())
        except OSError as error:
            self.specimen, self.remarks, self.laboratory = now.specimen, now.remarks, now.laboratory
            raise InputError(f"Not saved: {error.filename or self.slide.name} ({error.strerror})") from error

    def _specimen_file(self, create: bool = False) -> Path:
        return work_folder(self.slide, create=create) / "specimen.json"

    def _remarks_file(self, create: bool = False) -> Path:
        return work_folder(self.slide, create=create) / "remarks" / f"{file_stem(self.reader)}.json"


def patient_of(slide: Slide) -> str:
    return Details(slide).specimen.patient


def readers_with_remarks(slide: Slide) -> list[str]:
    return [Remarks.load(file).reader for file in sorted((work_folder(slide) / "remarks").glob("[!.]*.json"))]


def _laboratory_file() -> Path:
    return config_folder() / "laboratory.json"
