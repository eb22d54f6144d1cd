"""Tells a thick film from a thin one, and measures its white cells."""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_malaria.geometry import Box
from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.runtime import network
from napari_malaria.methods.thick.finding import CLEAR, STRIDE, evened, network_input, peaks
from napari_malaria.methods.thin.scale import spread_sites
from napari_malaria.slides import Picture
from napari_malaria.slides.scaled import read_scaled

SURVEYOR = WEIGHTS / "thick-surveyor.onnx"
VIEW_CELL_PX = 12  # it finds white cells within about half an octave of this
GUESSES = (20, 40, 80, 160, 320)
VIEW_SIDE = 320
PLACE_SIDE, GLANCE_SIDE = 1536, 256  # a glance shrinks so many pixels to so many, at which cells of any usual size show
MOST_PLACES = 24
FAINTEST_MARK = 8


class Ground(IntEnum):
    THICK = 0
    THIN = 1
    FOREIGN = 2
    BARE = 3  # glass, or the dark beyond the lit field


class ThickView(NamedTuple):
    """What one look at one scale found. Diameters are in the picture's own pixels."""

    guess: float
    grounds: np.ndarray  # how likely each `Ground` is, as maps
    diameters: np.ndarray  # of each white cell
    sureness: np.ndarray  # of each white cell, 0 to 1
    by_texture: float  # the diameter that the film's grain suggests


def view(pixels: np.ndarray, guess: float, surveyor: Path = SURVEYOR) -> ThickView:
    """Of pixels scaled so that a white cell `guess` across would be `VIEW_CELL_PX`."""
    rows, columns = (max(side // STRIDE, 1) for side in pixels.shape[:2])
    even = evened(pixels, VIEW_CELL_PX)
    maps = network(surveyor)(network_input(even))[0][0, :, :rows, :columns]
    white, octaves, texture = maps[:3]
    odds = np.exp(maps[3:] - maps[3:].max(axis=0))
    grounds = odds / odds.sum(axis=0)
    if even.min() > CLEAR - FAINTEST_MARK:  # tinted glass is too like the smoothest thick films
        grounds[:] = (np.arange(len(Ground)) == Ground.BARE)[:, None, None]
    cells = peaks(white, -1.5, VIEW_CELL_PX / 2)
    at = (cells.y // STRIDE).astype(int).clip(0, rows - 1), (cells.x // STRIDE).astype(int).clip(0, columns - 1)
    grain = np.average(texture, weights=grounds[Ground.THICK] + 1e-6)
    sureness = 1 / (1 + np.exp(-cells.logit))
    return ThickView(guess, grounds, guess * 2 ** octaves[at], sureness, float(guess * 2**grain))


def view_of(picture: Picture, box: Box, guess: float) -> ThickView:
    return view(read_scaled(picture, box, VIEW_CELL_PX / guess).pixels, guess)


def _around(x: float, y: float, side: int, picture: Picture) -> Box:
    """As near to that place as the picture allows."""
    x0, y0, x1, y1 = picture.bounds
    left, top = (
        int(max(min(centre - side / 2, end - side), start)) for centre, start, end in ((x, x0, x1), (y, y0, y1))
    )
    return Box(left, top, left + side, top + side).clipped(picture.bounds)


class Glance(NamedTuple):
    box: Box
    grounds: np.ndarray  # the share of each `Ground`


def glances(picture: Picture, most: int = MOST_PLACES) -> list[Glance]:
    """At places all over whatever is lit and stained."""
    count = min(max(2 * picture.bounds.area // PLACE_SIDE**2, 1), most)
    boxes = [picture.bounds]
    if max(picture.bounds.width, picture.bounds.height) > PLACE_SIDE:
        boxes = [_around(x, y, PLACE_SIDE, picture) for _, x, y in spread_sites(picture, picture.bounds, count, 0)]
    guess = VIEW_CELL_PX * max(boxes[0].width, boxes[0].height, GLANCE_SIDE) / GLANCE_SIDE
    return [Glance(box, view_of(picture, box, guess).grounds.mean(axis=(1, 2))) for box in boxes]


def share_of(ground: Ground, seen: Sequence[Glance]) -> float:
    """Of what is not bare."""
    grounds = np.mean([glance.grounds for glance in seen], axis=0)
    return float(grounds[ground] / (1.03 - grounds[Ground.BARE]))


def views_at(picture: Picture, x: float, y: float) -> list[ThickView]:
    """One at each scale that the picture has room for."""
    guesses = [guess for guess in GUESSES if guess == GUESSES[0] or 3 * guess < min(picture.box[2:])]
    return [view_of(picture, _around(x, y, VIEW_SIDE * guess // VIEW_CELL_PX, picture), guess) for guess in guesses]


class Measured(NamedTuple):
    diameter: float
    white_cells: float  # about how many it rests on; with none, it rests on the film's grain


def measured(views: Sequence[ThickView]) -> Measured:
    diameters, sureness = (np.concatenate(column) for column in zip(*(view[2:4] for view in views), strict=True))
    if not len(diameters):
        return Measured(float(np.median([view.by_texture for view in views])), 0)
    # Seen too closely, a platelet can pass for a white cell. Nothing larger does.
    weights = sureness**3 * np.sqrt(diameters)
    middle = np.quantile(diameters, 0.5, weights=weights, method="inverted_cdf")
    alike = abs(np.log2(diameters / middle)) < 0.5
    diameter = np.exp(np.average(np.log(diameters[alike]), weights=sureness[alike] ** 3))
    return Measured(round(float(diameter), 1), float(np.sum(sureness[alike] ** 2)))
