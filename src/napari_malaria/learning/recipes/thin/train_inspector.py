"""Teaches the inspector what a square shows, and how large its cells are."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from napari_malaria.learning.export import export_onnx
from napari_malaria.learning.loop import Schedule, best_device, fit
from napari_malaria.learning.recipes.thin import not_blood
from napari_malaria.learning.recipes.thin.appearance import densities, photographed, restained
from napari_malaria.learning.recipes.thin.networks import Inspector
from napari_malaria.learning.recipes.thin.scaled_fields import (
    FIELD_CELL_PX,
    REDUCTION,
    SIMULATED,
    FieldSampler,
    ScaledField,
    placement,
)
from napari_malaria.methods.thin.inspector import SQUARE, View
from napari_malaria.methods.thin.light import FINDER_CELL_PX, Light
from napari_malaria.progress import Progress

SHARES = {"iml": 0.22, "bbbc041": 0.2, "nih": 0.14, "chula": 0.2, "bccd": 0.06, "raabin": 0.06, SIMULATED: 0.12}
VIEWS = {View.FILM: 0.42, View.BLURRED: 0.1, View.THICK: 0.06, View.GLASS: 0.05, View.FOREIGN: 0.15}
VIEWS |= {View.SMALLER: 0.11, View.LARGER: 0.11}
OCTAVES = {View.SMALLER: (-3.2, -0.75), View.LARGER: (0.75, 2.6)}
BATCH = 64


def train_inspector(fields: Sequence[ScaledField], out: Path, steps: int, seed: int, progress: Progress) -> None:
    rng, sampler = np.random.default_rng(seed), FieldSampler(fields, SHARES)
    torch.manual_seed(seed)
    network = Inspector()

    def batch(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        views = rng.choice(list(VIEWS), size, p=list(VIEWS.values()))
        octaves = np.array([rng.uniform(*OCTAVES.get(View(int(view)), (-0.65, 0.65))) for view in views], np.float32)
        pairs = zip(views.tolist(), octaves.tolist(), strict=True)
        squares = [_square(View(view), octave, sampler, rng) for view, octave in pairs]
        return np.stack([Light(square).evened() for square in squares]), views, octaves

    def next_loss(_: np.random.Generator) -> torch.Tensor:
        evened, views, octaves = (torch.from_numpy(rows).to(best_device()) for rows in batch(BATCH))
        outputs = network(evened).float()
        misjudged = functional.smooth_l1_loss(outputs[:, -1], octaves, beta=0.1, reduction="none") * (
            views == View.FILM
        )
        return functional.cross_entropy(outputs[:, :-1], views, label_smoothing=0.01) + 6 * misjudged.mean()

    fit(network, next_loss, Schedule.from_nothing(steps, seed), progress=progress)
    export_onnx(network, {"evened": batch(512)[0]}, out, {"kind": "inspector"}, int8=True)


def _square(view: View, octaves: float, sampler: FieldSampler, rng: np.random.Generator) -> np.ndarray:
    if view == View.GLASS:
        return not_blood.glass(rng)
    if view == View.FOREIGN:
        return not_blood.foreign(rng)
    field, row = sampler.draw(rng)
    step, cell_px = REDUCTION / 2**octaves, FINDER_CELL_PX * 2**octaves

    def piece(row: int) -> np.ndarray:
        x, y = rng.normal((field.cells.x[row], field.cells.y[row]), 0.6 * FIELD_CELL_PX)
        return field.view(placement(x, y, step, SQUARE, rng.uniform(0, 7)), SQUARE)

    if view == View.THICK:
        layers = [densities(piece(int(row)), field.references[row]) for row in rng.integers(len(field.cells), size=12)]
        depths = np.cumsum([density.mean() / haemoglobin.mean() for density, haemoglobin in layers])
        stack = np.sum([density for density, _ in layers[: np.searchsorted(depths, rng.uniform(1.4, 2.5)) + 1]], axis=0)
        haemoglobin = layers[0][1]
        fade = min(0.45 / haemoglobin.mean(), 1)
        return photographed(stack * np.float32(fade), haemoglobin * fade, rng, cell_px)
    blurred = view == View.BLURRED or (view != View.FILM and rng.random() < 0.2)
    blur = rng.uniform(0.085, 0.28) if blurred else rng.uniform(0, 0.045) * (rng.random() < 0.5)
    return restained(piece(row), field.references[row], rng, cell_px, blur)
