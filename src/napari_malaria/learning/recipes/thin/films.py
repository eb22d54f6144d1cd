"""Labelled and simulated fields at one scale, ready to be sampled from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage, spatial

from napari_malaria.cells import Cells, Label, is_red
from napari_malaria.cells.masks import radii_in_mask
from napari_malaria.learning.fields import HEALTHY_SOURCES, Field
from napari_malaria.learning.simulator import Stain, simulate
from napari_malaria.methods.thin.light import CELL_LEVEL, FINDER_CELL_PX, GRID, Light
from napari_malaria.slides.scaled import resized

REDUCTION = 4
FILM_CELL_PX = REDUCTION * FINDER_CELL_PX
SIMULATED = "simulated"
_LABELS = {label.key: label for label in Label} | {"difficult": Label.UNSURE}


@dataclass(frozen=True, eq=False)
class Film:
    source: str
    name: str
    pixels: np.ndarray  # with red cells `FILM_CELL_PX` across
    cells: Cells

    @property
    def fully_labelled(self) -> bool:
        return self.source not in HEALTHY_SOURCES

    @cached_property
    def pyramid(self) -> list[np.ndarray]:
        levels = [self.pixels]
        for _ in range(5):
            levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5))
        return levels

    @cached_property
    def light(self) -> Light:
        return Light(self.pyramid[2])

    @cached_property
    def references(self) -> np.ndarray:
        return self.light.references(self.cells.x / REDUCTION, self.cells.y / REDUCTION)

    def view(self, to_film: np.ndarray, side: int, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
        """The square that `placement` describes."""
        level = int(np.clip(np.log2(np.hypot(*to_film[0, :2])) + 0.3, 0, len(self.pyramid) - 1))
        return warped(self.pyramid[level], to_film / 2**level, side, border)


def placement(x: float, y: float, step: float, side: int, angle: float, flip: bool = False) -> np.ndarray:
    """The affine map from a square's positions to a picture's: centred on (x, y), `step` pixels to each of its own."""
    cos, sin = step * np.cos(angle), step * np.sin(angle)
    turn = np.array([[cos, -sin], [sin, cos]]) * (1, -1 if flip else 1)
    return np.column_stack([turn, (x, y) - turn.sum(axis=1) * side / 2])


def warped(pixels: np.ndarray, to_pixels: np.ndarray, side: int, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    by_index = to_pixels.copy()  # OpenCV counts from the centre of the first pixel, we from its corner
    by_index[:, 2] += to_pixels[:, :2].sum(axis=1) / 2 - 0.5
    return cv2.warpAffine(
        pixels, by_index, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border
    )


def film_of(field: Field) -> Film:
    """Scaled by its own cells' size, which differs from its source's by up to a quarter."""
    pixels, labels = field.pixels(), field.labels
    codes = np.array([_LABELS[key] for key in labels.label], np.uint8)
    cells = Cells.at(labels.x, labels.y, field.diameter / 2, codes)
    rough = outlined(_scaled(field.source, field.path.name, pixels, cells, field.diameter))
    radii = np.median(rough.cells.radii[codes == Label.RED_CELL].astype(float), axis=1)
    size = np.clip(2 * np.median(radii) / FILM_CELL_PX, 0.75, 1.3) if len(radii) > 4 else 1
    return _scaled(field.source, field.path.name, pixels, cells, field.diameter * size)


def _scaled(source: str, name: str, pixels: np.ndarray, cells: Cells, diameter: float) -> Film:
    scale, unit = FILM_CELL_PX / diameter, REDUCTION * GRID
    height, width = (round(side * scale) for side in pixels.shape[:2])
    pixels = cv2.copyMakeBorder(resized(pixels, width, height), 0, -height % unit, 0, -width % unit, cv2.BORDER_REFLECT)
    return Film(source, name, pixels, cells.transformed(scale))


def outlined(film: Film) -> Film:
    """With model-labelled outlines: stained pixels go to the nearest cell. The data has only boxes and points."""
    if not len(film.cells):
        return film
    absorbed = cv2.resize(
        film.light.evened().mean(axis=2, dtype=np.float32), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC
    )
    stained = ndimage.binary_fill_holes(absorbed > 0.42 * CELL_LEVEL)
    rows, columns = np.nonzero(stained)
    x, y, reach = film.cells.x / 2, film.cells.y / 2, 0.9 * FILM_CELL_PX / 2
    _, nearest = spatial.KDTree(np.column_stack([x, y])).query(
        np.column_stack([columns, rows]) + 0.5, distance_upper_bound=reach
    )
    mask = np.zeros(stained.shape, np.int32)
    mask[rows, columns] = nearest + 1
    radii = 2 * radii_in_mask(mask, np.arange(len(x)) + 1, x, y, np.full(len(x), reach))
    return replace(film, cells=replace(film.cells, radii=radii.astype(np.float16)))


def simulated_films(count: int, rng: np.random.Generator) -> list[Film]:
    films = []
    for number in range(count):
        smear = simulate(
            768,
            768,
            diameter=FILM_CELL_PX,
            seed=int(rng.integers(2**31)),
            density=rng.uniform(0.08, 0.62),
            parasitaemia=0.2,
            stain=Stain.random(rng),
            lookalikes=rng.uniform(1, 4),
            odd_shapes=rng.uniform(0, 0.6),
            overlaps=rng.uniform(0, 0.3),
        )
        films.append(Film(SIMULATED, str(number), smear.image, smear.cells))
    return films


class Shelf:
    """Draws films by each source's share, however many fields a source has."""

    def __init__(self, films: Sequence[Film], shares: dict[str, float]) -> None:
        self.films = [film for film in films if is_red(film.cells.label).any()]
        sources = [film.source for film in self.films]
        self._weights = np.cumsum([shares[source] / sources.count(source) for source in sources])

    def draw(self, rng: np.random.Generator, rare: float = 0) -> tuple[Film, int]:
        """A film and the row of one of its cells: with probability `rare`, one that is no plain red cell."""
        film = self.films[np.searchsorted(self._weights, rng.random() * self._weights[-1])]
        odd = np.flatnonzero(film.cells.label != Label.RED_CELL)
        return film, int(rng.choice(odd) if len(odd) and rng.random() < rare else rng.integers(len(film.cells)))
