"""Pretrains three restricted Boltzmann machines layer by layer, unrolls them, and fine-tunes the whole."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, linear

from napari_malaria.learning.autoencoder.stacked import WIDTHS, Layer, StackedAutoencoder
from napari_malaria.learning.loop import OnStep, Schedule, Validation, fit
from napari_malaria.methods.papers.crops import SIDE
from napari_malaria.progress import Progress, part_of, unwatched

ACTIVE_SHARE = 0.08  # sparse hidden units each learn one spot or one piece of outline
BATCH = 128
Draw = Callable[[np.random.Generator], Tensor]


class Rbm:
    """Logistic visible units. The hidden ones are binary, or `linear` with unit Gaussian noise for the top layer."""

    def __init__(self, mean_visible: Tensor, hidden: int, linear: bool = False) -> None:
        self.linear = linear
        self.weights = 0.03 * torch.randn(hidden, len(mean_visible))
        self.visible_bias = mean_visible.logit(1e-3) - (0 if linear else ACTIVE_SHARE * self.weights.sum(0))
        self.hidden_bias = (0 if linear else torch.tensor(ACTIVE_SHARE).logit()) - self.weights @ mean_visible
        self._velocities = [torch.zeros_like(part) for part in self._parts]

    @property
    def _parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.weights, self.visible_bias, self.hidden_bias

    def up(self, visible: Tensor) -> Tensor:
        """The hidden units' expected states."""
        drive = torch.nn.functional.linear(visible, self.weights, self.hidden_bias).float()
        return drive if self.linear else drive.sigmoid()

    def down(self, hidden: Tensor) -> Tensor:
        return torch.addmm(self.visible_bias, hidden, self.weights).float().sigmoid()

    def learn(self, visible: Tensor, momentum: float) -> float:
        """One step on a batch. Returns the mean squared error of its reconstruction."""
        hidden = self.up(visible)
        sampled = hidden + torch.randn_like(hidden) if self.linear else (torch.rand_like(hidden) < hidden).float()
        dreamt = self.down(sampled)
        dreamt_hidden = self.up(dreamt)
        # Centred on the batch's means (Montavon and Müller, 2012), it stays stable at a rate that learns in seconds.
        usual_visible, usual_hidden = visible.mean(0), hidden.mean(0)
        hiddens = torch.cat([hidden - usual_hidden, usual_hidden - dreamt_hidden])
        visibles = torch.cat([visible, dreamt]) - usual_visible
        gradients = (
            hiddens.T @ visibles,
            (visible - dreamt).sum(0) - (hiddens @ usual_hidden) @ visibles,
            (hidden - dreamt_hidden).sum(0) - hiddens.T @ (visibles @ usual_visible),
        )
        rate = 0.02 if self.linear else 0.2
        if not self.linear:
            self.hidden_bias += rate * (ACTIVE_SHARE - usual_hidden)
        self.weights.mul_(1 - rate * 2e-4)
        for part, velocity, gradient in zip(self._parts, self._velocities, gradients, strict=True):
            part.add_(velocity.mul_(momentum).add_(gradient, alpha=rate / len(visible)))
        return float((visible - dreamt).square().mean())


class Standardised(nn.Module):
    """A linear layer with its input centred and its output batch-normalised, all of which folds back into one.

    It starts as the very function that it is given. Adam then leaves in seconds the near-linear state in which a
    deep logistic network otherwise stays for hours, giving back blank discs.
    """

    GAIN = 4.0  # how much faster than the weights a unit's spread and offset learn

    def __init__(self, weights: Tensor, bias: Tensor, examples: Tensor, normalised: bool) -> None:
        super().__init__()
        self.weights = nn.Parameter(weights.clone(memory_format=torch.contiguous_format))
        self.centre = examples.mean(0)
        drive = linear(examples - self.centre, weights)
        self.offset = nn.Parameter((bias + weights @ self.centre) / self.GAIN)
        self.norm = nn.BatchNorm1d(len(bias), momentum=0.02, affine=False) if normalised else None
        if self.norm is not None:
            self.norm.running_var = drive.var(0)
        self.spread = nn.Parameter(torch.ones(len(bias)) * self._deviation() / self.GAIN)

    def forward(self, values: Tensor) -> Tensor:
        drive = linear(values - self.centre, self.weights).float()
        return torch.addcmul(self.GAIN * self.offset, self.norm(drive) if self.norm else drive, self.GAIN * self.spread)

    @torch.no_grad()
    def folded(self) -> Layer:
        zero = self.eval()(torch.zeros(1, self.weights.shape[1]))[0]
        return (self.weights * (self.GAIN * self.spread / self._deviation())[:, None]).numpy(), zero.numpy()

    def _deviation(self) -> Tensor | float:
        return (self.norm.get_buffer("running_var") + self.norm.eps).sqrt() if self.norm else 1.0


