"""Trains our autoencoder's two networks, side by side and without labels."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_shuffle, smooth_l1_loss

from napari_malaria.learning.autoencoder.convolutional import NETWORKS, ConvolutionalAutoencoder, parts_of
from napari_malaria.learning.loop import OnStep, Schedule, Validation, fit, seeded
from napari_malaria.progress import Progress, unwatched

PARASITES, CELLS = 32, 24  # in a batch
NOISE = 0.06  # on codes of -1 to 1, so that the codes between two cells' also decode to a cell
STAIN_WEIGHT = 1.0  # what a pixel's error gains for each unit of stain in it
_CHUNK = 256


class Networks(nn.ModuleDict):
    def __init__(self) -> None:
        super().__init__(
            {
                name: nn.ModuleList(
                    nn.Conv2d(one.inputs, one.outputs * one.up**2, one.kernel, one.down, one.padding) for one in layers
                )
                for name, layers in NETWORKS.items()
            }
        )

    def through(self, name: str, values: Tensor) -> Tensor:
        for number, (layer, convolution) in enumerate(zip(NETWORKS[name], self[name].children(), strict=True)):
            result = convolution(values.relu() if number else values)
            if layer.up > 1:
                result = pixel_shuffle(result, layer.up)
            values = values + result if layer.residual else result
        return values

    def loss(self, part: str, pictures: np.ndarray) -> Tensor:
        """Of the reconstruction of parasites or of cells: on the stain, and on its slopes, which keep it sharp."""
        wanted = torch.from_numpy(pictures).to(next(self.parameters()).device).permute(0, 3, 1, 2).float()
        code = self.through(f"{part}_encoder", wanted).float().tanh()
        noisy = code + NOISE * self.training * torch.randn_like(code)
        error = self.through(f"{part}_decoder", noisy).float() - wanted
        weights = (1 + STAIN_WEIGHT * wanted[:, 1:2].clamp(0, 2)).expand_as(wanted).clone()
        weights[:, 3:] /= 2  # the outline's slope is steep everywhere, and would outweigh a second parasite
        terms = error * weights, error.diff(dim=2) * weights[:, :, 1:], error.diff(dim=3) * weights[..., 1:]
        return torch.stack([smooth_l1_loss(term, torch.zeros_like(term), beta=0.5) for term in terms]).sum()


def train_convolutional(
    crops: np.ndarray,
    validation: np.ndarray,
    steps: int,
    *,
    seed: int = 0,
    odds: np.ndarray | None = None,
    vary: bool = True,
    on_step: OnStep | None = None,
    progress: Progress = unwatched,
) -> ConvolutionalAutoencoder:
    """On RGB crops, as uint8 (cell, 50, 50, 3), each drawn by its `odds`. With `vary` they are turned and restained."""
    parasites, cells = [], []
    for start in range(0, len(crops), _CHUNK):
        progress(0, steps)
        parts = parts_of(crops[start : start + _CHUNK])
        parasites.append(parts.parasite.astype(np.float16))
        cells.append(parts.cell.astype(np.float16))
    pools = {"parasite": (np.concatenate(parasites), PARASITES), "cell": (np.concatenate(cells), CELLS)}
    running_odds = np.cumsum(np.ones(len(crops)) if odds is None else odds)
    networks, held_out = seeded(Networks, seed), parts_of(validation[:_CHUNK])

    def batch_loss(random: np.random.Generator) -> Tensor:
        losses = []
        for part, (pool, size) in pools.items():
            batch = pool[running_odds.searchsorted(random.uniform(0, running_odds[-1], size))].astype(np.float32)
            losses.append(networks.loss(part, _varied(batch, random) if vary else batch))
        return losses[0] + losses[1]

    def validate() -> Validation:
        return Validation(float(networks.loss("parasite", held_out.parasite) + networks.loss("cell", held_out.cell)))

    schedule = Schedule(
        steps, 2e-3, weight_decay=0.02, check_every=max(steps // 10, 1), patience=None, seed=seed, muon=True
    )
    fit(networks, batch_loss, schedule, validate=validate, on_step=on_step, progress=progress)
    return ConvolutionalAutoencoder.from_tensors(
        {name: part.numpy() for name, part in networks.state_dict().items()}, {}
    )


def _varied(batch: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Most stay lined up. Turning the rest keeps the few grown parasites from being learned by heart."""
    count, channels = len(batch), batch.shape[-1]
    batch[: count // 2] = batch[: count // 2, ::-1]
    batch[::3] = np.rot90(batch[::3], int(random.integers(4)), (1, 2))
    mixing = np.tile(np.eye(channels, dtype=np.float32), (count, 1, 1))
    mixing[:, :3, :3] = random.lognormal(0, 0.15, (count, 1, 1)) * (np.eye(3) + random.normal(0, 0.08, (count, 3, 3)))
    return (batch.reshape(count, -1, channels) @ mixing).reshape(batch.shape)
