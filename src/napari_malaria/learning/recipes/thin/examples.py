"""An endless stream of cells for the preselector and the classifier: real, grafted, cut out and simulated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.cells import RAYS, Cells, Label, is_infected
from napari_malaria.cells.table import directions
from napari_malaria.learning.fields import MALARIA_SOURCES
from napari_malaria.learning.recipes.thin import grafts, not_blood
from napari_malaria.learning.recipes.thin.appearance import compressed, densities, log_uniform, photographed, recast
from napari_malaria.learning.recipes.thin.scaled_fields import (
    FIELD_CELL_PX,
    REDUCTION,
    SIMULATED,
    ScaledField,
    outlined,
    placement,
    warped,
)
from napari_malaria.learning.scoring import matches
from napari_malaria.methods.runtime import Network
from napari_malaria.methods.thin.crops import COARSE_CELL_PX, COARSE_SIDE, DETAIL_CELL_PX, DETAIL_SIDE
from napari_malaria.methods.thin.cutouts import TYPICAL, on_glass
from napari_malaria.methods.thin.finder import FAINTEST_PEAK, centres

UNINFECTED = 0  # in place of a label: found where nobody labelled it, on a field whose parasites are all labelled
MIDDLE = DETAIL_SIDE / 2
DARKEST_HOST = 1.0  # optical density
SHARES = {"iml": 0.27, "bbbc041": 0.18, "nih": 0.1, "chula": 0.3, "bccd": 0.07, "raabin": 0.06, SIMULATED: 0.02}
INFECTED_SHARES = SHARES | {"iml": 0.42, "bbbc041": 0.3, "nih": 0.1, SIMULATED: 0.18}
_ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS
_NO_OUTLINE = np.full(RAYS, np.nan)


class Example(NamedTuple):
    detail: np.ndarray
    coarse: np.ndarray
    references: np.ndarray
    label: int
    radii: np.ndarray  # in cell diameters; NaN where unknown
    row: int = -1  # of a real cell that is shown as it is


class _Piece(NamedTuple):
    density: np.ndarray
    haemoglobin: np.ndarray
    radii: np.ndarray


def as_found(field: ScaledField, finder: Network) -> ScaledField:
    """With the cells that the finder finds, where it finds them, and with outlines."""
    if field.source == SIMULATED:
        return field
    found = np.column_stack(centres(finder, field.light.evened(), FAINTEST_PEAK)[:2]) * REDUCTION
    cells = field.cells
    labelled, paired = matches(np.column_stack([cells.x, cells.y]), found, FIELD_CELL_PX / 2)
    extra = np.delete(found, paired, axis=0)
    x, y = cells.x.copy(), cells.y.copy()
    x[labelled], y[labelled] = found[paired].T
    # No negative: a find that the frame cuts or that lies on a parasite, or any in BBBC041, which skips hard parasites.
    inner = (np.minimum(extra, field.pixels.shape[1::-1] - extra) > FIELD_CELL_PX).all(axis=1)
    sick = cells[is_infected(cells.label) | (cells.label == Label.UNSURE)]
    apart = (np.hypot(extra[:, :1] - sick.x, extra[:, 1:] - sick.y) > 0.8 * FIELD_CELL_PX).all(axis=1)
    clean = (inner & apart & (field.source != "bbbc041")) | (not field.fully_labelled)
    others = Cells.at(extra[:, 0], extra[:, 1], 1, np.where(clean, UNINFECTED, Label.UNSURE))
    return outlined(replace(field, cells=Cells.joined([replace(cells, x=x, y=y), others])))


class Examples:
    def __init__(
        self, fields: Sequence[ScaledField], cutouts: np.ndarray, infected: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._fields = [field for field in fields if len(field.cells)]
        self._cutouts, self._infected, self._rng = cutouts, infected, rng
        self._cells = Cells.joined(
            replace(field.cells, image=np.full(len(field.cells), at)) for at, field in enumerate(self._fields)
        )
        self._references = np.concatenate([field.references for field in self._fields])
        self._sources = np.array([field.source for field in self._fields])[self._cells.image]
        labels = self._cells.label
        self._negative = np.isin(labels, [UNINFECTED, Label.RED_CELL, Label.WHITE_CELL, Label.PLATELET])
        self._negative &= self._sources != SIMULATED
        self._sick = is_infected(labels) & (self._sources != SIMULATED)
        # On an infected field, a cell that keeps looking infected is more likely one that the labellers missed.
        self._fallible = self._negative & np.isin(self._sources, MALARIA_SOURCES)
        self._hardness = np.full(len(labels) + len(cutouts), 0.02)  # the cut-outs' rows follow the fields'
        self._row_is_sick = np.append(self._sick, infected)
        self._row_is_fallible = np.append(self._fallible, ~infected)
        radii = self._cells.radii.astype(float) / FIELD_CELL_PX
        whole = (radii.min(axis=1) > 0.3) & (radii.max(axis=1) < 0.8)
        self._hosts = self._chooser((labels == Label.RED_CELL) & whole, SHARES)
        lifted = grafts.lifted(cutouts, infected.tolist(), rng)
        parasites = [graft for graft in lifted if graft.label != Label.RED_CELL]
        blemishes = [graft for graft in lifted if graft.label == Label.RED_CELL]
        painted, lookalikes = grafts.painted_parasites(5000, rng), grafts.painted_lookalikes(3000, rng)
        platelets = np.flatnonzero((labels == Label.PLATELET) & (self._sources != SIMULATED))
        lookalikes += grafts.lifted_platelets(self._piece(row).density for row in np.tile(platelets, 5))
        sick, plain = self._chooser(is_infected(labels), INFECTED_SHARES), self._chooser(self._negative, SHARES)
        white = self._chooser(
            labels == Label.WHITE_CELL,
            SHARES | {"raabin": 0.2, "bccd": 0.15, "bbbc041": 0.04, "nih": 0.05, SIMULATED: 0.2},
        )
        platelet = self._chooser(labels == Label.PLATELET, SHARES | {SIMULATED: 0.1})
        simulated = self._chooser((labels == Label.RED_CELL) & (self._sources == SIMULATED), SHARES)
        self._makers: dict[Callable[[], Example], float] = {
            lambda: self._real(sick()): 12,
            lambda: self._real(self._missed()): 4,
            lambda: self._real(plain()): 15,
            lambda: self._real(self._hard()): 14,
            lambda: self._real(white()): 3,
            lambda: self._real(platelet()): 0.7,
            lambda: self._real(simulated()): 2,
            lambda: self._grafted(parasites): 13,
            lambda: self._grafted(painted): 9,
            lambda: self._grafted(blemishes): 4,
            lambda: self._grafted(lookalikes): 8,
            lambda: self._grafted(parasites, beside=True): 3,
            lambda: self._cutout(int(rng.integers(len(cutouts)))): 6,
            lambda: self._cutout(self._hard_cutout()): 7,
            self._artefact: 1.3,
        }
        self.mine()

    def draw(self, count: int) -> list[Example]:
        makers, shares = list(self._makers), np.array(list(self._makers.values()))
        return [makers[at]() for at in self._rng.choice(len(makers), count, p=shares / shares.sum())]

    def learn(self, rows: np.ndarray, alarms: np.ndarray) -> np.ndarray:
        """Notes how infected those real cells looked, and returns which examples' labels to believe."""
        errors = np.where(self._row_is_sick[rows], 1 - alarms, alarms)
        self._hardness[rows[rows >= 0]] += 0.5 * (errors - self._hardness[rows])[rows >= 0]
        return ~((rows >= 0) & self._row_is_fallible[rows] & (alarms > 0.95))

    def mine(self) -> None:
        """From now on, shows more often the real cells that were misjudged."""
        hardness, of_cutouts = np.split(self._hardness, [len(self._cells)])
        weights = np.where((hardness > 0.75) & self._fallible, 0.02, np.minimum(hardness, 0.25))
        self._hard_cutout = self._drawer(np.where(of_cutouts > 0.75, 0.02, np.minimum(of_cutouts, 0.25)))
        self._hard, self._missed = self._drawer(weights * self._negative), self._drawer(weights * self._sick)

    def _chooser(self, chosen: np.ndarray, shares: dict[str, float]) -> Callable[[], int]:
        weights = np.zeros(len(chosen))
        for source, share in shares.items():
            rows = chosen & (self._sources == source)
            weights[rows] = share / max(rows.sum(), 1)
        return self._drawer(weights)

    def _drawer(self, weights: np.ndarray) -> Callable[[], int]:
        sums = np.cumsum(weights)
        return lambda: int(np.searchsorted(sums, self._rng.random() * sums[-1]))

    def _placement(self, x: float, y: float, cell_px: float) -> np.ndarray:
        rng = self._rng
        x, y = rng.normal((x, y), 0.035 * cell_px)
        step = cell_px / DETAIL_CELL_PX * log_uniform(rng, 0.84, 1.19)
        to_source = placement(x, y, step, DETAIL_SIDE, rng.uniform(0, 7), rng.random() < 0.5)
        stretch = np.eye(2) + rng.normal(0, 0.04, (2, 2))
        to_source[:, :2] = to_source[:, :2] @ stretch
        to_source[:, 2] = (x, y) - to_source[:, :2].sum(axis=1) * MIDDLE
        return to_source

    def _piece(self, row: int, swelling: float = 1) -> _Piece:
        cells = self._cells
        centre = cells.x[row], cells.y[row]
        to_field = self._placement(*centre, FIELD_CELL_PX / swelling)
        pixels = self._fields[cells.image[row]].view(to_field, DETAIL_SIDE, cv2.BORDER_REPLICATE)
        outline = (cells.radii[row, :, None] * directions() + centre - to_field[:, 2]) @ np.linalg.inv(
            to_field[:, :2]
        ).T
        across, down = (outline - MIDDLE).T / DETAIL_CELL_PX
        radii = np.interp(_ANGLES, np.arctan2(down, across), np.hypot(across, down), period=2 * np.pi)
        stains = densities(pixels, self._references[row])
        return _Piece(*(recast(*stains, self._rng) if self._rng.random() < 0.5 else stains), radii)

    def _real(self, row: int) -> Example:
        return self._shown(self._piece(row), int(self._cells.label[row]))._replace(row=row)

    def _grafted(self, bank: Sequence[grafts.Graft], *, beside: bool = False) -> Example:
        rng = self._rng
        graft = bank[int(rng.integers(len(bank)))]
        piece = self._piece(self._hosts(), graft.swelling)
        # Nothing can be seen on a cell that lets no light through.
        fade = min(DARKEST_HOST / piece.density[16:-16:4, 16:-16:4, 1].mean().clip(0.1), 1)
        piece = _Piece(piece.density * np.float32(fade), piece.haemoglobin * fade, piece.radii)
        size = (
            2
            * np.sort(piece.radii)[RAYS // 4]
            * (rng.uniform(0.75, 1.02) if graft.clearing is None else rng.uniform(0.9, 1.1))
        )
        x, y = MIDDLE + beside * directions()[rng.integers(RAYS)] * (piece.radii.max() + 0.62 * size) * DETAIL_CELL_PX
        density = graft.laid(piece.density, x, y, size, piece.haemoglobin.mean(), rng)
        return self._shown(piece._replace(density=density), Label.RED_CELL if beside else graft.label)

    def _cutout(self, row: int) -> Example:
        to_cutout = self._placement(MIDDLE, MIDDLE, DETAIL_CELL_PX)
        stains = densities(warped(self._cutouts[row], to_cutout, DETAIL_SIDE, cv2.BORDER_REPLICATE), TYPICAL)
        label = Label.INFECTED if self._infected[row] else Label.RED_CELL
        return self._shown(_Piece(*stains, _NO_OUTLINE), label)._replace(row=len(self._cells) + row)

    def _artefact(self) -> Example:
        rng = self._rng
        pixels, references = on_glass((not_blood.foreign if rng.random() < 0.8 else not_blood.glass)(rng))
        return self._shown(_Piece(*densities(pixels, references), _NO_OUTLINE), Label.ARTEFACT)

    def _shown(self, piece: _Piece, label: int) -> Example:
        rng = self._rng
        detail, references = photographed(piece.density, piece.haemoglobin, rng, DETAIL_CELL_PX)
        if rng.random() < 0.25:  # as from a picture with cells of only 30 to 40 px
            side = int(rng.integers(46, 62))
            small = cv2.resize(detail, (side, side))
            detail = cv2.resize(compressed(small, rng, 75) if rng.random() < 0.7 else small, detail.shape[:2])
        elif rng.random() < 0.3:
            detail = compressed(detail, rng, 70)
        margin = (DETAIL_SIDE - COARSE_SIDE * DETAIL_CELL_PX // COARSE_CELL_PX) // 2
        coarse = cv2.resize(detail[margin:-margin, margin:-margin], (COARSE_SIDE, COARSE_SIDE))
        if rng.random() < 0.5:  # a pyramid's coarser level is compressed again
            coarse = compressed(coarse, rng, 70)
        references[1] += (references[0] - references[1]) * (rng.normal(0, 0.08) + rng.normal(0, 0.025, 3))
        references[0] *= rng.normal(1, 0.012) + rng.normal(0, 0.005, 3)
        return Example(detail, coarse, references, label, piece.radii)
