"""Pictures that are no thin blood film, for the inspector to learn from."""

from functools import cache

import cv2
import numpy as np
import skimage.data

from napari_malaria.learning.recipes.thin.appearance import log_uniform
from napari_malaria.learning.recipes.thin.scaled_fields import placement, warped
from napari_malaria.methods.thin.inspector import SQUARE

# Those that come inside scikit-image, so that nothing is downloaded.
PHOTOGRAPHS = ["astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel", "hubble_deep_field"]
PHOTOGRAPHS += ["immunohistochemistry", "immunohistochemistry", "page", "rocket", "text"]


@cache
def _photograph(name: str, halvings: int) -> np.ndarray:
    if halvings:
        return cv2.pyrDown(_photograph(name, halvings - 1))
    pixels = getattr(skimage.data, name)()
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def _clouds(rng: np.random.Generator, low: float, high: float, channels: int = 1) -> np.ndarray:
    side = max(round(SQUARE / log_uniform(rng, low, high)), 2)
    coarse = rng.standard_normal((side, side, channels), np.float32)
    return cv2.resize(coarse, (SQUARE, SQUARE), interpolation=cv2.INTER_CUBIC).reshape(SQUARE, SQUARE, -1)


def _as_pixels(values: np.ndarray) -> np.ndarray:
    return np.broadcast_to(values, (SQUARE, SQUARE, 3)).clip(0, 255).astype(np.uint8, order="C")


def glass(rng: np.random.Generator) -> np.ndarray:
    level = rng.uniform(120, 260) if rng.random() < 0.75 else rng.uniform(0, 25) * rng.integers(2)
    lamp = level * np.exp(rng.normal(0, 0.08, 3)) * (1 + rng.uniform(0, 0.03) * _clouds(rng, 25, 64))
    pixels = _as_pixels(lamp + rng.uniform(0, 2.5) * _clouds(rng, 1, 3, 3))
    if rng.random() < 0.3:  # the edge of the lit field
        radius, angle = log_uniform(rng, 40, 400), rng.uniform(0, 7)
        centre = SQUARE / 2 + (radius + rng.uniform(-30, 30)) * np.array([np.cos(angle), np.sin(angle)])
        lit = cv2.circle(np.zeros((SQUARE, SQUARE), np.float32), centre.astype(int).tolist(), int(radius), 1, -1)
        pixels = _as_pixels(pixels * cv2.GaussianBlur(lit, (0, 0), log_uniform(rng, 0.5, 4))[..., None])
    for _ in range(rng.poisson(0.5)):  # dust
        cv2.circle(pixels, rng.integers(SQUARE, size=2).tolist(), int(rng.integers(2)), [rng.uniform(0, level)] * 3, -1)
    return pixels


def foreign(rng: np.random.Generator) -> np.ndarray:
    while True:
        painters = _photographed, _photographed, _photographed, _noise, _drawing, _tissue, _grid
        pixels = painters[rng.integers(len(painters))](rng)
        if pixels[..., 1].std() > 6:
            return pixels


def _photographed(rng: np.random.Generator) -> np.ndarray:
    photograph = _photograph(str(rng.choice(PHOTOGRAPHS)), int(rng.integers(5)))
    x, y = rng.random(2) * photograph.shape[1::-1]
    to_photograph = placement(x, y, log_uniform(rng, 0.7, 1.4), SQUARE, rng.uniform(0, 7))
    pixels = warped(photograph, to_photograph, SQUARE, cv2.BORDER_REFLECT)[..., rng.permutation(3)]
    return _as_pixels(pixels * rng.uniform(0.7, 1.3, 3))


def _noise(rng: np.random.Generator) -> np.ndarray:
    channels = int(rng.choice([1, 3, 3]))
    return _as_pixels(
        rng.uniform(80, 200, 3) + log_uniform(rng, 6, 80) * _clouds(rng, 1, 2 if channels == 1 else 8, channels)
    )


def _drawing(rng: np.random.Generator) -> np.ndarray:
    pixels = _as_pixels(rng.uniform(150, 255, 3))
    for _ in range(rng.integers(2, 14)):
        start, end = rng.integers(-10, SQUARE + 10, (2, 2)).tolist()
        colour, shape = rng.uniform(0, 255, 3).tolist(), rng.integers(3)
        if shape == 0:
            cv2.rectangle(pixels, start, end, colour, int(rng.choice([-1, 1])))
        elif shape == 1:
            cv2.line(pixels, start, end, colour, int(rng.integers(1, 5)), cv2.LINE_AA)
        else:
            cv2.putText(pixels, f"{rng.integers(1 << 30):x}", start, 0, rng.uniform(0.3, 1), colour, 1, cv2.LINE_AA)
    return pixels


def _grid(rng: np.random.Generator) -> np.ndarray:
    """A graticule, a test card or a weave, whose meshes may be just the size of cells."""
    pitch, angle = log_uniform(rng, 4, 40), rng.uniform(0, 2) * (rng.random() < 0.5)
    places = (np.arange(SQUARE) + 1j * np.arange(SQUARE)[:, None] + rng.uniform(0, 40)) * np.exp(1j * angle)
    apart = np.minimum(abs(places.real % pitch - pitch / 2), abs(places.imag % pitch - pitch / 2))
    lines = np.clip(rng.uniform(0.5, 1 + pitch / 8) - apart, 0, 1)[..., None]
    ground = rng.uniform(90, 230, 3) + rng.uniform(0, 20) * _clouds(rng, 20, 64, 3)
    return _as_pixels(ground + lines * rng.uniform(0.3, 1) * (rng.choice([0, 255, 255]) - ground))


def _tissue(rng: np.random.Generator) -> np.ndarray:
    """A section, or a thick film: dark nuclei on a fibrous or mottled ground."""
    ground = np.clip(rng.uniform(0.3, 1.5) + 0.5 * _clouds(rng, 1, 3) + 0.5 * _clouds(rng, 6, 30), 0, None)
    nuclei, size = np.zeros((SQUARE, SQUARE), np.float32), log_uniform(rng, 1, 6)
    for _ in range(rng.integers(2, 3 + int(120 / size))):
        axes = np.ceil(size * rng.uniform(0.4, 1.2, 2)).astype(int).tolist()
        cv2.ellipse(
            nuclei, rng.integers(SQUARE, size=2).tolist(), axes, rng.uniform(0, 180), 0, 360, rng.uniform(0.5, 1.2), -1
        )
    nuclei = cv2.GaussianBlur(nuclei, (0, 0), 0.6)[..., None] * (1 + 0.25 * _clouds(rng, 1, 2))
    eosin = np.array([rng.uniform(0.05, 0.5), 0.55, rng.uniform(0.15, 0.35)]) * rng.uniform(0.4, 1.2)
    return _as_pixels(245 * np.exp(-ground * eosin - nuclei * (0.8, 1.0, 0.4)))
