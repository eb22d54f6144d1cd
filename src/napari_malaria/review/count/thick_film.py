"""Parasites against white cells on a thick film, as the reader tallies them."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from napari_malaria.cells import exact_interval

Seen = Annotated[int, Field(ge=0, le=10**9)]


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
        """The density and its exact 95% limits, as a ratio of two counts. None until a white cell is counted."""
        if not self.white_cells:
            return None
        low, high = (share / (1 - share) for share in exact_interval(self.parasites, self.parasites + self.white_cells))
        scale = white_cells_per_microlitre
        return scale * self.parasites / self.white_cells, scale * low, scale * high
