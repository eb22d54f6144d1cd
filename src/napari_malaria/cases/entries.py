"""What people add to a count: about the specimen, from the reader, and for the whole laboratory."""

import unicodedata
from datetime import datetime
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from napari_malaria.cases.severity import GuidelineName, Species
from napari_malaria.cells import exact_interval
from napari_malaria.json_files import Stored

Seen = Annotated[int, Field(ge=0, le=10**9)]
ASSUMED_RED_CELLS = 5_000_000  # per microlitre
ASSUMED_WHITE_CELLS = 8_000
FEWEST_WHITE_CELLS = 100  # under this, a thick film is no result
FEWEST_OF_EACH = 10  # unless it has so many of both parasites and white cells, which give a rough one
LONGEST_NAME = 80
LONGEST_COMMENT = 800  # what one page has room for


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
        if self.white_cells < FEWEST_WHITE_CELLS and min(self.white_cells, self.parasites) < FEWEST_OF_EACH:
            return None
        low, high = (share / (1 - share) for share in exact_interval(self.parasites, self.parasites + self.white_cells))
        scale = white_cells_per_microlitre
        return scale * self.parasites / self.white_cells, scale * low, scale * high


class Specimen(Stored):
    """The same for every reader of the case."""

    version: int = 2

    identifier: str = Field(default="", title="Specimen", max_length=LONGEST_NAME)
    patient: str = Field(default="", title="Patient", max_length=LONGEST_NAME)
    collected: str = Field(default="", title="Collected")
    red_cells: float | None = Field(default=None, title="Red-cell count, in millions per µL", ge=0.3, le=12)
    white_cells: float | None = Field(default=None, title="White-cell count, in thousands per µL", ge=0.1, le=500)
    name: str = Field(default="", title="Name", max_length=LONGEST_NAME)
    born: str = Field(default="", title="Born")
    requester: str = Field(default="", title="Requested by", max_length=LONGEST_NAME)
    other_test: str = Field(default="", title="Rapid test or PCR", max_length=LONGEST_NAME)
    phoned_to: str = Field(default="", title="Phoned to", max_length=LONGEST_NAME)

    @field_validator("collected", "born")
    @classmethod
    def _year_first(cls, typed: str, about: ValidationInfo) -> str:
        if not typed:
            return ""
        try:
            when = datetime.fromisoformat(typed.replace("/", "-"))
        except ValueError:  # 03/04/2026 is March to one reader and April to another
            raise ValueError("write the year first, as in 2026-03-04 or 2026-03-04 14:30") from None
        has_time = about.field_name == "collected" and len(typed) > len("2026-03-04")
        return when.isoformat(" ", "minutes")[: len("2026-03-04 14:30" if has_time else "2026-03-04")]

    @property
    def red_cells_per_microlitre(self) -> float:
        return self.red_cells * 1e6 if self.red_cells else ASSUMED_RED_CELLS

    @property
    def white_cells_per_microlitre(self) -> float:
        return self.white_cells * 1e3 if self.white_cells else ASSUMED_WHITE_CELLS


class Flag(BaseModel):
    """A reader's call for a second reading: of the case, or of the cell at a place."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    time: AwareDatetime
    note: str = Field(default="", max_length=LONGEST_COMMENT)
    picture: str = ""  # the fingerprint of the picture that the cell is on
    x: float = 0
    y: float = 0


class Remarks(Stored):
    """One reader's own, so that a second reader is not led by the first."""

    version: int = 2

    reader: str = ""
    species: tuple[Species, ...] = Field(default=(), title="Species")
    comment: str = Field(default="", title="Comment", max_length=LONGEST_COMMENT)
    thick_film: ThickFilm = Field(default=ThickFilm(), title="Thick film")
    flags: tuple[Flag, ...] = Field(default=(), title="Note")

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


def key_of(identifier: str) -> str:
    """Identifiers that differ only in letter case or spacing are the same."""
    return " ".join(unicodedata.normalize("NFKC", identifier).casefold().split())
