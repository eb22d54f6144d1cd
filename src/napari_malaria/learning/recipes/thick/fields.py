"""Labelled thick films, laid out as `thick/{train,test}/SOURCE/{images/,labels.csv,set.json}`."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from napari_malaria.cells.labels import KEYS
from napari_malaria.errors import InputError
from napari_malaria.learning.fields import labelled_fields
from napari_malaria.learning.simulator import Stain, simulate_thick
from napari_malaria.methods.thick.finding import WHITE_CELL_PX, evened

SIMULATED = "simulated"
# How often each source is drawn from. The small ones are raised, since each is a camera and a stain of its own.
SHARES = {"rwanda": 50, "rwanda-large": 8, "lacuna-a": 15, "lacuna-b": 15, "negative": 4, SIMULATED: 5}
CROPS_WHITE_CELL_PX = 95
NUCLEI_SOURCES = ("raabin", "bccd", "cellavision")
NUCLEUS_SIDE = 80


@dataclass(frozen=True, eq=False)
class ThickField:
    """At the networks' scale. Parasites and white cells are rows of x, y and width."""

    source: str
    pixels: np.ndarray
    even: np.ndarray
    parasites: np.ndarray
    white_cells: np.ndarray | None  # None where nobody labelled them


def read_rgb(path: Path) -> np.ndarray:
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def thick_field(source: str, pixels: np.ndarray, labels: pd.DataFrame, diameter: float, white: bool) -> ThickField:
    scale = WHITE_CELL_PX / diameter
    pixels = cv2.resize(
        pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    )
    even = evened(pixels)

    def rows(label: str) -> np.ndarray:
        x0, y0, x1, y1 = labels.loc[labels.label == label, ["x0", "y0", "x1", "y1"]].to_numpy(float).T * scale
        places = (x0 + x1 + 1j * (y0 + y1)) / 2
        twice = np.triu(abs(places - places[:, None]) < WHITE_CELL_PX / 6, 1).any(axis=0)
        return np.column_stack([places.real, places.imag, (x1 - x0 + y1 - y0) / 2])[~twice]

    return ThickField(source, pixels, even, _centred(rows("parasite"), even), rows("white_cell") if white else None)


def _centred(parasites: np.ndarray, even: np.ndarray) -> np.ndarray:
    """Boxes are loose, so each centre moves to the darkest spot near it."""
    offsets = np.arange(-12, 13)
    nearness = np.exp(-(offsets**2 + offsets[:, None] ** 2) / (2 * 9**2))
    for row in parasites:
        around = cv2.getRectSubPix(even, (25, 25), (row[0], row[1])).mean(axis=2)
        smooth = cv2.GaussianBlur(around, None, 2 if row[2] < 0.7 * WHITE_CELL_PX else 3)
        down, across = np.unravel_index(np.argmax((np.percentile(smooth, 70) - smooth) * nearness), smooth.shape)
        row[:2] += offsets[across], offsets[down]
    return parasites


def thick_fields(data: Path, source: str) -> list[ThickField]:
    """A source's fields for training, in the order of their names."""
    folder = data / "thick" / "train" / source
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of labelled fields")
    about, labels = json.loads((folder / "set.json").read_text()), pd.read_csv(folder / "labels.csv")
    diameter, white = about["white_cell_diameter_px"], about["white_cells_labelled"]
    return [
        thick_field(source, read_rgb(path), labels[labels.image == path.name], diameter, white)
        for path in sorted((folder / "images").iterdir())
    ]


def simulated_thick_fields(count: int, rng: np.random.Generator) -> list[ThickField]:
    fields = []
    for seed in rng.integers(1 << 30, size=count).tolist():
        smear = simulate_thick(768, 768, diameter=WHITE_CELL_PX, seed=seed, per_ul=16_000, stain=Stain.random(rng))
        labels = pd.DataFrame(smear.cells.boxes, columns=["x0", "y0", "x1", "y1"]).assign(label=KEYS[smear.cells.label])
        fields.append(thick_field(SIMULATED, smear.image, labels, smear.diameter, white=True))
    return fields


def shares(fields: list[ThickField]) -> np.ndarray:
    """How likely each field is to be drawn."""
    sources = pd.Series([field.source for field in fields])
    weights = (sources.map(SHARES) / sources.map(sources.value_counts())).to_numpy()
    return weights / weights.sum()


def grafts(data: Path, kind: str) -> np.ndarray:
    """The small squares of that kind as optical density over their own background, fading out towards the rim."""
    squares = [read_rgb(path) for path in sorted((data / "thick" / "crops" / kind).iterdir())]
    density = -np.log(np.stack([cv2.resize(square, (40, 40)) for square in squares]) + np.float32(10))
    offsets = np.arange(40, dtype=np.float32) - 19.5
    radius = np.hypot(offsets, offsets[:, None])
    background = np.median(density[:, (radius > 15) & (radius < 21)], axis=1)
    return (density - background[:, None, None]) * np.clip((20 - radius) / 5, 0, 1)[..., None]


def nuclei(data: Path, without: Collection[str]) -> np.ndarray:
    """White cells of thin films as optical density, with little but the nucleus left, as on a thick film.

    The labelled thick films hold few whose lobes lie apart.
    """
    cells = []
    offsets = np.arange(NUCLEUS_SIDE, dtype=np.float32) - (NUCLEUS_SIDE - 1) / 2
    disc = np.clip((0.45 * NUCLEUS_SIDE - np.hypot(offsets, offsets[:, None])) / 6, 0, 1)
    for field in (
        field for source in NUCLEI_SOURCES if source not in without for field in labelled_fields(data, source, "train")
    ):
        pixels = field.pixels()
        for cell in field.labels[field.labels.label == "white_cell"].itertuples():
            side = round(0.6 * (cell.x1 - cell.x0 + cell.y1 - cell.y0))
            square = cv2.resize(
                cv2.getRectSubPix(pixels, (side, side), (cell.x, cell.y)),
                (NUCLEUS_SIDE,) * 2,
                interpolation=cv2.INTER_AREA,
            )
            density = np.log(np.percentile(square, 97, axis=(0, 1)).astype(np.float32) + 10) - np.log(
                square + np.float32(10)
            )
            depth = cv2.GaussianBlur(density[..., :2].mean(axis=2), None, 1) * disc
            depth /= np.percentile(depth, 92)
            cells.append(density * (disc * np.clip((depth - 0.5) / 0.3, 0.25, 1))[..., None])
    return np.array(cells, np.float32).reshape(-1, NUCLEUS_SIDE, NUCLEUS_SIDE, 3)
