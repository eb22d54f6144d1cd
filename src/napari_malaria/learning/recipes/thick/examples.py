"""Endless examples from a few thick films: turned, restained, refocused, and grafted onto other backgrounds.

All of it is done in optical density, where what lies on top of something else simply adds.
"""

import cv2
import numpy as np

from napari_malaria.learning.recipes.thick.fields import (
    CROPS_WHITE_CELL_PX,
    NUCLEUS_SIDE,
    SIMULATED,
    ThickField,
    shares,
)
from napari_malaria.learning.simulator.patch import heading
from napari_malaria.methods.thick.finding import CLEAR, CROP_SIDE, STRIDE, WHITE_CELL_PX, Spots

PATCH = 128
_DENSITY = -np.log(np.maximum(np.arange(256, dtype=np.float32), 1) / CLEAR)
_NOISE = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((512, 512, 3), np.float32), None, 0.8)
_NOISE = 2 * _NOISE.mean(axis=2, keepdims=True) + cv2.GaussianBlur(_NOISE, None, 1.5)


def turn(rng: np.random.Generator, x: float, y: float, side: int, zoom: float) -> np.ndarray:
    """The matrix that brings (x, y) to the middle of a square, at any angle and mirrored or not."""
    angle, mirror = rng.random() * 2 * np.pi, 1 if rng.random() < 0.5 else -1
    cos, sin, middle = zoom * np.cos(angle), zoom * np.sin(angle), (side - 1) / 2
    return np.array(
        [
            [cos * mirror, -sin, middle - cos * mirror * x + sin * y],
            [sin * mirror, cos, middle - sin * mirror * x - cos * y],
        ]
    )


