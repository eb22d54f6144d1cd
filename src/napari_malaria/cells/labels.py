"""What a cell can be called, and each label's colour."""

from enum import IntEnum, StrEnum

import numpy as np


class FilmKind(StrEnum):
    THIN = "thin"
    THICK = "thick"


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
    PARASITE = 11  # on a thick film, where no red cell is left around it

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
PARASITES = (*INFECTED, Label.PARASITE)
RED = (Label.RED_CELL, *INFECTED)


def is_infected(labels: np.ndarray) -> np.ndarray:
    """Which cells hold a parasite or, on a thick film, are one. Gametocytes are included."""
    return (labels >= Label.RING) & (labels <= Label.INFECTED) | (labels == Label.PARASITE)


def is_red(labels: np.ndarray) -> np.ndarray:
    """Which cells are red cells, infected or not."""
    return (labels >= Label.RED_CELL) & (labels <= Label.INFECTED)


def on_film(label: Label, thick: bool) -> Label:
    """The same keys serve both films, but only a thin one has red cells."""
    if thick:
        return {Label.INFECTED: Label.PARASITE, Label.RED_CELL: Label.ARTEFACT}.get(label, label)
    return Label.INFECTED if label is Label.PARASITE else label


Colour = tuple[int, int, int]

# From Okabe and Ito's palette, and apart for red- and green-blind readers. Parasites get the colours that stand out
# most on Giemsa's pinks and purples.
COLOURS: dict[Label, Colour] = {
    Label.RED_CELL: (0, 158, 115),
    Label.RING: (255, 240, 40),
    Label.TROPHOZOITE: (245, 150, 0),
    Label.SCHIZONT: (120, 20, 0),
    Label.GAMETOCYTE: (0, 60, 255),
    Label.INFECTED: (213, 70, 0),
    Label.WHITE_CELL: (86, 190, 255),
    Label.PLATELET: (0, 50, 120),
    Label.ARTEFACT: (20, 20, 20),
    Label.UNSURE: (255, 255, 255),
    Label.PARASITE: (255, 240, 40),  # a thick film's rings are called this
}
LEFT_OUT: Colour = (110, 110, 110)
SELECTED: Colour = (0, 255, 255)


def hex_colour(label: Label) -> str:
    return "#{:02x}{:02x}{:02x}".format(*COLOURS[label])
