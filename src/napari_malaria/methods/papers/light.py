"""Takes the lamp, the camera and the strength of the stain out of a picture."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

GLASS = 240  # the level of bare glass in a balanced picture
FAINTEST_CELL = 0.07  # share of the green light that the palest red cell still absorbs


def disc(width: float) -> np.ndarray:
    """A round structuring element with a centre pixel."""
    side = 2 * max(round((width - 1) / 2), 0) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def shrunk(picture: np.ndarray, times: int) -> np.ndarray:
    """Averages of `times` by `times` pixels. The last row and column are repeated to fill their squares."""
    below, right = (-side % times for side in picture.shape[:2])
    if below or right:
        picture = cv2.copyMakeBorder(picture, 0, below, 0, right, cv2.BORDER_REPLICATE)
    return cv2.resize(picture, None, fx=1 / times, fy=1 / times, interpolation=cv2.INTER_AREA)


def enlarged(picture: np.ndarray, times: int, shape: tuple[int, ...], *, smooth: bool = True) -> np.ndarray:
    """The way back from `shrunk`, to a picture of that shape."""
    interpolation = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST
    return cv2.resize(picture, None, fx=times, fy=times, interpolation=interpolation)[: shape[0], : shape[1]]


def median_level(levels: np.ndarray, mask: np.ndarray | None = None) -> int:
    """The median of an 8-bit picture, from its histogram."""
    running = cv2.calcHist([levels], [0], mask, [256], [0, 256]).ravel().cumsum()
    return int(np.searchsorted(running, running[-1] / 2))


@dataclass(frozen=True, eq=False)
class Light:
    """How a picture was lit, measured at six pixels a cell. The dark frame of a phone photo counts as unlit."""

    pixels: np.ndarray
    diameter: float

    @property
    def _times(self) -> int:
        return max(round(self.diameter / 6), 1)

    @cached_property
    def _coarse(self) -> np.ndarray:
        return shrunk(self.pixels, self._times)

    @cached_property
    def _coarse_unlit(self) -> np.ndarray:
        brightness = np.maximum.reduce(cv2.split(self._coarse))
        dark, black = ((brightness < max(share * brightness.max(), 25)).view(np.uint8) for share in (0.3, 0.15))
        wider_than_a_nucleus = cv2.erode(black, np.ones((13, 13), np.uint8)) > 0
        if not wider_than_a_nucleus.any():
            return np.zeros_like(dark)
        areas = cv2.connectedComponents(dark)[1]
        frame = np.isin(areas, np.unique(areas[wider_than_a_nucleus]))
        return cv2.dilate(frame.view(np.uint8), np.ones((3, 3), np.uint8))

    @cached_property
    def balanced(self) -> np.ndarray:
        """RGB in which glass is an even, neutral `GLASS` everywhere, and so is whatever was unlit."""
        unlit, coarse = self._coarse_unlit, self._coarse.copy()
        if unlit.all():
            return np.full_like(self.pixels, GLASS)
        reach = np.ones((19, 19), np.uint8)
        brightest = cv2.dilate(cv2.blur(coarse, (2, 2)), reach)
        glass = cv2.blur(cv2.erode(brightest, reach[:7, :7]), (7, 7))
        balanced = cv2.divide(self.pixels, enlarged(glass, self._times, self.pixels.shape), scale=GLASS)
        if unlit.any():
            frame = enlarged(unlit, self._times, self.pixels.shape, smooth=False)
            cv2.copyTo(np.full_like(balanced, GLASS), frame, balanced)
        return balanced

    @cached_property
    def normalised(self) -> np.ndarray:
        """Absorbed green light, in which red cells stand out best: 0 on glass, 1 on a typical cell, 2 at most."""
        absorbed = cv2.subtract(GLASS, cv2.extractChannel(self.balanced, 1))
        typical = FAINTEST_CELL * GLASS
        for _ in range(3):  # tinted plasma drops out as the estimate rises
            stained = (absorbed > max(typical / 2, FAINTEST_CELL * GLASS)).view(np.uint8)
            typical = max(median_level(absorbed, stained), 1.5 * FAINTEST_CELL * GLASS)
        return cv2.LUT(absorbed, np.minimum(np.arange(256, dtype=np.float32) / np.float32(typical), 2))
