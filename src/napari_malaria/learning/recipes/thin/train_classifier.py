"""Teaches the classifier each cell's kind and stage, and the preselector which cells need a closer look."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_malaria.cells import INFECTED, STAGES, Label
from napari_malaria.learning.export import export_onnx
from napari_malaria.learning.loop import Schedule, best_device, fit
from napari_malaria.learning.recipes.thin.examples import UNINFECTED, Examples
from napari_malaria.learning.recipes.thin.networks import Classifier, Preselector
from napari_malaria.methods.thin.classifier import CLASSIFIER, Calibration
from napari_malaria.methods.thin.crops import Kind, stain_maps
from napari_malaria.methods.thin.method import PRESELECTOR
from napari_malaria.progress import Progress

BATCH = 64
MINING_STEPS = 50
SMOOTHING = 0.004  # the labels have errors, so certainty is never rewarded


def _allowed_kinds() -> Tensor:
    allowed = torch.zeros(max(Label) + 1, len(Kind), dtype=torch.bool)
    for kind in Kind:
        allowed[list(INFECTED) if kind == Kind.INFECTED else Label[kind.name], kind] = True
    allowed[UNINFECTED, [Kind.RED_CELL, Kind.WHITE_CELL]] = True
    return allowed


def classifier_loss(outputs: Tensor, labels: Tensor) -> Tensor:
    """`labels` are `Label` codes. Only those that name a stage teach the stages."""
    kinds, stages = outputs[:, : len(Kind)].float().log_softmax(1), outputs[:, len(Kind) :].float().log_softmax(1)
    allowed = _allowed_kinds().to(labels.device)[labels]
    right = kinds.masked_fill(~allowed, -1e4).logsumexp(1)
    staged = labels[:, None] == torch.tensor(STAGES, device=labels.device)
    return -(right + SMOOTHING * kinds[:, :2].mean(1) + 0.4 * (stages * staged).sum(1)).mean()


def train_classifier(examples: Examples, out: Path, steps: int, seed: int, progress: Progress) -> None:
    """Writes both networks into `out`, not yet calibrated."""
    torch.manual_seed(seed)
    classifier, preselector, step = Classifier(), Preselector(), 0

    def batch(size: int) -> list[np.ndarray]:
        detail, coarse, references, *truth = (np.stack(column) for column in zip(*examples.draw(size), strict=True))
        return [detail, coarse, stain_maps(references), *truth]

    def next_loss(_: np.random.Generator) -> Tensor:
        nonlocal step
        *columns, rows = batch(BATCH)
        detail, coarse, maps, labels, radii = (torch.from_numpy(column).to(best_device()) for column in columns)
        outputs, preselected = classifier(detail, maps).float(), preselector(coarse, maps).float()
        kinds = outputs.detach()[:, : len(Kind)].softmax(1)
        believed = torch.from_numpy(examples.learn(rows, kinds[:, Kind.INFECTED].cpu().numpy()))
        if (step := step + 1) % MINING_STEPS == 0:
            examples.mine()
        # The preselector should pass on whatever is odd, and whatever the classifier would want to think about.
        odd = torch.where(labels > Label.RED_CELL, 1, 1 - kinds[:, Kind.RED_CELL])
        missed = functional.binary_cross_entropy_with_logits(preselected[:, 0], odd, 0.6 + 0.8 * odd)
        misdrawn = (preselected[:, 1:] - radii.float().nan_to_num()).abs() * ~radii.isnan()
        return classifier_loss(outputs[believed], labels[believed]) + missed + 4 * misdrawn.mean()

    fit(nn.ModuleList([classifier, preselector]), next_loss, Schedule.from_nothing(steps, seed), progress=progress)
    detail, coarse, maps, *_ = batch(1024)
    save_classifier(classifier, detail, maps, out / CLASSIFIER.name)
    halved = {
        name: value.half() if value.is_floating_point() else value for name, value in classifier.state_dict().items()
    }
    (out / CLASSIFIER.name).with_suffix(".safetensors").write_bytes(safetensors.torch.save(halved))
    export_onnx(
        preselector,
        {"crops": coarse, "maps": maps},
        out / PRESELECTOR.name,
        {"kind": "preselector", "threshold": "-3"},
        int8=True,
    )


def shipped_classifier() -> Classifier:
    """To fine-tune."""
    classifier = Classifier()
    classifier.load_state_dict(safetensors.torch.load_file(CLASSIFIER.with_suffix(".safetensors")))
    return classifier.eval()


def save_classifier(
    classifier: Classifier,
    crops: np.ndarray,
    maps: np.ndarray,
    path: Path,
    calibration: Calibration | None = None,
    card: Mapping[str, str] | None = None,
) -> None:
    """The one file that the default method takes as its model. `crops` and `maps` are some of its inputs."""
    figures = {name: str(value) for name, value in (calibration or Calibration())._asdict().items()}
    export_onnx(
        classifier, {"crops": crops, "maps": maps}, path, {**(card or {}), "kind": "classifier", **figures}, int8=True
    )
