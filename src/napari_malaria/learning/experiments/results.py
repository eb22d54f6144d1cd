"""What the experiments measured, as the file from which they resume."""

from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from napari_malaria.json_files import Stored
from napari_malaria.learning.interpolation import K_VALUES

FILE_NAME = "results.json"
PUBLISHED = Path(__file__).with_name(FILE_NAME)  # our own run

Experiment = Literal["figure 8", "figure 9", "choice"]
INTERPOLATIONS = {
    "spatial": "Spatial",
    "spatial-lined-up": "Spatial, lined up",
    "feature-published": "Feature, the paper's",
    "feature": "Feature, ours",
    "feature-path": "Straight path, ours",
}
AUGMENTATIONS = {"none": "None", "classic": "Classic", **INTERPOLATIONS, "cross-fade": "Cross-fade"}


class ExperimentPlan(BaseModel):
    """The defaults are the sizes of the paper's Table 1."""

    infected: int = 400
    normal: int = 1000
    ks: tuple[float, ...] = K_VALUES
    seeds: tuple[int, ...] = (0, 1, 2)
    steps: int = 600
    growth: int = 10  # interpolated pictures for each original


QUICK = ExperimentPlan(infected=40, normal=100, ks=(0, 0.5, 1), seeds=(0,), steps=150)


class Measure(BaseModel):
    """One network on one test set. In a "choice", the network saw originals and their augmentation at every k."""

    experiment: Experiment
    augmentation: str
    k: float | None
    seed: int
    accuracy: float
    sensitivity: float
    specificity: float


class Spread(NamedTuple):
    """Over the seeds."""

    mean: float
    low: float
    high: float


class Results(Stored):
    plan: ExperimentPlan
    inputs: str  # a digest of the cells and the autoencoder
    measures: tuple[Measure, ...] = ()

    @classmethod
    def read(cls, path: Path = PUBLISHED) -> Self:
        """Unlike `load`, it refuses a file that is missing or damaged."""
        return cls.parse(path.read_bytes(), path)

    def spread(
        self, experiment: Experiment, augmentation: str, k: float | None = None, of: str = "accuracy"
    ) -> Spread | None:
        wanted = experiment, augmentation, k
        values = [getattr(one, of) for one in self.measures if (one.experiment, one.augmentation, one.k) == wanted]
        return Spread(float(np.mean(values)), min(values), max(values)) if values else None
