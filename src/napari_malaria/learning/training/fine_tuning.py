"""Teaches the default classifier a user's corrections, without its forgetting what it knew."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import kl_div

from napari_malaria.cells import is_infected
from napari_malaria.learning.augmentation.mixing import Augmenter
from napari_malaria.learning.dataset import LabelledCells
from napari_malaria.learning.default.train_classifier import classifier_loss, save_classifier, shipped_classifier
from napari_malaria.learning.papers.loop import OnStep, Schedule, Step, Validation, fit
from napari_malaria.learning.simulator import Stain, simulate
from napari_malaria.learning.training.sampling import balanced_rows
from napari_malaria.learning.training.settings import Training
from napari_malaria.methods.default.crops import DETAIL_CELL_PX, DETAIL_SIDE, Kind, squares_at, stain_maps
from napari_malaria.methods.default.judge import CLASSIFIER, classifier_in
from napari_malaria.progress import Progress

BATCH = 32
REHEARSED = 16  # cells of each batch on which the network is held to its old answers
_CHECKS = 15


class FineTuning:
    def __init__(self, settings: Training) -> None:
        self._settings, self._network = settings, shipped_classifier()
        self._calibration = classifier_in(CLASSIFIER)[1]
        self._rehearsal = _simulated_cells(np.random.default_rng(settings.seed))
        self._examples = self._rehearsal

    def fit(self, cells: LabelledCells, held_out: LabelledCells, on_step: OnStep, progress: Progress) -> None:
        """`held_out` only draws the live curve: no choice rests on it."""
        settings, network, (crops, maps) = self._settings, self._network, self._rehearsal
        with torch.no_grad():
            old_answers = network(torch.tensor(crops), torch.tensor(maps))[:, : len(Kind)].softmax(1)
        augmented = Augmenter(cells.pictures, cells.labels, settings.augmentation, settings.ks, on_black=False)
        watched = held_out[np.random.default_rng(0).permutation(len(held_out))[:256]]

        def batch_loss(rng: np.random.Generator) -> Tensor:
            network.eval()  # a few dozen cells must not move the batch statistics
            rows, again = balanced_rows(cells.infected, BATCH, rng), rng.integers(len(crops), size=REHEARSED)
            outputs = self._outputs(cells[rows], augmented(rows, rng))
            answers = network(torch.tensor(crops[again]), torch.tensor(maps[again]))[:, : len(Kind)].log_softmax(1)
            drift = kl_div(answers, old_answers[again], reduction="batchmean")
            return classifier_loss(outputs, torch.tensor(cells.labels[rows]).long()) + drift

        def checked(step: Step) -> None:
            if step.number % max(settings.most_steps // _CHECKS, 1) == 0:
                with torch.no_grad():
                    outputs = self._outputs(watched, watched.pictures)
                    loss = classifier_loss(outputs, torch.tensor(watched.labels).long())
                called = outputs[:, : len(Kind)].softmax(1)[:, Kind.INFECTED].numpy() >= 0.5
                step = step._replace(validation=Validation(float(loss), float((called == watched.infected).mean())))
            on_step(step)

        schedule = Schedule(settings.most_steps, 4e-4, patience=None, seed=settings.seed)
        fit(network, batch_loss, schedule, on_step=checked, progress=progress)
        some = cells[np.random.default_rng(0).permutation(len(cells))[:256]]
        self._examples = np.concatenate([crops, some.pictures]), np.concatenate([maps, stain_maps(some.colours)])

    def save(self, path: Path, card: Mapping[str, str]) -> None:
        save_classifier(self._network, *self._examples, path, self._calibration, card)

    def _outputs(self, cells: LabelledCells, pictures: np.ndarray) -> Tensor:
        """Shifted so that even odds are the threshold that the analysis applies to each cell."""
        slope, offset, threshold = self._calibration
        shifts = np.zeros((len(cells), self._network.head[-1].out_features), np.float32)  # type: ignore[arg-type]
        shifts[~cells.cut_out, Kind.INFECTED] = (offset - np.log(threshold / (1 - threshold))) / slope
        return self._network(torch.tensor(pictures), torch.tensor(stain_maps(cells.colours))) + torch.tensor(shifts)


def _simulated_cells(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Crops and stain maps from eight made-up laboratories."""
    crops, colours = [], []
    for seed in rng.integers(1 << 30, size=8).tolist():
        stain = Stain.random(rng)
        smear = simulate(400, 400, diameter=DETAIL_CELL_PX, seed=seed, parasitaemia=0.35, stain=stain, lookalikes=12)
        rows = np.argsort(~is_infected(smear.cells.label), kind="stable")
        cells = smear.cells[np.concatenate([rows[:16], rng.permutation(rows[16:])[:24]])]
        left, top = (np.rint(centre - DETAIL_SIDE / 2).astype(int) for centre in (cells.x, cells.y))
        crops.append(squares_at(smear.image, left, top, DETAIL_SIDE))
        colours += [(stain.light, np.multiply(stain.light, np.exp(np.negative(stain.haemoglobin))))] * len(cells)
    return np.concatenate(crops), stain_maps(np.array(colours))
