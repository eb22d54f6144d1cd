"""The second paper's hue detector: equations 5 and 6, the two ways it compares them with, and our repaired form."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.methods.method import WEIGHTS
from napari_malaria.methods.papers.otsu import seams
from napari_malaria.methods.papers.steps import MASK_PX

# Towards red, and at right angles to it: the angle of a colour between these axes is equation 5's hue.
OPPONENTS = np.array([[1, -0.5, -0.5], [0, np.sqrt(3) / 2, -np.sqrt(3) / 2]], np.float32)
CONSTANTS = WEIGHTS / "unet-hue.json"
PURPLE = np.array([np.cos(np.radians(285)), np.sin(np.radians(285))])  # the hue that stained chromatin adds


def hsi(rgb: np.ndarray) -> np.ndarray:
    """Equation 5 without its slips: hue in degrees, saturation from 0 to 1, and intensity, along the last axis."""
    red, green, blue = np.moveaxis(rgb.astype(np.float32), -1, 0)
    hue = np.degrees(np.arctan2(OPPONENTS[1, 1] * (green - blue), red - (green + blue) / 2)) % 360
    intensity = (red + green + blue) / 3
    saturation = (intensity - np.minimum(np.minimum(red, green), blue)) / np.maximum(intensity, 1e-6)
    return np.stack([hue, saturation, intensity], axis=-1)


def hue_plane(rgb: np.ndarray) -> np.ndarray:
    """Each pixel as a point whose angle is its hue, and whose distance from grey grows with its saturation.

    Red cells lie near a hue of 0, where hue as a plain number jumps to 360. In this plane they are one cloud.
    """
    red, green, blue = cv2.split(rgb)
    others = cv2.add(green, blue, dtype=cv2.CV_32F)
    intensity = cv2.addWeighted(red, 1 / 3, others, 1 / 3, 8, dtype=cv2.CV_32F)  # the hue of near black is noise
    across = cv2.addWeighted(red, 1, others, -0.5, 0, dtype=cv2.CV_32F)
    up = cv2.subtract(green, blue, dtype=cv2.CV_32F) * OPPONENTS[1, 1]
    return cv2.merge([across / intensity, up / intensity])


def hue_and_saturation(points: np.ndarray) -> np.ndarray:
    """Points of `hue_plane`, back in equation 5's terms."""
    return hsi(1 + points @ OPPONENTS * 2 / 3)[..., :2]


def critical(p_value: float) -> float:
    """The squared distance that chance exceeds that rarely, by chi-square with two degrees of freedom."""
    return float(-2 * np.log(p_value))


class Cloud(NamedTuple):
    """The mean and covariance of two-dimensional points."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> Cloud:
        spread = np.cov(points.T) if len(points) > 1 else 0
        return cls(points.mean(axis=0, dtype=float), spread + 1e-6 * np.eye(2))  # 8-bit colour is no finer

    @classmethod
    def of_most(cls, points: np.ndarray) -> Cloud:
        """The same without its outliers, so that parasites can't widen the cloud that they are tested on."""
        sample = points[:: len(points) // 4000 + 1]
        distances = cls.of(sample).squared_distance(sample)
        for share in 0.75, 0.75, 0.9:
            cloud = cls.of(sample[distances <= min(np.quantile(distances, share), 8 * np.median(distances))])
            distances = cloud.squared_distance(sample)
        return cls(cloud.mean, cloud.covariance * max(np.median(distances) / critical(0.5), 0.5))

    def squared_distance(self, points: np.ndarray) -> np.ndarray:
        """Equation 6."""
        one, other = (self._along(axis, points) for axis in np.linalg.cholesky(np.linalg.inv(self.covariance)).T)
        return one * one + other * other

    def towards(self, direction: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The signed part of that distance which an added colour in that direction would explain."""
        weights = np.linalg.solve(self.covariance, direction)
        return self._along(weights / np.sqrt(weights @ direction), points)

    def _along(self, axis: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Column by column, and in the points' own precision: NumPy is slow on rows of two."""
        across, up = axis.tolist()
        return points[..., 0] * across + points[..., 1] * up - float(self.mean @ axis)

    def ellipse(self, squared_distance: float) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, 181)
        circle = np.sqrt(squared_distance) * np.column_stack([np.cos(angles), np.sin(angles)])
        return self.mean + circle @ np.linalg.cholesky(self.covariance).T


def sized(mask: np.ndarray, smallest: float, largest: float) -> np.ndarray:
    """The connected components of a mask whose areas, in pixels, lie in that range."""
    places, kept = np.flatnonzero(mask), np.zeros(mask.shape, bool)
    numbers = cv2.connectedComponents(mask.view(np.uint8))[1].take(places)
    areas = np.bincount(numbers)[numbers]
    kept.put(places, (areas >= smallest) & (areas <= largest))
    return kept


def in_hsv_range(rgb: np.ndarray, *ranges: tuple[int, int]) -> np.ndarray:
    """The pixels within ranges of hue, saturation and value, in OpenCV's 8-bit HSV, where hue ends at 180."""
    low, high = np.array(ranges).T
    return cv2.inRange(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), low, high) > 0