def unrolled(layers: Sequence[tuple[Tensor, Tensor]], examples: Tensor) -> nn.Sequential:
    """From pictures to their reconstructions' log-odds."""
    network = nn.Sequential()
    for number, (weights, bias) in enumerate(layers):
        network.append(Standardised(weights, bias, examples, normalised=number < 5))
        examples = linear(examples, weights, bias)
        if number not in (2, 5):
            network.append(nn.Sigmoid())
            examples = examples.sigmoid()
    return network


def train_stacked(
    red: np.ndarray,
    validation: np.ndarray,
    schedule: Schedule,
    *,
    turn: bool = True,
    on_step: OnStep | None = None,
    progress: Progress = unwatched,
) -> StackedAutoencoder:
    """Trains on red channels, as uint8 (cell, 50, 50). Each RBM first gets a twelfth as many steps as the whole."""
    held_out = torch.from_numpy(validation / np.float32(255)).flatten(1)
    rbm_steps = max(schedule.steps // 12, 1)
    total = 3 * rbm_steps + schedule.steps

    def draw(random: np.random.Generator) -> Tensor:
        batch = red[random.integers(len(red), size=BATCH)] / np.float32(255)
        return torch.from_numpy(_turned(batch, random) if turn else batch).flatten(1)

    def loss(batch: Tensor) -> Tensor:
        with _fast_arithmetic():
            odds = network(batch)
        return binary_cross_entropy_with_logits(odds, batch)

    random = np.random.default_rng(schedule.seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(schedule.seed)
        layers = _pretrained(draw, rbm_steps, random, part_of(progress, 0, 3 * rbm_steps, total))
    network = unrolled(layers, torch.cat([draw(random) for _ in range(4)]))
    fit(
        network,
        lambda random: loss(draw(random)),
        schedule,
        validate=lambda: Validation(float(loss(held_out))),
        on_step=on_step,
        progress=part_of(progress, 3 * rbm_steps, total, total),
    )
    return StackedAutoencoder(tuple(layer.folded() for layer in network if isinstance(layer, Standardised)))


def _pretrained(draw: Draw, steps: int, random: np.random.Generator, progress: Progress) -> list[tuple[Tensor, Tensor]]:
    stack: list[Rbm] = []

    def visible() -> Tensor:
        batch = draw(random)
        for rbm in stack:
            batch = rbm.up(batch)
        return batch

    for width in WIDTHS[1:]:
        rbm = Rbm(visible().mean(0), width, linear=width == WIDTHS[-1])
        for step in range(steps):
            with _fast_arithmetic():
                rbm.learn(visible(), momentum=0.5 if step < steps / 10 else 0.9)
            progress(len(stack) * steps + step + 1, 3 * steps)
        stack.append(rbm)
    return [(rbm.weights, rbm.hidden_bias) for rbm in stack] + [
        (rbm.weights.T, rbm.visible_bias) for rbm in stack[::-1]
    ]


def _turned(batch: np.ndarray, random: np.random.Generator) -> np.ndarray:
    centre = ((SIDE - 1) / 2,) * 2
    for picture, angle, flip in zip(batch, random.uniform(0, 360, len(batch)), random.random(len(batch)), strict=True):
        turned = cv2.warpAffine(picture, cv2.getRotationMatrix2D(centre, angle, 1), (SIDE, SIDE))
        picture[:] = turned.T if flip < 0.5 else turned
    return batch


def _fast_arithmetic() -> torch.autocast:
    """bfloat16 is four times as fast where the processor has it, and far slower where it has not."""
    return torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())
