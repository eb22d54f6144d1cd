"""How the two shipped LeNet-5 networks are trained."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from napari_malaria.analysis.blocks import read_block
from napari_malaria.cells import is_infected
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.fields import labelled_fields
from napari_malaria.learning.loop import Schedule, Step, seeded
from napari_malaria.learning.papers.examples import placed, truth_of
from napari_malaria.learning.papers.jitter import jittered
from napari_malaria.learning.papers.lenet import Labelled, train_lenet
from napari_malaria.learning.simulator import Stain, simulate
from napari_malaria.learning.splitting import held_out
from napari_malaria.methods.papers.crops import crops_of_cells, crops_of_cutouts
from napari_malaria.methods.papers.lenet_network import LeNet5
from napari_malaria.methods.papers.segmentation import OtsuCells
from napari_malaria.progress import Progress
from napari_malaria.slides import slide_from_array

RGB_STEPS, RED_STEPS = 16_000, 3_000
MINING_STEPS = 2_000
# How many infected and uninfected crops each source gives to a batch.
SHARES = {
    "cut-outs": (18, 8),
    "bbbc041": (3, 7),
    "iml": (4, 10),
    "nih": (1, 3),
    "chula": (0, 3),
    "bccd": (0, 1),
    "raabin": (0, 1),
    "simulated": (2, 3),
}


@dataclass
class _Pool:
    crops: np.ndarray
    infected: bool
    share: int
    odds: np.ndarray | None = None  # running total of each crop's chance to be drawn

    def draw(self, random: np.random.Generator) -> np.ndarray:
        if self.odds is None:
            return self.crops[random.integers(len(self.crops), size=self.share)]
        return self.crops[np.searchsorted(self.odds, random.uniform(0, self.odds[-1], self.share))]


def cutouts(data: Path, seed: int) -> tuple[Labelled, Labelled]:
    """NIH's undisputed training cut-outs: those to fit, and those of a tenth of the patients to validate on."""
    files = nih_cutouts(data, "train")
    crops = np.concatenate([crops_of_cutouts([file.pixels()]) for file in files])
    infected = np.array([file.infected for file in files])
    aside = held_out([file.patient for file in files], 0.1, seed)
    return Labelled(crops[~aside], infected[~aside]), Labelled(crops[aside], infected[aside])


def red_as_published(fit: Labelled, validation: Labelled, seed: int, progress: Progress) -> LeNet5:
    schedule = Schedule(RED_STEPS, 1e-3, check_every=250, seed=seed)
    return train_lenet(fit.draw, validation, schedule, start="red", progress=progress)[0]


def rgb_for_any_smear(data: Path, fit: Labelled, seed: int, progress: Progress) -> LeNet5:
    pools = []
    for source, shares in SHARES.items():
        parts = [fit] if source == "cut-outs" else _cells_of(source, data, seed)
        crops, infected = map(np.concatenate, zip(*parts, strict=True))
        pools += [_Pool(crops[infected == kind], kind, n) for kind, n in zip((True, False), shares, strict=True) if n]
    network = seeded(LeNet5, seed)
    truth = np.repeat([pool.infected for pool in pools], [pool.share for pool in pools])

    def draw(random: np.random.Generator) -> Labelled:
        return Labelled(np.stack([jittered(crop, random) for pool in pools for crop in pool.draw(random)]), truth)

    def mine(step: Step) -> None:
        """Uninfected cells that score high are rare, and decide a low parasitaemia: draw them more often."""
        if step.number % MINING_STEPS == 0 and step.number < RGB_STEPS:
            for pool in pools[2:]:
                if not pool.infected:
                    pool.odds = np.cumsum(0.03 + network.scores(pool.crops).clip(max=0.5), dtype=float)
            network.train()

    schedule = Schedule(RGB_STEPS, 3e-3, weight_decay=0.1, seed=seed)
    return train_lenet(draw, None, schedule, start=network, on_step=mine, progress=progress)[0]


def _cells_of(source: str, data: Path, seed: int) -> Iterator[Labelled]:
    """Crops as the pipeline cuts them, with the segmentation's faults."""
    otsu = OtsuCells()
    if source == "simulated":
        random = np.random.default_rng(seed)
        for number in random.integers(1000, 2**31, size=40):
            smear = simulate(seed=int(number), parasitaemia=0.2, stain=Stain.random(random), lookalikes=2)
            picture = slide_from_array(smear.image).pictures[0]
            block, _, scale, _ = read_block(picture, picture.box, smear.diameter, otsu.cell_px)
            cells = otsu.find(block).cells
            nearest = KDTree(np.c_[smear.cells.x, smear.cells.y] * scale).query(np.c_[cells.x, cells.y])[1]
            yield Labelled(crops_of_cells(block.pixels, cells), is_infected(smear.cells.label[nearest]))
        return
    for field in labelled_fields(data, source, "train")[:: 2 if source == "chula" else 1]:
        block, _, scale, _ = placed(field, otsu.cell_px)
        cells = otsu.find(block).cells
        infected, known = truth_of(field, cells.transformed(1 / scale))
        yield Labelled(crops_of_cells(block.pixels, cells[known]), infected[known])
