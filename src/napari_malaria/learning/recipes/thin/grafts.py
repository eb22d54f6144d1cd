"""Parasites and their look-alikes in optical density, to be laid on the red cells of any laboratory."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.cells import STAGES, Label
from napari_malaria.learning import simulator
from napari_malaria.learning.recipes.thin.appearance import FLARE, log_uniform, tint
from napari_malaria.learning.recipes.thin.pieces import Piece
from napari_malaria.learning.recipes.thin.scaled_fields import placement, warped
from napari_malaria.learning.simulator.parasites import Species
from napari_malaria.learning.simulator.patch import Sketch, StainPatch, heading
from napari_malaria.methods.thin.crops import DETAIL_CELL_PX, DETAIL_SIDE
from napari_malaria.methods.thin.cutouts import TYPICAL

FAINTEST = 0.13  # the peak density below which a cut-out's parasite can't be told from its cell
DARKEST_HOST = 1.4  # optical density
LOOSE = 0.5  # the reach of what lies on the film, and not in a cell
LARGEST_RING = 0.16  # of its cell's area
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))


class Graft(NamedTuple):
    density: np.ndarray  # around the centre of a cell `DETAIL_CELL_PX` across
    label: Label  # what a red cell that bears it is
    reach: float = 0  # how far from its own place it may lie, in cell diameters
    clearing: np.ndarray | None = None  # the share of the haemoglobin that it displaces
    swelling: float = 1  # of its cell

    def laid(
        self, crop: np.ndarray, x: float, y: float, size: float, host: float, rng: np.random.Generator
    ) -> np.ndarray:
        """A crop's density with this on a cell at (x, y), of `size` times the usual and of mean density `host`."""
        x, y = (x, y) + heading(rng.uniform(0, 7)) * np.sqrt(rng.random()) * self.reach * size * DETAIL_CELL_PX
        to_graft = placement(
            len(self.density) / 2, len(self.density) / 2, 1 / size, 0, rng.uniform(0, 7), rng.random() < 0.5
        )
        to_graft[:, 2] -= to_graft[:, :2] @ (x, y)
        strength = log_uniform(rng, 0.7, 2.2) * max(host / 0.25, 1) ** rng.uniform(0.15, 0.45)
        if self.clearing is not None:
            crop = crop * (1 - warped(self.clearing, to_graft, DETAIL_SIDE)[..., None])
        added = cv2.transform(warped(self.density.astype(np.float32), to_graft, DETAIL_SIDE), tint(rng))
        if self.label != Label.RED_CELL:  # a parasite that can't be seen would teach only false alarms
            strength = max(strength, min((0.12 + 0.22 * host) / (cv2.blur(added, (5, 5)).max() + 1e-3), 4))
        return cv2.scaleAdd(added, float(strength), crop)


def lifted_from_cutouts(crops: np.ndarray, rng: np.random.Generator) -> list[Graft]:
    """What stands out from each infected cut-out's cell, if anything. The rings among them are model-labelled."""
    grafts = []
    for crop in crops:
        is_glass = (crop == TYPICAL[0]).all(axis=2)
        cell = np.where(is_glass[..., None], TYPICAL[1].astype(np.uint8), crop)
        density = np.log((cv2.medianBlur(cell, 25) + np.float32(FLARE)) / (cell + np.float32(FLARE)))
        depth = cv2.GaussianBlur(density[..., 1], (0, 0), 0.7)
        if depth.max() < FAINTEST:
            continue
        body = _body(depth)
        stage = Label.RING if body.sum() < LARGEST_RING * (~is_glass).sum() else Label.INFECTED
        if rng.random() < 0.5:  # a phone shows the thin cytoplasm as pink; a better camera, as blue
            thin = depth.clip(0) * (1 - depth / depth.max())
            density += thin[..., None] * np.array([1.3, 0.1, -0.2]) * rng.uniform(0.4, 1.2)
        density = np.maximum(density, -0.03) * _cover(body)
        grafts.append(Graft(density.astype(np.float16), stage))
    return grafts


