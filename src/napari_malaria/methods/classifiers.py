"""Classifiers of cut-out cells, by name or file."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

CutoutClassifier = Callable[[Sequence[np.ndarray]], tuple[np.ndarray, np.ndarray]]


def cutout_classifier(model: Path | str) -> CutoutClassifier:
    raise NotImplementedError
