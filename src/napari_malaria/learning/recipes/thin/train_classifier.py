"""Teaches the classifier each cell's kind and stage, and the preselector which cells need a closer look."""

from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_malaria.cells import INFECTED, STAGES, Label, is_infected
from napari_malaria.learning.export import export_onnx
from napari_malaria.learning.loop import Schedule, fit, seeded
from napari_malaria.learning.recipes.thin.examples import Examples
from napari_malaria.learning.recipes.thin.networks import Classifier, Preselector
from napari_malaria.learning.recipes.thin.photographs import photographs
from napari_malaria.learning.recipes.thin.replay import Replay, turned, turned_radii
from napari_malaria.learning.recipes.thin.scaled_fields import UNINFECTED
from napari_malaria.methods.thin.classifier import CLASSIFIER, Calibration
from napari_malaria.methods.thin.crops import Kind
from napari_malaria.methods.thin.method import PRESELECTOR
from napari_malaria.progress import Progress

BATCH, FRESH, REMEMBERED = 64, 16, 8192
SURVEYS = (0.08, 0.25, 0.45, 0.7)  # the shares of the training after which odd and misjudged cells are looked for
PASSED_ON = 0.05  # of uninfected red cells go on to the classifier: the price of the preselector's recall
# Fitted to what models of this recipe made of sources that they were trained without. At home they are surer.
CALIBRATION = Calibration(slope=1.1, offset=-2.7, threshold=0.3)
SMOOTHING = 0.004  # the labels have errors, so certainty is never rewarded
STAGE_WEIGHT = 0.4


class _Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.classifier, self.preselector = Classifier(), Preselector()


def _allowed_kinds() -> Tensor:
    allowed = torch.zeros(max(Label) + 1, len(Kind), dtype=torch.bool)
    for kind in Kind:
        allowed[list(INFECTED) if kind == Kind.INFECTED else Label[kind.name], kind] = True
    allowed[UNINFECTED, [Kind.RED_CELL, Kind.WHITE_CELL]] = True
    return allowed


def _parts(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """The log probabilities of the kinds, and of the stages."""
    return outputs[:, : len(Kind)].log_softmax(1), outputs[:, len(Kind) :].log_softmax(1)


def _label_losses(outputs: Tensor, labels: Tensor) -> Tensor:
    """`labels` are `Label` codes. Only those that name a stage teach the stages."""
    kinds, stages = _parts(outputs)
    right = kinds.masked_fill(~_allowed_kinds().to(labels.device)[labels], -1e4).logsumexp(1)
    staged = labels[:, None] == torch.tensor(STAGES, device=labels.device)
    return -(right + SMOOTHING * kinds[:, :2].mean(1) + STAGE_WEIGHT * (stages * staged).sum(1))


def _trained(examples: Examples, steps: int, seed: int, progress: Progress) -> _Networks:
    networks, replay = seeded(_Networks, seed), Replay(min(REMEMBERED, steps * FRESH))
    surveys, numbers = {round(steps * share) for share in SURVEYS}, count(1)

    def next_loss(rng: np.random.Generator) -> Tensor:
        if next(numbers) in surveys:
            examples.mine()
            examples.survey(partial(_suspicion, networks.preselector))
        replay.add(examples.draw(FRESH), weight=0.3)
        places, (density, haemoglobin, radii, labels, rows) = replay.draw(BATCH, rng)
        way = int(rng.integers(8))
        detail, coarse, maps = photographs(turned(density, way), haemoglobin, rng)

        outputs = networks.classifier(detail, maps).float()
        kinds = _parts(outputs.detach())[0].exp()
        alarms = kinds[:, Kind.INFECTED].cpu().numpy()
        believed = examples.learn(rows.cpu().numpy(), alarms)
        # Most examples teach nothing, so the misjudged ones are shown more often.
        replay.weights[places] = np.minimum(abs(is_infected(labels.cpu().numpy()) - alarms) * believed, 0.3) + 0.04
        losses = _label_losses(outputs, labels) * outputs.new_tensor(believed)

        # The preselector should pass on whatever is odd, and whatever the classifier would want to think about.
        odd = torch.where(labels > Label.RED_CELL, 1, (1 - kinds[:, Kind.RED_CELL]).clamp(0).sqrt())
        preselected = networks.preselector(coarse, maps).float()
        missed = functional.binary_cross_entropy_with_logits(preselected[:, 0], odd, 0.6 + 0.8 * odd)
        radii = turned_radii(radii, way)
        misdrawn = (preselected[:, 1:] - radii.nan_to_num()).abs() * ~radii.isnan()
        return losses.mean() + missed + 4 * misdrawn.mean()

    fit(networks, next_loss, Schedule.from_nothing(steps, seed), progress=progress)
    return networks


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
    networks, rng = _trained(examples, steps, seed, progress), np.random.default_rng(seed)
    density, haemoglobin, *_ = map(torch.from_numpy, examples.draw(1024))
    detail, coarse, maps = (rows.numpy() for rows in photographs(density, haemoglobin, rng))
    card = {"kind": "classifier"} | {name: str(value) for name, value in CALIBRATION._asdict().items()}
    export_onnx(networks.classifier, {"crops": detail, "maps": maps}, out / CLASSIFIER.name, card, int8=True)
    least = np.quantile(examples.of_red_cells(partial(_suspicion, networks.preselector)), 1 - PASSED_ON)
    card = {"kind": "preselector", "threshold": f"{least:.3f}"}
    export_onnx(networks.preselector, {"crops": coarse, "maps": maps}, out / PRESELECTOR.name, card, int8=True)
