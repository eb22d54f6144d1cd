"""How large a slide's red cells are, or why it can't be judged."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.analysis.blocks import analysed_level
from napari_malaria.geometry import Box, Region
from napari_malaria.methods.thin.gauge import SQUARE, View, gauge
from napari_malaria.methods.thin.light import FINDER_CELL_PX, Light
from napari_malaria.slides import Picture, Slide
from napari_malaria.slides.scaled import read_scaled

MIN_DIAMETER = 27  # cells are judged from 30 px, and an estimate may be a tenth short
MAX_DIAMETER = 1000
GUESSES = (18, 36, 72, 144, 288)  # the gauge measures cells within half an octave of each
SITES = 16  # looked at in a round
ROUNDS = 4
ENOUGH_SQUARES = 8
FIELDS_A_ROUND = 8
OVERVIEW_PX = 384


class Survey(NamedTuple):
    diameter: float | None
    refusal: str | None = None  # why no cell is judged


class _Site(NamedTuple):
    picture: Picture
    x: float
    y: float


def estimate_diameter(slide: Slide) -> float | None:
    return survey(slide).diameter


def too_small(diameter: float | None) -> str:
    size = f"about {diameter:.0f} px across" if diameter else "too small"
    return (
        f"Not judged: the red cells are {size}, and parasites can be seen only from 30 px. Use a higher magnification."
    )


def survey(slide: Slide, region: Region | None = None) -> Survey:
    """Looks at a few places at every scale, and at more until it has seen enough blood.

    The `region` is looked at only if the slide at large shows none, so that a region's cells are those of a whole run.
    """
    sites: list[_Site] = []
    seen = {guess: (np.zeros((0, len(View))), np.zeros(0)) for guess in GUESSES}
    for turn in range(ROUNDS + bool(region)):
        if region and turn == ROUNDS:
            new = _sites(slide.pictures[region.image], region.bounds, SITES, turn)
        else:
            new = _sites_of_round(slide, turn)
        sites += new
        for guess, (views, diameters) in seen.items():
            more = _look(new, guess)
            seen[guess] = np.concatenate([views, more[0]]), np.concatenate([diameters, more[1]])
        best = max(GUESSES, key=lambda guess: _share(seen[guess][0], View.FILM))
        views, diameters = seen[best]
        film = views[:, View.FILM] > 0.5
        if film.sum() >= ENOUGH_SQUARES:
            break
    if not film.any() or _share(views, View.FILM) < 0.08:
        return Survey(None, _refusal({guess: views for guess, (views, _) in seen.items()}))
    diameter = float(np.median(diameters[film]))
    views, diameters = _look(sites, diameter)  # the gauge is most exact at the scale that it has just measured
    if (film := views[:, View.FILM] > 0.5).any():
        diameter = float(np.median(diameters[film]))
    return Survey(round(diameter, 1), too_small(diameter) if diameter < MIN_DIAMETER else None)


def _share(views: np.ndarray, view: View) -> float:
    """How much of what is not glass looks like `view`."""
    return float(views[:, view].sum() / ((1 - views[:, View.GLASS]).sum() + 0.5))


def _refusal(seen: dict[int, np.ndarray]) -> str:
    def most(view: View) -> float:
        return max(_share(views, view) for views in seen.values())

    if all((views[:, View.GLASS] > 0.5).all() for views in seen.values()):
        return "No cells were found: the picture shows only glass, or nothing."
    reasons = {
        "Not judged: this does not look like a thin blood film.": 0.5,
        "Not judged: the picture is out of focus.": most(View.BLURRED),
        "Not judged: the cells lie too thick to be told apart.": most(View.THICK),
        too_small(None): _share(seen[GUESSES[0]], View.SMALLER),
    }
    return max(reasons, key=reasons.__getitem__)


def _sites_of_round(slide: Slide, turn: int) -> list[_Site]:
    count = len(slide.pictures)
    images = np.unique(((np.arange(FIELDS_A_ROUND) + _offset(turn)) * count / FIELDS_A_ROUND).astype(int))
    pictures = [slide.pictures[int(image)] for image in images]
    return [site for picture in pictures for site in _sites(picture, picture.bounds, SITES // len(pictures), turn)]


def _offset(turn: int) -> float:
    return (0.5 + 0.382 * turn) % 1  # golden steps never land on an earlier round's places


def _pixels(picture: Picture, box: Box, scale: float) -> np.ndarray:
    return read_scaled(picture, box, scale, level=analysed_level(picture, scale)).pixels


def _sites(picture: Picture, box: Box, count: int, turn: int) -> list[_Site]:
    """Places spread evenly over whatever is lit and stained."""
    box = box.clipped(picture.box)
    green = _pixels(picture, box, min(OVERVIEW_PX / max(box.width, box.height), 1))[..., 1]
    lit = cv2.erode(cv2.dilate(green, np.ones((9, 9))), np.ones((25, 25))) > green.max() / 4
    stained = cv2.blur(green, (3, 3)) < np.percentile(green, 99) - 6
    weights = np.cumsum((lit + 1e-4) * (stained + 1e-3))
    places = np.searchsorted(weights, (np.arange(count) + _offset(turn)) / count * weights[-1])
    rows, columns = np.divmod(places, green.shape[1])
    across, down = box.width / green.shape[1], box.height / green.shape[0]
    return [
        _Site(picture, box.x0 + (x + 0.5) * across, box.y0 + (y + 0.5) * down)
        for x, y in zip(columns, rows, strict=True)
    ]


def _look(sites: list[_Site], guess: float) -> tuple[np.ndarray, np.ndarray]:
    """What the gauge makes of each site if cells are about `guess` across, and the diameter that it measures there."""
    scale = FINDER_CELL_PX / guess
    side, squares = round(SQUARE / scale), []
    for picture, x, y in sites:
        left = int(np.clip(x - side / 2, 0, max(picture.box.width - side, 0)))
        top = int(np.clip(y - side / 2, 0, max(picture.box.height - side, 0)))
        pixels = _pixels(picture, Box(left, top, left + side, top + side).clipped(picture.box), scale)[:SQUARE, :SQUARE]
        pixels = cv2.copyMakeBorder(pixels, 0, SQUARE - len(pixels), 0, SQUARE - pixels.shape[1], cv2.BORDER_REFLECT)
        squares.append(Light(pixels).evened())
    views, octaves = gauge(np.stack(squares))
    return views, guess * 2.0**octaves
