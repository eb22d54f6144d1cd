"""Finds where a cut-out cell is stained, and turns the cell so that two cells' parasites lie on the same side."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from napari_malaria.learning.interpolation import as_levels, as_rgb
from napari_malaria.methods.papers.crops import SIDE

FAINT = 0.15  # optical density. Stain is measured evenly up to about here, and by its logarithm beyond
SMALLEST_RADIUS = 7.0  # pixels; it holds a ring's faint loop even where only the dot stands out
GROWN = 0.4  # stain that varies this much over the cell is a parasite that fills it
MIDDLE_PX = 13  # from the edge
_BLACK = 4  # levels added before the logarithm, which would magnify the noise of dark pixels
_PURPLE = np.array([[0.35, 0.85, -0.5]])  # an overlapping cell or a shadow takes blue light too
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_PLACES = (np.arange(SIDE) + 1j * np.arange(SIDE)[:, None]).astype(np.complex64)  # x + iy
_MIDDLE = (SIDE - 1) / 2 * (1 + 1j)


class Pose(NamedTuple):
    """A parasite's place in its picture. In a healthy cell, that of the darkest speck."""

    centre: complex
    radius: float
    angle: float  # from its centre towards its darkest part, such as a ring's chromatin dot


class StainedCell:
    """One of LeNet-5's crops, as an outline, a colour, and the stain that lies on that colour."""

    def __init__(self, crop: np.ndarray) -> None:
        self._outline, self.mask = _outline_of(crop)
        inner = cv2.erode(self.mask, _CROSS, borderValue=(0,))  # the edge is mixed with the black around it
        inner = inner if inner.any() else self.mask
        pixels = crop[inner.view(bool)]
        # Taken from the paler pixels, since a grown parasite covers most of its cell.
        paler = pixels[pixels[:, 1].argsort()[len(pixels) // 2 : len(pixels) * 9 // 10 + 1]]
        self.colour: np.ndarray = np.log(paler.mean(axis=0, dtype=np.float32) + _BLACK)
        stain = cv2.copyTo(np.arcsinh((self.colour - np.log(crop + np.float32(_BLACK))) / np.float32(FAINT)), inner)
        near = cv2.blur(stain, (3, 3)) / (cv2.blur(inner.astype(np.float32), (3, 3))[..., None] + np.float32(1e-3))
        self.stain: np.ndarray = cv2.copyTo(stain, inner, near)
        self.pose, self.parasite = _parasite_in(self.stain, inner)

    def lining_up(self) -> tuple[np.ndarray, Pose]:
        """The move that puts the parasite on the right, with its darkest part below, and its pose after that move."""
        moments = cv2.moments(self.mask)
        outwards = self.pose.centre - complex(moments["m10"], moments["m01"]) / moments["m00"]
        turn = np.exp(-1j * np.angle(outwards))
        angle = float(np.angle(turn * np.exp(1j * self.pose.angle)))
        move = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]) * [[1], [1 if angle >= 0 else -1]]
        points = self._outline @ move.T
        low, high = points.min(axis=0), points.max(axis=0)
        scale = (SIDE - 1) / max((high - low).max(), SIDE / 2)  # fitted to the picture, as every crop is
        move = np.column_stack([scale * move, _MIDDLE.real - scale * (low + high) / 2])
        x, y = move @ (self.pose.centre.real, self.pose.centre.imag, 1)
        return move, Pose(complex(x, y), scale * self.pose.radius, abs(angle))


def lined_up(crops: np.ndarray) -> np.ndarray:
    """Crops, as uint8 (cell, 50, 50, channels), each turned so that its parasite lies on the right."""
    turned = np.zeros((len(crops), SIDE, SIDE, 3), np.uint8)
    for crop, out in zip(np.ascontiguousarray(as_rgb(crops)), turned, strict=True):
        cell = StainedCell(crop)
        move, _ = cell.lining_up()
        cover = moved(cell.mask.astype(np.float32), move, flags=cv2.INTER_LINEAR)
        out[:] = as_levels(cover[..., None] * levels_of(cell.colour, moved(cell.stain, move)))
    return turned[..., : crops.shape[-1]]


