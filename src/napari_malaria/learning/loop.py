"""One training loop: seeded, watched step by step, stopped early or by the user."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from napari_malaria.files import replacing
from napari_malaria.progress import Progress, unwatched


@dataclass(frozen=True)
class Schedule:
    steps: int = 2000  # a ceiling, where there is patience
    learning_rate: float = 2e-3
    anneal: bool = True  # warm up, then let the rate fall to nothing by the last step
    weight_decay: float = 0.0
    check_every: int = 100  # steps between validations
    patience: int | None = 5  # stop after this many validations without a better loss
    seed: int = 0

    def rate(self, step: int) -> float:
        if not self.anneal:
            return self.learning_rate
        done = step / self.steps
        return self.learning_rate * min(done / 0.05, (1 + math.cos(math.pi * done)) / 2 + 0.01)


class Validation(NamedTuple):
    loss: float
    accuracy: float | None = None


class Step(NamedTuple):
    number: int  # from 1
    loss: float
    validation: Validation | None = None


OnStep = Callable[[Step], None]
Module = TypeVar("Module", bound=nn.Module)


def seeded(build: Callable[[], Module], seed: int) -> Module:
    """A new network whose first weights follow from the seed."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return build()


def fit(
    network: nn.Module,
    batch_loss: Callable[[np.random.Generator], Tensor],
    schedule: Schedule,
    *,
    validate: Callable[[], Validation] | None = None,
    on_step: OnStep | None = None,
    progress: Progress = unwatched,
) -> list[Step]:
    """Trains with Adam, in place. With `validate`, the network ends with the weights that validated best."""
    random = np.random.default_rng(schedule.seed)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=schedule.weight_decay, fused=True)
    history: list[Step] = []
    best_loss, best_weights, checks_since = math.inf, None, 0
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(schedule.seed)
        network.train()
        for number in range(1, schedule.steps + 1):
            optimiser.param_groups[0]["lr"] = schedule.rate(number)
            optimiser.zero_grad()
            loss = batch_loss(random)
            loss.backward()
            optimiser.step()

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
    network.eval()
    return history


def save_state(network: nn.Module, path: Path) -> None:
    """Writes a network's weights as safetensors, from which training can go on."""
    with replacing(path) as scratch:
        scratch.write_bytes(save({name: weights.contiguous() for name, weights in network.state_dict().items()}))
