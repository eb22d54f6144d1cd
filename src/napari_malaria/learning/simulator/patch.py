"""One small stained thing, and the sketch on which it is drawn."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from napari_malaria.geometry import Box
from napari_malaria.learning.simulator.stain import GIEMSA, Stain

SKETCH_PX = 80  # to a cell diameter: 0.09 µm a pixel, finer than a light microscope resolves
Window = tuple[slice, slice]


def overlap(side: int, x: float, y: float, shape: tuple[int, ...]) -> tuple[Window, Window]:
    """Where a square centred on (x, y) meets a picture: as slices of the picture, and of the square."""
    x0, y0 = round(x - side / 2), round(y - side / 2)
    box = Box(x0, y0, x0 + side, y0 + side).clipped(Box(0, 0, shape[1], shape[0]))
    return box.slices, (box.moved(-x0, -y0) if box.area else Box(0, 0, box.width, box.height)).slices


def mottle(shape: tuple[int, ...], grain: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of about unit spread, whose blotches are `grain` pixels across."""
    coarse = rng.standard_normal((int(shape[0] / grain) + 2, int(shape[1] / grain) + 2), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


@dataclass(frozen=True, eq=False)
class Patch:
    """A square of stained matter. What belongs inside a red cell is drawn around that cell's centre."""

    amounts: np.ndarray  # (side, side, 3): cytoplasm, chromatin and pigment
    clearing: np.ndarray  # (side, side): the share of the haemoglobin beneath that it displaces

    def density(self, stain: Stain = GIEMSA) -> np.ndarray:
        """Its optical density in red, green and blue."""
        return cv2.transform(self.amounts, stain.dyes.T)

    def paste(
        self,
        image: np.ndarray,
        x: float,
        y: float,
        stain: Stain = GIEMSA,
        strength: float = 1,
        glass: ArrayLike | None = None,
    ) -> None:
        """Stains an RGB uint8 picture in place. Given the colour of its bare `glass`, vacuoles pale the cell too."""
        there, here = overlap(len(self.clearing), x, y, image.shape)
        light = image[there].astype(np.float32) + 1
        if glass is not None:
            light *= (np.add(glass, 1.0) / light) ** self.clearing[here][..., None]
        image[there] = (light * np.exp(-strength * self.density(stain)[here]) - 0.5).clip(0, 255)


class Sketch:
    """Draws in cell diameters, with the origin in the middle, out to `reach` on every side."""

    def __init__(self, reach: float, rng: np.random.Generator) -> None:
        self.rng = rng
        self.side = 2 * round(reach * SKETCH_PX)
        self.cytoplasm, self.chromatin, self.pigment, self.clearing = np.zeros((4, self.side, self.side), np.float32)

    def point(self, nearest: float, farthest: float) -> np.ndarray:
        """A random place at such a distance from the middle."""
        return heading(self.rng.uniform(0, 2 * np.pi)) * np.sqrt(self.rng.uniform(nearest**2, farthest**2))

    def scatter(self, count: int | np.integer, radius: float, centre: ArrayLike = 0) -> np.ndarray:
        """Random places in a disc."""
        angles, distances = self.rng.uniform(0, 2 * np.pi, count), radius * np.sqrt(self.rng.random(count))
        return heading(angles) * distances[:, None] + np.asarray(centre)

    def blob(self, centre: ArrayLike, radius: float, wobble: float = 0.08, soft: float = 0.008) -> np.ndarray:
        """The cover, 0 to 1, of a rounded shape. A `wobble` of 0.3 makes it amoeboid."""
        angles, orders = np.linspace(0, 2 * np.pi, 40, endpoint=False), np.arange(2, 7)[:, None]
        waves = self.rng.normal(0, 1.6, (5, 1)) / orders * np.cos(orders * angles + self.rng.uniform(0, 7, (5, 1)))
        radii = radius * np.exp(wobble * waves.sum(axis=0).clip(-2, 1.3))
        return self.polygon(heading(angles) * radii[:, None] + np.asarray(centre), soft)

    def polygon(self, vertices: np.ndarray, soft: float = 0.008) -> np.ndarray:
        cover = np.zeros((self.side, self.side), np.uint8)
        cv2.fillPoly(cover, [self._sixteenths(vertices)], (255,), cv2.LINE_AA, 4)
        return self._softened(cover, soft)

    def dots(self, centres: np.ndarray, radius: float, soft: float = 0.007) -> np.ndarray:
        """The cover of grains that differ a little in size and depth."""
        cover = np.zeros((self.side, self.side), np.uint8)
        sizes, depths = self.rng.uniform(0.7, 1.2, (2, len(centres)))
        for centre, size, depth in zip(self._sixteenths(centres).tolist(), sizes, depths, strict=True):
            # Anti-aliasing widens a circle by half a pixel.
            sixteenths = max(round(16 * (radius * size * SKETCH_PX - 0.5)), 0)
            cv2.circle(cover, centre, sixteenths, (int(210 * depth),), -1, cv2.LINE_AA, 4)
        return self._softened(cover, soft)

    def texture(self, grain: float, depth: float) -> np.ndarray:
        """A mottled factor around 1."""
        return np.exp(depth * mottle((self.side, self.side), grain * SKETCH_PX, self.rng))

    def patch(self, diameter: float) -> Patch:
        """The drawing, for cells of `diameter` pixels."""
        side = max(round(self.side * diameter / SKETCH_PX), 1)
        layers = cv2.merge([self.cytoplasm, self.chromatin, self.pigment, self.clearing])
        layers = cv2.resize(
            layers, (side, side), interpolation=cv2.INTER_AREA if side < self.side else cv2.INTER_LINEAR
        )
        return Patch(np.ascontiguousarray(layers[..., :3]), layers[..., 3].clip(0, 1))

    def _sixteenths(self, points: np.ndarray) -> np.ndarray:
        return np.rint(16 * (points * SKETCH_PX + self.side / 2 - 0.5)).astype(np.int32).reshape(-1, 2)

    @staticmethod
    def _softened(cover: np.ndarray, soft: float) -> np.ndarray:
        return cv2.GaussianBlur(cover.astype(np.float32) / 255, (0, 0), soft * SKETCH_PX)


def heading(angle: ArrayLike) -> np.ndarray:
    """The unit (x, y) vector of each angle."""
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)
