"""Seeded pictures of Giemsa-stained thin films, with exact truth."""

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
    "stippling",
    "white_cell",
    "write_sample",
]
