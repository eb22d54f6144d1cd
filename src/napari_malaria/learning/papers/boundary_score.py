"""How near each operator's boundaries come to those of drawn masks."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from skimage.morphology import skeletonize

from napari_malaria.learning.fields import Field
from napari_malaria.methods.papers.boundaries import SHIPPED_AS_PUBLISHED, Boundaries, Operator
from napari_malaria.methods.papers.light import Prepared
from napari_malaria.methods.papers.otsu import SQUARE
from napari_malaria.methods.papers.steps import MASK_PX

GRID_PX = 48  # the cell diameter at which boundaries are compared
TOLERANCE = GRID_PX / 20
THRESHOLDS = np.array([0.05, 0.1, 0.2, 0.3, 0.45, 0.6])  # of a picture's 99th percentile of strength
AS_PUBLISHED = "U-Net, as published"


def thin_edges(response: np.ndarray, *, signed: bool) -> np.ndarray:
    """The strength of each boundary pixel: where a Laplacian changes sign, or along the ridge of Sobel's response."""
    if signed:
        positive = (response > 0).view(np.uint8)
        crossing = positive > cv2.erode(positive, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        return cv2.morphologyEx(response, cv2.MORPH_GRADIENT, SQUARE) * crossing
    return response * skeletonize(response > 0.5 * response.max())


def near(edges: np.ndarray) -> np.ndarray:
    offsets = np.arange(-int(TOLERANCE), int(TOLERANCE) + 1)
    return cv2.dilate(edges, (np.hypot(offsets, offsets[:, None]) <= TOLERANCE).view(np.uint8))


def tallies(strength: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For each threshold: found pixels near the mask's edge, found pixels, edge pixels near a find, edge pixels."""
    truth = thin_edges(mask.astype(np.float32), signed=True) > 0
    found = strength > 0
    levels = THRESHOLDS[:, None] * (np.percentile(strength[found], 99) if found.any() else 1)
    parts = strength[found & (near(truth.view(np.uint8)) > 0)], strength[found], near(strength)[truth]
    return np.array([*((part > levels).sum(axis=1) for part in parts), np.full(len(levels), truth.sum())])


def best_f_score(counts: np.ndarray) -> float:
    right, found, recalled, true = counts
    precision, recall = right / np.maximum(found, 1), recalled / np.maximum(true, 1)
    return float((2 * precision * recall / np.maximum(precision + recall, 1e-9)).max())


def boundary_scores(pictures: Iterable[tuple[np.ndarray, np.ndarray, float]]) -> dict[str, float]:
    """F-scores over (RGB, mask, cell diameter). Each operator gets its best threshold, and its better of two sizes."""
    counts: dict[tuple[str, int], np.ndarray] = {}
    for pixels, mask, diameter in pictures:
        half = [round(side * MASK_PX / diameter) for side in mask.shape[::-1]]
        sizes = {MASK_PX: half, GRID_PX: [2 * side for side in half]}
        drawn = cv2.resize(mask.astype(np.float32), sizes[GRID_PX], interpolation=cv2.INTER_AREA) > 0.5
        for cell_px, size in sizes.items():
            prepared = Prepared(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), cell_px)
            for name, response in _responses(prepared):
                strength = thin_edges(cv2.resize(response, sizes[GRID_PX]), signed="Sobel" not in name)
                counts[name, cell_px] = counts.get((name, cell_px), 0) + tallies(strength, drawn)
    return {name: max(best_f_score(counts[key]) for key in counts if key[0] == name) for name, _ in counts}


def _responses(prepared: Prepared) -> Iterator[tuple[str, np.ndarray]]:
    for operator in get_args(Operator):
        if operator != "U-Net" or prepared.diameter == MASK_PX:
            yield operator, Boundaries(prepared).response(operator)
    if prepared.diameter == MASK_PX:
        yield AS_PUBLISHED, Boundaries(prepared, SHIPPED_AS_PUBLISHED).response("U-Net")


def masked(fields: Iterable[Field]) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Those of the fields that have a mask in `masks/`, beside their `images/`."""
    for field in fields:
        path: Path = field.path.parents[1] / "masks" / f"{field.path.stem}.png"
        if path.exists():
            yield field.pixels(), cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE) > 127, field.diameter
