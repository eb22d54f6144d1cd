"""The one table of cells that every method ends in."""

from napari_malaria.cells.labels import INFECTED, PARASITES, RED, STAGES, FilmKind, Label, is_infected, is_red
from napari_malaria.cells.table import RAYS, Cells
from napari_malaria.cells.tally import Tally, exact_interval

__all__ = [
    "INFECTED",
    "PARASITES",
    "RAYS",
    "RED",
    "STAGES",
    "Cells",
    "FilmKind",
    "Label",
    "Tally",
    "exact_interval",
    "is_infected",
    "is_red",
]
