"""An endless stream of cells for the preselector and the classifier: real, moved, grafted, cut out and simulated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.cells import RAYS, Cells, Label, is_infected
from napari_malaria.cells.table import directions
from napari_malaria.learning.fields import ATLAS, MALARIA_SOURCES, WHITE_CELLS
from napari_malaria.learning.recipes.thin import grafts, not_blood
from napari_malaria.learning.recipes.thin.appearance import densities
from napari_malaria.learning.recipes.thin.pieces import MIDDLE, NO_OUTLINE, Piece, jittered
from napari_malaria.learning.recipes.thin.scaled_fields import FIELD_CELL_PX, SIMULATED, UNINFECTED, ScaledField, warped
from napari_malaria.learning.recipes.thin.single_cells import CULTURE, SHARP, SICKLE
from napari_malaria.methods.thin.crops import COARSE_CELL_PX, COARSE_SIDE, DETAIL_CELL_PX, DETAIL_SIDE, stain_maps
from napari_malaria.methods.thin.cutouts import TYPICAL, on_glass

# Each source's share of the cells of one kind, however many it has. Variety counts for more than number.
HOSTS = {"iml": 20, "bbbc041": 15, "nih": 8, ATLAS: 22, "chula": 20, "bccd": 4, "raabin": 4, WHITE_CELLS: 4, SICKLE: 3}
INFECTED = {"iml": 30, "bbbc041": 20, "nih": 6, ATLAS: 36, SIMULATED: 8}
MOVED = {"iml": 15, "bbbc041": 12, ATLAS: 33, CULTURE: 28, SHARP: 12}
RINGS = {"iml": 5, ATLAS: 30, CULTURE: 30, SHARP: 35}  # BBBC041's cells are too dark and uneven to lift any from
WHITE = {"raabin": 25, "bccd": 15, WHITE_CELLS: 35, "bbbc041": 3, "nih": 4, ATLAS: 2, SIMULATED: 16}
PLATELETS = {"bccd": 40, "raabin": 3, ATLAS: 40, SIMULATED: 17}
GROWN = Label.TROPHOZOITE, Label.SCHIZONT, Label.GAMETOCYTE
PAINTED = 4000  # parasites, and as many look-alikes

type Drawer = Callable[[], int]
type Suspicion = Callable[[np.ndarray, np.ndarray], np.ndarray]  # logits, of coarse crops and their stain maps


class Example(NamedTuple):
    """A `Piece` with its label, yet to be photographed."""

    density: np.ndarray
    haemoglobin: np.ndarray
    radii: np.ndarray
    label: int
    row: int = -1  # of a real cell that is shown as it is


class Examples:
    def __init__(
        self, fields: Sequence[ScaledField], cutouts: np.ndarray, infected: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._fields = [field for field in fields if len(field.cells)]
        self._cutouts, self._infected, self._rng = cutouts, infected, rng
        cells = Cells.joined(
            replace(field.cells, image=np.full(len(field.cells), at)) for at, field in enumerate(self._fields)
        )
        self._labels, self._images = labels, images = cells.label, cells.image
        self._rows = np.concatenate([np.arange(len(field.cells)) for field in self._fields])
        self._sources = sources = np.array([field.source for field in self._fields])[images]
        real = sources != SIMULATED
        self._negative = np.isin(labels, [UNINFECTED, Label.RED_CELL, Label.WHITE_CELL, Label.PLATELET]) & real
        self._sick = is_infected(labels) & np.isin(sources, list(INFECTED)) & real
        # On an infected film, a cell that keeps looking infected is more likely one that the labellers missed.
        self._fallible = self._negative & np.isin(sources, [*MALARIA_SOURCES, ATLAS])
        self._hardness = np.full(len(labels) + len(cutouts), 0.02)  # the cut-outs' rows follow the fields'
        self._row_is_sick = np.append(self._sick, infected)
        self._row_is_fallible = np.append(self._fallible, ~infected)
        radii = cells.radii.astype(float) / FIELD_CELL_PX
        self._whole = (radii.min(axis=1) > 0.28) & (radii.max(axis=1) < 0.8)
        self._whole &= (labels == Label.RED_CELL) | (labels == UNINFECTED)
        self._host = self._odd_host = self._chooser(self._whole, HOSTS)
        self._odd = self._chooser(self._negative, HOSTS)
        self._marks: list[grafts.Graft] = []
        self._makers = self._mixture()
        self.mine()

    def _mixture(self) -> dict[Callable[[], Example], float]:
        """The ways to make an example, with their shares."""
        labels, sources, rng = self._labels, self._sources, self._rng
        sick, plain = self._chooser(is_infected(labels), INFECTED), self._chooser(self._negative, HOSTS)
        white = self._chooser(labels == Label.WHITE_CELL, WHITE)
        platelet = self._chooser(labels == Label.PLATELET, PLATELETS)
        simulated = self._chooser(labels == Label.RED_CELL, {SIMULATED: 1})
        movable = self._chooser(is_movable(labels, sources) * (1 + (labels == Label.GAMETOCYTE)), MOVED)

        rings = self._lifted(labels == Label.RING, RINGS, Label.RING, PAINTED)
        soft = grafts.lifted_from_cutouts(self._cutouts[self._infected], rng)
        painted, self._lookalikes = grafts.painted_parasites(PAINTED, rng), grafts.painted_lookalikes(PAINTED, rng)
        platelets = grafts.lifted_platelets(self._piece(platelet()).density for _ in range(PAINTED // 2))
        return {
            lambda: self._real(sick()): 12,
            lambda: self._real(self._missed()): 3,
            lambda: self._moved(movable()): 8,
            lambda: self._grafted(rings): 11,
            lambda: self._grafted(soft): 5,
            lambda: self._grafted(painted): 6,
            lambda: self._real(plain()): 6,
            lambda: self._real(self._odd()): 13,
            lambda: self._real(self._hard()): 8,
            lambda: self._real(white()): 3,
            lambda: self._real(platelet()): 1,
            lambda: self._real(simulated()): 1.5,
            lambda: self._moved(self._odd()): 3,
            lambda: self._moved(white()): 1,
            lambda: self._grafted(self._lookalikes): 2,
            lambda: self._grafted(platelets): 2.5,
            lambda: self._grafted(self._marks): 4,
            lambda: self._debris(platelets, Label.PLATELET): 1.5,
            lambda: self._debris(self._lookalikes, Label.ARTEFACT): 0.7,
            lambda: self._grafted(rings, beside=True): 2.5,
            lambda: self._cutout(int(rng.integers(len(self._cutouts)))): 3,
            lambda: self._cutout(self._hard_cutout()): 4,
            self._artefact: 1,
        }

    def draw(self, count: int) -> list[np.ndarray]:
        """The columns of so many `Example`s."""
        makers, shares = list(self._makers), np.array(list(self._makers.values()))
        drawn = [makers[at]() for at in self._rng.choice(len(makers), count, p=shares / shares.sum())]
        kinds = np.float16, np.float32, np.float32, np.int64, np.int64
        return [np.array(column, kind) for column, kind in zip(zip(*drawn, strict=True), kinds, strict=True)]

    def learn(self, rows: np.ndarray, alarms: np.ndarray) -> np.ndarray:
        """Notes how infected those real cells looked, and returns which examples' labels to believe."""
        errors = np.where(self._row_is_sick[rows], 1 - alarms, alarms)
        real = rows >= 0
        changes, places = 0.3 * (errors - self._hardness[rows]), rows[real]
        self._hardness[places] += changes[real]
        return ~(real & self._row_is_fallible[rows] & (alarms > 0.95))

    def mine(self) -> None:
        """From now on, shows more often the real cells that were misjudged."""
        hardness, of_cutouts = np.split(self._hardness, [len(self._labels)])
        weights = np.where((hardness > 0.75) & self._fallible, 0.02, np.minimum(hardness, 0.25))
        self._hard_cutout = self._drawer(np.where(of_cutouts > 0.75, 0.02, np.minimum(of_cutouts, 0.25)))
        self._hard = self._drawer((weights + 1e-4) ** 2 * self._negative)
        self._missed = self._drawer((weights + 1e-4) * self._sick)

    @cached_property
    def _uninfected(self) -> tuple[np.ndarray, np.ndarray]:
        """The coarse crops and stain maps of all real uninfected cells."""
        rows = np.flatnonzero(self._negative)
        cells = [(self._fields[image], row) for image, row in zip(self._images[rows], self._rows[rows], strict=True)]
        crops = np.stack([field.crop(row, COARSE_CELL_PX, COARSE_SIDE) for field, row in cells])
        return crops, stain_maps(np.stack([field.references[row] for field, row in cells]))

    def _logits(self, suspicion: Suspicion) -> np.ndarray:
        logits = np.full(len(self._labels), -np.inf)
        logits[self._negative] = suspicion(*self._uninfected)
        return logits

    def of_red_cells(self, suspicion: Suspicion) -> np.ndarray:
        """The suspicion of a sample of the labelled red cells, with each source's share of them."""
        red = self._chooser(self._labels == Label.RED_CELL, HOSTS)
        return self._logits(suspicion)[[red() for _ in range(20_000)]]

    def survey(self, suspicion: Suspicion) -> None:
        """Asks for the suspicion of every real uninfected cell, and from now on shows the odd ones more often."""
        logits = self._logits(suspicion)
        oddness = np.exp(logits.clip(-8, -1)) * self._negative
        oddness[self._fallible & (self._hardness[: len(logits)] > 0.75)] *= 0.05
        self._odd, self._odd_host = self._chooser(oddness, HOSTS), self._chooser(oddness * self._whole, HOSTS)
        # Marks are lifted off them just as rings are, or whatever was grafted would be a parasite.
        self._marks += self._lifted(oddness * self._whole * ~self._fallible, HOSTS, Label.RED_CELL, PAINTED // 4)

    def _lifted(self, chosen: np.ndarray, shares: dict[str, int], label: Label, tries: int) -> list[grafts.Graft]:
        if not chosen[np.isin(self._sources, list(shares))].any():
            return []
        row = self._chooser(chosen, shares)
        return [graft for _ in range(tries) if (graft := grafts.lifted(self._piece(row()), label, self._rng))]

    def _chooser(self, chosen: np.ndarray, shares: dict[str, int]) -> Drawer:
        """`chosen` is a mask of rows, or their weights within their source."""
        weights = np.zeros(len(chosen))
        for source, share in shares.items():
            own = chosen * (self._sources == source)
            weights += share * own / (own.sum() or 1)
        return self._drawer(weights)

    def _drawer(self, weights: np.ndarray) -> Drawer:
        sums = np.cumsum(weights)
        return lambda: int(sums.searchsorted(self._rng.random() * sums[-1]))

    def _piece(self, row: int, swelling: float = 1) -> Piece:
        return Piece.of(self._fields[self._images[row]], int(self._rows[row]), self._rng, swelling)

    def _varied(self, piece: Piece, label: int = Label.RED_CELL) -> Piece:
        """Each change is made to cells of every kind, so that its traces don't tell of infection."""
        rng = self._rng
        recast, crenated, overlaid, wetted, veiled = rng.random(5) < (0.6, 0.12, 0.1, 0.06, 0.12)
        piece = piece.recast(rng) if recast else piece
        if rng.random() < (0.25 if label in GROWN else 0.03):
            piece = piece.faded(rng)
        elif rng.random() < (0.15 if label in GROWN else 0.02 * (label == Label.RED_CELL)):
            piece = piece.acid_stained(rng)
        piece = piece.crenated(rng) if crenated else piece
        piece = piece.overlaid(self._piece(self._host()), rng) if overlaid else piece
        piece = piece.wetted(rng) if wetted else piece
        return piece.veiled(rng) if veiled else piece

    def _real(self, row: int) -> Example:
        label = int(self._labels[row])
        return Example(*self._varied(self._piece(row), label), label)._replace(row=row)

    def _moved(self, row: int) -> Example:
        """A whole cell among another laboratory's."""
        rng, label = self._rng, int(self._labels[row])
        swelling = rng.uniform(1, 1.3) if label in GROWN or rng.random() < 0.1 else 1
        piece = self._piece(row, swelling).among(self._piece(self._host()), rng)
        return Example(*self._varied(piece, label), label)._replace(row=row if self._negative[row] else -1)

    def _grafted(self, bank: Sequence[grafts.Graft], *, beside: bool = False) -> Example:
        rng = self._rng
        host = (self._odd_host if rng.random() < 0.15 else self._host)()
        if not bank:  # its sources were left out
            return self._real(host)
        graft = bank[int(rng.integers(len(bank)))]
        piece = self._varied(self._piece(host, graft.swelling))
        # Nothing can be seen on a cell that lets no light through.
        fade = min(grafts.DARKEST_HOST / piece.density[16:-16:4, 16:-16:4, 1].mean().clip(0.1), 1)
        piece = Piece(piece.density * np.float32(fade), piece.haemoglobin * fade, piece.radii)
        size = (
            2
            * np.sort(piece.radii)[RAYS // 4]
            * rng.uniform(*((0.85, 1.3) if graft.reach or graft.clearing is None else (0.9, 1.1)))
        )
        x, y = MIDDLE + beside * directions()[rng.integers(RAYS)] * (piece.radii.max() + 0.62 * size) * DETAIL_CELL_PX
        density = graft.laid(piece.density, x, y, size, piece.haemoglobin.mean(), rng)
        if rng.random() < 0.06:  # a speck does not clear a cell that also has a parasite
            speck = self._lookalikes[int(rng.integers(len(self._lookalikes)))]
            density = speck.laid(density, MIDDLE, MIDDLE, size, piece.haemoglobin.mean(), rng)
        return Example(*piece._replace(density=density), Label.RED_CELL if beside else graft.label)

    def _debris(self, bank: Sequence[grafts.Graft], label: Label) -> Example:
        """On bare glass, where it could pass for a parasite that has lost its cell."""
        piece = self._varied(self._piece(self._host()))
        glass = cv2.blur(piece.cover(0.2), (11, 11))
        density = piece.density * (1 - glass) + grafts.clump(bank or self._lookalikes, self._rng)
        return Example(density, piece.haemoglobin, NO_OUTLINE, label)

    def _cutout(self, row: int) -> Example:
        to_cutout = jittered(MIDDLE, MIDDLE, DETAIL_CELL_PX, self._rng)
        stains = densities(warped(self._cutouts[row], to_cutout, DETAIL_SIDE, cv2.BORDER_REPLICATE), TYPICAL)
        label = Label.INFECTED if self._infected[row] else Label.RED_CELL
        return Example(*stains, NO_OUTLINE, label)._replace(row=len(self._labels) + row)

    def _artefact(self) -> Example:
        rng = self._rng
        pixels, references = on_glass((not_blood.foreign if rng.random() < 0.8 else not_blood.glass)(rng))
        return Example(*densities(pixels, references), NO_OUTLINE, Label.ARTEFACT)


def is_movable(labels: np.ndarray, sources: np.ndarray | str) -> np.ndarray:
    """Infected cells that are seen whole. The collections' rings are lifted off their cells instead."""
    young = ((sources == SHARP) & (labels == Label.TROPHOZOITE)) | (
        np.isin(sources, [SHARP, CULTURE]) & (labels == Label.RING)
    )
    return is_infected(labels) & ~young
