"""The self-supervised U-Net: its network, its targets made from unlabelled pictures, and training or adapting it.

Otsu's method outlines a lone cell well and a clump badly. So lone cells are laid over other cells, which makes
clumps whose seams are known, and the doubtful parts of real clumps are left out of the loss.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, max_pool2d

from napari_malaria.cells.table import cells_of_mask
from napari_malaria.errors import InputError
from napari_malaria.files import replacing
from napari_malaria.geometry import Box
from napari_malaria.learning.export import export_onnx
from napari_malaria.learning.loop import OnStep, Schedule, fit, seeded
from napari_malaria.methods.papers.boundaries import KIND, SHIPPED
from napari_malaria.methods.papers.light import Prepared
from napari_malaria.methods.papers.otsu import SQUARE, filled, parted, pieces, seams, stained
from napari_malaria.methods.papers.steps import MASK_PX
from napari_malaria.progress import Progress, unwatched
from napari_malaria.slides import Slide
from napari_malaria.slides.scaled import read_scaled

WIDTHS = (8, 16, 16, 32, 32)  # of the four blocks and the bottleneck; the paper gives none
PATCH = 80
LONE = 40  # the side of the square around a lone cell
EPOCHS = 15
LEARNING_RATE = 0.01
BATCH = 8


def block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
    )


class UNet(nn.Module):
    """From normalised pictures (n, 1, h, w), sides divisible by 16, to the SSIM and RMS outputs (n, 2, h, w)."""

    def __init__(self) -> None:
        super().__init__()
        *widths, deepest = WIDTHS
        self.down = nn.ModuleList(map(block, (1, *widths), widths, strict=False))
        self.bottleneck = nn.Sequential(block(widths[-1], deepest), nn.Dropout(0.2))
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose2d(below, width, 2, 2) for below, width in zip(WIDTHS[1:], widths, strict=True)
        )
        self.up = nn.ModuleList(block(2 * width, width) for width in widths)
        self.outputs = nn.Conv2d(widths[0], 2, 1)

    def forward(self, pictures: Tensor) -> Tensor:
        features, skipped = pictures, []
        for down in self.down:
            skipped.append(down(features))
            features = max_pool2d(skipped[-1], 2)
        features = self.bottleneck(features)
        for level in reversed(range(len(skipped))):
            features = self.up[level](torch.cat([skipped[level], self.enlarge[level](features)], 1))
        return self.outputs(features).float().sigmoid()


def gradient(pictures: Tensor) -> Tensor:
    """Differences across and down, as two channels."""
    corner = pictures[..., :-1, :-1]
    return torch.cat([pictures[..., :-1, 1:] - corner, pictures[..., 1:, :-1] - corner], 1)


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Mean structural similarity (Wang et al. 2004: a Gaussian window of 11 pixels), for a range of 1."""

    def windows(length: int) -> Tensor:
        offsets = torch.arange(length) - torch.arange(5, length - 5)[:, None]
        weights = torch.exp(-(offsets**2) / (2 * 1.5**2)) * (offsets.abs() <= 5)
        return weights / weights.sum(1, keepdim=True)

    down, across = windows(a.shape[-2]), windows(a.shape[-1]).T
    mean_a, mean_b, squares, product = (down @ moment @ across for moment in (a, b, a * a + b * b, a * b))
    means_product, means_squares = mean_a * mean_b, mean_a**2 + mean_b**2
    luminance = (2 * means_product + 0.01**2) / (means_squares + 0.01**2)
    structure = (2 * (product - means_product) + 0.03**2) / (squares - means_squares + 0.03**2)
    return (luminance * structure).mean()


def ssim_loss(output: Tensor, pictures: Tensor) -> Tensor:
    """Equation 2."""
    return 1 - ssim(gradient(output), gradient(pictures))


def rms_contrast(pictures: Tensor) -> Tensor:
    """Equation 4, for each picture."""
    return (pictures.var((1, 2, 3), correction=0) + 1e-12).sqrt()


def rms_loss(output: Tensor, binarised: Tensor) -> Tensor:
    """Equation 3."""
    return ((rms_contrast(output) - rms_contrast(binarised)) ** 2).mean()


def hybrid_loss(outputs: Tensor, pictures: Tensor, binarised: Tensor) -> Tensor:
    """Equation 1."""
    return ssim_loss(outputs[:, :1], pictures) + rms_loss(outputs[:, 1:], binarised)


class Segmented(NamedTuple):
    normalised: np.ndarray
    numbers: np.ndarray  # of the cells, with 0 for glass
    trusted: np.ndarray
    centres: np.ndarray  # (x, y) of every cell
    lone: np.ndarray  # the rows of `centres` whose cells are round and touch no other


class TrainingPatch(NamedTuple):
    picture: np.ndarray  # 0 to 1
    binarised: np.ndarray
    parted: np.ndarray  # the cells, with seams of glass between them
    weight: np.ndarray  # of each pixel of `parted`


