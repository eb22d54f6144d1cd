"""Scores cells with a trained LeNet-5."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.papers.crops import SIDE, crops_of_cutouts
from napari_malaria.methods.runtime import network

KIND = "lenet5"
SHIPPED = {"rgb": WEIGHTS / "lenet5.onnx", "red": WEIGHTS / "lenet5-red.onnx"}
_PIXELS = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
_OTHER_VIEWS = np.array([np.rot90(_PIXELS[::flip], turns) for flip in (1, -1) for turns in range(4)][1:])


def score_crops(crops: np.ndarray, model: Path | None = None) -> np.ndarray:
    """How likely each crop is infected, 0 to 1. `model` is ONNX or safetensors: neither can hold code."""
    model = model or SHIPPED["rgb"]
    if not len(crops):
        return np.zeros(0, np.float32)
    score, channels = _scorer(model)
    scores = score(crops)
    doubtful = (scores > 0.1) & (scores < 0.98)
    if channels == "rgb" and doubtful.any():  # a cell has no right way up: take the mean of all eight
        views = crops[doubtful].reshape(-1, SIDE * SIDE, 3).take(_OTHER_VIEWS, axis=1).reshape(-1, SIDE, SIDE, 3)
        scores[doubtful] = (scores[doubtful] + score(views).reshape(-1, 7).sum(axis=1)) / 8
    return scores


def _scorer(model: Path) -> tuple[Callable[[np.ndarray], np.ndarray], str | None]:
    if model.suffix.lower() == ".safetensors":
        from napari_malaria.methods.papers.lenet_network import load_lenet

        loaded = load_lenet(model)
        return loaded.scores, loaded.channels
    lenet = network(model)
    if lenet.card.get("kind") != KIND:
        raise InputError(f"{model}: not a LeNet-5 (its card lacks kind={KIND})")
    return lambda crops: lenet.in_batches(crops, size=16)[0], lenet.card.get("channels")


def score_cutouts(cutouts: Sequence[np.ndarray], model: Path | None = None) -> np.ndarray:
    """The same for RGB pictures of any size, each of one cell on black."""
    return score_crops(crops_of_cutouts(cutouts), model)
