"""Says what a small square of a picture shows, and how large its cells are."""

from enum import IntEnum

import numpy as np

from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.runtime import network

GAUGE = WEIGHTS / "gauge.onnx"
SQUARE = 64


class View(IntEnum):
    FILM = 0  # a thin film in focus, with cells near the expected size
    BLURRED = 1
    THICK = 2
    GLASS = 3  # or the dark beyond the lit field
    FOREIGN = 4
    SMALLER = 5  # a film whose cells are much smaller than expected
    LARGER = 6


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def gauge(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For evened squares: the probability of each `View`, and log2 of the cells' size over the expected one."""
    (outputs,) = network(GAUGE).in_batches(squares)
    return softmax(outputs[:, :-1]), outputs[:, -1]
