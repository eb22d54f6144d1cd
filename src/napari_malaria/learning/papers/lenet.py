"""Trains LeNet-5 on any source of labelled crops."""

import copy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, conv2d, pad

from napari_malaria.learning.export import export_onnx
from napari_malaria.learning.loop import OnStep, Schedule, Step, Validation, fit, seeded
from napari_malaria.methods.papers.crops import SIDE
from napari_malaria.methods.papers.lenet import KIND
from napari_malaria.methods.papers.lenet_network import Channels, LeNet5
from napari_malaria.progress import Progress, unwatched


class Labelled(NamedTuple):
    crops: np.ndarray  # (cell, 50, 50, 3), levels of 0 to 255
    infected: np.ndarray  # bool

    def draw(self, random: np.random.Generator, size: int = 64) -> Labelled:
        rows = random.integers(len(self.crops), size=size)
        return Labelled(self.crops[rows], self.infected[rows])


def validated(network: LeNet5, cells: Labelled) -> Validation:
    scores = network.scores(cells.crops)
    truth_scores = np.where(cells.infected, scores, 1 - scores)
    return Validation(float(-np.log(truth_scores.clip(1e-6)).mean()), float((truth_scores > 0.5).mean()))


def train_lenet(
    draw: Callable[[np.random.Generator], Labelled],
    validation: Labelled | None,
    schedule: Schedule,
    *,
    start: Channels | LeNet5 = "rgb",
    on_step: OnStep | None = None,
    progress: Progress = unwatched,
) -> tuple[LeNet5, list[Step]]:
    """Trains a new network on those channels, or goes on with a given one. `draw` makes each step's batch."""
    network = start if isinstance(start, LeNet5) else seeded(lambda: LeNet5(start), schedule.seed)
    network.to(memory_format=torch.channels_last)

    def batch_loss(random: np.random.Generator) -> torch.Tensor:
        crops, infected = (torch.tensor(part, device=next(network.parameters()).device) for part in draw(random))
        return binary_cross_entropy_with_logits(network(crops), infected.float())

    validate = None if validation is None else lambda: validated(network, validation)
    return network, fit(network, batch_loss, schedule, validate=validate, on_step=on_step, progress=progress)


class _Pooled(torch.nn.Module):
    """A convolution and its max-pooling. Six maps leave the processor half idle, so four pixels' are made at once."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        moved = [pad(layer.weight, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)]
        self.weight, self.bias = torch.cat(moved).detach(), layer.bias.repeat(4).detach()

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        maps = conv2d(pictures, self.weight, self.bias, stride=2)
        return maps.reshape(-1, 4, len(self.bias) // 4, *map(int, maps.shape[2:])).amax(1)


def save_lenet(network: LeNet5, path: Path, card: Mapping[str, str]) -> None:
    """Writes the ONNX file that `classify` and the analysis run, with its card inside."""
    if isinstance(network.layers[1], torch.nn.MaxPool2d):
        network = copy.deepcopy(network)
        network.layers[0], network.layers[1] = _Pooled(network.get_submodule("layers.0")), torch.nn.Identity()
    scorer = torch.nn.Sequential(network, torch.nn.Sigmoid())
    examples = {"crops": np.zeros((2, SIDE, SIDE, 3), np.uint8)}
    export_onnx(scorer, examples, path, {**card, "kind": KIND, "channels": network.channels})
