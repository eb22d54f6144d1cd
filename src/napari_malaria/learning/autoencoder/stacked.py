"""The paper's autoencoder: 2500-1500-500-30 and back, on the red channel. It runs with NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import ClassVar

import cv2
import numpy as np
from scipy.special import expit

from napari_malaria.learning.interpolation import as_levels
from napari_malaria.methods.papers.crops import SIDE

WIDTHS = (SIDE * SIDE, 1500, 500, 30)
_STEPS = 31  # on each side of zero: 6 bits cost no accuracy, and halve the packed size

Layer = tuple[np.ndarray, np.ndarray]  # weights as (out, in), and bias

# Of the maps of spots that `SpotAutoencoder` works on.
DISC = 0.2  # the value of a cell whose level is 255
GAIN = 5.0  # what a spot adds, for each share of the light that it takes
_NOISE = 0.025  # fainter spots are grain
_LARGEST_SPOT = 17  # pixels
_DEEPENING = 4.0  # unsure of a spot's exact place, a decoder spreads it out and gives it less depth
_DARKEST = 0.22  # about the most red light that chromatin takes
_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


@dataclass(frozen=True, eq=False)
class StackedAutoencoder:
    """Three layers down to the features and three back. All are logistic, save the linear one of the features."""

    version: ClassVar[str] = "1"  # of its file
    channels: ClassVar[int] = 1

    layers: tuple[Layer, ...]
    card: Mapping[str, str] = field(default_factory=dict)

    def encode(self, crops: np.ndarray) -> np.ndarray:
        """From uint8 (cell, 50, 50, channels), red first, to (cell, 30)."""
        return _through(self.layers[:3], self._inputs(crops[..., 0]).reshape(len(crops), WIDTHS[0]))

    def decode(self, features: np.ndarray) -> np.ndarray:
        outputs = expit(_through(self.layers[3:], features.astype(np.float32)))
        return self._levels(outputs.reshape(-1, SIDE, SIDE))[..., None]

    def tensors(self) -> dict[str, np.ndarray]:
        tensors: dict[str, np.ndarray] = {}
        for number, (weights, bias) in enumerate(self.layers):
            small = weights.size < 100_000  # the layers next to the features are few, and sensitive
            scale = np.abs(weights).max(axis=1, keepdims=True) / (127 if small else _STEPS) + np.float32(1e-12)
            packed = np.ascontiguousarray(np.rint(weights / scale), np.int8)
            tensors |= {f"{number}.weights": packed, f"{number}.scale": scale, f"{number}.bias": bias}
        return tensors

    @staticmethod
    def from_tensors(tensors: Mapping[str, np.ndarray], card: Mapping[str, str]) -> StackedAutoencoder:
        layers = []
        for number, (inputs, outputs) in enumerate(pairwise(WIDTHS + WIDTHS[-2::-1])):
            weights, scale, bias = (tensors[f"{number}.{part}"] for part in ("weights", "scale", "bias"))
            weights = weights.reshape(outputs, inputs) * scale.reshape(outputs, 1).astype(np.float32)
            layers.append((weights, bias.reshape(outputs).astype(np.float32)))
        return (SpotAutoencoder if card.get("input") == "emphasised" else StackedAutoencoder)(tuple(layers), card)

    def _inputs(self, red: np.ndarray) -> np.ndarray:
        return red / np.float32(255)

    def _levels(self, outputs: np.ndarray) -> np.ndarray:
        return as_levels(255 * outputs)


def _through(layers: tuple[Layer, ...], values: np.ndarray) -> np.ndarray:
    for number, (weights, bias) in enumerate(layers):
        values = (expit(values) if number else values) @ weights.T + bias
    return values


class SpotAutoencoder(StackedAutoencoder):
    """One that a user trained with release 0.1. It decodes to a map of dark spots, from which a cell is redrawn."""

    def _inputs(self, red: np.ndarray) -> np.ndarray:
        return np.array([_spot_map(one) for one in np.ascontiguousarray(red)], np.float32)

    def _levels(self, outputs: np.ndarray) -> np.ndarray:
        return np.array([_redrawn(one) for one in outputs], np.uint8)


def _spot_map(red: np.ndarray) -> np.ndarray:
    """From uint8 levels on black to float32 values of 0 to 1."""
    inside = _shrunk(red > red.max() // 4, 2)
    usual = np.uint8(np.median(red[inside]) if inside.any() else 0)
    spotless = cv2.medianBlur(np.where(inside, red, usual), _LARGEST_SPOT).astype(np.float32)
    darkness = (1 - (red + np.float32(1)) / (spotless + 1) - _NOISE).clip(min=0)
    return np.where(inside, spotless * (DISC / 255) + GAIN * darkness, red * np.float32(DISC / 255)).clip(0, 1)


def _redrawn(values: np.ndarray) -> np.ndarray:
    """From a decoder's output to uint8 levels: an even disc with a sharp outline, and its spots drawn together."""
    core = _shrunk(values > min(0.4 * DISC, 0.6 * _quantile(values.ravel(), 0.7)), 3)
    level = min(_quantile(values[core], 0.25), 0.9 * DISC) if core.any() else DISC
    spots = (values - level).clip(min=0)
    spots *= spots / (cv2.dilate(spots, np.ones((9, 9), np.uint8)) + 1e-4)
    cover = (4 * values / level - 1.5).clip(0, 1)
    darkness = _DARKEST * np.tanh(spots * (_DEEPENING / GAIN / _DARKEST))
    return cv2.convertScaleAbs(cover * level * (1 - darkness), alpha=255 / DISC)


def _quantile(values: np.ndarray, share: float) -> float:
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank])  # NumPy's own takes five times as long on so few


def _shrunk(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), _NEIGHBOURS, iterations=pixels, borderValue=(0,)).view(bool)
