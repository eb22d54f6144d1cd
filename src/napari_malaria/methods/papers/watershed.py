"""A watershed from seeds, by following slopes. Flooding pixel by pixel, as scikit-image does, is far slower."""

import cv2
import numpy as np

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def watershed(height: np.ndarray, seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For each pixel of the mask, in order, the number of the seed on whose hill it lies, or 0 if it can reach none.

    `height` must be above 0 in the mask.
    """
    level, width = np.pad(height * mask, 1), mask.shape[1] + 2
    highest, level = cv2.dilate(level, _CROSS).ravel(), level.ravel()
    steps, way = np.array([1, width, -1, -width, 0]), np.zeros(level.size, np.uint8)
    inner = slice(width, -width)
    for number, step in enumerate(steps):
        is_up = level[width + step : level.size - width + step] == highest[inner]
        way[inner] = np.maximum(way[inner], is_up * np.uint8(number))
    places, seed = np.flatnonzero(level > 0), seeds[mask]
    way = np.where(seed, np.uint8(4), way.take(places))

    picture, tops = np.zeros(level.size, np.int32), np.flatnonzero(way == 4)
    picture[places] = np.arange(len(places), dtype=np.int32)
    top = _ends(picture.take(places + steps.take(way)).astype(np.intp))
    hill_of_top = np.empty(len(places), np.int32)
    hill_of_top[tops] = np.arange(len(tops))
    picture[places] = hill = hill_of_top.take(top)

    borders = [np.flatnonzero(picture[:-step] != picture[step:])[:, None] + (0, step) for step in steps[:2]]
    pairs = np.concatenate(borders)
    heights = np.minimum(*level[pairs].T)
    pairs, heights, seed = pairs[heights > 0], heights[heights > 0], seed[tops]
    return seed[_joined(picture[pairs[np.argsort(-heights, kind="stable")]].T, seed)].take(hill)


def _joined(passes: np.ndarray, seed: np.ndarray) -> np.ndarray:
    """Each hill without a seed joins the one beyond its highest pass, until none can. The highest pass comes first."""
    group = hills = np.arange(len(seed))
    while (is_open := (passes[0] != passes[1]) & (seed[passes].min(axis=0) == 0)).any():
        passes = passes.compress(is_open, axis=1)
        best = np.full(len(hills), none := passes.shape[1])
        for side in passes:
            np.minimum.at(best, side, np.arange(none))
        joining, into = np.flatnonzero((best < none) & (seed == 0)), hills.copy()
        into[joining] = passes[:, best[joining]].sum(axis=0) - joining
        into = _ends(np.where(into[into] == hills, np.minimum(into, hills), into))  # two may choose each other
        group, passes = into[group], into[passes]
    return group


def _ends(following: np.ndarray) -> np.ndarray:
    """Where each chain of indices ends."""
    while not np.array_equal(further := following.take(following), following):
        following = further
    return following
