"""From where a parasitaemia is severe, by guideline and species, and how many cells a count needs."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import Literal, NamedTuple

GuidelineName = Literal["strictest", "over-2", "from-5", "over-10"]
HEAVY_PERCENT = 10
KNOWLESI_PER_MICROLITRE = 100_000


class Species(StrEnum):
    FALCIPARUM = "falciparum"
    VIVAX = "vivax"
    OVALE = "ovale"
    MALARIAE = "malariae"
    KNOWLESI = "knowlesi"
    NON_FALCIPARUM = "non-falciparum"
    TO_BE_CONFIRMED = "to-be-confirmed"  # alone, or as a doubt about those that are named

    @property
    def caption(self) -> str:
        return {"non-falciparum": "Non-falciparum", "to-be-confirmed": "To be confirmed"}.get(self, f"P. {self}")


def is_open(species: Collection[Species]) -> bool:
    return not species or Species.TO_BE_CONFIRMED in species


class Threshold(NamedTuple):
    percent: float
    words: str
    inclusive: bool = False

    def is_met(self, percent: float) -> bool:
        return percent >= self.percent if self.inclusive else percent > self.percent


@dataclass(frozen=True)
class Guideline:
    name: str
    caption: str
    falciparum: Threshold
    cells: int
    cells_when_heavy: int

    def cells_needed(self, percent: float) -> int:
        """To count an infection. No number of red cells rules one out."""
        return self.cells_when_heavy if percent > HEAVY_PERCENT else self.cells


GUIDELINES: dict[GuidelineName, Guideline] = {
    # Until a laboratory picks its own, nothing passes that any of the others would flag.
    "strictest": Guideline(
        "the strictest guideline", "Strictest: over 2%; 5,000 cells", Threshold(2, "over 2%"), 5000, 5000
    ),
    "over-2": Guideline("UK and Australia", "UK, Australia: over 2%; 1,000 cells", Threshold(2, "over 2%"), 1000, 1000),
    "from-5": Guideline(
        "CDC", "CDC: 5% or more; 500 to 2,000 cells", Threshold(5, "5% or more", inclusive=True), 2000, 500
    ),
    "over-10": Guideline("WHO", "WHO: over 10%; 5,000 cells", Threshold(10, "over 10%"), 5000, 5000),
}


class Verdict(Enum):
    MEETS = "meets"
    UNSETTLED = "unsettled"  # the interval reaches over the threshold, or review is unfinished
    BELOW = "below"
    NO_THRESHOLD = "no threshold"  # these species can be severe at any density


def threshold_for(
    species: Collection[Species], guideline: Guideline, red_cells_per_microlitre: float
) -> Threshold | None:
    """The lowest that applies. While the species is open, that is the lowest of any guideline for any species."""
    percent = 100 * KNOWLESI_PER_MICROLITRE / red_cells_per_microlitre
    by_species = {
        Species.FALCIPARUM: (GUIDELINES["strictest"] if is_open(species) else guideline).falciparum,
        Species.KNOWLESI: Threshold(percent, f"over {KNOWLESI_PER_MICROLITRE:,} per µL"),
    }
    by_species[Species.NON_FALCIPARUM] = by_species[Species.KNOWLESI]  # which it may be
    applying = [threshold for one, threshold in by_species.items() if is_open(species) or one in species]
    return min(applying, key=lambda threshold: threshold.percent, default=None)


def verdict_on(counts: Collection[tuple[float, float, float]], threshold: Threshold | None, finished: bool) -> Verdict:
    """`counts` holds each film's figure and limits, in percent. The worse film decides."""
    if threshold is None:
        return Verdict.NO_THRESHOLD
    if any(threshold.is_met(value) for value, _, _ in counts):
        return Verdict.MEETS
    below = finished and counts and not any(threshold.is_met(high) for _, _, high in counts)
    return Verdict.BELOW if below else Verdict.UNSETTLED
