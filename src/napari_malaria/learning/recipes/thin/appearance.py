"""Shows a piece of film as some other laboratory might have stained and photographed it."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from napari_malaria.learning.simulator.patch import GIEMSA

FLARE = 20  # grey levels added before any logarithm, so that noise in a black cell is not magnified
_LOG = np.log(np.arange(256, dtype=np.float32) + FLARE)
_GREY = np.full((3, 3), 1 / 3)
_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
_DYES = GIEMSA.dyes.T
_UNMIX = np.linalg.inv(_DYES)
_NOISE = np.random.default_rng(0).standard_normal((384, 384, 3), np.float32)


def log_uniform(rng: np.random.Generator, low: float, high: float, shape: int | tuple[int, ...] | None = None) -> Any:
    return low * (high / low) ** rng.random(shape)


def densities(pixels: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Optical density against the glass: of each pixel, and of a typical cell."""
    glass, cell = np.log(references.clip(0) + FLARE)
    density = cv2.transform(cv2.LUT(pixels, _LOG), np.column_stack([-np.eye(3), glass]))
    return density, np.maximum(glass - cell, 0.02)


def recast(
    density: np.ndarray, haemoglobin: np.ndarray, rng: np.random.Generator, cast: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Red cells in that `cast`, or in any from pale grey to blue-black. Other matter keeps its own colour."""
    if cast is None:
        cast = np.array([rng.uniform(0.15, 1.2), 1, rng.uniform(0.35, 1.1)])
        depth = haemoglobin.mean() * log_uniform(rng, 0.4, 2.5) if rng.random() < 0.6 else log_uniform(rng, 0.15, 1.6)
        cast *= np.clip(depth, 0.1, 1.6) / cast.mean()
    change = cast.mean() / haemoglobin.mean()
    strength = change ** rng.uniform(0.2, 0.7) * log_uniform(rng, 0.65, 1.2)
    rest = strength * tint(rng, 0.6)
    if rng.random() < 0.15:  # some stains show all in one colour, and a parasite only by its form
        rest += rng.uniform(0.6, 1) * (strength * rng.uniform(0.5, 1) * np.outer(cast / cast.sum(), np.ones(3)) - rest)
    amount = np.minimum(cv2.transform(density, (haemoglobin / (haemoglobin @ haemoglobin))[None]), 1.15)
    mixing = np.column_stack([rest, cast - rest @ haemoglobin])
    return cv2.transform(cv2.merge([density, amount]), mixing), cast


def tint(rng: np.random.Generator, reach: float = 1) -> np.ndarray:
    """A change of a dye's density: from the magenta of a phone camera to the blue-black of an alkaline stain."""
    if rng.random() < 0.25:  # an acid stain takes little of the blue dye, and shows the pigment all the more
        kept = rng.uniform((0, 0.4, 0.8), (0.6, 1, 1.3))
        return _DYES * kept @ _UNMIX
    red, blue = reach * rng.uniform(-0.6, 1.3), reach * rng.uniform(-0.3, 0.45)
    return np.array([[1 - min(abs(red), 1) * 0.6, max(red, 0), 0], [0, 1, 0], [0, max(blue, 0), 1 - abs(blue)]])


class Cameras(NamedTuple):
    """Lamps and sensors, one in each row."""

    colour: np.ndarray  # mixes the channels' densities
    exposure: np.ndarray  # the log of the light through bare glass
    stray: np.ndarray  # the share of that light which keeps the darkest stain from black

    @classmethod
    def random(cls, haemoglobin: np.ndarray, rng: np.random.Generator) -> Cameras:
        count = len(haemoglobin)
        each = count, 1, 1
        colour = _GREY + log_uniform(rng, 0.6, 1.5, each) * (np.eye(3) - _GREY + rng.normal(0, 0.15, each) * _TURN)
        colour = log_uniform(rng, 0.7, 1.4, each) * (colour + rng.normal(0, 0.04, (count, 3, 3)))
        colour += 0.75 * (rng.random(each) < 0.25) * (np.eye(3) - colour)  # real colours stay the commonest
        glass = np.minimum(rng.uniform(150, 260, (count, 1)) * np.exp(rng.normal(0, 0.08, (count, 3))), 255)
        return cls(colour, np.log(glass + FLARE), rng.uniform(0, 0.12, count) * np.minimum(haemoglobin.max(1), 1.5))


def photographed(
    density: np.ndarray, haemoglobin: np.ndarray, rng: np.random.Generator, cell_px: float, blur: float | None = None
) -> np.ndarray:
    """Pixels under another lamp, lens and camera. `blur` is in cells."""
    (colour,), (exposure,), (stray,) = Cameras.random(haemoglobin[None], rng)
    light = cv2.exp(cv2.transform(density, np.column_stack([-colour, exposure])))
    floor = stray * np.exp(exposure).mean() - FLARE
    if blur is None:
        blur = log_uniform(rng, 0.008, 0.055) * (rng.random() < 0.3)
    if blur * cell_px > 0.3:
        light = cv2.GaussianBlur(light, (0, 0), blur * cell_px)
    elif rng.random() < 0.4:  # phones and scanners sharpen
        amount = rng.uniform(0.2, 1.2)
        light = cv2.addWeighted(light, 1 + amount, cv2.GaussianBlur(light, (0, 0), max(cell_px / 36, 0.6)), -amount, 0)
    top, left = rng.integers(len(_NOISE) - len(light), size=2)
    noise = _NOISE[top : top + len(light), left : left + len(light)]
    grain = log_uniform(rng, 0.3, 4) * min(cell_px / 36, 1)
    return cv2.addWeighted(light, 1 - stray, noise, grain, floor, dtype=cv2.CV_8U)


def restained(
    pixels: np.ndarray, references: np.ndarray, rng: np.random.Generator, cell_px: float, blur: float | None = None
) -> np.ndarray:
    stains = densities(pixels, references)
    return photographed(*(recast(*stains, rng) if rng.random() < 0.5 else stains), rng, cell_px, blur)