def clusters(rgb: np.ndarray, k: int) -> np.ndarray:
    """Each pixel's k-means cluster of colours, numbered from the rarest, 1, to the commonest."""
    from scipy.cluster.vq import vq

    colours = rgb.reshape(-1, 3).astype(np.float32)
    sample = colours[:: len(colours) // 5000 + 1]
    cv2.setRNGSeed(0)  # for this thread alone
    until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 0.5
    *_, centres = cv2.kmeans(sample, k, np.empty(0), until, 2, cv2.KMEANS_PP_CENTERS)
    nearest, _ = vq(colours, centres)
    rank = np.bincount(nearest).argsort().argsort() + 1
    return rank[nearest].reshape(rgb.shape[:2]).astype(np.int32)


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
        # A cell's pixels come in runs, which are quicker to sum than one by one.
        owner = rows.take(self._places) - 1
        self._starts = np.flatnonzero(np.diff(owner, prepend=np.int32(-1)) != 0)
        self._owner = owner[self._starts]
        self._count = count
        self.depth = self.of(depth)
        self.areas = self.total(np.ones_like(self.depth))

    def of(self, picture: np.ndarray) -> np.ndarray:
        return picture.reshape(self.mask.size, *picture.shape[2:]).take(self._places, axis=0)

    def painted(self, values: np.ndarray) -> np.ndarray:
        picture = np.zeros(self.mask.shape, np.float32)
        picture.put(self._places, values)
        return picture

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._owner, np.add.reduceat(values, self._starts, dtype=np.float32), self._count)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.total(values) / np.maximum(self.areas, 1)

    def greatest(self, values: np.ndarray) -> np.ndarray:
        greatest = np.zeros(self._count, values.dtype)
        np.maximum.at(greatest, self._owner, np.maximum.reduceat(values, self._starts))
        return greatest


class CellColours:
    """The colours inside the cells of a white-balanced picture. There must be some."""

    def __init__(self, balanced: np.ndarray, inside: Interiors) -> None:
        self._inside = inside
        self._green = inside.of(cv2.extractChannel(balanced, 1))
        plane = hue_plane(balanced)
        sharp = cv2.GaussianBlur(plane, (3, 3), 0.4)
        self.points = inside.of(sharp)
        self.cloud = Cloud.of_most(self.points)

        mask = inside.mask.view(np.uint8)
        around, weight = (cv2.GaussianBlur(part, (13, 13), 2) for part in (cv2.copyTo(sharp, mask), np.float32(mask)))
        self._local = self.points - inside.of(around) / cv2.merge([inside.of(weight)[None]] * 2)[0]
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
    weighted = [weights[name] * measure for name, measure in evidence._asdict().items()]
    log_odds = np.asarray(weights["bias"] + sum(weighted))
    return 0.5 + 0.5 * np.tanh(log_odds / 2)
