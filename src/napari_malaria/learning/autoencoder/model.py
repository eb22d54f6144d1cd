"""A trained autoencoder: its input, its file, and running it with NumPy alone.

On the plain red channel the outline is a step of about 200 levels and a ring one of about 20, so cross-entropy spends
all 30 features on the outline. In its input the cell is a dim disc, and whatever is small and dark in it shines.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from scipy.special import expit

from napari_malaria.errors import InputError, too_new
from napari_malaria.files import replacing
from napari_malaria.learning.interpolation import as_levels
from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.papers.crops import SIDE

DISC = 0.2  # the value of a cell whose level is 255
GAIN = 5.0  # what a spot adds, for each share of the light that it takes
_NOISE = 0.025  # fainter spots are grain
_LARGEST_SPOT = 17  # pixels
_DEEPENING = 4.0  # unsure of a spot's exact place, a decoder spreads it out and gives it less depth
_DARKEST = 0.22  # about the most red light that chromatin takes
_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
SHIPPED = WEIGHTS / "autoencoder.safetensors"
WIDTHS = (SIDE * SIDE, 1500, 500, 30)
KIND, VERSION = "autoencoder", "1"
_STEPS = 31  # on each side of zero: 6 bits cost no accuracy, and halve the packed size

Layer = tuple[np.ndarray, np.ndarray]  # weights as (out, in), and bias


def emphasised(red: np.ndarray) -> np.ndarray:
    """From uint8 levels on black to float32 values of 0 to 1."""
    inside = _shrunk(red > red.max() // 4, 2)
    usual = np.uint8(np.median(red[inside]) if inside.any() else 0)
    spotless = cv2.medianBlur(np.where(inside, red, usual), _LARGEST_SPOT).astype(np.float32)
    darkness = (1 - (red + np.float32(1)) / (spotless + 1) - _NOISE).clip(min=0)
    return np.where(inside, spotless * (DISC / 255) + GAIN * darkness, red * np.float32(DISC / 255)).clip(0, 1)


def restored(values: np.ndarray) -> np.ndarray:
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


@dataclass(frozen=True, eq=False)
class Autoencoder:
    """Three layers down to the features and three back. All are logistic, save the linear one of the features."""

    layers: tuple[Layer, ...]
    emphasis: bool = True  # False: it sees the plain red channel, as published
    card: Mapping[str, str] = field(default_factory=dict)

    def encode(self, red: np.ndarray) -> np.ndarray:
        """From red channels, as uint8 (cell, 50, 50), to features as (cell, 30)."""
        return _through(self.layers[:3], seen(red, self.emphasis).reshape(len(red), WIDTHS[0]))

    def decode(self, features: np.ndarray) -> np.ndarray:
        values = expit(_through(self.layers[3:], features.astype(np.float32))).reshape(-1, SIDE, SIDE)
        if not self.emphasis:
            return as_levels(255 * values)
        return np.array([restored(one) for one in values], np.uint8).reshape(values.shape)

    def reconstruct(self, red: np.ndarray) -> np.ndarray:
        return self.decode(self.encode(red))

    def save(self, path: Path) -> None:
        """One safetensors file, with the card inside."""
        tensors: dict[str, np.ndarray] = {}
        for number, (weights, bias) in enumerate(self.layers):
            small = weights.size < 100_000  # the layers next to the features are few, and sensitive
            scale = np.abs(weights).max(axis=1, keepdims=True) / (127 if small else _STEPS) + np.float32(1e-12)
            packed = np.ascontiguousarray(np.rint(weights / scale), np.int8)
            tensors |= {f"{number}.weights": packed, f"{number}.scale": scale, f"{number}.bias": bias}
        about = {**self.card, "kind": KIND, "version": VERSION, "input": "emphasised" if self.emphasis else "plain"}
        with replacing(path) as draft:
            draft.write_bytes(save(tensors, about))


def seen(red: np.ndarray, emphasis: bool) -> np.ndarray:
    """What the network is given, and is asked to give back: float32 values of 0 to 1."""
    if not emphasis:
        return red / np.float32(255)
    return np.array([emphasised(one) for one in np.ascontiguousarray(red)], np.float32).reshape(red.shape)


def _through(layers: tuple[Layer, ...], values: np.ndarray) -> np.ndarray:
    for number, (weights, bias) in enumerate(layers):
        values = (expit(values) if number else values) @ weights.T + bias
    return values


def load_autoencoder(path: Path | None = None) -> Autoencoder:
    """The shipped one, or that in a file. It is read once for as long as the file is unchanged."""
    path = path or SHIPPED
    try:
        return _loaded(path, path.stat().st_mtime_ns)
    except (OSError, SafetensorError, ValueError, TypeError) as error:
        raise InputError(f"{path}: not an autoencoder that can be read ({error})") from error


@lru_cache(maxsize=2)
def _loaded(path: Path, modified: int) -> Autoencoder:
    with safe_open(path, "numpy") as file:
        card = file.metadata() or {}
        if card.get("kind") != KIND:
            raise ValueError(f"its card lacks kind={KIND}")
        if card.get("version") != VERSION:
            raise too_new(path)
        layers = []
        for number, (inputs, outputs) in enumerate(pairwise(WIDTHS + WIDTHS[-2::-1])):
            weights, scale, bias = (file.get_tensor(f"{number}.{part}") for part in ("weights", "scale", "bias"))
            weights = weights.reshape(outputs, inputs) * scale.reshape(outputs, 1).astype(np.float32)
            layers.append((weights, bias.reshape(outputs).astype(np.float32)))
    return Autoencoder(tuple(layers), card.get("input") != "plain", card)