def moved(picture: np.ndarray, move: np.ndarray, side: int = SIDE, flags: int = cv2.INTER_CUBIC) -> np.ndarray:
    return cv2.warpAffine(picture, move, (side, side), flags=flags)


def levels_of(colour: np.ndarray, stain: np.ndarray) -> np.ndarray:
    """The way back from a `StainedCell`'s colour and stain to RGB, in floating point."""
    return np.exp(colour - np.float32(FAINT) * np.sinh(stain.clip(-4, 4))) - _BLACK


def _outline_of(crop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outline's points, and the mask inside them. A black picture is taken whole."""
    brightest = np.maximum.reduce(cv2.split(crop))
    # The darker the cell, the lower the cut: a deeply stained parasite is nearly as black as the surroundings.
    lit = (brightest >= cv2.mean(brightest, brightest)[0] ** 2 / 500).view(np.uint8)
    contours, _ = cv2.findContours(cv2.morphologyEx(lit, cv2.MORPH_CLOSE, _CROSS), cv2.RETR_EXTERNAL, 2)
    outline = max(contours, key=cv2.contourArea)
    return outline[:, 0], cv2.fillPoly(np.zeros_like(lit), [outline], (1,))


def _parasite_in(stain: np.ndarray, inner: np.ndarray) -> tuple[Pose, np.ndarray]:
    """The most stained patch, and the stain that it adds to its surroundings."""
    depth = cv2.GaussianBlur(cv2.transform(stain, _PURPLE), (5, 5), 0.8)
    spots = _spots_in(depth, inner)
    depth = depth if spots is None else spots
    usual, above = np.percentile(depth[inner.view(bool)], (50, 75))
    depth = (depth * cv2.blur(inner.astype(np.float32), (3, 3))).clip(min=0) + 1e-4  # a rim is often fringed
    # As low as the grain allows, so that a ring's loop is taken with its dot.
    stained = (depth >= np.clip(usual + 4 * (above - usual), 0.15 * depth.max(), 0.45 * depth.max())).view(np.uint8)
    _, patches = cv2.connectedComponents(cv2.dilate(stained, _CROSS))
    patch = stained & (patches == np.bincount(patches.ravel(), (depth**4 * stained).ravel()).argmax())
    hull = cv2.fillConvexPoly(np.zeros_like(patch), cv2.convexHull(cv2.findNonZero(patch)), (1,))
    places = _PLACES[hull.view(bool)]
    centre, darkest = places.mean(), np.average(places, weights=depth[hull.view(bool)] ** 4)
    radius = max(float(abs(places - centre).max()) + 3, SMALLEST_RADIUS)
    window = cv2.dilate(hull, _DISC) | (abs(_PLACES - centre) < SMALLEST_RADIUS - 1)
    pose = Pose(complex(centre), radius, float(np.angle(darkest - centre)))
    around = (cv2.dilate(window, _DISC) & ~window & cv2.erode(inner, _DISC)).view(bool)
    cell = np.median(stain[around], axis=0) if spots is not None and around.any() else np.float32(0)
    return pose, (stain - cell) * cv2.blur(window.astype(np.float32), (3, 3))[..., None]


def _spots_in(depth: np.ndarray, inner: np.ndarray) -> np.ndarray | None:
    """Without what is alike right round the cell, since a faint ring is hardly darker than the cell's own rim.

    None for a cell that a grown parasite fills.
    """
    distance = cv2.distanceTransform(np.pad(inner, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    inwards = distance.clip(max=MIDDLE_PX).round().astype(int)
    alike = np.nan_to_num(ndimage.median(depth, inwards, np.arange(inwards.max() + 1))).astype(np.float32)
    rim = alike[: MIDDLE_PX * 2 // 3]
    rim[:] = np.maximum.accumulate(rim[::-1])[::-1]  # a loose outline takes in glass on some sides only
    uneven = depth - alike[inwards]
    if max(np.percentile(abs(uneven[inwards >= inwards.max() // 2]), 70), alike[-1] - alike[len(alike) // 2]) > GROWN:
        return None
    return uneven * np.minimum(distance / 3, 1)
