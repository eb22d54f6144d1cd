"""How large a thin film's red cells are, or why it can't be judged."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.geometry import Box, Region
from napari_malaria.methods.method import Method, Scale
from napari_malaria.methods.thin.faults import CHECKED_CELL_PX, CHECKED_SIDE, fault_of
from napari_malaria.methods.thin.inspector import SQUARE, View, inspected
from napari_malaria.methods.thin.light import FINDER_CELL_PX, Light
from napari_malaria.slides import Picture, slide_from_array
from napari_malaria.slides.scaled import FULL_RESOLUTION_PIXELS, read_scaled

MIN_DIAMETER = 24  # cells are judged from 26 px, and an estimate may be a little short
GUESSES = (18, 36, 72, 144, 288)  # the inspector measures cells within half an octave of each
SITES = 16  # looked at in a round
ROUNDS = 4
ENOUGH_SQUARES = 8
FIELDS_A_ROUND = 8
FIELD_SITES = 6  # looked at to see whether a field has its folder's scale
SAME_SCALE = 0.15  # octaves: a patient's cells differ as much from field to field
OVERVIEW_PX = 384

ONLY_GLASS = "No cells were found: the picture shows only glass, or nothing."
NO_FILM = "Not judged: this does not look like a thin blood film."
OUT_OF_FOCUS = "Not judged: the picture is out of focus."
TOO_THICK = "Not judged: the cells lie too thick to be told apart."
TOO_SMALL = (
    "Not judged: the red cells are too small. Parasites can be seen only from 26 px: use a higher magnification."
)


class _Site(NamedTuple):
    picture: Picture
    x: float
    y: float


class ThinFilmMethod(Method):
    """A method for thin films. It takes its scale from the red cells, and needs them sharp and in colour."""

    def measure(self, pictures: Sequence[Picture], region: Region | None = None) -> Scale:
        scale = _survey(pictures, region)
        return self.accept(pictures[0], scale.diameter) if scale.diameter and len(pictures) == 1 else scale

    def measure_field(self, picture: Picture, usual: Scale) -> Scale:
        if usual.diameter is None:
            return usual
        sites = spread_sites(picture, picture.bounds, FIELD_SITES, 0)
        views, diameters = _look(sites, usual.diameter)
        film = views[:, View.FILM] > 0.5
        if film.mean() > 0.5:
            near = float(np.median(diameters[film]))
            is_usual = abs(np.log2(near / usual.diameter)) < SAME_SCALE
            return _accepted(sites, usual.diameter if is_usual else _refined(sites, near))
        own = _survey([picture], None)
        if own.refusal in (ONLY_GLASS, NO_FILM, TOO_THICK):  # it may yet hold a few cells: each area is checked
            return _accepted(sites, usual.diameter)
        return _accepted(sites, own.diameter) if own.diameter else own

    def accept(self, picture: Picture, diameter: float) -> Scale:
        return _accepted(spread_sites(picture, picture.bounds, FIELD_SITES, 0), diameter)


def _accepted(sites: list[_Site], diameter: float) -> Scale:
    if diameter < MIN_DIAMETER:
        return Scale(diameter, TOO_SMALL)
    return Scale(diameter, fault_of([_square(site, diameter / CHECKED_CELL_PX, CHECKED_SIDE) for site in sites]))


def _survey(pictures: Sequence[Picture], region: Region | None) -> Scale:
    """Looks at a few places at every scale, and at more until it has seen enough blood.

    The `region` is looked at only if the slide at large shows none, so that a region's cells are those of a whole run.
    """
    sites: list[_Site] = []
    seen = {guess: (np.zeros((0, len(View))), np.zeros(0)) for guess in GUESSES}
    for turn in range(ROUNDS + bool(region)):
        if region and turn == ROUNDS:
            new = spread_sites(pictures[region.image], region.bounds, SITES, turn)
        else:
            new = _sites_of_round(pictures, turn)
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
        return Scale(None, _refusal({guess: views for guess, (views, _) in seen.items()}))
    diameter = _refined(sites, float(np.median(diameters[film])))
    return Scale(diameter, TOO_SMALL if diameter < MIN_DIAMETER else None)


def _refined(sites: list[_Site], diameter: float) -> float:
    """The inspector is most exact at the scale that it has just measured."""
    views, diameters = _look(sites, diameter)
    film = views[:, View.FILM] > 0.5
    return round(float(np.median(diameters[film])) if film.any() else diameter, 1)


def _share(views: np.ndarray, view: View) -> float:
    """How much of what is not glass looks like `view`."""
    return float(views[:, view].sum() / ((1 - views[:, View.GLASS]).sum() + 0.5))


def _refusal(seen: dict[int, np.ndarray]) -> str:
    def most(view: View) -> float:
        return max(_share(views, view) for views in seen.values())

    if all((views[:, View.GLASS] > 0.5).all() for views in seen.values()):
        return ONLY_GLASS
    reasons = {
        NO_FILM: 0.5,
        OUT_OF_FOCUS: most(View.BLURRED),
        TOO_THICK: most(View.THICK),
        TOO_SMALL: _share(seen[GUESSES[0]], View.SMALLER),
    }
    return max(reasons, key=reasons.__getitem__)


def _sites_of_round(pictures: Sequence[Picture], turn: int) -> list[_Site]:
    count = len(pictures)
    images = np.unique(((np.arange(FIELDS_A_ROUND) + _offset(turn)) * count / FIELDS_A_ROUND).astype(int))
    some = [pictures[int(image)] for image in images]
    return [site for picture in some for site in spread_sites(picture, picture.bounds, SITES // len(some), turn)]


def _offset(turn: int) -> float:
    return (0.5 + 0.382 * turn) % 1  # golden steps never land on an earlier round's places


def _halved_here(picture: Picture) -> Picture:
    """A small picture's coarser levels are our own, not the file's, so that its scale is the same in any container."""
    if picture.box.area > FULL_RESOLUTION_PIXELS or getattr(picture, "stored_levels", 1) == 1:
        return picture
    return slide_from_array(picture.read(0, picture.box).pixels).pictures[0]


def spread_sites(picture: Picture, box: Box, count: int, turn: int) -> list[_Site]:
    """Places spread evenly over whatever is lit and stained."""
    picture, box = _halved_here(picture), box.clipped(picture.box)
    overview = read_scaled(picture, box, min(OVERVIEW_PX / max(box.width, box.height), 1)).pixels
    green = cv2.extractChannel(overview, 1)
    lit = cv2.erode(cv2.dilate(green, np.ones((9, 9))), np.ones((25, 25))) > green.max() / 4
    stained = cv2.blur(green, (3, 3)) < np.percentile(green[::2, ::2], 99) - 6
    weights = np.cumsum((lit + 1e-4) * (stained + 1e-3))
    places = np.searchsorted(weights, (np.arange(count) + _offset(turn)) / count * weights[-1])
    rows, columns = np.divmod(places, green.shape[1])
    across, down = box.width / green.shape[1], box.height / green.shape[0]
    return [
        _Site(picture, box.x0 + (x + 0.5) * across, box.y0 + (y + 0.5) * down)
        for x, y in zip(columns, rows, strict=True)
    ]


def _square(site: _Site, step: float, side: int) -> np.ndarray:
    """`side` pixels, each `step` of the picture's, as near to the site as the picture allows."""
    (picture, x, y), span = site, round(side * step)
    left = int(np.clip(x - span / 2, 0, max(picture.box.width - span, 0)))
    top = int(np.clip(y - span / 2, 0, max(picture.box.height - span, 0)))
    box = Box(left, top, left + span, top + span).clipped(picture.box)
    pixels = read_scaled(picture, box, 1 / step).pixels[:side, :side]
    return cv2.copyMakeBorder(pixels, 0, side - len(pixels), 0, side - pixels.shape[1], cv2.BORDER_REFLECT)


def _look(sites: list[_Site], guess: float) -> tuple[np.ndarray, np.ndarray]:
    """What the inspector makes of each site if cells are about `guess` across, and the diameter that it finds there."""
    squares = [Light(_square(site, guess / FINDER_CELL_PX, SQUARE)).evened() for site in sites]
    views, octaves = inspected(np.stack(squares))
    return views, guess * 2.0**octaves
