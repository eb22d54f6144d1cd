"""Which cells a panel holds, and who reads which."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, field_validator, model_validator

from napari_malaria.json_files import Stored
from napari_malaria.review.readers import file_stem, reader_name

MOST_CELLS = 50_000
MOST_READERS = 50


class Design(Stored):
    """The settings of a new panel."""

    readers: tuple[str, ...] = Field(
        default=tuple(f"Reader {n}" for n in range(1, 5)), title="Readers", max_length=MOST_READERS
    )
    cells: int = Field(default=1000, title="Cells", ge=1, le=MOST_CELLS)
    segments: int | None = Field(default=None, title="Segments", ge=1, le=1000)  # None is one for each reader
    reads: int = Field(default=2, title="Readers of each cell", ge=2)
    suspect_share: float = Field(default=0.5, title="Share of suspects", ge=0, le=1)
    seed: int | None = Field(default=None, title="Seed", ge=0)

    @field_validator("readers")
    @classmethod
    def _distinct(cls, typed: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(map(reader_name, typed))
        if len(set(map(file_stem, names))) < len(names):
            raise ValueError("one of the names is given twice")
        return names

    @model_validator(mode="after")
    def _enough_readers(self) -> Self:
        if len(self.readers) < self.reads:
            raise ValueError(f"Each cell is read {self.reads} times, so name at least {self.reads} readers.")
        return self

    def segments_by_reader(self) -> dict[str, list[int]]:
        """Readers sit in a ring and each segment goes to neighbours, so that every reader is compared with others."""
        readers, segments = len(self.readers), self.segments or len(self.readers)
        reads = max(self.reads, math.ceil(readers / segments))
        assigned: dict[str, list[int]] = {reader: [] for reader in self.readers}
        for segment in range(segments):
            for seat in range(reads):
                assigned[self.readers[(segment * readers // segments + seat) % readers]].append(segment)
        return assigned


class Origin(BaseModel):
    """Where a panel's cell lies. No reader is shown this."""

    slide: str
    patient: str
    image: str
    x: float
    y: float


class Assignment(BaseModel):
    reader: str
    cells: tuple[NonNegativeInt, ...]  # in the order that this reader sees them
    segments: tuple[int, ...] = ()
    adjudicates: bool = False


class PanelPlan(Stored):
    id: str = Field(pattern=r"^[0-9a-f]{32}$")
    cells: tuple[Origin, ...] = Field(max_length=MOST_CELLS)
    assignments: tuple[Assignment, ...] = Field(max_length=10 * MOST_READERS)

    @model_validator(mode="after")
    def _cells_exist(self) -> Self:
        if any(max(assignment.cells, default=0) >= len(self.cells) for assignment in self.assignments):
            raise ValueError("a reader is assigned a cell that the panel lacks")
        return self


def assign(design: Design, cells: int, rng: np.random.Generator) -> tuple[Assignment, ...]:
    """Even, random segments; each reader gets theirs mixed together in an order of their own."""
    parts = np.array_split(rng.permutation(cells), design.segments or len(design.readers))
    return tuple(
        Assignment(
            reader=reader, cells=shuffled([parts[segment] for segment in segments], rng), segments=tuple(segments)
        )
        for reader, segments in design.segments_by_reader().items()
    )


def shuffled(parts: Sequence[np.ndarray], rng: np.random.Generator) -> tuple[int, ...]:
    return tuple(rng.permutation(np.concatenate(parts)).tolist())
