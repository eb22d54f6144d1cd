"""Trains the U-Net, or adapts a trained one, without labels."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn.functional import binary_cross_entropy

from napari_malaria.files import replacing
from napari_malaria.geometry import Box
from napari_malaria.learning.export import export_onnx
from napari_malaria.learning.loop import OnStep, Schedule, fit, seeded
from napari_malaria.learning.papers.unet_network import UNet, hybrid_loss
from napari_malaria.learning.papers.unet_patches import Patches
from napari_malaria.methods.papers.boundaries import KIND, SHIPPED
from napari_malaria.methods.papers.light import Prepared
from napari_malaria.methods.papers.steps import MASK_PX
from napari_malaria.progress import Progress, unwatched
from napari_malaria.slides import Slide
from napari_malaria.slides.scaled import read_scaled

EPOCHS = 15
LEARNING_RATE = 0.01
BATCH = 8


def train_unet(
    pictures: Iterable[np.ndarray],
    steps_an_epoch: int,
    *,
    anchored: bool = True,
    start: UNet | None = None,
    seed: int = 0,
    on_step: OnStep | None = None,
    progress: Progress = unwatched,
) -> UNet:
    """Trains on normalised pictures. Unless `anchored`, the loss is the published one alone.

    That loss fixes how much contrast the RMS output has but not where; the anchor ties it to the cells.
    """
    patches = Patches(pictures, overlaid=anchored)
    network = start or seeded(UNet, seed)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def batch_loss(random: np.random.Generator) -> torch.Tensor:
        picture, binarised, parted, weight = torch.from_numpy(patches.batch(random, BATCH))
        outputs = network(picture)
        loss = hybrid_loss(outputs, picture, binarised)
        return loss + 4 * binary_cross_entropy(outputs[:, 1:], parted, weight) if anchored else loss

    rate = LEARNING_RATE / 5 if start else LEARNING_RATE
    schedule = Schedule(EPOCHS * steps_an_epoch, rate, anneal=anchored, seed=seed)
    fit(network, batch_loss, schedule, on_step=on_step, progress=progress)
    return network


def save_unet(network: UNet, path: Path, card: Mapping[str, str]) -> None:
    examples = {"pictures": np.zeros((1, 1, 32, 32), np.float32)}
    with replacing(path) as scratch:
        export_onnx(network, examples, scratch, {**card, "kind": KIND}, free_axes=(0, 2, 3))


def adapt_unet(
    slide: Slide,
    diameter: float,
    path: Path,
    steps_an_epoch: int,
    on_step: OnStep | None = None,
    progress: Progress = unwatched,
    seed: int = 0,
) -> None:
    """Goes on training the shipped U-Net on places all over a slide, and writes the result to `path`."""
    network = UNet()
    network.load_state_dict(load_file(SHIPPED.with_suffix(".safetensors")))
    pictures = _places(slide, diameter, np.random.default_rng(seed), progress)
    train_unet(pictures, steps_an_epoch, start=network, seed=seed, on_step=on_step, progress=progress)
    save_unet(network, path, {"adapted": "from the shipped U-Net, without labels", "seed": str(seed)})


def _places(slide: Slide, diameter: float, random: np.random.Generator, progress: Progress) -> Iterator[np.ndarray]:
    side = round(16 * diameter)
    for _ in range(40):
        progress(0, 0)
        picture = slide.pictures[int(random.integers(len(slide.pictures)))]
        bounds = picture.bounds
        x, y = (int(random.integers(max(length - side, 0) + 1)) for length in (bounds.width, bounds.height))
        box = Box(x, y, x + side, y + side).moved(bounds.x0, bounds.y0).clipped(bounds)
        yield Prepared(read_scaled(picture, box, MASK_PX / diameter).pixels, MASK_PX).normalised
