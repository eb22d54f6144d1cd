"""Scores cells with a trained LeNet-5."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_malaria.errors import InputError
from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.papers.crops import crops_of_cutouts
from napari_malaria.methods.runtime import network

KIND = "lenet5"
SHIPPED = {"rgb": WEIGHTS / "lenet5.onnx", "red": WEIGHTS / "lenet5-red.onnx"}


def score_crops(crops: np.ndarray, model: Path | None = None) -> np.ndarray:
    """How likely each crop is infected, 0 to 1. `model` is ONNX or safetensors: neither can hold code."""
    model = model or SHIPPED["rgb"]
    if not len(crops):
        return np.zeros(0, np.float32)
    if model.suffix.lower() == ".safetensors":
        from napari_malaria.methods.papers.lenet_network import load_lenet

        return load_lenet(model).scores(crops)
    lenet = network(model)
    if lenet.card.get("kind") != KIND:
        raise InputError(f"{model}: not a LeNet-5 (its card lacks kind={KIND})")
    return lenet.in_batches(crops, size=16)[0]


def score_cutouts(cutouts: Sequence[np.ndarray], model: Path | None = None) -> np.ndarray:
    """The same for RGB pictures of any size, each of one cell on black."""
    return score_crops(crops_of_cutouts(cutouts), model)
