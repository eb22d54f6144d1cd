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
from napari_malaria.learning.simulator.patch import Patch
from napari_malaria.learning.simulator.sample import sample_path, write_sample
from napari_malaria.learning.simulator.smear import Smear, simulate
from napari_malaria.learning.simulator.stain import GIEMSA, Stain

__all__ = [
    "GIEMSA",
    "Patch",
    "Smear",
    "Species",
    "Stain",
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
