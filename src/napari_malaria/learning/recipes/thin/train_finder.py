"""Teaches the finder the centres of red and white cells."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from napari_malaria.cells import Label
from napari_malaria.learning.export import export_onnx
from napari_malaria.learning.fields import ATLAS
from napari_malaria.learning.loop import Schedule, fit, seeded
from napari_malaria.learning.recipes.thin.appearance import densities, log_uniform, photographed, recast
from napari_malaria.learning.recipes.thin.examples import is_movable
from napari_malaria.learning.recipes.thin.grafts import clump, painted_lookalikes
from napari_malaria.learning.recipes.thin.networks import Finder
from napari_malaria.learning.recipes.thin.pieces import Piece
from napari_malaria.learning.recipes.thin.replay import Replay, turned
from napari_malaria.learning.recipes.thin.scaled_fields import (
    FIELD_CELL_PX,
    REDUCTION,
    SIMULATED,
    FieldSampler,
    ScaledField,
    placement,
    warped,
)
from napari_malaria.learning.recipes.thin.single_cells import CULTURE, SHARP
from napari_malaria.methods.thin.crops import DETAIL_CELL_PX
from napari_malaria.methods.thin.finder import STRIDE, finder_input
from napari_malaria.methods.thin.light import CELL_LEVEL, FINDER_CELL_PX, Light
from napari_malaria.progress import Progress

SHARES = {"iml": 0.22, "bbbc041": 0.39, "nih": 0.15, ATLAS: 0.04, "chula": 0.06, "bccd": 0.03, "raabin": 0.03}
SHARES |= {SIMULATED: 0.08}
STRAYS = 2000  # parasites to be laid on bare glass
SIDE = 96
BATCH, FRESH, REMEMBERED = 16, 12, 4096
SPREAD = 0.14  # of a centre's peak, in cell diameters


def train_finder(fields: Sequence[ScaledField], out: Path, steps: int, seed: int, progress: Progress) -> None:
    rng, sampler, truths = np.random.default_rng(seed), FieldSampler(fields, SHARES), cache(_truth)
    network, strays = seeded(Finder, seed), _strays(fields, rng)

    def batch(size: int) -> list[np.ndarray]:
        draws = (sampler.draw(rng, rare=0.3) for _ in range(size))
        examples = [_example(field, row, truths(field), strays, rng) for field, row in draws]
        return [np.stack(column) for column in zip(*examples, strict=True)]

    replay = Replay(min(REMEMBERED, steps * FRESH))

    def next_loss(rng: np.random.Generator) -> torch.Tensor:
        replay.add(batch(FRESH))
        way = int(rng.integers(8))
        evened, truth = (turned(rows, way) for rows in replay.draw(BATCH, rng)[1])
        heat = network(evened)[:, 0].float()
        return torch.nn.functional.binary_cross_entropy_with_logits(heat, truth[..., 0], truth[..., 1])

    fit(network, next_loss, Schedule.from_nothing(steps, seed), progress=progress)
    export_onnx(network, {"evened": batch(256)[0]}, out, {"kind": "finder"}, int8=True, free_axes=(0, 1, 2))


def _peak(distance: np.ndarray, spread: float) -> np.ndarray:
    return np.exp(-0.5 * (distance / spread) ** 2)


def _truth(field: ScaledField) -> np.ndarray:
    """At the finder's scale: the peaks to be learned, and how much each place counts."""
    evened = field.light.evened().mean(axis=2)
    cells = field.cells.transformed(1 / REDUCTION)
    heat = np.zeros(evened.shape, np.float32)
    weight = np.ones_like(heat)
    if not field.fully_labelled:  # only what is plainly glass is known to be no cell
        weight = (cv2.blur(evened, (9, 9)) < 0.25 * CELL_LEVEL).astype(np.float32)
    rows, columns = np.arange(len(heat))[:, None] + 0.5, np.arange(heat.shape[1]) + 0.5
    for x, y, label in zip(cells.x, cells.y, cells.label, strict=True):
        near = slice(max(int(y) - 16, 0), int(y) + 17), slice(max(int(x) - 16, 0), int(x) + 17)
        distance = np.hypot(rows[near[0]] - y, columns[near[1]] - x) / FINDER_CELL_PX
        if label != Label.PLATELET:
            spread = SPREAD * {Label.RED_CELL: 1, Label.WHITE_CELL: 1.5}.get(label, 1.15)
            heat[near] = np.maximum(heat[near], _peak(distance, spread))
        # To miss an infected cell, or to find it twice, costs more than any other error.
        reach, worth = {Label.RED_CELL: (0.42, 1), Label.PLATELET: (0.25, 2)}.get(
            label, (0.8 if field.fully_labelled else 0.5, 1 if field.source == SIMULATED else 3)
        )
        weights = (distance < reach) * worth
        weight[near] = np.maximum(weight[near], weights)
    if field.source != SIMULATED:  # labellers skip the cells that the frame cuts
        inner = np.pad(np.ones((len(heat) - 16, heat.shape[1] - 16), bool), 8)
        weight *= inner | (heat > 0.05)
    return np.dstack([heat, weight])