def moved(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return rows[:, :2] @ matrix[:, :2].T + matrix[:, 2]


def stain_change(rng: np.random.Generator) -> np.ndarray:
    """A matrix on optical density: another strength of stain, another hue, and more or less colour."""
    grey = np.full((3, 3), 1 / 3)
    hue = cv2.Rodrigues(np.full(3, rng.normal(0, 0.3) / np.sqrt(3)))[0]
    colour = hue @ (np.eye(3) - grey) * np.exp(rng.normal(-0.1, 0.35))
    return np.exp(rng.normal(0, 0.28) + rng.normal(0, 0.12, (3, 1))) * (grey + colour)


def heat(places: np.ndarray, spread: float | np.ndarray, side: int) -> np.ndarray:
    """A map with a bell, 1 high, at each place."""
    centres = (np.arange(side // STRIDE, dtype=np.float32) + 0.5) * STRIDE - 0.5
    across, down = (np.exp(-0.5 * ((centres - places[:, [axis]]) / spread) ** 2) for axis in (0, 1))
    return (down[:, :, None] * across[:, None]).max(axis=0, initial=0)


class ThickExamples:
    def __init__(
        self, fields: list[ThickField], parasites: np.ndarray, lookalikes: np.ndarray, nuclei: np.ndarray
    ) -> None:
        """All but `fields` are grafts. They go onto every camera's fields, so no camera means negative."""
        self.fields, self.grafts, self.nuclei = fields, (lookalikes, parasites), nuclei
        self._shares = shares(fields)
        self._cumulative = np.cumsum(self._shares)
        # Rows of field, x and y, with the running sum of their weights: first the mimics, then the parasites.
        self._spots = [self._pooled([field.parasites for field in fields])] * 2

    def _pooled(
        self, spots: list[np.ndarray], weights: list[np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = np.concatenate([np.column_stack([np.full(len(some), at), some[:, :2]]) for at, some in enumerate(spots)])
        weight = self._shares[rows[:, 0].astype(int)] * (np.concatenate(weights) if weights else 1)
        return rows, np.cumsum(weight) / weight.sum()

    def learn_from(self, candidates: list[Spots]) -> None:
        """From now on, what the finder raised on each field is what examples are centred on."""
        mimics, weights, parasites = [], [], []
        for field, spots in zip(self.fields, candidates, strict=True):
            x, y, width = field.parasites.T
            places, distances = np.column_stack([spots.x, spots.y]) - 0.5, spots.distances(x, y)
            clear = (distances > np.maximum(0.4 * WHITE_CELL_PX, width / 2)).all(axis=1)
            # Among many parasites, what looks most like one is as often one that the labellers passed over.
            clear &= (spots.logit < -0.8) | (len(x) < 4) | (field.source == SIMULATED)
            mimics.append(places[clear])
            weights.append(np.exp(0.5 * np.minimum(spots.logit[clear], -1.5)))
            on = (distances < np.maximum(WHITE_CELL_PX / 6, width / 3)).any(axis=1)
            parasites.append(np.concatenate([places[on], field.parasites[:, :2]]))
        self._spots = [self._pooled(mimics, weights), self._pooled(parasites)]

    def _spot(self, rng: np.random.Generator, parasite: bool) -> tuple[ThickField, float, float]:
        rows, cumulative = self._spots[parasite]
        at, x, y = rows[np.searchsorted(cumulative, rng.random())]
        return self.fields[int(at)], x, y

    def _anywhere(self, rng: np.random.Generator) -> tuple[ThickField, float, float]:
        field = self.fields[np.searchsorted(self._cumulative, rng.random())]
        return field, rng.random() * field.even.shape[1], rng.random() * len(field.even)

    def _background(self, rng: np.random.Generator) -> np.ndarray:
        """A crop of some field with nothing much at its centre."""
        while True:
            field, x, y = self._anywhere(rng)
            plain = field.pixels[int(y), int(x)].max() > 60 and field.even[int(y), int(x), 1] > 0.85 * CLEAR
            if plain and not (np.hypot(*(field.parasites[:, :2] - (x, y)).T) < WHITE_CELL_PX / 2).any():
                return _density(field, turn(rng, x, y, CROP_SIDE, _zoom(rng)), CROP_SIDE)

    def _graft(self, rng: np.random.Generator, parasite: bool) -> np.ndarray:
        zoom = 1.15 * _zoom(rng) * WHITE_CELL_PX / CROPS_WHITE_CELL_PX
        x, y = rng.normal(19.5, 1.5, 2)
        square = self.grafts[parasite][rng.integers(len(self.grafts[parasite]))]
        return cv2.warpAffine(square, turn(rng, x, y, CROP_SIDE, zoom), (CROP_SIDE, CROP_SIDE))

    def _crowd(self, rng: np.random.Generator) -> np.ndarray:
        """Places for grafted white cells: mostly none, and at times two or three that touch."""
        count = rng.choice(4, p=(0.8, 0.1, 0.07, 0.03)) if len(self.nuclei) else 0
        angles = rng.uniform(0, 7) + np.arange(count) * 2 * np.pi / max(count, 1)
        return rng.uniform(0.25, 0.75, 2) * PATCH + heading(angles) * rng.uniform(0.45, 0.6) * WHITE_CELL_PX

    def _nucleus(self, rng: np.random.Generator, place: np.ndarray, side: int) -> np.ndarray:
        matrix = turn(rng, NUCLEUS_SIDE / 2, NUCLEUS_SIDE / 2, side, 0.9 * _zoom(rng))
        matrix[:, 2] += place - side / 2
        return rng.uniform(0.7, 1.8) * cv2.warpAffine(self.nuclei[rng.integers(len(self.nuclei))], matrix, (side, side))

    def crop(self, rng: np.random.Generator, parasite: bool) -> np.ndarray:
        """For the ranker: a parasite, or something that the finder took for one."""
        if rng.random() < (0.25 if parasite else 0.1):
            return _photographed(rng, self._graft(rng, parasite) + self._background(rng))
        if not parasite and len(self.nuclei) and rng.random() < 0.03:  # a lobe is no parasite
            return _photographed(
                rng, self._nucleus(rng, rng.normal(CROP_SIDE / 2, 7, 2), CROP_SIDE) + self._background(rng)
            )
        field, x, y = self._spot(rng, parasite)
        density = _density(
            field, turn(rng, x + rng.normal(0, 1.3), y + rng.normal(0, 1.3), CROP_SIDE, _zoom(rng)), CROP_SIDE
        )
        if rng.random() < 0.4:
            density += rng.uniform(0.3, 1) * self._background(rng)
        return _photographed(rng, density)

    def patch(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For the finder: pixels, and maps of white cells and of parasites. A map that nobody labelled is -1."""
        choice = rng.random()
        field, x, y = self._spot(rng, True) if choice < 0.4 else self._anywhere(rng)
        if choice > 0.8 and field.white_cells is not None and len(field.white_cells):
            x, y, _ = field.white_cells[rng.integers(len(field.white_cells))]
        matrix = turn(rng, x + rng.uniform(-45, 45), y + rng.uniform(-45, 45), PATCH, _zoom(rng))
        density, parasites = _density(field, matrix, PATCH), moved(field.parasites, matrix)
        spread = np.maximum(field.parasites[:, 2:] / 7, 4.5)
        if rng.random() < 0.3:
            (left, top), parasite = rng.integers(PATCH - CROP_SIDE, size=2), rng.random() < 0.7
            density[top : top + CROP_SIDE, left : left + CROP_SIDE] += self._graft(rng, parasite)
            if parasite:
                parasites = np.vstack([parasites, np.add((left, top), (CROP_SIDE - 1) / 2)])
                spread = np.vstack([spread, 4.5])
        maps = np.full((2, PATCH // STRIDE, PATCH // STRIDE), -1, np.float32)
        maps[1] = heat(parasites, spread, PATCH)
        if field.white_cells is not None:
            white = moved(field.white_cells, matrix)
            for place in self._crowd(rng):
                if (np.hypot(*(np.vstack([white, parasites]) - place).T) > 0.8 * WHITE_CELL_PX).all():
                    density += self._nucleus(rng, place, PATCH)
                    white = np.vstack([white, place])
            maps[0] = heat(white, WHITE_CELL_PX / 5, PATCH)
        return cv2.cvtColor(_photographed(rng, density), cv2.COLOR_RGB2RGBA), maps


def _zoom(rng: np.random.Generator) -> float:
    return float(np.exp(rng.normal(0, 0.16)))


def _density(field: ThickField, matrix: np.ndarray, side: int) -> np.ndarray:
    return cv2.LUT(cv2.warpAffine(field.even, matrix, (side, side), borderValue=(CLEAR,) * 3), _DENSITY)


def _photographed(rng: np.random.Generator, density: np.ndarray) -> np.ndarray:
    """As another laboratory's stain, lens and camera would give it, and evened."""
    density, lens = cv2.transform(density, stain_change(rng)), rng.random()
    if lens < 0.13:  # a soft lens with glare, which leaves the least mark of a small thing
        density = cv2.GaussianBlur(density, (9, 9), rng.uniform(0.7, 1.7)) * np.float32(rng.uniform(0.35, 0.75))
    elif lens < 0.35:
        density = cv2.GaussianBlur(density, (7, 7), rng.uniform(0.5, 1.4))
    elif lens < 0.6:  # phones sharpen
        amount = rng.uniform(0.3, 1.2)
        density = cv2.addWeighted(density, 1 + amount, cv2.GaussianBlur(density, (7, 7), 1.6), -amount, 0)
    side = len(density)
    top, left = rng.integers(len(_NOISE) - side, size=2)
    exponent = cv2.addWeighted(density, -1, _NOISE[top : top + side, left : left + side], 0.035 * rng.random() ** 2, 0)
    return cv2.convertScaleAbs(cv2.exp(exponent), alpha=CLEAR)
