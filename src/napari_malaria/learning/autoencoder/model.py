"""A trained autoencoder: its file, and running it with NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from scipy.special import expit

from napari_malaria.errors import InputError, too_new
from napari_malaria.files import replacing
from napari_malaria.learning.autoencoder.emphasis import emphasised, restored
from napari_malaria.learning.interpolation import as_levels
from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.papers.crops import SIDE

SHIPPED = WEIGHTS / "autoencoder.safetensors"
WIDTHS = (SIDE * SIDE, 1500, 500, 30)
KIND, VERSION = "autoencoder", "1"
_STEPS = 31  # on each side of zero: 6 bits cost no accuracy, and halve the packed size

Layer = tuple[np.ndarray, np.ndarray]  # weights as (out, in), and bias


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
