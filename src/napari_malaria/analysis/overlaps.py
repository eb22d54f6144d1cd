"""Cells that two fields of a folder both show, so that each is counted once.

The places of a few dozen cells are as distinctive as a constellation, whatever the light, turn or magnification. So no
pixel is read again: triangles of cells are looked up among those of all fields, and each likely pair is then checked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import Delaunay, KDTree, QhullError

from napari_malaria.analysis.covered import rows_by_image
from napari_malaria.analysis.result import Analysis, Overlap
from napari_malaria.geometry import Region

MOST_TRIANGLES = 250  # of a field
ALIKE = 0.13  # how far the shapes of a triangle and its neighbours may differ, in lengths of its longest side
JITTER = 0.07  # of a cell's centre from one photograph to another, in diameters
SAME_CELL = 0.4  # diameters
FOUND_IN_BOTH = 0.85  # the usual share of an overlap's cells
LEAST_EVIDENCE = 32  # the log odds against chance: about 15 cells in place


class _Field(NamedTuple):
    image: int
    rows: np.ndarray
    places: np.ndarray  # complex, in this field's cell diameters
    diameter: float
    tree: KDTree
    hull: np.ndarray


def counted_once(analysis: Analysis, fingerprints: Sequence[str]) -> Analysis:
    """The earlier field counts a cell. In the later one it gets `counted` 0."""
    cells, counted, overlaps = analysis.cells, analysis.cells.counted.copy(), []
    fields, first_copy = [], dict[str, int]()
    for image, rows in rows_by_image(cells.image):
        if (first := first_copy.setdefault(fingerprints[image], image)) != image:
            counted[rows] = False
            overlaps.append(Overlap(Region.box(0, 0, *analysis.sizes[image], image), first))
        elif diameter := analysis.diameters[image]:
            places = (cells.x[rows] + 1j * cells.y[rows].astype(float)) / diameter
            fields.append(_Field(image, rows, places, diameter, KDTree(_xy(places)), _hull(places)))

    for later, earlier, guesses in _likely_pairs(fields):
        if not counted[later.rows].any():
            continue
        mapped = next((there for guess in guesses if (there := _aligned(later, earlier, *guess)) is not None), None)
        if mapped is None:
            continue
        seen = (earlier.tree.query(_xy(mapped))[0] < SAME_CELL) | _within(mapped, earlier.hull)
        seen &= analysis.covers(earlier.image, *_xy(mapped * earlier.diameter).clip(0, _last(analysis, earlier)).T)
        if seen.sum() >= 3:
            counted[later.rows[seen]] = False
            around = (later.places[seen, None] + 0.5 * 1j ** np.arange(4)).ravel()
            vertices = tuple(map(tuple, (_hull(around).astype(float) * later.diameter).round(1).tolist()))
            overlaps.append(Overlap(Region(vertices, later.image), earlier.image))
    return replace(analysis, cells=replace(cells, counted=counted), overlaps=tuple(overlaps))


def _last(analysis: Analysis, field: _Field) -> np.ndarray:
    """The last pixel of a field. A cell that its edge cuts may be centred just beyond."""
    return np.subtract(analysis.sizes[field.image], 1)


def _xy(places: np.ndarray) -> np.ndarray:
    return np.column_stack([places.real, places.imag])


def _hull(places: np.ndarray) -> np.ndarray:
    return cv2.convexHull(_xy(places).astype(np.float32))[:, 0]


def _within(places: np.ndarray, hull: np.ndarray) -> np.ndarray:
    corners = hull[:, 0] + 1j * hull[:, 1]
    return ((np.conj(np.roll(corners, -1) - corners) * (places[:, None] - corners)).imag >= 0).all(axis=1)


def _constellations(places: np.ndarray) -> np.ndarray:
    """Six cells a row: a triangle, anticlockwise from its longest side, and the far corners of its three neighbours."""
    try:
        mesh = Delaunay(_xy(places))
    except QhullError:  # too few cells, or all in a line
        return np.empty((0, 6), complex)
    inner = np.flatnonzero((mesh.neighbors >= 0).all(axis=1))
    corners, beside = mesh.simplices[inner], mesh.neighbors[inner]
    far = mesh.simplices.sum(axis=1)[beside] - corners.sum(axis=1, keepdims=True) + corners
    sides = abs(places[np.roll(corners, -1, axis=1)] - places[corners])
    turned = (sides.argmax(axis=1)[:, None] + np.arange(3)) % 3
    six = places[np.hstack([np.take_along_axis(points, turned, axis=1) for points in (corners, far)])]
    # Every field must pick the same ones, wherever its edge lies. The widest of those that are no sliver are steadiest.
    area = (np.conj(six[:, 1] - six[:, 0]) * (six[:, 2] - six[:, 0])).imag
    return six[np.argsort(-area * (area > 0.25 * sides.max(axis=1) ** 2), kind="stable")[:MOST_TRIANGLES]]


def _likely_pairs(fields: list[_Field]) -> Iterator[tuple[_Field, _Field, list[tuple[np.ndarray, np.ndarray]]]]:
    """A later and an earlier field, with a few guesses of twelve cells that they share."""
    groups = [_constellations(field.places) for field in fields]
    if sum(len(group) > 0 for group in groups) < 2:
        return
    six, owner = np.concatenate(groups), np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    side = six[:, 1] - six[:, 0]
    shapes = ((six[:, 2:] - six[:, :1]) / side[:, None]).view(float)
    near = KDTree(shapes).query(shapes, 5, eps=1, distance_upper_bound=2 * ALIKE)[1]
    ours, ranks = np.nonzero(near < len(shapes))
    pairs = np.unique(np.maximum(ours, near[ours, ranks]) * len(six) + np.minimum(ours, near[ours, ranks]))
    ours, theirs = np.divmod(pairs, len(six))
    turn, pair = side[theirs] / side[ours], owner[ours] * len(fields) + owner[theirs]
    kept = np.flatnonzero((owner[ours] != owner[theirs]) & (abs(np.log(abs(turn))) < 0.3))
    kept = kept[np.argsort(pair[kept], kind="stable")]
    ours, theirs, turn, pair = ours[kept], theirs[kept], turn[kept], pair[kept]

    # Two matches in a row that move the cells in the same way are seldom chance.
    step, their_step = np.diff(six[ours, 0]), np.diff(six[theirs, 0])
    agree = (
        (np.diff(pair) == 0) & (abs(np.diff(turn)) < 0.2) & (abs(step * turn[1:] - their_step) < 0.3 + abs(step) / 8)
    )
    agreeing = np.flatnonzero(agree)
    for key, some in rows_by_image(pair[agreeing]):
        guesses = [(six[ours[at : at + 2]].ravel(), six[theirs[at : at + 2]].ravel()) for at in agreeing[some[:3]]]
        yield fields[key // len(fields)], fields[key % len(fields)], guesses


def _aligned(later: _Field, earlier: _Field, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray | None:
    """Where each cell of the later field lies in the earlier one, if so many fall in place that it can't be chance."""
    for _ in range(5):
        terms = 2 if len(ours) < 30 else 3 if len(ours) < 60 else 10  # turned; then sheared; then bent by the lens
        middle = ours.mean()
        fit = np.linalg.lstsq(_powers(ours - middle)[:, :terms], theirs, rcond=None)[0]
        mapped = _powers(later.places - middle)[:, :terms] @ fit
        gaps, nearest = earlier.tree.query(_xy(mapped))
        if (close := gaps < 3 * JITTER).sum() < 8:
            return None
        ours, theirs = later.places[close], earlier.places[nearest[close]]
    density = len(earlier.places) / max(cv2.contourArea(earlier.hull), 1)
    in_place = np.exp(-((gaps / JITTER) ** 2) / 2) / (2 * np.pi * JITTER**2 * max(density, 0.5))
    evidence = np.log(1 - FOUND_IN_BOTH + FOUND_IN_BOTH * in_place)[close | _within(mapped, earlier.hull)].sum()
    return mapped if evidence >= LEAST_EVIDENCE else None


def _powers(places: np.ndarray) -> np.ndarray:
    z, w = places, np.conj(places)
    return np.column_stack([z**0, z, w, z * z, z * w, w * w, z * z * z, z * z * w, z * w * w, w * w * w])
