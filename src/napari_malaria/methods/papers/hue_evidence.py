"""The repaired hue detector: what a cell's colours say about it, measured against the cells around it."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.papers.hue import Cloud, hue_plane
from napari_malaria.methods.papers.otsu import seams
from napari_malaria.methods.papers.steps import MASK_PX

CONSTANTS = WEIGHTS / "unet-hue.json"
PURPLE = np.array([np.cos(np.radians(285)), np.sin(np.radians(285))])  # the hue that stained chromatin adds


class Evidence(NamedTuple):
    """One column a measure, one row a cell."""

    outliers: np.ndarray  # how much of the cell is of an outlying colour: a grown parasite
    dot: np.ndarray  # its most purple spot, against the spot's surroundings: a ring's chromatin
    mottling: np.ndarray  # fine changes of colour that thicker or thinner haemoglobin can't make: pigment, stippling
    unevenness: np.ndarray  # changes of colour of any kind, which make a dot less telling
    darkness: np.ndarray  # nuclei and precipitate are darker than infected cells
    size: np.ndarray  # fragments and platelets are smaller


class Interiors:
    """The pixels inside cells. Rims are left out, because a lens fringes them with colour."""

    def __init__(self, rows: np.ndarray, count: int) -> None:
        depth = cv2.distanceTransform(((rows > 0) & ~seams(rows)).view(np.uint8), cv2.DIST_L2, 3)
        self.mask = depth > 1.1
        self._places = np.flatnonzero(self.mask)
        self._owner = rows.take(self._places) - 1
        self._count = count
        self.depth = self.of(depth)
        self.areas = self.total(np.ones(len(self.depth)))

    def of(self, picture: np.ndarray) -> np.ndarray:
        return picture.reshape(self.mask.size, *picture.shape[2:]).take(self._places, axis=0)

    def painted(self, values: np.ndarray) -> np.ndarray:
        picture = np.zeros(self.mask.shape, np.float32)
        picture.put(self._places, values)
        return picture

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._owner, values, self._count)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.total(values) / np.maximum(self.areas, 1)

    def greatest(self, values: np.ndarray) -> np.ndarray:
        greatest = np.zeros(self._count, values.dtype)
        np.maximum.at(greatest, self._owner, values)
        return greatest


class CellColours:
    """The colours inside the cells of a white-balanced picture. There must be some."""

    def __init__(self, balanced: np.ndarray, inside: Interiors) -> None:
        self._inside = inside
        self._green = inside.of(balanced[..., 1])
        plane = hue_plane(balanced)
        sharp = cv2.GaussianBlur(plane, (3, 3), 0.4)
        self.points = inside.of(sharp)
        self.cloud = Cloud.of_most(self.points)

        mask = inside.mask.view(np.uint8)
        around, weight = (cv2.GaussianBlur(part, (13, 13), 2) for part in (cv2.copyTo(sharp, mask), np.float32(mask)))
        self._local = self.points - inside.of(around) / inside.of(weight)[:, None]
        self._local_cloud = Cloud.of_most(self._local)
        self._purple = np.maximum(self._local_cloud.towards(PURPLE, self._local), 0) * (inside.depth > 2.1)
        self._fine = self.points - inside.of(cv2.GaussianBlur(plane, (9, 9), 1.25))

    def squared_distance(self) -> np.ndarray:
        """A picture of equation 6: from all the cells' colours or, if more, towards purple from the surroundings."""
        return self._inside.painted(np.maximum(self.cloud.squared_distance(self.points), self._purple**2))

    def evidence(self, outliers: np.ndarray) -> Evidence:
        inside, deep = self._inside, self._inside.depth > 3.1
        fine_cloud = Cloud.of_most(self._fine)
        off_axis = fine_cloud.towards(np.linalg.eigh(fine_cloud.covariance)[1][:, 0], self._fine)
        density = inside.mean(-np.log((self._green + np.float32(8)) / 248)).clip(min=0.01)
        return Evidence(
            outliers=np.sqrt(inside.mean(inside.of(outliers))),
            dot=np.log(inside.greatest(self._purple).clip(min=1)),
            mottling=np.log(inside.total(np.minimum(off_axis**2, 50) * deep) / (inside.total(deep) + 1) + 0.1),
            unevenness=inside.mean(np.log1p(self._local_cloud.squared_distance(self._local) / 3)),
            darkness=np.log(density / np.median(density)),
            size=np.log((inside.areas / (0.6 * MASK_PX**2)).clip(0.3, 1)),
        )


@cache
def _constants(path: Path) -> dict[str, float]:
    return json.loads(path.read_text(encoding="utf-8"))


def likelihood(evidence: Evidence) -> np.ndarray:
    """How likely each cell is infected: the logistic of a weighted sum of the six measures."""
    weights = _constants(CONSTANTS)
    log_odds = weights["bias"] + sum(weights[name] * measure for name, measure in evidence._asdict().items())
    return 0.5 + 0.5 * np.tanh(log_odds / 2)
