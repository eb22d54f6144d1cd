"""Cells as napari's plain layer data, made without napari: an image of their ids, and a point on each suspect."""

import math
import uuid
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from napari_malaria.cells import Cells, Label, is_infected
from napari_malaria.cells.index import CellIndex
from napari_malaria.cells.labels import COLOURS
from napari_malaria.cells.table import directions
from napari_malaria.geometry import Box

if TYPE_CHECKING:
    import pandas as pd

LayerData = tuple[Any, dict[str, Any], str]
Size = tuple[int, int]  # width, height

MOST_PLAIN_PIXELS = 2**25  # up to this, ids are a NumPy array, which every plugin takes
CHUNK = 1024
# Cells are painted whole and then ever smaller, so that two which overlap part midway and neither is lost.
SHELLS = (1, 0.8, 0.5)
SMALLEST_POLYGON = 6  # radius in pixels; a smaller cell is a disc
SUBPIXEL_BITS = 4
WIDEST_REACH = 512
_RGBA = np.array([(*COLOURS.get(code, (0, 0, 0)), 255) for code in range(max(Label) + 1)]) / 255  # type: ignore[call-overload, misc]


class IdPainter:
    """Paints each cell with its id, which is its row plus one."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells

    def paint(self, image: int, box: Box, downsample: int = 1) -> np.ndarray:
        """`box` is in the level's own pixels. A cell looks the same whichever box it is painted in."""
        margin = math.ceil(self._reach / downsample) + 1
        rows = self._index.within(box.grown(margin).scaled(downsample), image)
        rows = rows[self._cells.label[rows] != 0]
        canvas = box.grown(2 * margin)  # OpenCV fills a polygon differently where it leaves the picture
        pixels = np.zeros((canvas.height, canvas.width), np.int32)
        if len(rows):
            cells = self._cells[rows]
            centres = np.stack([cells.x, cells.y], axis=1).astype(float) / downsample - canvas[:2]
            radius = float(self._cells[:: len(self._cells) // 200 + 1].diameters.mean()) / 2 / downsample
            if downsample == 1 or radius >= SMALLEST_POLYGON:
                _fill_outlines(pixels, cells, centres, rows + 1, downsample)
                radius = 0
            _stamp_discs(pixels, centres, rows + 1, min(radius, margin - 1))
        return pixels[box.moved(-canvas.x0, -canvas.y0).slices]

    @cached_property
    def _index(self) -> CellIndex:
        return CellIndex(self._cells)

    @cached_property
    def _reach(self) -> float:
        # The bits of positive floats sort as the floats do, and NumPy is slow on 16-bit ones.
        longest = self._cells.radii.view(np.uint16).max(initial=0).view(np.float16)
        return min(1.3 * float(longest), WIDEST_REACH)  # a smoothed outline overshoots


def _fill_outlines(pixels: np.ndarray, cells: Cells, centres: np.ndarray, ids: np.ndarray, downsample: int) -> None:
    largest_first = np.argsort(-cells.diameters, kind="stable")
    places = np.stack([cells.x, cells.y], axis=1)
    rays = cells.outlines(32) - places[:, None]
    radii = np.linalg.norm(rays, axis=2) / downsample
    for shell in SHELLS if downsample == 1 else SHELLS[:1]:
        # OpenCV counts from a pixel's centre, and fills every pixel that the edge crosses.
        polygons = centres[:, None] - 0.5 + np.maximum(shell * radii - 0.45, 0)[..., None] * directions(32)
        fixed = np.rint(polygons[largest_first] * 2**SUBPIXEL_BITS).astype(np.int32)
        for polygon, cell_id in zip(fixed, ids[largest_first].tolist(), strict=True):
            cv2.fillPoly(pixels, [polygon], cell_id, cv2.LINE_8, SUBPIXEL_BITS)


def _stamp_discs(pixels: np.ndarray, centres: np.ndarray, ids: np.ndarray, radius: float) -> None:
    x, y = centres.astype(int).T
    steps = range(-int(radius), int(radius) + 1)
    for across, down in ((across, down) for across in steps for down in steps if math.hypot(across, down) <= radius):
        pixels[y + down, x + across] = ids


class _IdLevel:
    """One level as dask slices it: of one picture, or with `image` None, of a stack of them all."""

    dtype = np.dtype(np.int32)

    def __init__(self, painter: IdPainter, shape: tuple[int, ...], downsample: int, image: int | None) -> None:
        self._painter, self._downsample, self._image = painter, downsample, image
        self.shape, self.ndim = (*shape[:-2], *(-(-side // downsample) for side in shape[-2:])), len(shape)

    def __getitem__(self, key: tuple[int | slice, ...]) -> np.ndarray:
        key = (*key, *[slice(None)] * self.ndim)[: self.ndim]
        wanted = [np.atleast_1d(np.arange(side)[part]) for side, part in zip(self.shape, key, strict=True)]
        images, (rows, columns) = wanted[0] if self._image is None else np.array([self._image]), wanted[-2:]
        pixels = np.zeros((len(images), len(rows), len(columns)), self.dtype)
        if pixels.size:
            box = Box(int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1)
            steps = tuple(slice(None, None, getattr(part, "step", None)) for part in key[-2:])
            for at, image in enumerate(images):
                pixels[at] = self._painter.paint(int(image), box, self._downsample)[steps]
        return pixels.reshape([len(axis) for axis, part in zip(wanted, key, strict=True) if isinstance(part, slice)])


def cell_ids(cells: Cells, size: Size, image: int | None, images: int = 1) -> Any:
    """One picture's ids, or a stack of every picture's: an array, or if that is large a pyramid of dask arrays."""
    width, height = size
    shape, painter = (images, height, width) if image is None else (height, width), IdPainter(cells)
    if math.prod(shape) <= MOST_PLAIN_PIXELS:
        return _IdLevel(painter, shape, 1, image)[()]
    import dask.array as da

    count = 1 if width * height <= MOST_PLAIN_PIXELS else math.ceil(math.log2(max(width, height) / CHUNK)) + 1
    chunks, meta = (1, CHUNK, CHUNK)[-len(shape) :], np.empty((0,) * len(shape), np.int32)
    levels = [
        da.from_array(
            _IdLevel(painter, shape, 2**depth, image),
            chunks,
            f"cell-ids-{uuid.uuid4().hex}",
            asarray=False,
            fancy=False,
            meta=meta,
            inline_array=True,
        )
        for depth in range(count)
    ]
    return levels if count > 1 else levels[0]


def point_positions(cells: Cells, rows: np.ndarray) -> np.ndarray:
    """napari's rows and columns, which count from the first pixel's centre."""
    return np.stack([cells.y[rows], cells.x[rows]], axis=1).astype(float) - 0.5


def point_colours(labels: np.ndarray) -> np.ndarray:
    return _RGBA[labels]


def point_style(diameter: float) -> dict[str, Any]:
    """A ring that is clear of its cell, so that the parasite stays in view, and that still shows from afar."""
    ring = {"size": 1.4 * diameter, "face_color": "transparent", "border_width": 0.05}
    return ring | {"canvas_size_limits": (10, 10_000), "blending": "translucent_no_depth"}


def layers_of(cells: Cells, table: pd.DataFrame, sizes: Sequence[Size], microns: float | None) -> list[LayerData]:
    """`table` has a row for each cell. Several pictures become a stack, as napari opens a folder."""
    if not sizes:  # an analysis that was stored without them
        width, height = np.ceil(cells.boxes[:, 2:].max(axis=0, initial=1)).astype(int).tolist()
        sizes = [(width, height)] * (int(cells.image.max(initial=0)) + 1)
    stack, rows = len(sizes) > 1, np.flatnonzero(is_infected(cells.label))
    width, height = np.max(sizes, axis=0).tolist()
    suspects, ids = cells[rows], cell_ids(cells, (width, height), None if stack else 0, len(sizes))
    placed = {"scale": (1,) * stack + (microns,) * 2, "units": ("pixel",) * stack + ("µm",) * 2} if microns else {}
    positions = point_positions(cells, rows)
    points = {"name": "Suspects", "features": table.iloc[rows].reset_index(drop=True), "ndim": 2 + stack}
    if len(rows):
        points |= point_style(float(np.median(suspects.diameters))) | {"border_color": point_colours(suspects.label)}
    return [
        (ids, {"name": "Cells", "multiscale": isinstance(ids, list), "opacity": 0.4} | placed, "labels"),
        (np.column_stack([suspects.image, positions]) if stack else positions, points | placed, "points"),
    ]
