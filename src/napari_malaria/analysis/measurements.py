"""Each cell's size and shape, from its outline, and the number and area of an infected cell's parasites."""

import cv2
import numpy as np

from napari_malaria.cells import RAYS, Cells, Label, is_infected
from napari_malaria.cells.table import directions
from napari_malaria.methods.method import Block

CELL_PX, SIDE = 42, 64  # of the pictures in which parasites are outlined
NEIGHBOURS = 8
FLARE = 20  # grey levels added before a logarithm, so that noise in a dark cell is not magnified
DARK_FRAME = 10
_LOG = np.log(np.arange(256, dtype=np.float32) + FLARE)
FAINTEST_STAIN = 0.055  # in units of a healthy cell's density
LARGEST_RINGS = 0.45  # of the cell's area: what fills more is one grown parasite
NUCLEUS = 0.4  # the least strength of a further nucleus, as a share of the strongest
_DOT = np.ones((9, 9), np.uint8)
_ONE_RING = np.ones((15, 15), np.uint8)  # dots as near as this are one ring's double chromatin


def shapes(cells: Cells) -> dict[str, np.ndarray]:
    """In pixels. The diameter is that of a disc of the same area."""
    squares = np.square(cells.radii, dtype=np.float32)
    area = np.pi * squares.mean(axis=1)
    # The second moments of the sectors about the centre give the axes of the ellipse that fits best.
    fourth = squares * squares
    lopsided = np.hypot(*(fourth @ directions()[np.arange(RAYS) * 2 % RAYS]).T) / fourth.sum(axis=1).clip(1e-6)
    radii = cells.radii.astype(np.float32)
    rim = np.sqrt(np.square(np.roll(radii, 1, axis=1) - radii) + squares * np.float32((2 * np.pi / RAYS) ** 2))
    return {
        "area": area,
        "diameter": 2 * np.sqrt(area / np.pi),
        "elongation": np.sqrt((1 + lopsided) / (1 - lopsided).clip(1e-3)),
        "circularity": 4 * np.pi * area / np.square(rim.sum(axis=1)).clip(1e-6),
    }


def with_parasites(cells: Cells, block: Block, scale: float) -> Cells:
    """A block's cells with `parasites` and `parasite_area`, which is in the pixels that `scale` turns into the block's.

    A parasite is what the colour of the healthy neighbours does not explain. Only ring forms are counted one by one:
    a later stage can fall into lobes, and a schizont is one parasite.
    """
    rows, healthy = np.flatnonzero(is_infected(cells.label)), cells[cells.label == Label.RED_CELL]
    if not len(rows) or not len(healthy):
        return cells
    sick, step = cells[rows], block.diameter / CELL_PX
    crops = block.detail(sick.x, sick.y, SIDE * step, SIDE)
    stains = foreign_stain(crops, _healthy_colours(sick, healthy, block.pixels))
    outlines = (sick.outlines(RAYS) - np.column_stack([sick.x, sick.y])[:, None]) * (1.08 / step) + (SIDE - 1) / 2
    number, area = np.full((2, len(cells)), np.nan, np.float32)
    for row, crop, stain, outline in zip(rows, crops, stains, outlines.round().astype(np.int32), strict=True):
        bodies, nuclei = parasite_outlines(crop, stain, outline)
        area[row] = sum(map(cv2.contourArea, bodies)) or np.nan
        rings = cells.label[row] in (Label.RING, Label.INFECTED) and area[row] < LARGEST_RINGS * cv2.contourArea(
            outline
        )
        number[row] = nuclei if rings else 1
    return cells.with_columns(parasites=number, parasite_area=area * np.float32((step / scale) ** 2))


