"""Labelled and simulated fields at one scale, ready to be sampled from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage, spatial

from napari_malaria.cells import Cells, Label, is_infected, is_red
from napari_malaria.cells.table import radii_in_mask
from napari_malaria.learning.fields import ATLAS, MALARIA_SOURCES, Field
from napari_malaria.learning.scoring import matches
from napari_malaria.learning.simulator import Stain, simulate
from napari_malaria.methods.runtime import Network
from napari_malaria.methods.thin.finder import FAINTEST_PEAK, centres
from napari_malaria.methods.thin.light import CELL_LEVEL, FINDER_CELL_PX, GRID, Light
from napari_malaria.slides.scaled import resized

REDUCTION = 4
FIELD_CELL_PX = REDUCTION * FINDER_CELL_PX
SIMULATED = "simulated"
UNINFECTED = 0  # in place of a label: found where nobody labelled it, on a film whose parasites are all labelled
_LABELS = {label.key: label for label in Label} | {"difficult": Label.UNSURE}


@dataclass(frozen=True, eq=False)
class ScaledField:
    source: str
    name: str
    pixels: np.ndarray  # with red cells `FIELD_CELL_PX` across
    cells: Cells
    colours: np.ndarray | None = None  # the cells' `references`, where the picture is too small to show them

    @property
    def fully_labelled(self) -> bool:
        return self.source in (*MALARIA_SOURCES, SIMULATED)

    @cached_property
    def pyramid(self) -> list[np.ndarray]:
        levels = [self.pixels]
        for _ in range(5):
            levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5))
        return levels

    @cached_property
    def light(self) -> Light:
        return Light(self.pyramid[2])

    @cached_property
    def references(self) -> np.ndarray:
        if self.colours is not None:
            return self.colours
        return self.light.references(self.cells.x / REDUCTION, self.cells.y / REDUCTION)

    def view(self, to_field: np.ndarray, side: int, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
        """The square that `placement` describes."""
        level = min(max(int(math.log2(math.hypot(*to_field[0, :2])) + 0.3), 0), len(self.pyramid) - 1)
        return warped(self.pyramid[level], to_field / 2**level, side, border)

    def crop(self, row: int, cell_px: float, side: int) -> np.ndarray:
        """One cell, as the analysis would cut it out."""
        to_field = placement(self.cells.x[row], self.cells.y[row], FIELD_CELL_PX / cell_px, side, 0)
        return self.view(to_field, side, cv2.BORDER_REPLICATE)


def placement(x: float, y: float, step: float, side: int, angle: float, flip: bool = False) -> np.ndarray:
    """The affine map from a square's positions to a picture's: centred on (x, y), `step` pixels to each of its own."""
    cos, sin = step * np.cos(angle), step * np.sin(angle)
    turn = np.array([[cos, -sin], [sin, cos]]) * (1, -1 if flip else 1)
    return np.column_stack([turn, (x, y) - turn.sum(axis=1) * side / 2])


def warped(pixels: np.ndarray, to_pixels: np.ndarray, side: int, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    by_index = to_pixels.copy()  # OpenCV counts from the centre of the first pixel, we from its corner
    by_index[:, 2] += to_pixels[:, :2].sum(axis=1) / 2 - 0.5
    return cv2.warpAffine(
        pixels, by_index, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border
    )


def scaled_field(field: Field) -> ScaledField:
    """Scaled by its own cells' size, which differs from its source's by up to a quarter."""
    pixels, labels = field.pixels(), field.labels
    codes = np.array([_LABELS[key] for key in labels.label], np.uint8)
    boxes = np.maximum(labels.x1 - labels.x0, labels.y1 - labels.y0).to_numpy()
    cells = Cells.at(labels.x, labels.y, np.where(boxes > 0, 0.52 * boxes, field.diameter)[:, None], codes)
    rough = outlined(_scaled(field.source, field.path.name, pixels, cells, field.diameter))
    radii = np.median(rough.cells.radii[codes == Label.RED_CELL].astype(float), axis=1)
    size = np.clip(2 * np.median(radii) / FIELD_CELL_PX, 0.75, 1.3) if len(radii) > 4 else 1
    return _scaled(field.source, field.path.name, pixels, cells, field.diameter * size)


def _scaled(source: str, name: str, pixels: np.ndarray, cells: Cells, diameter: float) -> ScaledField:
    scale, unit = FIELD_CELL_PX / diameter, REDUCTION * GRID
    height, width = (round(side * scale) for side in pixels.shape[:2])
    pixels = cv2.copyMakeBorder(resized(pixels, width, height), 0, -height % unit, 0, -width % unit, cv2.BORDER_REFLECT)
    return ScaledField(source, name, pixels, cells.transformed(scale))


def outlined(field: ScaledField) -> ScaledField:
    """With model-labelled outlines: stained pixels go to the nearest cell. The data has only boxes and points."""
    if not len(field.cells):
        return field
    absorbed = cv2.resize(
        field.light.evened().mean(axis=2, dtype=np.float32), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC
    )
    stained = ndimage.binary_fill_holes(absorbed > 0.42 * CELL_LEVEL)
    rows, columns = np.nonzero(stained)
    x, y, reach = field.cells.x / 2, field.cells.y / 2, 0.9 * FIELD_CELL_PX / 2
    _, nearest = spatial.KDTree(np.column_stack([x, y])).query(
        np.column_stack([columns, rows]) + 0.5, distance_upper_bound=reach
    )
    mask = np.zeros(stained.shape, np.int32)
    mask[rows, columns] = nearest + 1
    radii = 2 * radii_in_mask(mask, np.arange(len(x)) + 1, x, y, np.full(len(x), reach))
    sick = is_infected(field.cells.label)  # their boxes keep out the neighbours that have no label
    radii[sick] = np.minimum(radii, field.cells.radii)[sick]
    return replace(field, cells=replace(field.cells, radii=radii.astype(np.float16)))


def as_found(field: ScaledField, finder: Network) -> ScaledField:
    """With the cells that the finder finds, where it finds them, and with outlines."""
    if field.source == SIMULATED or field.colours is not None:
        return field
    found = np.column_stack(centres(finder, field.light.evened(), FAINTEST_PEAK)[:2]) * REDUCTION
    cells = field.cells
    labelled, paired = matches(np.column_stack([cells.x, cells.y]), found, FIELD_CELL_PX / 2)
    extra = np.delete(found, paired, axis=0)
    x, y = cells.x.copy(), cells.y.copy()
    x[labelled], y[labelled] = found[paired].T
    # No negative: a find that the frame cuts or that lies on a parasite, or any in BBBC041, which skips hard parasites.
    inner = (np.minimum(extra, field.pixels.shape[1::-1] - extra - (16, 16)) > 0.6 * FIELD_CELL_PX).all(axis=1)
    sick = cells[is_infected(cells.label) | (cells.label == Label.UNSURE)]
    apart = (np.hypot(extra[:, :1] - sick.x, extra[:, 1:] - sick.y) > 0.75 * FIELD_CELL_PX).all(axis=1)
    clean = (inner & apart & (field.source != "bbbc041")) | (field.source not in (*MALARIA_SOURCES, ATLAS))
    others = Cells.at(extra[:, 0], extra[:, 1], 1, np.where(clean, UNINFECTED, Label.UNSURE))
    return outlined(replace(field, cells=Cells.joined([replace(cells, x=x, y=y), others])))


def simulated_fields(count: int, rng: np.random.Generator) -> list[ScaledField]:
    fields = []
    for number in range(count):
        smear = simulate(
            768,
            768,
            diameter=FIELD_CELL_PX,
            seed=int(rng.integers(2**31)),
            density=rng.uniform(0.08, 0.62),
            parasitaemia=0.2,
            stain=Stain.random(rng),
            lookalikes=rng.uniform(1, 4),
            odd_shapes=rng.uniform(0, 0.6),
            overlaps=rng.uniform(0, 0.3),
        )
        fields.append(ScaledField(SIMULATED, str(number), smear.image, smear.cells))
    return fields


class FieldSampler:
    """Draws fields by each source's share, however many fields a source has."""

    def __init__(self, fields: Sequence[ScaledField], shares: dict[str, float]) -> None:
        self.fields = [field for field in fields if field.source in shares and is_red(field.cells.label).any()]
        sources = [field.source for field in self.fields]
        self._weights = np.cumsum([shares[source] / sources.count(source) for source in sources])

    def draw(self, rng: np.random.Generator, rare: float = 0) -> tuple[ScaledField, int]:
        """A field and the row of one of its cells: with probability `rare`, one that is no plain red cell."""
        field = self.fields[np.searchsorted(self._weights, rng.random() * self._weights[-1])]
        odd = np.flatnonzero(field.cells.label != Label.RED_CELL)
        return field, int(rng.choice(odd) if len(odd) and rng.random() < rare else rng.integers(len(field.cells)))
