"""One colour a label, for the window, reports and exports.

They start from Okabe and Ito's palette, and stay apart for red- and green-blind readers. Parasites get the colours that
stand out most on Giemsa's pinks and purples.
"""

from napari_malaria.cells.labels import Label

Colour = tuple[int, int, int]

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
}
LEFT_OUT: Colour = (110, 110, 110)
SELECTED: Colour = (0, 255, 255)


def hex_colour(label: Label) -> str:
    return "#{:02x}{:02x}{:02x}".format(*COLOURS[label])
