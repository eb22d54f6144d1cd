"""Seeded pictures of Giemsa-stained thin and thick films, with exact truth."""

from napari_malaria.learning.simulator.lookalikes import (
    dust,
    howell_jolly_body,
    platelet,
    precipitate,
    stippling,
    white_cell,
)
from napari_malaria.learning.simulator.parasites import Species, parasite
from napari_malaria.learning.simulator.patch import GIEMSA, Stain, StainPatch
from napari_malaria.learning.simulator.smear import Smear, sample_path, simulate, write_sample
from napari_malaria.learning.simulator.thick import simulate_thick, thick_sample_path, write_thick_sample

__all__ = [
    "GIEMSA",
    "Smear",
    "Species",
    "Stain",
    "StainPatch",
    "dust",
    "howell_jolly_body",
    "parasite",
    "platelet",
    "precipitate",
    "sample_path",
    "simulate",
    "simulate_thick",
    "stippling",
    "thick_sample_path",
    "white_cell",
    "write_sample",
    "write_thick_sample",
]
