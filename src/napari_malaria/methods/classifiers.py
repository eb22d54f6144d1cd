"""Classifiers of cut-out cells, by name or file."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.methods.runtime import network
from napari_malaria.methods.thin.classifier import CLASSIFIER, classify_crops
from napari_malaria.methods.thin.cutouts import all_on_glass

CutoutClassifier = Callable[[Sequence[np.ndarray]], tuple[np.ndarray, np.ndarray]]
"""RGB pictures of single cells to their labels and scores."""


def cutout_classifier(model: Path | str) -> CutoutClassifier:
    """`model` is "default", "lenet5", or a file of either kind."""
    path = {"default": CLASSIFIER, "lenet5": None}.get(str(model), Path(model))
    if path and path.suffix.lower() != ".safetensors" and network(path).card.get("kind") != "lenet5":
        return lambda cutouts: classify_crops(*all_on_glass(cutouts), path, cut_out=True)

    def lenet(cutouts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        from napari_malaria.methods.papers.lenet import score_cutouts

        scores = score_cutouts(cutouts, path)
        return np.where(scores >= 0.5, Label.INFECTED, Label.RED_CELL).astype(np.uint8), scores

    return lenet
