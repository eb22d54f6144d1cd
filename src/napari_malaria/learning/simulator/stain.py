"""What each substance absorbs. Light falls off as exp(-density), by the Beer-Lambert law."""

from dataclasses import dataclass

import numpy as np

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


@dataclass(frozen=True)
class Stain:
    """The light through bare glass (0 to 255), and the red, green and blue density of one unit of each substance."""

    light: RGB = (238, 234, 234)
    haemoglobin: RGB = (0.19, 0.45, 0.31)
    cytoplasm: RGB = (0.68, 0.68, 0.19)
    chromatin: RGB = (0.44, 1.40, 0.50)
    pigment: RGB = (0.70, 0.85, 1.25)

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Stain":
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
