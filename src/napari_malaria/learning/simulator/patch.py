"""What each substance absorbs, by the Beer-Lambert law, and one small stained thing."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from napari_malaria.geometry import Box

RGB = tuple[float, float, float]

# The light through bare glass and a red cell's density, as different laboratories' films and cameras show them.
_LABORATORIES = np.array(
    [
        [(238, 234, 232), (0.17, 0.46, 0.35)],  # textbook pink
        [(252, 198, 182), (0.18, 0.60, 0.12)],  # magenta under a warm lamp
        [(172, 192, 170), (0.28, 0.52, 0.40)],  # grey under a green cast
        [(205, 218, 202), (0.22, 1.00, 0.52)],  # heavy eosin
        [(228, 228, 220), (0.85, 0.75, 0.40)],  # alkaline buffer: slate blue
        [(222, 178, 166), (0.13, 0.13, 0.11)],  # pale, through a phone
        [(232, 226, 240), (0.30, 0.48, 0.24)],  # lilac
    ]
)
SKETCH_PX = 80  # to a cell diameter: 0.09 µm a pixel, finer than a light microscope resolves
Window = tuple[slice, slice]


@dataclass(frozen=True)
class Stain:
    """The light through bare glass (0 to 255), and the red, green and blue density of one unit of each substance."""

    light: RGB = (238, 234, 234)
    haemoglobin: RGB = (0.19, 0.45, 0.31)
    cytoplasm: RGB = (0.68, 0.68, 0.19)
    chromatin: RGB = (0.44, 1.40, 0.50)
    pigment: RGB = (0.70, 0.85, 1.25)

    @classmethod
    def random(cls, rng: np.random.Generator) -> Stain:
        """A blend of the casts that real films show, with its own depth of staining."""
        light, haemoglobin = np.tensordot(rng.dirichlet(np.full(len(_LABORATORIES), 0.25)), _LABORATORIES, 1)
        depth = rng.uniform(0.75, 1.25)

        def varied(colour: RGB | np.ndarray, factor: float, spread: float) -> RGB:
            red, green, blue = np.multiply(colour, factor * rng.lognormal(0, spread, 3)).tolist()
            return red, green, blue

        return cls(
            varied(light, 0.97, 0.012),
            varied(haemoglobin, rng.uniform(0.85, 1.2), 0.05),
            varied(cls.cytoplasm, depth * rng.uniform(0.7, 1.2), 0.1),
            varied(cls.chromatin, depth, 0.1),
            varied(cls.pigment, 1, 0.05),
        )

    @property
    def dyes(self) -> np.ndarray:
        """The densities of cytoplasm, chromatin and pigment, one a row."""
        return np.array([self.cytoplasm, self.chromatin, self.pigment], np.float32)


GIEMSA = Stain()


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
class StainPatch:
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

    def patch(self, diameter: float) -> StainPatch:
        """The drawing, for cells of `diameter` pixels."""
        side = max(round(self.side * diameter / SKETCH_PX), 1)
        layers = cv2.merge([self.cytoplasm, self.chromatin, self.pigment, self.clearing])
        layers = cv2.resize(
            layers, (side, side), interpolation=cv2.INTER_AREA if side < self.side else cv2.INTER_LINEAR
        )
        return StainPatch(np.ascontiguousarray(layers[..., :3]), layers[..., 3].clip(0, 1))

    def _sixteenths(self, points: np.ndarray) -> np.ndarray:
        return np.rint(16 * (points * SKETCH_PX + self.side / 2 - 0.5)).astype(np.int32).reshape(-1, 2)

    @staticmethod
    def _softened(cover: np.ndarray, soft: float) -> np.ndarray:
        return cv2.GaussianBlur(cover.astype(np.float32) / 255, (0, 0), soft * SKETCH_PX)


def heading(angle: ArrayLike) -> np.ndarray:
    """The unit (x, y) vector of each angle."""
    angles: np.ndarray = np.asarray(angle)
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)
