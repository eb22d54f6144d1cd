"""The three networks for thick films, and their training. Each takes evened uint8 pixels."""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss

from napari_malaria.learning.export import export_onnx
from napari_malaria.learning.loop import Schedule, best_device, fit, seeded
from napari_malaria.learning.recipes.thick.examples import ThickExamples
from napari_malaria.learning.recipes.thick.fields import (
    SHARES,
    SIMULATED,
    grafts,
    nuclei,
    simulated_thick_fields,
    thick_fields,
)
from napari_malaria.learning.recipes.thick.views import Views, thin_pictures
from napari_malaria.learning.recipes.thin.networks import Residual, channels_first, layer
from napari_malaria.methods.thick.finding import CLEAR, FINDER, RANKER, found
from napari_malaria.methods.thick.survey import SURVEYOR, Ground
from napari_malaria.progress import Progress, part_of, unwatched

STEPS = {FINDER: 5000, RANKER: 4000, SURVEYOR: 5000}
SIMULATED_FIELDS = 30
CROPS, PARASITES = 96, 36  # in one of the ranker's batches
Batch = Callable[[np.random.Generator], list[np.ndarray]]


class Mapper(nn.Module):
    """A picture to maps a quarter of its size. It sees about three white cells' widths around each place."""

    def __init__(self, maps: int, rare: int) -> None:
        """The first `rare` maps are logits of things that few places hold."""
        super().__init__()
        self.near = nn.Sequential(layer(4, 32, 6, 4), layer(32, 32))
        self.middle = nn.Sequential(layer(32, 48, 3, 2), layer(48, 48))
        self.far = nn.Sequential(layer(48, 64, 3, 2), Residual(64), layer(64, 48, 1), nn.Upsample(scale_factor=2))
        self.back = nn.Sequential(layer(48, 32), nn.Upsample(scale_factor=2))
        self.both = layer(32, 32, 1)
        self.head = nn.Conv2d(32, maps, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias[:rare], -5)

    def forward(self, even: Tensor) -> Tensor:
        near = self.near(CLEAR - channels_first(even))
        middle = self.middle(near)
        return self.head(self.both(near + self.back(middle + self.far(middle))))


class Contrast(nn.Module):
    """Absorbed light, with faint marks raised and dense ones held back."""

    def forward(self, crops: Tensor) -> Tensor:
        absorbed = 1 - channels_first(crops) / CLEAR
        absorbed = absorbed - absorbed.clamp(-0.15, 0.15).mean((2, 3), keepdim=True)
        absorbed = torch.cat([absorbed, 3 * (absorbed[:, :1] - absorbed[:, 2:])], 1)
        return absorbed * (absorbed.abs() + 0.04).rsqrt()


class Ranker(nn.Module):
    """A crop to the logit that a parasite lies at its centre."""

    def __init__(self) -> None:
        super().__init__()
        self.exact = Contrast()
        self.body = nn.Sequential(
            layer(4, 32, 4, 2),
            layer(32, 32, 3, 2),
            Residual(32),
            layer(32, 64, 3, 2),
            Residual(64),
            layer(64, 64, 3, 2),
        )
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(64 * 9, 1))

    def forward(self, crops: Tensor) -> Tensor:
        return self.head(self.body(self.exact(crops).contiguous(memory_format=torch.channels_last)))[:, 0]


def retrain(
    data: Path,
    out: Path,
    seed: int = 0,
    progress: Progress = unwatched,
    *,
    without: Collection[str] = (),
    effort: float = 1,
) -> None:
    """`without` names sources of fields to leave out altogether. `effort` scales the number of steps."""
    rng = np.random.default_rng(seed)
    fields = [field for source in SHARES if source not in {SIMULATED, *without} for field in thick_fields(data, source)]
    fields += simulated_thick_fields(SIMULATED_FIELDS, rng)
    examples = ThickExamples(fields, grafts(data, "parasite"), grafts(data, "lookalike"), nuclei(data, without))
    out.mkdir(parents=True, exist_ok=True)

    def train(model: Path, network: nn.Module, batch: Batch, loss: Callable[..., Tensor], progress: Progress) -> None:
        def batch_loss(rng: np.random.Generator) -> Tensor:
            pixels, *targets = (torch.from_numpy(rows).to(best_device()) for rows in batch(rng))
            return loss(network(pixels).float(), *targets)

        fit(network, batch_loss, Schedule.from_nothing(max(round(STEPS[model] * effort), 1), seed), progress=progress)
        pixels = np.concatenate([batch(rng)[0] for _ in range(8)])
        axes = (0, 1, 2) if isinstance(network, Mapper) else (0,)
        export_onnx(network, {"even": pixels}, out / model.name, {"kind": model.stem}, int8=True, free_axes=axes)

    def patches(rng: np.random.Generator) -> list[np.ndarray]:
        return [np.stack(rows) for rows in zip(*(examples.patch(rng) for _ in range(24)), strict=True)]

    def crops(rng: np.random.Generator) -> list[np.ndarray]:
        parasite = np.arange(CROPS) < PARASITES
        return [np.stack([examples.crop(rng, each) for each in parasite.tolist()]), parasite]

    train(FINDER, seeded(lambda: Mapper(2, rare=2), seed), patches, _finder_loss, part_of(progress, 0, 380))
    examples.learn_from([found(field.even, out / FINDER.name)[1] for field in fields])
    train(RANKER, seeded(Ranker, seed), crops, _ranker_loss, part_of(progress, 380, 650))

    views = Views(fields, thin_pictures(data, without, rng))

    def squares(rng: np.random.Generator) -> list[np.ndarray]:
        return [np.stack(rows) for rows in zip(*(views.draw(rng) for _ in range(32)), strict=True)]

    surveyor = seeded(lambda: Mapper(3 + len(Ground), rare=1), seed)
    train(SURVEYOR, surveyor, squares, _surveyor_loss, part_of(progress, 650, 1000))


def _map_loss(logits: Tensor, maps: Tensor) -> Tensor:
    """Places that nobody labelled are -1, and cost nothing."""
    return (binary_cross_entropy_with_logits(logits, maps.clamp(min=0), reduction="none") * (maps >= 0)).mean()


def _finder_loss(logits: Tensor, maps: Tensor) -> Tensor:
    return 12 * _map_loss(logits[:, 0], maps[:, 0]) + 50 * _map_loss(logits[:, 1], maps[:, 1])


def _ranker_loss(logits: Tensor, parasite: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, torch.where(parasite, 0.97, 0.01))  # some labels are wrong


def _surveyor_loss(maps: Tensor, white: Tensor, ground: Tensor, octaves: Tensor) -> Tensor:
    misjudged = smooth_l1_loss(
        maps[:, 1:3], octaves[:, None, None, None].expand_as(maps[:, 1:3]), beta=0.15, reduction="none"
    )
    by_cells, by_texture = misjudged[:, 0] * white.clamp(min=0), misjudged[:, 1] * (ground == Ground.THICK)
    kinds = cross_entropy(maps[:, 3:], ground, label_smoothing=0.01)
    return 40 * _map_loss(maps[:, 0], white) + 60 * by_cells.mean() + 0.5 * by_texture.mean() + kinds
