"""Otsu's threshold, morphological filling, and parting what is left into cells."""

import cv2
import numpy as np

from napari_malaria.methods.papers.light import disc
from napari_malaria.methods.papers.watershed import watershed

SQUARE = np.ones((3, 3), np.uint8)


def otsu(levels: np.ndarray) -> np.ndarray:
    """1 where an 8-bit picture is above the level that best divides its histogram in two."""
    return cv2.threshold(levels, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1]


def binarised(pixels: np.ndarray) -> np.ndarray:
    """The papers' threshold: the darker side of the grey picture as it comes."""
    return 1 - otsu(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))


def stained(normalised: np.ndarray) -> np.ndarray:
    """The same on a normalised picture, capped so that a dark nucleus can't take the threshold from pale cells."""
    return otsu(cv2.convertScaleAbs(normalised, alpha=255 / 1.5)) & (normalised > 0.3)


def filled(mask: np.ndarray, diameter: float, *, gaps_too: bool = False) -> np.ndarray:
    """The mask without isolated dots and holes. Gaps between cells, which have corners, stay unless `gaps_too`."""
    mask = mask.copy()
    contours, family = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index in np.flatnonzero(family[0, :, 3] >= 0) if contours else ():
        hole = contours[index]
        area = cv2.contourArea(hole)
        if gaps_too or 0.82 * cv2.contourArea(cv2.convexHull(hole)) < area < 0.5 * diameter**2:
            cv2.fillPoly(mask, [hole], 1)
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc(0.2 * diameter))


def pieces(mask: np.ndarray) -> np.ndarray:
    """Numbers the connected pieces of a mask, so that cells which touch share a number."""
    return cv2.connectedComponents(mask, connectivity=4)[1]


def parted(mask: np.ndarray, diameter: float, *, thinnest: float = 0.5, stacked: bool = False) -> np.ndarray:
    """Numbers the cells of a mask by a watershed of the distance to its edge. Thinner things get no number.

    With `stacked`, cells are also sought in rows that overlap too much to have a waist.
    """
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_5)
    height = cv2.GaussianBlur(depth, (0, 0), 0.04 * diameter)
    peaks = (height >= cv2.dilate(height, disc(0.42 * diameter))) & (depth >= thinnest * diameter / 2)
    if stacked:
        unclaimed = cv2.distanceTransform((~peaks).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) > 2 * depth
        height *= unclaimed & (depth > 0.35 * diameter)
        peaks |= (height > 0) & (height >= cv2.dilate(height, np.ones((round(0.75 * diameter) | 1,) * 2, np.uint8)))
    seeds = cv2.connectedComponents(cv2.dilate(peaks.view(np.uint8), disc(0.2 * diameter)))[1]

    # The watershed is the slow step, and most pieces hold a single seed: those take its number without it.
    count, piece = cv2.connectedComponents(mask, connectivity=4)
    piece_of_seed, seed = np.unique(np.stack([piece[peaks], seeds[peaks]]), axis=1)
    only_seed = np.zeros(count, np.int32)
    only_seed[piece_of_seed] = seed
    clumps = (np.bincount(piece_of_seed, minlength=count) > 1).take(piece)
    numbers = only_seed.take(piece)
    if clumps.any():
        numbers[clumps] = watershed(depth, seeds, clumps)
    return numbers


def seams(numbers: np.ndarray) -> np.ndarray:
    """The pixels of cells that lie beside another cell."""
    levels = numbers.astype(np.float32)
    lowest = cv2.erode(np.where(numbers > 0, levels, np.float32(np.inf)), SQUARE)
    return (numbers > 0) & (cv2.dilate(levels, SQUARE) != lowest)
