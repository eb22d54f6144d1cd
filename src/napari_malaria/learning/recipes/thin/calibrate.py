"""Fixes the classifier's scores and both thresholds on fields that training never saw."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnx
from scipy.optimize import minimize

from napari_malaria.cells import Label, is_infected
from napari_malaria.learning.fields import HEALTHY_SOURCES
from napari_malaria.learning.recipes.thin.scaled_fields import FIELD_CELL_PX, ScaledField, placement
from napari_malaria.methods.runtime import network
from napari_malaria.methods.thin.classifier import CLASSIFIER, Calibration, evidence, sigmoid
from napari_malaria.methods.thin.crops import (
    COARSE_CELL_PX,
    COARSE_SIDE,
    DETAIL_CELL_PX,
    DETAIL_SIDE,
    stain_maps,
)
from napari_malaria.methods.thin.method import PRESELECTOR

PASSED_ON = 0.03  # of uninfected cells go on to the classifier: the price of the preselector's recall
HEALTHY_ALARMS = 0.0003  # the share of healthy blood's cells that may be called infected
THRESHOLDS = (0.35, 0.8)  # a few thousand healthy cells can't vouch for a lower one


class Readings(NamedTuple):
    source: np.ndarray
    infected: np.ndarray
    suspicion: np.ndarray
    evidence: np.ndarray


def readings(fields: Sequence[ScaledField], weights: Path) -> Readings:
    """Both networks' raw outputs for the fields' whole cells."""
    preselector, classifier, parts = network(weights / PRESELECTOR.name), network(weights / CLASSIFIER.name), []
    for field in fields:
        cells, (height, width), edge = field.cells, field.pixels.shape[:2], FIELD_CELL_PX / 2
        known = (cells.label != Label.UNSURE) & (np.minimum(cells.x, cells.y) > edge)
        known &= (cells.x < width - edge) & (cells.y < height - edge)
        if not known.any():
            continue
        maps = stain_maps(field.references[known])
        coarse, detail = (
            np.stack([
                field.view(placement(x, y, FIELD_CELL_PX / cell_px, side, 0), side, cv2.BORDER_REPLICATE)
                for x, y in zip(cells.x[known], cells.y[known], strict=True)
            ])
            for cell_px, side in ((COARSE_CELL_PX, COARSE_SIDE), (DETAIL_CELL_PX, DETAIL_SIDE))
        )  # fmt: skip
        outputs = preselector.in_batches(coarse, maps)[0][:, 0], evidence(classifier.in_batches(detail, maps)[0])
        parts.append((np.full(len(maps), field.source), is_infected(cells.label[known]), *outputs))
    return Readings(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def calibrate(fields: Sequence[ScaledField], weights: Path) -> Calibration:
    """Writes the figures into the two networks' cards."""
    sources, infected, suspicion, raw = readings(fields, weights)
    least_suspicion = float(np.quantile(suspicion[~infected], 1 - PASSED_ON))
    passed = suspicion > least_suspicion

    def log_loss(line: np.ndarray) -> float:
        logits = line[0] * raw[passed].astype(float) + line[1]
        return float(np.logaddexp(0, np.where(infected[passed], -logits, logits)).mean())

    slope, offset = minimize(log_loss, np.array([1.0, 0.0])).x.tolist()
    # As low as healthy blood allows: in a new laboratory parasites score lower than they do here.
    healthy = (sigmoid(slope * raw + offset) * passed)[np.isin(sources, HEALTHY_SOURCES)]
    threshold = float(np.clip(np.quantile(healthy, 1 - HEALTHY_ALARMS) if len(healthy) else 0, *THRESHOLDS))
    calibration = Calibration(round(slope, 3), round(offset, 3), round(threshold, 2))
    _update_card(weights / PRESELECTOR.name, {"threshold": round(least_suspicion, 3)})
    _update_card(weights / CLASSIFIER.name, calibration._asdict())
    return calibration


def _update_card(path: Path, figures: dict[str, float]) -> None:
    card, model = network(path).card, onnx.load(path)
    onnx.helper.set_model_props(model, card | {name: str(value) for name, value in figures.items()})
    onnx.save(model, path)