def _healthy_colours(sick: Cells, healthy: Cells, pixels: np.ndarray) -> np.ndarray:
    """For each infected cell, the usual colour of its neighbours, away from their pale middles."""
    healthy = healthy[:: max(len(healthy) // 1000, 1)]
    apart = np.square(sick.x[:, None] - healthy.x) + np.square(sick.y[:, None] - healthy.y)
    near = apart.argpartition(min(NEIGHBOURS, len(healthy) - 1), axis=1)[:, :NEIGHBOURS]
    rim = 0.68 * healthy.radii[near, ::4, None] * directions()[::4]
    columns = (healthy.x[near, None] + rim[..., 0]).astype(int).clip(0, pixels.shape[1] - 1)
    rows = (healthy.y[near, None] + rim[..., 1]).astype(int).clip(0, len(pixels) - 1)
    return np.median(pixels[rows, columns].reshape(len(sick), -1, 3), axis=1)


def foreign_stain(crops: np.ndarray, healthy_colours: np.ndarray) -> np.ndarray:
    """How much of each pixel's density is not a red cell's: another hue, or darker than one."""
    glass = _LOG[np.sort(crops[:, ::4, ::4].reshape(len(crops), -1, 3), axis=1, kind="stable")[:, -14]]
    healthy = np.maximum(glass - np.log(healthy_colours + FLARE), 0.02)
    strength = np.linalg.norm(healthy, axis=1, keepdims=True)
    along = healthy / strength
    aside = np.cross(along, (0, 1, 0))
    aside /= np.linalg.norm(aside, axis=1, keepdims=True)
    # From the logarithm of light to three densities: two of other hues, and what exceeds a healthy cell's.
    axes = np.stack([aside, np.cross(along, aside), along / 3], axis=1) / (strength[..., None] + 0.1)
    maps = np.concatenate([-axes, axes @ glass[..., None]], axis=2)
    maps[:, 2, 3] -= 0.4 * (strength / (strength + 0.1))[:, 0]
    stains = np.empty(crops.shape[:3], np.float32)
    for stain, crop, to_densities in zip(stains, crops, maps, strict=True):
        one, other, excess = cv2.split(cv2.transform(cv2.LUT(crop, _LOG), to_densities))
        stain[:] = cv2.magnitude(cv2.magnitude(one, other), np.maximum(excess, 0))
        stain[cv2.inRange(crop, (0, 0, 0), (DARK_FRAME,) * 3) > 0] = 0
    return stains


def parasite_outlines(crop: np.ndarray, stain: np.ndarray, cell: np.ndarray) -> tuple[list[np.ndarray], int]:
    """The outlines of a cell's parasites, with any vacuole, and how many nuclei lie well apart in them."""
    inside = cv2.fillPoly(np.zeros(stain.shape, np.uint8), [cell], (1,))
    stain = cv2.GaussianBlur(stain, (3, 3), 0.6) * inside
    strongest, own = float(stain.max()), np.sort(stain[inside > 0])
    # Pale cytoplasm is far fainter than chromatin, so the limit follows the host cell's own stain where it can.
    limit = np.clip(FAINTEST_STAIN + 1.6 * own[len(own) // 3], 0.1 * strongest, 0.28 * strongest)
    stained = cv2.morphologyEx((stain > limit).view(np.uint8), cv2.MORPH_CLOSE, None)
    # Chromatin is a dot that is dark in green light. An arc of cytoplasm can be as strongly stained, but is not that.
    dots = stain * cv2.morphologyEx(cv2.blur(crop[..., 1], (2, 2)), cv2.MORPH_BLACKHAT, _DOT)
    rows, columns = np.nonzero((dots > NUCLEUS * dots.max()) & (dots >= cv2.dilate(dots, _ONE_RING)))
    nuclei = list(zip(columns.tolist(), rows.tolist(), strict=True))
    pieces, _ = cv2.findContours(stained, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hulls = [cv2.convexHull(piece) for piece in pieces]
    return [hull for hull in hulls if any(cv2.pointPolygonTest(hull, dot, False) >= 0 for dot in nuclei)], len(nuclei)