def lifted(piece: Piece, label: Label, rng: np.random.Generator) -> Graft | None:
    """What stands out from a piece's own cell, if anything does and it leaves most of that cell free."""
    density = piece.density
    cell = cv2.morphologyEx((density[..., 1] > 0.55 * piece.haemoglobin[1]).astype(np.uint8), cv2.MORPH_CLOSE, _DISC)
    inside = (cv2.erode(cell, None) > 0) & (piece.cover(-0.02)[..., 0] > 0.5)
    if inside.sum() < 100:
        return None
    own = np.median(density[inside], axis=0)
    levels = (100 * np.where(inside[..., None], density, own)).clip(0, 255).astype(np.uint8)
    # Never paler than the cell at large, or the rim of its central pallor would stand out too.
    density = (density - np.maximum(cv2.medianBlur(levels, 21) / np.float32(100), own)) * inside[..., None]
    depth = cv2.GaussianBlur(density[..., :2].max(axis=2), (0, 0), 0.7)
    if depth.max() < FAINTEST or (body := _body(depth)).sum() > 0.3 * DETAIL_CELL_PX**2:
        return None
    # The faint loop of cytoplasm and the vacuole lie near the darkest parts, but need not touch them.
    near = cv2.dilate(body.astype(np.uint8), _DISC) | _body(depth, 0.25)
    density = np.maximum(density, -0.25 * own.mean()) * _cover(near)
    (x, y), radius = cv2.minEnclosingCircle(cv2.findNonZero(body.astype(np.uint8)))
    centred = warped(density, placement(round(x), round(y), 1, DETAIL_SIDE, 0), DETAIL_SIDE)
    graft = Graft(centred.astype(np.float16), label, max(0.48 - radius / DETAIL_CELL_PX, 0))
    if label != Label.RING or not 4 < radius < 10:
        return graft
    # A sharp lens shows the vacuole paler than the cell.
    hull = cv2.convexHull(cv2.findNonZero(body.astype(np.uint8))) + DETAIL_SIDE // 2 - (round(x), round(y))
    vacuole = cv2.blur(cv2.fillPoly(np.zeros_like(depth, np.float32), [hull.astype(np.int32)], (1,)), (2, 2))
    return graft._replace(clearing=vacuole * np.float32(max(rng.uniform(-0.5, 0.7), 0)))


def _body(depth: np.ndarray, least: float = 0.5) -> np.ndarray:
    """The stained parts that reach that share of the greatest depth."""
    _, parts = cv2.connectedComponents((depth > max(0.035, 0.12 * depth.max())).astype(np.uint8))
    return np.isin(parts, parts[depth > least * depth.max()]) & (parts > 0)


def painted_parasites(count: int, rng: np.random.Generator) -> list[Graft]:
    grafts = []
    for code in rng.choice(STAGES, count, p=[0.58, 0.17, 0.07, 0.18]):
        stage = Label(code)
        species: Species = "falciparum" if rng.random() < 0.65 and stage != Label.GAMETOCYTE else "vivax"
        patch = simulator.parasite(stage, DETAIL_CELL_PX, rng, species, host=1.0)
        grown = species == "vivax" and stage != Label.RING
        dyes, clearing = rng.uniform(0.55, 1.1, 3), rng.uniform(0.3, 1)
        if grown and rng.random() < 0.45:  # an acid stain leaves only a pale, swollen cell with its pigment
            dyes, clearing = rng.uniform((0.05, 0.1, 0.3), (0.35, 0.5, 0.9)), rng.uniform(0.4, 1.05)
        density = replace(patch, amounts=patch.amounts * dyes.astype(np.float32)).density(simulator.Stain.random(rng))
        swelling = rng.uniform(1.05, 1.5) if grown else 1
        grafts.append(Graft(density, stage, clearing=patch.clearing * np.float32(clearing), swelling=swelling))
    return grafts


