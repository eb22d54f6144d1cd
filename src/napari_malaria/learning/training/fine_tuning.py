"""Teaches the default classifier a user's corrections, without its forgetting what it knew."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from napari_malaria.cells import STAGES, is_infected
from napari_malaria.learning.augmentation.mixing import Augmenter
from napari_malaria.learning.dataset import LabelledCells
from napari_malaria.learning.interpolation import as_levels
from napari_malaria.learning.loop import OnStep, Schedule, Step, Validation, fit
from napari_malaria.learning.recipes.thin.train_classifier import classifier_loss, save_classifier, shipped_classifier
from napari_malaria.learning.simulator import Stain, simulate
from napari_malaria.learning.simulator.patch import RGB
from napari_malaria.learning.training.settings import Training
from napari_malaria.methods.thin.classifier import CLASSIFIER, classifier_in
from napari_malaria.methods.thin.crops import DETAIL_CELL_PX, DETAIL_SIDE, Kind, squares_at, stain_maps
from napari_malaria.progress import Progress

BATCH = 32
REHEARSED = 16  # cells of each batch on which the network is held to its old answers
STUBBORNNESS = 3.0  # the weight of the old answers; at 1, one slide's corrections cost parasites elsewhere
LEARNING_RATE = 2e-4
TUNED_LAYERS = 2  # the last ones; tuning the early layers as well loses faint rings in other laboratories
HEADROOM = 2.5  # the file's 8-bit ranges are set on stains this much stronger, or they would clip a phone's rings
_CHECKS = 15
_COPIES = 3  # of each simulated cell, or the network would keep its old answers on those very pictures alone


def balanced_rows(infected: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Half infected and half not, or a few parasites among many healthy cells would teach nothing."""
    return np.concatenate([rng.choice(np.flatnonzero(kind), size // 2) for kind in (infected, ~infected)])


class FineTuning:
    def __init__(self, settings: Training) -> None:
        self._settings, self._network = settings, shipped_classifier()
        self._network.body[:-TUNED_LAYERS].requires_grad_(False)
        self._calibration = classifier_in(CLASSIFIER)[1]
        self._rehearsal = _simulated_cells(np.random.default_rng(settings.seed))

    def fit(self, cells: LabelledCells, held_out: LabelledCells, on_step: OnStep, progress: Progress) -> None:
        """`held_out` only draws the live curve: no choice rests on it."""
        settings, network, (crops, maps) = self._settings, self._network, self._rehearsal
        with torch.no_grad():
            old_answers = network(torch.tensor(crops), torch.tensor(maps))
        augmented = Augmenter(cells.pictures, cells.labels, settings.augmentation, settings.ks, on_black=False)
        # Given the same seed, this mixes the colours of the same pairs by the same k.
        mixing = "none" if settings.augmentation == "classic" else settings.augmentation
        recoloured = Augmenter(as_levels(cells.colours[:, None]), cells.labels, mixing, settings.ks)
        watched = held_out[np.random.default_rng(0).permutation(len(held_out))[:256]]

        def batch_loss(rng: np.random.Generator) -> Tensor:
            network.eval()  # a few dozen cells must not move the batch statistics
            rows, again = balanced_rows(cells.infected, BATCH, rng), rng.integers(len(crops), size=REHEARSED)
            seed = rng.integers(1 << 62)
            pictures, colours = (vary(rows, np.random.default_rng(seed)) for vary in (augmented, recoloured))
            outputs = self._outputs(replace(cells[rows], pictures=pictures, colours=colours[:, 0]))
            answers = network(torch.tensor(crops[again]), torch.tensor(maps[again]))
            # On log-odds: probabilities near 0 or 1 would hide a slide towards calling nothing infected.
            drift = STUBBORNNESS * smooth_l1_loss(answers, old_answers[again])
            return classifier_loss(outputs, torch.tensor(cells.labels[rows]).long()) + drift

        def checked(step: Step) -> None:
            if step.number % max(settings.most_steps // _CHECKS, 1) == 0:
                with torch.no_grad():
                    outputs = self._outputs(watched)
                    loss = classifier_loss(outputs, torch.tensor(watched.labels).long())
                called = outputs[:, : len(Kind)].softmax(1)[:, Kind.INFECTED].numpy() >= 0.5
                step = step._replace(validation=Validation(float(loss), float((called == watched.infected).mean())))
            on_step(step)

        schedule = Schedule(settings.most_steps, LEARNING_RATE, patience=None, seed=settings.seed)
        fit(network, batch_loss, schedule, on_step=checked, progress=progress)
        # Simulated and real cells are shuffled together, since the ranges follow the last examples most.
        rng = np.random.default_rng(0)
        some, others = cells[rng.integers(len(cells), size=128)], rng.integers(len(crops), size=128)
        order = rng.permutation(256)
        self._examples = (
            np.concatenate([some.pictures, crops[others]])[order],
            np.concatenate([stain_maps(some.colours), maps[others]])[order],
        )

    def save(self, path: Path, card: Mapping[str, str]) -> None:
        crops, maps = self._examples
        save_classifier(self._network, crops, HEADROOM * maps, path, self._calibration, card)

    def _outputs(self, cells: LabelledCells) -> Tensor:
        """Shifted so that even odds are the threshold that the analysis applies to each cell."""
        slope, offset, threshold = self._calibration
        shifts = np.zeros((len(cells), len(Kind) + len(STAGES)), np.float32)
        shifts[~cells.cut_out, Kind.INFECTED] = (offset - np.log(threshold / (1 - threshold))) / slope
        outputs = self._network(torch.tensor(cells.pictures), torch.tensor(stain_maps(cells.colours)))
        return outputs + torch.tensor(shifts)


def _scaled(colour: RGB, factor: float) -> RGB:
    return colour[0] * factor, colour[1] * factor, colour[2] * factor


def _simulated_cells(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Crops and stain maps from eight made-up laboratories, through sharp and soft lenses."""
    crops, colours = [], []
    for seed in rng.integers(1 << 30, size=8).tolist():
        stain, faintness = Stain.random(rng), rng.uniform(0.25, 1)  # doubtful cells are the first to be forgotten
        stain = replace(
            stain, chromatin=_scaled(stain.chromatin, faintness), cytoplasm=_scaled(stain.cytoplasm, faintness)
        )
        smear = simulate(400, 400, diameter=DETAIL_CELL_PX, seed=seed, parasitaemia=0.35, stain=stain, lookalikes=12)
        rows = np.argsort(~is_infected(smear.cells.label), kind="stable")
        cells = smear.cells[np.concatenate([rows[:16], rng.permutation(rows[16:])[:24]])]
        left, top = (np.rint(centre - DETAIL_SIDE / 2).astype(int) for centre in (cells.x, cells.y))
        crops.append(squares_at(smear.image, left, top, DETAIL_SIDE))
        colours += [(stain.light, np.multiply(stain.light, np.exp(np.negative(stain.haemoglobin))))] * len(cells)
    varied = [
        cv2.GaussianBlur(np.rot90(crop, int(rng.integers(4))).copy(), (0, 0), rng.uniform(0.3, 1.6))
        for crop in np.concatenate(crops).repeat(_COPIES, axis=0)
    ]
    return np.array(varied), stain_maps(np.array(colours).repeat(_COPIES, axis=0))
