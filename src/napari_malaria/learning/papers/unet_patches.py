"""What the U-Net learns from: patches of unlabelled pictures, and targets made from those pictures alone.

Otsu's method outlines a lone cell well and a clump badly. So lone cells are laid over other cells, which makes
clumps whose seams are known, and the doubtful parts of real clumps are left out of the loss.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.cells.masks import cells_of_mask
from napari_malaria.errors import InputError
from napari_malaria.methods.papers.otsu import SQUARE, filled, parted, pieces, seams, stained
from napari_malaria.methods.papers.steps import MASK_PX

PATCH = 80
LONE = 40  # the side of the square around a lone cell


class Sheet(NamedTuple):
    normalised: np.ndarray
    numbers: np.ndarray  # of the cells, with 0 for glass
    trusted: np.ndarray
    centres: np.ndarray  # (x, y) of every cell
    lone: np.ndarray  # the rows of `centres` whose cells are round and touch no other


class Patch(NamedTuple):
    picture: np.ndarray  # 0 to 1
    binarised: np.ndarray
    parted: np.ndarray  # the cells, with seams of glass between them
    weight: np.ndarray  # of each pixel of `parted`


def sheet_of(normalised: np.ndarray) -> Sheet:
    normalised = np.pad(normalised, PATCH)
    mask = stained(normalised)
    numbers = parted(filled(mask, MASK_PX), MASK_PX)
    cells, present = cells_of_mask(numbers)
    radii = cells.radii.astype(np.float32)
    solid = np.bincount(numbers.ravel())[present] > 0.93 * np.pi * (radii**2).mean(axis=1)
    round_ = solid & (radii.min(axis=1) > 0.55 * radii.max(axis=1)) & (cells.diameters < 1.35 * MASK_PX)
    lone = round_ & (radii.min(axis=1) > 0.72 * radii.max(axis=1)) & ~np.isin(present, numbers[seams(numbers)])
    leftovers = pieces(mask & (numbers == 0))
    too_large_for_dirt = (np.bincount(leftovers.ravel()) > 0.2 * MASK_PX**2)[leftovers] & (leftovers > 0)
    doubtful = np.isin(numbers, present[~round_]) | too_large_for_dirt
    trusted = cv2.dilate(doubtful.view(np.uint8), SQUARE, iterations=2) == 0
    return Sheet(normalised, numbers, trusted, np.column_stack([cells.x, cells.y]), np.flatnonzero(lone))


class Patches:
    """Endless random patches of normalised pictures, in which cells are `MASK_PX` across."""

    def __init__(self, pictures: Iterable[np.ndarray], *, overlaid: bool = True) -> None:
        self._sheets = [sheet for sheet in map(sheet_of, pictures) if len(sheet.centres) >= 5]
        self._overlaid = overlaid
        if not self._sheets:
            raise InputError("These pictures hold too few red cells to learn from.")

    def batch(self, random: np.random.Generator, size: int) -> np.ndarray:
        """As (the fields of `Patch`, patch, 1, row, column)."""
        return np.stack([self._patch(random) for _ in range(size)], axis=1, dtype=np.float32)[:, :, None]

    def _patch(self, random: np.random.Generator) -> np.ndarray:
        sheet = self._sheets[random.integers(len(self._sheets))]
        left, top = (random.choice(sheet.centres) - random.uniform(8, PATCH - 8, 2)).astype(int)
        picture, numbers, trusted = (layer[top : top + PATCH, left : left + PATCH].copy() for layer in sheet[:3])
        if self._overlaid and len(sheet.lone):
            _overlay(sheet, sheet.centres - (left, top), picture, numbers, random)
        picture = np.minimum(picture * random.lognormal(0, 0.15), 2)
        seam = seams(numbers)
        patch = np.stack(Patch(picture / 2, stained(picture), (numbers > 0) & ~seam, trusted * (1 + 2 * seam)))
        return np.rot90(patch[:, :: random.choice([-1, 1])], int(random.integers(4)), (1, 2))


def _overlay(
    sheet: Sheet, centres: np.ndarray, picture: np.ndarray, numbers: np.ndarray, random: np.random.Generator
) -> None:
    """Lays a few lone cells of the sheet on a patch of it, in place."""
    centres = centres[(np.abs(centres - PATCH / 2) < PATCH).all(axis=1)]
    for number in numbers.max() + 1 + np.arange(random.integers(9)):
        place = random.uniform(0, PATCH, 2)
        if np.hypot(*(centres - place).T).min() < 0.55 * MASK_PX:
            continue
        centres = np.vstack([centres, place])
        x, y = sheet.centres[random.choice(sheet.lone)].astype(int)
        around = np.s_[y - LONE // 2 : y + LONE // 2, x - LONE // 2 : x + LONE // 2]
        shape = (sheet.numbers[around] == sheet.numbers[y, x]).view(np.uint8)
        # One in five is large and pale, as cells that hold P. vivax are.
        size, strength = (random.uniform(1.1, 1.5), random.uniform(0.45, 1)) if random.random() < 0.2 else (1, 1)
        move = cv2.getRotationMatrix2D((LONE / 2, LONE / 2), random.uniform(0, 360), size)
        move[:, 2] += place - LONE / 2
        stain = cv2.warpAffine(sheet.normalised[around] * cv2.dilate(shape, SQUARE) * strength, move, (PATCH, PATCH))
        shape = cv2.warpAffine(shape, move, (PATCH, PATCH))
        if random.random() < 0.25:  # a pallor so wide that Otsu's method would break the ring
            across, down = np.exp(-(((np.arange(PATCH) - random.normal(place, 2)[:, None]) / (0.3 * MASK_PX)) ** 2))
            stain *= 1 - random.uniform(0.6, 1) * np.outer(down, across)

        picture[:] = np.maximum(picture, stain) + random.uniform(0, 0.8) * np.minimum(picture, stain)
        below = ((numbers > 0) & ~seams(numbers)).view(np.uint8)
        depth, depth_below = (cv2.distanceTransform(mask, cv2.DIST_L2, 3) for mask in (shape, below))
        numbers[depth > depth_below] = number
