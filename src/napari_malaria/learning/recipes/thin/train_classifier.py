"""Teaches the classifier each cell's kind and stage, and the preselector which cells need a closer look."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_malaria.cells import INFECTED, RAYS, STAGES, Label, is_infected
from napari_malaria.learning.export import export_onnx
from napari_malaria.learning.loop import Schedule, best_device, fit, seeded
from napari_malaria.learning.recipes.thin.examples import Example, Examples
from napari_malaria.learning.recipes.thin.networks import Classifier, Preselector
from napari_malaria.learning.recipes.thin.scaled_fields import UNINFECTED
from napari_malaria.methods.thin.classifier import CLASSIFIER, Calibration
from napari_malaria.methods.thin.crops import Kind, stain_maps
from napari_malaria.methods.thin.method import PRESELECTOR
from napari_malaria.progress import Progress

BATCH, FRESH, REMEMBERED = 64, 32, 4096
SURVEYS = (0.08, 0.25, 0.5, 0.75)  # the shares of the training after which odd cells are looked for
MINING_STEPS = 50
PASSED_ON = 0.05  # of uninfected red cells go on to the classifier: the price of the preselector's recall
# Fitted to what models of this recipe made of sources that they were trained without. At home they are surer.
CALIBRATION = Calibration(slope=1.1, offset=-2.7, threshold=0.3)
SMOOTHING = 0.004  # the labels have errors, so certainty is never rewarded


def _allowed_kinds() -> Tensor:
    allowed = torch.zeros(max(Label) + 1, len(Kind), dtype=torch.bool)
    for kind in Kind:
        allowed[list(INFECTED) if kind == Kind.INFECTED else Label[kind.name], kind] = True
    allowed[UNINFECTED, [Kind.RED_CELL, Kind.WHITE_CELL]] = True
    return allowed


def _classifier_loss(outputs: Tensor, labels: Tensor) -> Tensor:
    """`labels` are `Label` codes. Only those that name a stage teach the stages."""
    kinds, stages = outputs[:, : len(Kind)].float().log_softmax(1), outputs[:, len(Kind) :].float().log_softmax(1)
    allowed = _allowed_kinds().to(labels.device)[labels]
    right = kinds.masked_fill(~allowed, -1e4).logsumexp(1)
    staged = labels[:, None] == torch.tensor(STAGES, device=labels.device)
    return -(right + SMOOTHING * kinds[:, :2].mean(1) + 0.4 * (stages * staged).sum(1)).mean()


class _Replay:
    """The latest examples, to be shown again in another orientation: the misjudged ones most.

    Making an example takes as long as learning from it, and most teach nothing.
    """

    def __init__(self, examples: Examples) -> None:
        self._examples, self._next = examples, 0
        self._columns = _columns(examples.draw(REMEMBERED))
        self.errors = np.full(REMEMBERED, 0.3)

    def batch(self, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
        """The places of some new examples and some old ones, and their columns."""
        fresh = (self._next + np.arange(FRESH)) % REMEMBERED
        self._next += FRESH
        for column, new in zip(self._columns, _columns(self._examples.draw(FRESH)), strict=True):
            column[fresh] = new
        weights = np.minimum(self.errors, 0.4) + 0.03
        weights[fresh] = 0
        places = np.append(fresh, rng.choice(REMEMBERED, BATCH - FRESH, replace=False, p=weights / weights.sum()))
        detail, coarse, maps, labels, radii, rows = (column[places] for column in self._columns)
        turns = int(rng.integers(4))
        detail, coarse = (
            np.stack([cv2.rotate(crop, turns) for crop in crops]) if turns < 3 else crops for crops in (detail, coarse)
        )
        return places, [detail, coarse, maps, labels, np.roll(radii, (turns + 1) * RAYS // 4, axis=1), rows]


def _columns(examples: list[Example]) -> list[np.ndarray]:
    detail, coarse, references, *truth = (np.stack(column) for column in zip(*examples, strict=True))
    return [detail, coarse, stain_maps(references), *truth]


def _trained(examples: Examples, steps: int, seed: int, progress: Progress) -> tuple[Classifier, Preselector]:
    classifier, preselector, replay, step = seeded(Classifier, seed), seeded(Preselector, seed), _Replay(examples), 0
    surveys = {round(steps * share) for share in SURVEYS}

    def next_loss(rng: np.random.Generator) -> Tensor:
        nonlocal step
        if (step := step + 1) % MINING_STEPS == 0:
            examples.mine()
        if step in surveys and step > MINING_STEPS:
            examples.survey(partial(_suspicion, preselector))
        places, (*columns, rows) = replay.batch(rng)
        detail, coarse, maps, labels, radii = (torch.from_numpy(column).to(best_device()) for column in columns)
        outputs, preselected = classifier(detail, maps).float(), preselector(coarse, maps).float()
        kinds = outputs.detach()[:, : len(Kind)].softmax(1)
        alarms = kinds[:, Kind.INFECTED].cpu().numpy()
        believed = examples.learn(rows, alarms)
        replay.errors[places] = abs(is_infected(columns[3]) - alarms) * believed
        # The preselector should pass on whatever is odd, and whatever the classifier would want to think about.
        odd = torch.where(labels > Label.RED_CELL, 1, (1 - kinds[:, Kind.RED_CELL]).sqrt())
        missed = functional.binary_cross_entropy_with_logits(preselected[:, 0], odd, 0.6 + 0.8 * odd)
        misdrawn = (preselected[:, 1:] - radii.float().nan_to_num()).abs() * ~radii.isnan()
        return _classifier_loss(outputs[believed], labels[believed]) + missed + 4 * misdrawn.mean()

    fit(nn.ModuleList([classifier, preselector]), next_loss, Schedule.from_nothing(steps, seed), progress=progress)
    return classifier, preselector


def _suspicion(preselector: Preselector, crops: np.ndarray, maps: np.ndarray) -> np.ndarray:
    training, device = preselector.training, next(preselector.parameters()).device
    preselector.eval()
    with torch.no_grad():
        batches = zip(torch.from_numpy(crops).split(256), torch.from_numpy(maps).split(256), strict=True)
        logits = torch.cat([preselector(some.to(device), theirs.to(device))[:, 0] for some, theirs in batches])
    torch.clear_autocast_cache()  # its copies of the weights would pass on no gradient
    preselector.train(training)
    return logits.float().cpu().numpy()


def train_classifier(examples: Examples, out: Path, steps: int, seed: int, progress: Progress) -> None:
    """Writes both networks into `out`."""
    classifier, preselector = _trained(examples, steps, seed, progress)
    detail, coarse, maps, *_ = _columns(examples.draw(1024))
    card = {"kind": "classifier"} | {name: str(value) for name, value in CALIBRATION._asdict().items()}
    export_onnx(classifier, {"crops": detail, "maps": maps}, out / CLASSIFIER.name, card, int8=True)
    least = np.quantile(examples.survey(partial(_suspicion, preselector)), 1 - PASSED_ON)
    card = {"kind": "preselector", "threshold": f"{least:.3f}"}
    export_onnx(preselector, {"crops": coarse, "maps": maps}, out / PRESELECTOR.name, card, int8=True)