def _example(
    field: ScaledField, row: int, truth: np.ndarray, strays: Sequence[_Stray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    x, y = rng.normal((field.cells.x[row], field.cells.y[row]), 0.7 * FIELD_CELL_PX)
    to_field = placement(x, y, REDUCTION * log_uniform(rng, 0.77, 1.27), SIDE, rng.uniform(0, 7), rng.random() < 0.5)
    density, haemoglobin = densities(field.view(to_field, SIDE), field.references[row])
    if rng.random() < 0.3:
        density, haemoglobin = recast(density, haemoglobin, rng)
    truth = warped(truth, to_field * (STRIDE, STRIDE, 1) / REDUCTION, SIDE // STRIDE)
    if rng.random() < 0.25:
        _lay_on_glass(strays[int(rng.integers(len(strays)))], density, haemoglobin, truth, rng)
    pixels = photographed(density, haemoglobin, rng, FINDER_CELL_PX)
    if rng.random() < 0.12:
        pixels, truth = _framed(pixels, truth, rng)
    return finder_input(Light(pixels).evened()), truth


class _Stray(NamedTuple):
    density: np.ndarray  # at the finder's scale
    is_cell: bool


def _strays(fields: Sequence[ScaledField], rng: np.random.Generator) -> list[_Stray]:
    """Grown parasites, of which most have all but lost their host cell, and debris that could pass for them."""
    grown = [
        (field, int(row))
        for field in fields
        if field.source in (ATLAS, CULTURE, SHARP)
        for row in np.flatnonzero(is_movable(field.cells.label, field.source) & (field.cells.label != Label.RING))
    ]
    lookalikes = painted_lookalikes(STRAYS // 2, rng)
    strays, scale = [(clump(lookalikes, rng), False) for _ in lookalikes], FINDER_CELL_PX / DETAIL_CELL_PX
    for at in rng.permutation(np.resize(np.arange(len(grown)), STRAYS if grown else 0)):
        piece = Piece.of(*grown[at], rng)
        strays.append((piece.cover() * (piece.faded(rng) if rng.random() < 0.5 else piece).density, True))
    return [
        _Stray(cv2.resize(density, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), is_cell)
        for density, is_cell in strays
    ]


def _lay_on_glass(
    stray: _Stray, density: np.ndarray, haemoglobin: np.ndarray, truth: np.ndarray, rng: np.random.Generator
) -> None:
    """In place, at the barest of a few spots, if that is bare enough."""
    side = len(stray.density)
    spots = rng.integers(SIDE - side, size=(12, 2))
    covered = cv2.blur(density[..., 1], (9, 9))[tuple((spots + side // 2).T)] / haemoglobin[1]
    if covered.min() < 0.3:
        top, left = spots[covered.argmin()]
        density[top : top + side, left : left + side] += stray.density * max(haemoglobin.mean() / 0.3, 1) ** 0.5
        along = (np.arange(len(truth)) + 0.5) * STRIDE - side / 2
        distance = np.hypot(along - left, along[:, None] - top) / FINDER_CELL_PX
        truth[..., 0] = np.maximum(truth[..., 0], _peak(distance, 1.15 * SPREAD) * stray.is_cell)
        truth[distance < 0.45, 1] = 1.5


def _framed(pixels: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """With one side lost to an eyepiece's dark frame, or to a missing tile's white."""
    angle, along = rng.uniform(0, 7), np.arange(SIDE) - SIDE / 2
    beyond = along * np.cos(angle) + along[:, None] * np.sin(angle) - rng.uniform(0, 35)
    cover = np.clip(beyond / log_uniform(rng, 0.5, 10), 0, 1)[..., None]
    pixels = (pixels * (1 - cover) + cover * rng.choice([0, 8, 20, 255])).astype(np.uint8)
    beyond = beyond[::STRIDE, ::STRIDE]
    truth[beyond > -5] = (0, 0)
    truth[beyond > 2] = (0, 1)
    return pixels, truth
