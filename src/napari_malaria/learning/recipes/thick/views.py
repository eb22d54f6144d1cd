"""Examples for the surveyor: thick films, thin films and other pictures, at any scale."""

import json
import math
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.learning.recipes.thick.examples import heat, moved, stain_change, turn
from napari_malaria.learning.recipes.thick.fields import ThickField, read_rgb, shares
from napari_malaria.learning.recipes.thin import not_blood
from napari_malaria.learning.simulator import Stain, simulate
from napari_malaria.methods.thick.finding import STRIDE, WHITE_CELL_PX, evened
from napari_malaria.methods.thick.survey import VIEW_CELL_PX, Ground

SIDE = 96
THIN_CELL_PX = 28
THIN_PICTURES = 40  # of each source
_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


class ViewExample(NamedTuple):
    even: np.ndarray
    white: np.ndarray  # a map of white cells of about the expected size; -1 where it is not known
    ground: np.ndarray  # a map of `Ground`
    octaves: np.float32  # log2 of the white cells' size over the expected one


def thin_pictures(data: Path, without: Collection[str], rng: np.random.Generator) -> list[list[np.ndarray]]:
    """Some of each source of thin films, and of the simulator's, with red cells `THIN_CELL_PX` across."""
    sources = [
        [
            simulate(400, 400, diameter=THIN_CELL_PX, seed=seed, stain=Stain.random(rng), density=density).image
            for seed, density in enumerate(rng.uniform(0.1, 0.6, 12))
        ]
    ]
    for folder in sorted((data / "fields" / "train").glob("*/")):
        if folder.name not in without:
            about, paths = json.loads((folder / "set.json").read_text()), sorted((folder / "images").iterdir())
            sources.append([])
            for path in paths[:: -(-len(paths) // THIN_PICTURES)]:
                scale = THIN_CELL_PX / about.get("cell_diameter_by_image", {}).get(path.name, about["cell_diameter_px"])
                sources[-1].append(cv2.resize(read_rgb(path), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    return sources


def _pyramid(pixels: np.ndarray) -> list[np.ndarray]:
    return [cv2.resize(pixels, None, fx=0.5**level, fy=0.5**level, interpolation=cv2.INTER_AREA) for level in range(5)]


class Views:
    def __init__(self, thick: list[ThickField], thin: list[list[np.ndarray]]) -> None:
        self._thick = [(field, _pyramid(field.pixels)) for field in thick]
        self._cumulative = np.cumsum(shares(thick))
        self._thin = [[_pyramid(pixels) for pixels in source] for source in thin]

    def draw(self, rng: np.random.Generator) -> ViewExample:
        choice, octaves = rng.random(), 0.0
        white = np.full((SIDE // STRIDE,) * 2, -1, np.float32)
        if choice < 0.62:
            ground = Ground.THICK
            octaves = rng.uniform(-0.7, 0.7) if rng.random() < 0.55 else rng.uniform(-1.5, 3)
            pixels, white = self._thick_film(rng, octaves)
        elif choice < 0.88:
            ground, source = Ground.THIN, self._thin[rng.integers(len(self._thin))]
            pyramid = source[rng.integers(len(source))]
            x, y = rng.uniform(0.15, 0.85, 2) * pyramid[0].shape[1::-1]
            pixels = _seen(pyramid, turn(rng, x, y, SIDE, 2 ** rng.uniform(-2.8, 1.3)))
            if rng.random() < 0.3:  # out of focus, it must not pass for a thick film
                pixels = cv2.GaussianBlur(pixels, None, rng.uniform(0.5, 3))
        else:
            ground, painter = (Ground.FOREIGN, not_blood.foreign) if choice < 0.97 else (Ground.BARE, not_blood.glass)
            pixels = cv2.warpAffine(
                painter(rng), turn(rng, 32, 32, SIDE, rng.uniform(1, 2)), (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT
            )
        grounds = np.where(pixels[2::STRIDE, 2::STRIDE].max(axis=2) < 30, Ground.BARE, ground)
        density = cv2.transform(cv2.LUT(pixels, _DENSITY), stain_change(rng))
        glass = cv2.mean(density, (pixels[..., 1] > 50).view(np.uint8))[:3]
        # The lamp is the laboratory's own, so it must not dim with the stain.
        light = cv2.exp(cv2.subtract((*(np.array(glass) - rng.uniform(0, 0.6)), 0), density))
        pixels = cv2.convertScaleAbs(light, alpha=200)
        even = cv2.cvtColor(evened(pixels, VIEW_CELL_PX), cv2.COLOR_RGB2RGBA)
        return ViewExample(even, white, grounds, np.float32(octaves))

    def _thick_film(self, rng: np.random.Generator, octaves: float) -> tuple[np.ndarray, np.ndarray]:
        field, pyramid = self._thick[np.searchsorted(self._cumulative, rng.random())]
        zoom, cells = 2**octaves * VIEW_CELL_PX / WHITE_CELL_PX, field.white_cells
        x, y = rng.uniform(0.15, 0.85, 2) * field.pixels.shape[1::-1]
        if cells is not None and len(cells) and rng.random() < (0.6 if octaves < 1 else 0.2):
            x, y = cells[rng.integers(len(cells)), :2] + rng.uniform(-0.35, 0.35, 2) * SIDE / zoom
        matrix = turn(rng, x, y, SIDE, zoom)
        white: np.ndarray = np.full((SIDE // STRIDE,) * 2, -1, np.float32)
        if cells is not None:
            bells = heat(moved(cells, matrix), 3.2, SIDE)
            white = bells if abs(octaves) < 0.7 else np.where(bells > 0.05, -1, 0) if abs(octaves) < 1 else 0 * bells
        return _seen(pyramid, matrix), white.astype(np.float32)


def _seen(pyramid: list[np.ndarray], matrix: np.ndarray) -> np.ndarray:
    level = min(max(int(0.3 - math.log2(math.hypot(*matrix[0, :2]))), 0), len(pyramid) - 1)
    to_level = np.array([[2**level, 0, (2**level - 1) / 2], [0, 2**level, (2**level - 1) / 2], [0, 0, 1]])
    return cv2.warpAffine(pyramid[level], matrix @ to_level, (SIDE, SIDE))
