"""Makes every shipped file of the papers' methods from the labelled data."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import expit

from napari_malaria.analysis.blocks import Placed, read_block
from napari_malaria.cells import INFECTED, Cells, is_infected, is_red
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.fields import HEALTHY_SOURCES, MALARIA_SOURCES, Field, labelled_fields
from napari_malaria.learning.loop import Schedule, Step, save_state, seeded
from napari_malaria.learning.papers.lenet import Labelled, save_lenet, train_lenet
from napari_malaria.learning.papers.unet import save_unet, train_unet
from napari_malaria.learning.scoring import matches
from napari_malaria.learning.simulator import Stain, simulate
from napari_malaria.learning.splitting import held_out
from napari_malaria.methods.papers import boundaries, hue, lenet
from napari_malaria.methods.papers.crops import SIDE, crops_of_cells, crops_of_cutouts
from napari_malaria.methods.papers.hue import Evidence
from napari_malaria.methods.papers.lenet_network import LeNet5
from napari_malaria.methods.papers.light import Prepared
from napari_malaria.methods.papers.segmentation import OtsuCells
from napari_malaria.methods.papers.steps import MASK_PX
from napari_malaria.methods.papers.unet_hue import UnetHue
from napari_malaria.progress import Progress, part_of, unwatched
from napari_malaria.slides import open_slide, slide_from_array

RGB_STEPS, RED_STEPS = 16_000, 5_000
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
TERMS = "Trained on data with terms of their own, some non-commercial: see the card beside the shipped file."
UNET_STEPS, PUBLISHED_UNET_STEPS = 200, 40  # in each epoch
# Every how-manyth field of a source the U-Net sees, and how often each is repeated.
UNET_FIELDS = {"bbbc041": (1, 1), "iml": (4, 1), "nih": (1, 4), "chula": (10, 1), "bccd": (10, 1), "raabin": (16, 1)}


def placed(field: Field, cell_px: float) -> Placed:
    picture = open_slide(field.path).pictures[0]
    return read_block(picture, picture.box, field.diameter, cell_px)


def truth_of(field: Field, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Which of the cells found in a field are infected, and of which cells that is known."""
    infected = np.zeros(len(cells), bool)
    if field.source in HEALTHY_SOURCES:
        return infected, ~infected
    places, found = field.labels[["x", "y"]].to_numpy(float), np.column_stack([cells.x, cells.y])
    labelled, paired = matches(places, found, field.diameter / 2)
    parasite = field.labels.label.isin([label.key for label in INFECTED]).to_numpy()
    difficult = (field.labels.label == "difficult").to_numpy()

    # A find with no label may be a piece of a labelled parasite, or one that the labellers skipped.
    beside_a_parasite = (cdist(found, places[parasite | difficult]) < field.diameter).any(axis=1)
    known = ~beside_a_parasite & (not field.unlabelled_infected)
    known[paired] = ~difficult[labelled]
    infected[paired] = parasite[labelled]
    return infected, known


