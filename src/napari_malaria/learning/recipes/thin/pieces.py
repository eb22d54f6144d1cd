"""One cell and its surroundings in optical density, and the ways to change it that keep what it is."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.cells import RAYS
from napari_malaria.cells.table import directions
from napari_malaria.learning.recipes.thin.appearance import densities, log_uniform, recast
from napari_malaria.learning.recipes.thin.scaled_fields import FIELD_CELL_PX, ScaledField, placement
from napari_malaria.learning.simulator.patch import mottle
from napari_malaria.methods.thin.crops import DETAIL_CELL_PX, DETAIL_SIDE

MIDDLE = DETAIL_SIDE / 2
NO_OUTLINE = np.full(RAYS, np.nan)
_BROWN = np.array([0.3, 0.5, 1])  # the density of malaria pigment
_SHAPE = DETAIL_SIDE, DETAIL_SIDE
_ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS
_DOWN, _ACROSS = np.indices(_SHAPE, np.float32) + 0.5 - MIDDLE
_BEARING, _DISTANCE = np.arctan2(_DOWN, _ACROSS), np.hypot(_ACROSS, _DOWN) / DETAIL_CELL_PX


def jittered(x: float, y: float, cell_px: float, rng: np.random.Generator) -> np.ndarray:
    """A `placement` of a detailed crop: turned, and as far off in place, size and shape as the analysis may be."""
    x, y = rng.normal((x, y), 0.04 * cell_px)
    step = cell_px / DETAIL_CELL_PX * log_uniform(rng, 0.82, 1.22)
    to_source = placement(x, y, step, DETAIL_SIDE, rng.uniform(0, 7), rng.random() < 0.5)
    to_source[:, :2] = to_source[:, :2] @ (np.eye(2) + rng.normal(0, 0.05, (2, 2)))
    to_source[:, 2] = (x, y) - to_source[:, :2].sum(axis=1) * MIDDLE
    return to_source


class Piece(NamedTuple):
    density: np.ndarray  # a detailed crop
    haemoglobin: np.ndarray  # the density of a typical red cell
    radii: np.ndarray  # in cell diameters; NaN where unknown

    @classmethod
    def of(cls, field: ScaledField, row: int, rng: np.random.Generator, swelling: float = 1) -> Piece:
        cells = field.cells
        centre = cells.x[row], cells.y[row]
        to_field = jittered(*centre, FIELD_CELL_PX / swelling, rng)
        outline = cells.radii[row, :, None] * directions() + centre - to_field[:, 2]
        across, down = (outline @ np.linalg.inv(to_field[:, :2]).T - MIDDLE).T / DETAIL_CELL_PX
        bearings = np.arctan2(down, across)
        order = bearings.argsort()
        turns = np.concatenate([bearings[order], bearings[order] + 2 * np.pi, [4 * np.pi]])
        radii = np.interp(_ANGLES, turns, np.hypot(across, down)[order].take(np.arange(len(turns)), mode="wrap"))
        pixels = field.view(to_field, DETAIL_SIDE, cv2.BORDER_REPLICATE)
        return cls(*densities(pixels, field.references[row]), radii)

    def cover(self, margin: float = 0.03) -> np.ndarray:
        """1 on the cell, and 0 from a little beyond its outline."""
        outline = (np.maximum(self.radii, 0.2) + margin)[:, None] * directions() * DETAIL_CELL_PX + MIDDLE - 0.5
        inside = cv2.fillPoly(np.zeros(_SHAPE, np.float32), [np.rint(outline).astype(np.int32)], (1,))
        return cv2.cvtColor(cv2.blur(inside, (3, 3)), cv2.COLOR_GRAY2RGB)

    def recast(self, rng: np.random.Generator, cast: np.ndarray | None = None) -> Piece:
        return Piece(*recast(self.density, self.haemoglobin, rng, cast), self.radii)

    def faded(self, rng: np.random.Generator) -> Piece:
        """With most of the cell's haemoglobin gone, as around a grown parasite."""
        along = self.density @ (self.haemoglobin / (self.haemoglobin @ self.haemoglobin)).astype(np.float32)
        own = along[..., None] * self.haemoglobin.astype(np.float32)
        # The more a place's colour departs from haemoglobin's, the less of it there is.
        departure = np.sqrt(
            np.square(self.density - own) @ np.ones(3, np.float32) / (self.haemoglobin @ self.haemoglobin)
        )
        amount = (along - 1.5 * departure).clip(0, 1.15)[..., None]
        pale = (self.density - rng.uniform(0.2, 0.9) * amount * self.haemoglobin) * rng.uniform(0.6, 1)
        return self._replace(density=self.density + self.cover() * (pale.astype(np.float32) - self.density))

    def acid_stained(self, rng: np.random.Generator) -> Piece:
        """As with no blue dye: whatever fills the cell takes the colour of its neighbours, and shows only its grain."""
        cover, green = self.cover(), self.density[..., 1:2]
        typical = (green * cover).sum() / cover.sum() + 0.02
        level = rng.uniform(0.45, 1)
        grain = (green.clip(0) / typical) ** rng.uniform(0.8, 1.6) * (green / self.haemoglobin[1] * 2).clip(0, 1)
        pigment = (self.density[..., 2:] - 0.7 * self.density[..., :1]).clip(0) / typical
        pigment = (pigment - cv2.blur(pigment, (9, 9))[..., None]).clip(0) * rng.uniform(0, 1.5) * _BROWN
        own = level * (grain * self.haemoglobin * np.exp(rng.normal(0, 0.15, 3)) + pigment * self.haemoglobin.mean())
        kept = rng.uniform(0, 0.25)
        return self._replace(density=self.density + (cover * (1 - kept) * (own - self.density)).astype(np.float32))

    def among(self, other: Piece, rng: np.random.Generator) -> Piece:
        """This cell in the place of `other`'s, and in its colour."""
        cover = self.cover()
        around = other.density * (1 - other.cover(0.07)) * (1 - cover * rng.uniform(0.4, 1))
        return Piece(around + cover * self.recast(rng, other.haemoglobin).density, other.haemoglobin, self.radii)

    def overlaid(self, other: Piece, rng: np.random.Generator) -> Piece:
        """With `other`'s cell lying partly over this one, once or several times."""
        cell = other.cover() * other.recast(rng, self.haemoglobin * rng.uniform(0.7, 1.2)).density
        density = self.density
        for _ in range(rng.integers(1, 4)):
            shift = directions()[rng.integers(RAYS)] * rng.uniform(0.55, 1) * DETAIL_CELL_PX
            moved = cv2.warpAffine(cell, np.column_stack([np.eye(2), shift.round()]), _SHAPE, flags=cv2.INTER_NEAREST)
            density = np.maximum(density, moved) + rng.uniform(0.2, 0.9) * np.minimum(density, moved).clip(0)
        return self._replace(density=density)

    def crenated(self, rng: np.random.Generator) -> Piece:
        """Shrunken, with a spiky rim and a knobbly face, as cells become in stored blood or a slowly dried film."""
        orders = rng.integers(7, 20) + np.array([0, 1, -3])[:, None, None]
        phases = rng.uniform(0, 7, (3, 1, 1))
        spikes = np.cos(orders.astype(np.float32) * _BEARING + phases.astype(np.float32)).sum(axis=0)
        shrunk = rng.uniform(1, 1.2)
        pull = shrunk * (1 - rng.uniform(0.015, 0.05) * spikes * np.clip(4 * _DISTANCE - 0.7, 0, 1))
        places = (offset * pull + (MIDDLE - 0.5) for offset in (_ACROSS, _DOWN))
        density = cv2.remap(self.density, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        knobs = mottle(_SHAPE, rng.uniform(2.5, 6), rng) * rng.uniform(0.02, 0.1) + shrunk ** rng.uniform(0, 2)
        if rng.random() < 0.6:  # spikes seen end on, which keep their distance from each other
            field = mottle(_SHAPE, rng.uniform(2.2, 4), rng)
            tips = (field == cv2.dilate(field, np.ones((7, 7)))).astype(np.float32)
            width = rng.uniform(1.1, 2.2)
            knobs += cv2.GaussianBlur(tips, (0, 0), width) * (2 * np.pi * width**2 * rng.uniform(0.15, 0.8))
        return Piece(density * knobs[..., None], self.haemoglobin, self.radii / shrunk)

    def wetted(self, rng: np.random.Generator) -> Piece:
        """With bubbles, as water in the fixative leaves them: pale, with a rim that bends light but takes no stain."""
        density, size = self.density, log_uniform(rng, 0.04, 0.2)
        colour = self.haemoglobin + rng.uniform(0, 1) * (self.haemoglobin.mean() - self.haemoglobin)
        colour *= np.exp(rng.normal(0, 0.2, 3))  # a lens gives it a coloured fringe
        for _ in range(rng.choice([1, 1, 2, 3, 6])):
            x, y = rng.normal(0, 0.15, 2)
            across, down = _ACROSS / DETAIL_CELL_PX - x, _DOWN / DETAIL_CELL_PX - y
            radius, width = size * rng.uniform(0.7, 1.3), rng.uniform(0.02, 0.045)
            beyond = (np.hypot(across * rng.uniform(0.8, 1.25), down) - radius) / width
            lopsided = (1 + rng.normal(0, 0.4) * across / radius).clip(0, 2)
            pallor = rng.uniform(0.3, 1.4) * (0.5 - beyond / 2).clip(0, 1)
            rim = rng.uniform(0.15, 0.9) * lopsided * np.exp(-np.square(beyond))
            density = density - pallor[..., None] * np.minimum(density, self.haemoglobin) + rim[..., None] * colour
        return self._replace(density=density.astype(np.float32))

    def veiled(self, rng: np.random.Generator) -> Piece:
        """Under stained plasma: a pink, blue or grey film, smooth or grainy."""
        veil = (mottle(_SHAPE, rng.uniform(12, 40), rng) + rng.uniform(-0.5, 1)).clip(0)
        veil *= 1 + rng.uniform(0, 0.6) * mottle(_SHAPE, rng.uniform(1.2, 4), rng)
        colour = np.array([[rng.uniform(0.3, 1.2)], [1], [rng.uniform(0.2, 0.9)]])
        depth = rng.uniform(0.05, 0.3) * self.haemoglobin.mean()
        return self._replace(density=self.density + cv2.transform(veil, depth * colour))
