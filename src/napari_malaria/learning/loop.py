"""One training loop: seeded, watched step by step, stopped early or by the user."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from napari_malaria.files import replacing
from napari_malaria.progress import Progress, unwatched

MUON_RATE = 4  # times Adam's


@dataclass(frozen=True)
class Schedule:
    steps: int = 2000  # a ceiling, where there is patience
    learning_rate: float = 2e-3
    anneal: bool = True  # warm up, then let the rate fall to nothing by the last step
    weight_decay: float = 0.0
    check_every: int = 100  # steps between validations
    patience: int | None = 5  # stop after this many validations without a better loss
    seed: int = 0
    muon: bool = False  # for long runs from nothing: Muon's steps, in bfloat16 where that is fast, on `best_device`

    @classmethod
    def from_nothing(cls, steps: int, seed: int) -> Schedule:
        return cls(steps, learning_rate=0.005, weight_decay=0.04, patience=None, seed=seed, muon=True)

    def rate(self, step: int) -> float:
        if not self.anneal:
            return self.learning_rate
        done = step / self.steps
        if self.muon:
            return self.learning_rate * min(step / 30, 1, 1.4 * (1 - done + 1 / self.steps))
        return self.learning_rate * min(done / 0.05, (1 + math.cos(math.pi * done)) / 2 + 0.01)


class Validation(NamedTuple):
    loss: float
    accuracy: float | None = None


class Step(NamedTuple):
    number: int  # from 1
    loss: float
    validation: Validation | None = None


OnStep = Callable[[Step], None]


def seeded[Module: nn.Module](build: Callable[[], Module], seed: int) -> Module:
    """A new network whose first weights follow from the seed."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return build()


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class _Muon:
    """Filters take orthogonalised steps, which need far fewer examples than Adam's. torch's own takes no filters."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self._decay = decay
        self.momenta = {
            each: torch.zeros_like(each) for each in network.parameters() if each.ndim > 1 and len(each) >= 32
        }

    @torch.no_grad()
    def step(self, rate: float) -> None:
        # Filters with as many rows go together, padded with zeros: a GPU takes as long over one as over many.
        for _, group in groupby(sorted(self.momenta, key=len), len):
            weights = list(group)
            columns = pad_sequence([self._nesterov(weight).flatten(1).T for weight in weights], batch_first=True)
            rows = columns.mT / (columns.norm(dim=(1, 2), keepdim=True) + 1e-12)
            for _ in range(4):  # Newton-Schulz iteration, towards the nearest matrix with orthonormal rows
                gram = rows @ rows.mT
                rows = rows.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), rows, beta=3.4445)
            for weight, change in zip(weights, rows, strict=True):
                change = change[:, : weight[0].numel()].view(weight.shape)
                weight.mul_(1 - self._decay * rate).sub_(change, alpha=rate)

    def _nesterov(self, weight: nn.Parameter) -> Tensor:
        assert weight.grad is not None
        return weight.grad.lerp(self.momenta[weight].lerp_(weight.grad, 0.1), 0.9)


def fit(
    network: nn.Module,
    batch_loss: Callable[[np.random.Generator], Tensor],
    schedule: Schedule,
    *,
    validate: Callable[[], Validation] | None = None,
    on_step: OnStep | None = None,
    progress: Progress = unwatched,
) -> list[Step]:
    """Trains in place. With `validate`, the network ends with the weights that validated best."""
    random = np.random.default_rng(schedule.seed)
    device, muon = torch.device("cpu"), None
    if schedule.muon:
        device = best_device()
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        muon = _Muon(network, schedule.weight_decay)
    bfloat16 = schedule.muon and (
        device.type == "cuda" or (device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())
    )
    others = [weight for weight in network.parameters() if not muon or weight not in muon.momenta]
    optimiser = torch.optim.AdamW(others, weight_decay=0 if muon else schedule.weight_decay, fused=device.type == "cpu")
    history: list[Step] = []
    best_loss, best_weights, checks_since = math.inf, None, 0
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(schedule.seed)
        network.train()
        for number in range(1, schedule.steps + 1):
            optimiser.param_groups[0]["lr"] = schedule.rate(number)
            network.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                loss = batch_loss(random)
            loss.backward()
            optimiser.step()
            if muon:
                with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                    muon.step(MUON_RATE * schedule.rate(number))

            validation = None
            if validate and (number % schedule.check_every == 0 or number == schedule.steps):
                network.eval()
                with torch.no_grad():
                    validation = validate()
                network.train()
                checks_since += 1
                if validation.loss < best_loss:
                    best_loss, best_weights, checks_since = validation.loss, copy.deepcopy(network.state_dict()), 0
            history.append(Step(number, loss.item(), validation))
            if on_step:
                on_step(history[-1])
            progress(number, schedule.steps)
            if checks_since == schedule.patience:
                break
    if best_weights:
        network.load_state_dict(best_weights)
    if muon:
        network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    network.eval()
    return history


def save_state(network: nn.Module, path: Path) -> None:
    """Writes a network's weights as safetensors, from which training can go on."""
    with replacing(path) as scratch:
        scratch.write_bytes(save({name: weights.contiguous() for name, weights in network.state_dict().items()}))
