"""Colour outliers: the second paper's equations 5 and 6, and the two ways that it compares them with."""

from typing import NamedTuple

import cv2
import numpy as np

# Towards red, and at right angles to it: the angle of a colour between these axes is equation 5's hue.
OPPONENTS = np.array([[1, -0.5, -0.5], [0, np.sqrt(3) / 2, -np.sqrt(3) / 2]], np.float32)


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
    levels = cv2.add(rgb, (8, 8, 8, 0), dtype=cv2.CV_32F)  # the hue of near black is noise
    return cv2.transform(levels, OPPONENTS) / cv2.transform(levels, np.full((2, 3), 1 / 3))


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
    def of(cls, points: np.ndarray) -> "Cloud":
        spread = np.cov(points.T) if len(points) > 1 else 0
        return cls(points.mean(axis=0, dtype=float), spread + 1e-6 * np.eye(2))  # 8-bit colour is no finer

    @classmethod
    def of_most(cls, points: np.ndarray) -> "Cloud":
        """The same without its outliers, so that parasites can't widen the cloud that they are tested on."""
        sample = points[:: len(points) // 4000 + 1]
        distances = cls.of(sample).squared_distance(sample)
        for share in 0.75, 0.75, 0.9:
            cloud = cls.of(sample[distances <= min(np.quantile(distances, share), 8 * np.median(distances))])
            distances = cloud.squared_distance(sample)
        return cls(cloud.mean, cloud.covariance * max(np.median(distances) / critical(0.5), 0.5))

    def squared_distance(self, points: np.ndarray) -> np.ndarray:
        """Equation 6."""
        whitened = (points - self.mean) @ np.linalg.cholesky(np.linalg.inv(self.covariance))
        return whitened[..., 0] ** 2 + whitened[..., 1] ** 2

    def towards(self, direction: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The signed part of that distance which an added colour in that direction would explain."""
        weights = np.linalg.solve(self.covariance, direction)
        return (points - self.mean) @ (weights / np.sqrt(weights @ direction))

    def ellipse(self, squared_distance: float) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, 181)
        circle = np.sqrt(squared_distance) * np.column_stack([np.cos(angles), np.sin(angles)])
        return self.mean + circle @ np.linalg.cholesky(self.covariance).T


def sized(mask: np.ndarray, smallest: float, largest: float) -> np.ndarray:
    """The connected components of a mask whose areas, in pixels, lie in that range."""
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    return mask & ((areas >= smallest) & (areas <= largest)).take(numbers)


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
