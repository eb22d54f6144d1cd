"""Parasites and their look-alikes in optical density, to be laid on the red cells of any laboratory."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.cells import STAGES, Label
from napari_malaria.learning import simulator
from napari_malaria.learning.recipes.thin.appearance import FLARE, log_uniform
from napari_malaria.learning.recipes.thin.scaled_fields import placement, warped
from napari_malaria.learning.simulator.parasites import Species
from napari_malaria.methods.thin.crops import DETAIL_CELL_PX, DETAIL_SIDE
from napari_malaria.methods.thin.cutouts import TYPICAL

FAINTEST = 0.13  # the peak density below which a cut-out's parasite can't be told from its cell
LARGEST_RING = 0.16  # of its cell's area


class Graft(NamedTuple):
    density: np.ndarray  # around the centre of a cell `DETAIL_CELL_PX` across
    label: Label  # what a red cell that bears it is
    loose: bool = False  # lies anywhere, not at its own place in the cell
    clearing: np.ndarray | None = None  # the share of the haemoglobin that it displaces
    swelling: float = 1  # of its cell

    def laid(
        self, crop: np.ndarray, x: float, y: float, size: float, host: float, rng: np.random.Generator
    ) -> np.ndarray:
        """A crop's density with this on a cell at (x, y), of `size` times the usual and of mean density `host`."""
        if self.loose:
            x, y = rng.normal((x, y), 0.22 * DETAIL_CELL_PX)
        to_graft = placement(
            len(self.density) / 2, len(self.density) / 2, 1 / size, 0, rng.uniform(0, 7), rng.random() < 0.5
        )
        to_graft[:, 2] -= to_graft[:, :2] @ (x, y)
        # From the magenta of a phone camera to the blue-black of an alkaline stain.
        tint = np.array([[1, rng.uniform(-0.05, 0.6), 0], [0, 1, 0], [0, rng.uniform(-0.1, 0.15), 1]])
        if rng.random() < 0.5:  # chromatin stays red where the cytoplasm is blue
            tint[0, 1] *= 0.4
        strength = log_uniform(rng, 0.6, 1.5) * max(host / 0.25, 1) ** rng.uniform(0.15, 0.45)
        if self.clearing is not None:
            crop = crop * (1 - warped(self.clearing, to_graft, DETAIL_SIDE)[..., None])
        return crop + cv2.transform(warped(self.density.astype(np.float32), to_graft, DETAIL_SIDE), strength * tint)


def lifted(crops: np.ndarray, infected: Sequence[bool], rng: np.random.Generator) -> list[Graft]:
    """What stands out from each cut-out's own cell, where anything does. The rings among them are model-labelled."""
    grafts = []
    for crop, has_parasite in zip(crops, infected, strict=True):
        is_glass = (crop == TYPICAL[0]).all(axis=2)
        cell = np.where(is_glass[..., None], TYPICAL[1].astype(np.uint8), crop)
        density = np.log((cv2.medianBlur(cell, 25) + np.float32(FLARE)) / (cell + np.float32(FLARE)))
        depth = cv2.GaussianBlur(density[..., 1], (0, 0), 0.7)
        if depth.max() < FAINTEST:
            continue
        _, parts = cv2.connectedComponents((depth > max(0.035, 0.12 * depth.max())).astype(np.uint8))
        body = np.isin(parts, parts[depth > 0.5 * depth.max()])
        stage = Label.RING if body.sum() < LARGEST_RING * (~is_glass).sum() else Label.INFECTED
        if has_parasite and rng.random() < 0.5:  # a phone shows the thin cytoplasm as pink; a better camera, as blue
            thin = depth.clip(0) * (1 - depth / depth.max())
            density += thin[..., None] * np.array([1.3, 0.1, -0.2]) * rng.uniform(0.4, 1.2)
        density = np.maximum(density, -0.03) * _cover(body)
        grafts.append(Graft(density.astype(np.float16), stage if has_parasite else Label.RED_CELL))
    return grafts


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
            grafts.append(Graft(density.clip(0) * _cover(body), Label.RED_CELL, loose=True))
    return grafts


def _cover(body: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(cv2.dilate(body.astype(np.float32), np.ones((3, 3))), (0, 0), 1)[..., None]


def painted_lookalikes(count: int, rng: np.random.Generator) -> list[Graft]:
    loose = [simulator.platelet] * 3 + [simulator.precipitate, simulator.dust] * 2
    painters = [*loose, simulator.howell_jolly_body, simulator.stippling]
    grafts = []
    for painter in (painters[at] for at in rng.integers(len(painters), size=count)):
        density = painter(DETAIL_CELL_PX, rng).density(simulator.Stain.random(rng))
        grafts.append(Graft(density * rng.uniform(0.6, 1), Label.RED_CELL, painter in loose))
    return grafts
