"""The classifier's verdict on cells that it sees in detail."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_malaria.cells import STAGES, Label
from napari_malaria.errors import InputError
from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.runtime import Network, network
from napari_malaria.methods.thin.crops import Kind, stain_maps
from napari_malaria.methods.thin.inspector import softmax

CLASSIFIER = WEIGHTS / "classifier.onnx"
# A cell is looked at again, after so many quarter turns, while its logit is this far from the threshold.
DOUBT = {2: (-1.5, 3.5), 1: (-1, 2), 3: (-0.7, 1)}
LEAST_STAGE_ODDS = 0.4  # below it, the cell is plainly "infected"
HEAVY_INFECTION = 0.02  # the share of infected neighbours from which a cell's odds are raised
MOST_COMPANY = 1.0  # logits
_OTHER_KINDS = np.array([kind for kind in Kind if kind != Kind.INFECTED])
_OTHER_LABELS = np.array([Label[Kind(kind).name] for kind in _OTHER_KINDS.tolist()], np.uint8)


class Calibration(NamedTuple):
    """A score is `sigmoid(slope * evidence + offset)`, and a cell is called infected from `threshold`."""

    slope: float = 1
    offset: float = 0
    threshold: float = 0.5

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return self.slope * evidence(outputs) + self.offset


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def evidence(outputs: np.ndarray) -> np.ndarray:
    """The network's own log odds of infection."""
    return outputs[:, Kind.INFECTED] - np.logaddexp.reduce(outputs[:, _OTHER_KINDS], axis=1)


def classifier_in(path: Path) -> tuple[Network, Calibration]:
    model = network(path)
    if model.card.get("kind") != "classifier":
        raise InputError(f"{path}: not a classifier for the default method. A LeNet-5 runs in the method otsu-lenet.")
    try:
        return model, Calibration(*(float(model.card[name]) for name in Calibration._fields))
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: its card has no usable calibration ({error})") from error


def _company(logits: np.ndarray, among: int) -> np.ndarray:
    """The log odds that each cell gains from the others that are surely infected.

    A lone dot of chromatin is probably a parasite on a film that is full of them. Nothing is taken off on a clean film,
    where the one parasite matters most.
    """
    sure = logits > 0
    share = (sure.sum() - sure + 2) / (among + 200)  # a handful of cells is no evidence either way
    return np.log(share / HEAVY_INFECTION).clip(0, MOST_COMPANY)


def classify_crops(
    crops: np.ndarray, references: np.ndarray, model: Path = CLASSIFIER, *, among: int = 0, cut_out: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Labels and scores of detailed crops, given each one's (glass, typical cell) colours.

    The calibration is for films where few cells are infected; `among` says how many neighbours these suspects were
    picked from. Collections of `cut_out` cells hold both classes about equally, so they get the network's own odds.
    """
    classifier, calibration = classifier_in(model)
    if cut_out:
        calibration = Calibration()
    maps = stain_maps(references)
    (outputs,) = classifier.in_batches(crops, maps, size=16)
    limit = np.log(calibration.threshold / (1 - calibration.threshold))
    looks = np.ones((len(outputs), 1))
    for turns, (below, above) in DOUBT.items():
        margins = calibration.logits(outputs) - limit
        if len(rows := np.flatnonzero((margins > below) & (margins < above))):
            turned = np.ascontiguousarray(np.rot90(crops[rows], turns, axes=(1, 2)))
            looks[rows] += 1
            outputs[rows] += (classifier.in_batches(turned, maps[rows], size=16)[0] - outputs[rows]) / looks[rows]
    logits = calibration.logits(outputs)
    if among:
        logits = logits + _company(logits, among)
    scores, stages = sigmoid(logits), softmax(outputs[:, len(Kind) :])
    staged = np.where(stages.max(axis=1) >= LEAST_STAGE_ODDS, np.array(STAGES)[stages.argmax(axis=1)], Label.INFECTED)
    labels = np.where(scores >= calibration.threshold, staged, _OTHER_LABELS[outputs[:, _OTHER_KINDS].argmax(axis=1)])
    return labels.astype(np.uint8), scores.astype(np.float32)