def jittered(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The crop turned, flipped, softened and restained, still with a sharp edge against pure black."""
    cell = cv2.threshold(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), 0, 255, cv2.THRESH_BINARY)[1]
    mean = np.array(cv2.mean(crop, cell)[:3])
    centre = (SIDE - 1) / 2
    # Any other angle wears a pixel off the edge, and with it a parasite that lies there.
    square_on = random.random() < 0.5
    angle, zoom = (90 * random.integers(4), 1) if square_on else (random.uniform(0, 360), random.uniform(0.9, 1.08))
    turn = cv2.getRotationMatrix2D((centre, centre), float(angle), zoom)
    if random.random() < 0.5:
        turn[0] = [0, 0, SIDE - 1] - turn[0]
    both = cv2.warpAffine(cv2.merge([crop, cell]), turn, (SIDE, SIDE))
    if not square_on and random.random() < 0.4:
        both = cv2.GaussianBlur(both, (3, 3), random.uniform(0.4, 1))

    mixing = random.lognormal(0, 0.25) * (np.eye(3) + random.normal(0, 0.1, (3, 3)))
    mixing *= (mean[:, None] + 1) / (mean + 1)
    recolour = np.column_stack([mixing, np.zeros(3), mean - mixing @ mean])
    return cv2.copyTo(np.maximum(cv2.transform(both, recolour), 1), (both[..., 3] == 255).view(np.uint8))


def hue_constants(fields: Sequence[Field], method: UnetHue) -> dict[str, float]:
    """A logistic regression, in which a source with few infected cells weighs more by the root of their number.

    Its own midpoint calls too few cells, so the bias is then moved until as many are called as are infected.
    """
    rows, truths, sources = [], [], []
    for field in fields:
        block, _, scale, _ = placed(field, method.cell_px)
        steps = method.steps(block)
        if steps.detection.evidence:
            infected, known = truth_of(field, steps.cells.transformed(1 / scale))
            known &= is_red(steps.cells.label)
            rows.append(np.column_stack([*steps.detection.evidence, np.ones(len(known))])[known])
            truths.append(infected[known])
            sources += [field.source] * known.sum()
    measures, truth = np.concatenate(rows), np.concatenate(truths)
    source = np.unique(sources, return_inverse=True)[1]
    weight = 10 / np.sqrt(np.bincount(source, truth).clip(min=50))[source]

    def loss_and_slope(constants: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = measures @ constants
        loss = weight @ (np.logaddexp(0, log_odds) - truth * log_odds) + 0.05 * constants @ constants
        return loss, measures.T @ (weight * (expit(log_odds) - truth)) + 0.1 * constants

    constants = minimize(loss_and_slope, np.zeros(measures.shape[1]), jac=True, method="L-BFGS-B").x
    healthy_share = 1 - np.average(truth, weights=weight)
    constants[-1] -= np.quantile(measures @ constants, healthy_share, weights=weight, method="inverted_cdf")
    return {name: round(float(value), 2) for name, value in zip((*Evidence._fields, "bias"), constants, strict=True)}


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
    schedule = replace(Schedule.from_nothing(RED_STEPS, seed), check_every=500)
    return train_lenet(lambda random: fit.draw(random, 32), validation, schedule, start="red", progress=progress)[0]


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


def retrain(data: Path, out: Path, seed: int = 0, progress: Progress = unwatched) -> None:
    """Up to a quarter of an hour on one core."""
    out.mkdir(parents=True, exist_ok=True)
    retrain_unets(data, out, seed, part_of(progress, 0, 250))
    refit_hue(data, out)
    retrain_lenets(data, out, seed, part_of(progress, 280, 1000))


def retrain_unets(data: Path, out: Path, seed: int, progress: Progress) -> None:
    pictures = []
    for source, (every, repeats) in UNET_FIELDS.items():
        for field in labelled_fields(data, source, "train")[::every]:
            block = placed(field, MASK_PX).block
            pictures += [Prepared(block.pixels, block.diameter).normalised] * repeats
    card = {"seed": str(seed), "terms": TERMS}
    ours = train_unet(pictures, UNET_STEPS, seed=seed, progress=part_of(progress, 0, 850))
    save_unet(ours, out / boundaries.SHIPPED.name, card)
    save_state(ours, (out / boundaries.SHIPPED.name).with_suffix(".safetensors"))
    plain = train_unet(pictures, PUBLISHED_UNET_STEPS, anchored=False, seed=seed, progress=part_of(progress, 850, 1000))
    save_unet(plain, out / boundaries.SHIPPED_AS_PUBLISHED.name, card)


def refit_hue(data: Path, out: Path) -> None:
    fields = [field for source in MALARIA_SOURCES for field in labelled_fields(data, source, "train")]
    constants = hue_constants(fields, UnetHue(model=out / boundaries.SHIPPED.name))
    (out / hue.CONSTANTS.name).write_text(json.dumps(constants, indent=2) + "\n", encoding="utf-8")


def retrain_lenets(data: Path, out: Path, seed: int, progress: Progress) -> None:
    card = {"seed": str(seed), "terms": TERMS}
    fit, validation = cutouts(data, seed)
    red = red_as_published(fit, validation, seed, part_of(progress, 0, 100))
    save_lenet(red, out / lenet.SHIPPED["red"].name, card)
    rgb = rgb_for_any_smear(data, fit, seed, part_of(progress, 100, 1000))
    save_lenet(rgb, out / lenet.SHIPPED["rgb"].name, card)
    save_state(rgb, (out / lenet.SHIPPED["rgb"].name).with_suffix(".safetensors"))