def lifted_platelets(densities: Iterable[np.ndarray]) -> list[Graft]:
    """From crops that are centred on a platelet: those that lie free on the glass."""
    grafts = []
    for density in densities:
        depth, middle = density[..., 1], DETAIL_SIDE // 2
        peak = depth[middle - 3 : middle + 3, middle - 3 : middle + 3].max()
        _, parts = cv2.connectedComponents((depth > 0.25 * peak).astype(np.uint8))
        body = parts == parts[middle, middle]
        if parts[middle, middle] and body.sum() < (0.45 * DETAIL_CELL_PX) ** 2:
            grafts.append(Graft(density.clip(0) * _cover(body), Label.RED_CELL, LOOSE))
    return grafts


def clump(bank: Sequence[Graft], rng: np.random.Generator) -> np.ndarray:
    """A detailed crop's density, with a few of these together in its middle, or one of giant size."""
    density, count = np.zeros((DETAIL_SIDE, DETAIL_SIDE, 3), np.float32), rng.choice([1, 1, 2, 3, 5, 8])
    for at in rng.integers(len(bank), size=count):
        graft = bank[at]._replace(reach=0.13 * np.sqrt(count - 1))
        size = rng.uniform(0.9, 2 if count == 1 else 1.3)
        density = np.maximum(density, graft.laid(0 * density, DETAIL_SIDE / 2, DETAIL_SIDE / 2, size, 0.25, rng))
    return density


def _cover(body: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(cv2.dilate(body.astype(np.float32), np.ones((3, 3))), (0, 0), 1)[..., None]


def painted_lookalikes(count: int, rng: np.random.Generator) -> list[Graft]:
    """Only specks and threads: anything hollow or lumpy teaches the classifier that a crisp ring is an artefact."""
    loose = [simulator.platelet, simulator.precipitate, _strands, *[simulator.dust] * 2, *[_speck] * 4]
    painters = [*loose, simulator.howell_jolly_body]
    grafts = []
    for painter in (painters[at] for at in rng.integers(len(painters), size=count)):
        density = painter(DETAIL_CELL_PX, rng).density(simulator.Stain.random(rng))
        grafts.append(Graft(density * np.float32(rng.uniform(0.6, 1)), Label.RED_CELL, LOOSE * (painter in loose)))
    return grafts


def _strands(diameter: float, rng: np.random.Generator) -> StainPatch:
    """Threads of fibrin, or of a smudged nucleus."""
    sketch, angle = Sketch(0.8, rng), rng.uniform(0, 7)
    for _ in range(rng.integers(1, 7)):
        path = 0.02 * heading(angle + rng.normal(0, rng.uniform(0.1, 0.4), rng.integers(20, 70)).cumsum()).cumsum(
            axis=0
        )
        thread = sketch.dots(path - path.mean(axis=0) + sketch.point(0, 0.25), rng.uniform(0.012, 0.028))
        sketch.chromatin += thread * sketch.texture(0.1, 0.4) * rng.uniform(0.15, 0.6)
    sketch.cytoplasm += sketch.chromatin * rng.uniform(0, 0.6)
    return sketch.patch(diameter)


def _speck(diameter: float, rng: np.random.Generator) -> StainPatch:
    """A grain or two of stain, too faint to be chromatin, and with no cytoplasm."""
    sketch = Sketch(0.3, rng)
    grains = sketch.dots(
        sketch.scatter(rng.choice([1, 1, 2, 3]), 0.2), rng.uniform(0.02, 0.05), rng.uniform(0.008, 0.02)
    )
    sketch.chromatin += grains * rng.uniform(0.1, 0.4)
    sketch.cytoplasm += sketch.chromatin * rng.uniform(0, 1.5)
    return sketch.patch(diameter)
