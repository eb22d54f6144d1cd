"""Takes the lamp, the camera and the strength of the stain out of a picture."""

import cv2
import numpy as np

WHITE = 240  # the level of bare glass in a balanced picture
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


class Prepared:
    """A picture as it came, white-balanced, and normalised. The lighting is measured at six pixels a cell."""

    def __init__(self, pixels: np.ndarray, diameter: float) -> None:
        self.pixels, self.diameter = pixels, diameter
        self.balanced = _balanced(pixels, max(round(diameter / 6), 1))
        self.normalised = _normalised(self.balanced)


def _unlit(coarse: np.ndarray) -> np.ndarray:
    """The dark frame of a phone photo."""
    brightness = np.maximum.reduce(cv2.split(coarse))
    dark, black = ((brightness < max(share * brightness.max(), 25)).view(np.uint8) for share in (0.3, 0.15))
    wider_than_a_nucleus = cv2.erode(black, np.ones((13, 13), np.uint8)) > 0
    if not wider_than_a_nucleus.any():
        return np.zeros_like(dark)
    areas = cv2.connectedComponents(dark)[1]
    frame = np.isin(areas, np.unique(areas[wider_than_a_nucleus]))
    return cv2.dilate(frame.view(np.uint8), np.ones((3, 3), np.uint8))


def _balanced(pixels: np.ndarray, times: int) -> np.ndarray:
    """RGB in which glass is an even, neutral `WHITE` everywhere, and so is whatever was unlit."""
    coarse = shrunk(pixels, times)
    brightest = cv2.dilate(cv2.blur(coarse, (2, 2)), np.ones((19, 19), np.uint8))
    glass = cv2.blur(cv2.erode(brightest, np.ones((7, 7), np.uint8)), (7, 7))
    balanced = cv2.divide(pixels, enlarged(glass, times, pixels.shape), scale=WHITE)
    if (unlit := _unlit(coarse)).any():
        cv2.copyTo(np.full_like(balanced, WHITE), enlarged(unlit, times, pixels.shape, smooth=False), balanced)
    return balanced


def _normalised(balanced: np.ndarray) -> np.ndarray:
    """Absorbed green light, in which red cells stand out best: 0 on glass, 1 on a typical cell, 2 at most."""
    absorbed = WHITE - np.minimum(cv2.extractChannel(balanced, 1), WHITE)
    counts = cv2.calcHist([absorbed], [0], None, [256], [0, 256]).ravel()
    typical = faintest = FAINTEST_CELL * WHITE
    for _ in range(3):  # the median of what is stained; tinted plasma drops out as the estimate rises
        running = np.cumsum(counts * (np.arange(256) > max(typical / 2, faintest)))
        typical = max(int(np.searchsorted(running, running[-1] / 2)), 1.5 * faintest)
    return cv2.LUT(absorbed, np.minimum(np.arange(256, dtype=np.float32) / np.float32(typical), 2))
