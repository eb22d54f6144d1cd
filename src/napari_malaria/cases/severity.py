"""How many cells to count, and from where a parasitaemia is severe."""

from dataclasses import dataclass
from typing import Literal

GuidelineName = Literal["strictest", "over-2", "from-5", "over-10"]
HEAVY_PERCENT = 10


@dataclass(frozen=True)
class Guideline:
    caption: str
    severe_percent: int
    cells: int
    cells_when_heavy: int
    severe_at_threshold: bool = False

    @property
    def threshold(self) -> str:
        return f"{self.severe_percent}% or more" if self.severe_at_threshold else f"over {self.severe_percent}%"

    def is_severe(self, percent: float) -> bool:
        return percent >= self.severe_percent if self.severe_at_threshold else percent > self.severe_percent

    def cells_needed(self, percent: float) -> int:
        return self.cells_when_heavy if percent > HEAVY_PERCENT else self.cells


GUIDELINES: dict[GuidelineName, Guideline] = {
    # Until a laboratory picks its own, nothing passes that any of the others would flag.
    "strictest": Guideline("Over 2%; 5,000 cells (strictest)", 2, 5000, 5000),
    "over-2": Guideline("Over 2%; 1,000 cells", 2, 1000, 1000),
    "from-5": Guideline("5% or more; 500 to 2,000 cells", 5, 2000, 500, severe_at_threshold=True),
    "over-10": Guideline("Over 10%; 5,000 cells", 10, 5000, 5000),
}
