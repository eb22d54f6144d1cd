"""What a cell can be called."""

from enum import IntEnum

import numpy as np


class Label(IntEnum):
    """The codes are stored in users' files: never renumber them. 0 is no cell."""

    RED_CELL = 1
    RING = 2
    TROPHOZOITE = 3
    SCHIZONT = 4
    GAMETOCYTE = 5
    INFECTED = 6
    WHITE_CELL = 7
    PLATELET = 8
    ARTEFACT = 9
    UNSURE = 10

    @property
    def key(self) -> str:
        """The spelling in files."""
        return self.name.lower()

    @property
    def caption(self) -> str:
        """The spelling on screen and in reports."""
        return "Uninfected" if self is Label.RED_CELL else self.name.replace("_", " ").capitalize()


KEYS = np.array(["", *(label.key for label in Label)], object)  # by code
STAGES = (Label.RING, Label.TROPHOZOITE, Label.SCHIZONT, Label.GAMETOCYTE)
INFECTED = (*STAGES, Label.INFECTED)
RED = (Label.RED_CELL, *INFECTED)


def is_infected(labels: np.ndarray) -> np.ndarray:
    """Which cells hold a parasite, gametocytes included."""
    return (labels >= Label.RING) & (labels <= Label.INFECTED)


def is_red(labels: np.ndarray) -> np.ndarray:
    """Which cells are red cells, infected or not."""
    return (labels >= Label.RED_CELL) & (labels <= Label.INFECTED)
