"""Parasites and their look-alikes in optical density, to be laid on the red cells of any laboratory."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from napari_malaria.cells import STAGES, Label
from napari_malaria.learning import simulator
from napari_malaria.learning.default.films import placement, warped
from napari_malaria.learning.default.laboratories import log_uniform
from napari_malaria.methods.default.crops import DETAIL_CELL_PX, DETAIL_SIDE, FLARE
from napari_malaria.methods.default.cutouts import TYPICAL

FAINTEST = 0.13  # the peak density below which a cut-out's parasite can't be told from its cell
LARGEST_RING = 0.16  # of its cell's area


class Graft(NamedTuple):
    density: np.ndarray  # around the centre of a cell `DETAIL_CELL_PX` across
    label: Label  # what a red cell that bears it is
    loose: bool = False  # lies anywhere, not at its own place in the cell

    def laid(self, x: float, y: float, size: float, host: float, rng: np.random.Generator) -> np.ndarray:
        """Its density on a crop, for a cell at (x, y) of `size` times the usual and of mean density `host`."""
        if self.loose:
            x, y = rng.normal((x, y), 0.22 * DETAIL_CELL_PX)
        to_graft = placement(
            len(self.density) / 2, len(self.density) / 2, 1 / size, 0, rng.uniform(0, 7), rng.random() < 0.5
        )
        to_graft[:, 2] -= to_graft[:, :2] @ (x, y)
        # From the magenta of a phone camera to the blue-black of an alkaline stain.
        tint = np.array([[1, rng.uniform(-0.05, 0.6), 0], [0, 1, 0], [0, rng.uniform(-0.1, 0.15), 1]])
        strength = log_uniform(rng, 0.6, 1.5) * max(host / 0.25, 1) ** 0.4
        return cv2.transform(warped(self.density.astype(np.float32), to_graft, DETAIL_SIDE), strength * tint)


def lifted(crops: np.ndarray, infected: Sequence[bool]) -> list[Graft]:
    """What stands out from each cut-out's own cell, where anything does. The rings among them are model-labelled."""
    grafts = []
    for crop, has_parasite in zip(crops, infected, strict=True):
        is_glass = (crop == TYPICAL[0]).all(axis=2)
        cell = np.where(is_glass[..., None], TYPICAL[1].astype(np.uint8), crop)
        density = np.log((cv2.medianBlur(cell, 25) + np.float32(FLARE)) / (cell + np.float32(FLARE)))
        depth = cv2.GaussianBlur(density[..., 1], (0, 0), 0.7)
        if depth.max() < FAINTEST * (1 if has_parasite else 0.6):
            continue
        _, parts = cv2.connectedComponents((depth > max(0.035, 0.12 * depth.max())).astype(np.uint8))
        body = np.isin(parts, parts[depth > 0.5 * depth.max()])
        cover = cv2.GaussianBlur(cv2.dilate(body.astype(np.float32), np.ones((3, 3))), (0, 0), 1)
        stage = Label.RING if body.sum() < LARGEST_RING * (~is_glass).sum() else Label.INFECTED
        density = np.maximum(density, -0.03) * cover[..., None]
        grafts.append(Graft(density.astype(np.float16), stage if has_parasite else Label.RED_CELL))
    return grafts


def painted_parasites(count: int, rng: np.random.Generator) -> list[Graft]:
    grafts = []
    for code in rng.choice(STAGES, count, p=[0.64, 0.18, 0.1, 0.08]):
        stage = Label(code)
        species = "falciparum" if rng.random() < 0.6 and stage != Label.GAMETOCYTE else "vivax"
        patch = simulator.parasite(stage, DETAIL_CELL_PX, rng, species, host=1.0)
        grafts.append(Graft(patch.density(simulator.Stain.random(rng)) * rng.uniform(0.6, 1), stage))
    return grafts


def painted_lookalikes(count: int, rng: np.random.Generator) -> list[Graft]:
    loose = [simulator.platelet] * 3 + [simulator.precipitate, simulator.dust] * 2
    painters = [*loose, simulator.howell_jolly_body, simulator.stippling]
    grafts = []
    for painter in (painters[at] for at in rng.integers(len(painters), size=count)):
        density = painter(DETAIL_CELL_PX, rng).density(simulator.Stain.random(rng))
        grafts.append(Graft(density * rng.uniform(0.6, 1), Label.RED_CELL, painter in loose))
    return grafts