def sheet_of(normalised: np.ndarray) -> Segmented:
    normalised = np.pad(normalised, PATCH)
    mask = stained(normalised)
    numbers = parted(filled(mask, MASK_PX), MASK_PX)
    cells, present = cells_of_mask(numbers)
    radii = cells.radii.astype(np.float32)
    solid = np.bincount(numbers.ravel())[present] > 0.93 * np.pi * (radii**2).mean(axis=1)
    round_ = solid & (radii.min(axis=1) > 0.55 * radii.max(axis=1)) & (cells.diameters < 1.35 * MASK_PX)
    lone = round_ & (radii.min(axis=1) > 0.72 * radii.max(axis=1)) & ~np.isin(present, numbers[seams(numbers)])
    leftovers = pieces(mask & (numbers == 0))
    too_large_for_dirt = (np.bincount(leftovers.ravel()) > 0.2 * MASK_PX**2)[leftovers] & (leftovers > 0)
    doubtful = np.isin(numbers, present[~round_]) | too_large_for_dirt
    trusted = cv2.dilate(doubtful.view(np.uint8), SQUARE, iterations=2) == 0
    return Segmented(normalised, numbers, trusted, np.column_stack([cells.x, cells.y]), np.flatnonzero(lone))


class Patches:
    """Endless random patches of normalised pictures, in which cells are `MASK_PX` across."""

    def __init__(self, pictures: Iterable[np.ndarray], *, overlaid: bool = True) -> None:
        self._sheets = [sheet for sheet in map(sheet_of, pictures) if len(sheet.centres) >= 5]
        self._overlaid = overlaid
        if not self._sheets:
            raise InputError("These pictures hold too few red cells to learn from.")

    def batch(self, random: np.random.Generator, size: int) -> np.ndarray:
        """As (the fields of `TrainingPatch`, patch, 1, row, column)."""
        return np.stack([self._patch(random) for _ in range(size)], axis=1, dtype=np.float32)[:, :, None]

    def _patch(self, random: np.random.Generator) -> np.ndarray:
        sheet = self._sheets[random.integers(len(self._sheets))]
        left, top = (random.choice(sheet.centres) - random.uniform(8, PATCH - 8, 2)).astype(int)
        picture, numbers, trusted = (layer[top : top + PATCH, left : left + PATCH].copy() for layer in sheet[:3])
        if self._overlaid and len(sheet.lone):
            _overlay(sheet, sheet.centres - (left, top), picture, numbers, random)
        picture = np.minimum(picture * random.lognormal(0, 0.15), 2)
        seam = seams(numbers)
        patch = np.stack(TrainingPatch(picture / 2, stained(picture), (numbers > 0) & ~seam, trusted * (1 + 2 * seam)))
        return np.rot90(patch[:, :: random.choice([-1, 1])], int(random.integers(4)), (1, 2))


def _overlay(
    sheet: Segmented, centres: np.ndarray, picture: np.ndarray, numbers: np.ndarray, random: np.random.Generator
) -> None:
    """Lays a few lone cells of the sheet on a patch of it, in place."""
    centres = centres[(np.abs(centres - PATCH / 2) < PATCH).all(axis=1)]
    for number in numbers.max() + 1 + np.arange(random.integers(9)):
        place = random.uniform(0, PATCH, 2)
        if np.hypot(*(centres - place).T).min() < 0.55 * MASK_PX:
            continue
        centres = np.vstack([centres, place])
        x, y = sheet.centres[random.choice(sheet.lone)].astype(int)
        around = np.s_[y - LONE // 2 : y + LONE // 2, x - LONE // 2 : x + LONE // 2]
        shape = (sheet.numbers[around] == sheet.numbers[y, x]).view(np.uint8)
        # One in five is large and pale, as cells that hold P. vivax are.
        size, strength = (random.uniform(1.1, 1.5), random.uniform(0.45, 1)) if random.random() < 0.2 else (1, 1)
        move = cv2.getRotationMatrix2D((LONE / 2, LONE / 2), random.uniform(0, 360), size)
        move[:, 2] += place - LONE / 2
        stain = cv2.warpAffine(sheet.normalised[around] * cv2.dilate(shape, SQUARE) * strength, move, (PATCH, PATCH))
        shape = cv2.warpAffine(shape, move, (PATCH, PATCH))
        if random.random() < 0.25:  # a pallor so wide that Otsu's method would break the ring
            across, down = np.exp(-(((np.arange(PATCH) - random.normal(place, 2)[:, None]) / (0.3 * MASK_PX)) ** 2))
            stain *= 1 - random.uniform(0.6, 1) * np.outer(down, across)

        picture[:] = np.maximum(picture, stain) + random.uniform(0, 0.8) * np.minimum(picture, stain)
        below = ((numbers > 0) & ~seams(numbers)).view(np.uint8)
        depth, depth_below = (cv2.distanceTransform(mask, cv2.DIST_L2, 3) for mask in (shape, below))
        numbers[depth > depth_below] = number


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
    network.to(memory_format=torch.channels_last)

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
