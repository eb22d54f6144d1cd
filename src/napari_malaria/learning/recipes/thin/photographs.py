"""Photographs a batch of cells on the training device, as other laboratories might, anew at each showing."""

import io
from functools import cache

import numpy as np
import torch
from PIL import Image
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional

from napari_malaria.learning.recipes.thin.appearance import FLARE, Cameras, log_uniform
from napari_malaria.methods.thin.crops import COARSE_CELL_PX, COARSE_SIDE, DETAIL_CELL_PX, DETAIL_SIDE, stain_maps

# Shares of a batch, with the sides and JPEG qualities of the files that they pass through. Side 38 is 25 px a cell.
FILES = (
    (0.11, (38, 50), (70, 96)),
    (0.11, (50, 64), (60, 96)),
    (0.09, (64, 112), (15, 45)),
    (0.15, (64, 65), (60, 96)),
)
_MARGIN = (DETAIL_SIDE - COARSE_SIDE * DETAIL_CELL_PX // COARSE_CELL_PX) // 2
_TAPS = np.arange(-7, 8)
_SHIFTED = np.eye(DETAIL_SIDE)[(_TAPS[:, None] + np.arange(DETAIL_SIDE)).clip(0, DETAIL_SIDE - 1)]
_LUMA = np.array([0.299, 0.587, 0.114])
_TO_YCC = np.stack([_LUMA, ((0, 0, 1) - _LUMA) / 1.772, ((1, 0, 0) - _LUMA) / 1.402])


def photographs(density: Tensor, haemoglobin: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Detailed crops, coarse crops and stain maps, from detailed crops in optical density that are in no order."""
    count = len(density)
    with torch.autocast(density.device.type, enabled=False):
        density = _restained(density.float().permute(0, 3, 1, 2).flatten(2), haemoglobin, rng)
        # Bare glass and a typical cell go through the same camera, as two more pixels.
        light = _exposed(torch.cat([density, torch.stack([0 * haemoglobin, haemoglobin], 2)], 2), haemoglobin, rng)
        references = light[..., -2:].clamp(max=255).mT.cpu().numpy()
        detail = _through_lenses(light[..., :-2].unflatten(2, (DETAIL_SIDE, DETAIL_SIDE)), rng)
        detail = detail.addcmul_(torch.randn_like(detail), _beside(detail, log_uniform(rng, 0.3, 4, (count, 1, 1, 1))))
        detail, start = detail.clamp_(0, 255), 0
        for share, sides, qualities in FILES:
            if len(some := detail[start : (start := start + round(share * count))]):
                some[:] = _resized(_as_jpeg(_resized(some, int(rng.integers(*sides))), qualities, rng), DETAIL_SIDE)
        coarse = _resized(detail[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN], COARSE_SIDE)
        coarse[::3] = _as_jpeg(coarse[::3], (70, 96), rng)  # a pyramid's coarser level is compressed again

    glass, cell = references.transpose(1, 0, 2)
    cell += (glass - cell) * (rng.normal(0, 0.08, (count, 1)) + rng.normal(0, 0.025, (count, 3)))
    glass *= rng.normal(1, 0.012, (count, 1)) + rng.normal(0, 0.005, (count, 3))
    detail, coarse = (crops.round().byte().permute(0, 2, 3, 1).contiguous() for crops in (detail, coarse))
    # A file with red and blue exchanged can't be told from an odd stain.
    exchanged = slice(23, None, 24)
    detail[exchanged], coarse[exchanged] = detail[exchanged].flip(3), coarse[exchanged].flip(3)
    references[exchanged] = references[exchanged, :, ::-1]
    return detail, coarse, _beside(detail, stain_maps(references))


def _beside(pixels: Tensor, numbers: np.ndarray) -> Tensor:
    return torch.from_numpy(numbers.astype(np.float32)).to(pixels.device)


def _restained(density: Tensor, haemoglobin: Tensor, rng: np.random.Generator) -> Tensor:
    """Whatever is not haemoglobin gets a slightly other strength and hue."""
    count, cell = len(density), haemoglobin[..., None]
    amount = ((density * cell).sum(1, keepdim=True) / cell.square().sum(1, keepdim=True)).clamp_(max=1.15)
    change = log_uniform(rng, 0.8, 1.25, (count, 1, 1)) * (np.eye(3) + rng.normal(0, 0.1, (count, 3, 3))) - np.eye(3)
    return density.baddbmm(_beside(density, change), density.addcmul(cell, amount, value=-1))


def _exposed(density: Tensor, haemoglobin: Tensor, rng: np.random.Generator) -> Tensor:
    count = len(density)
    colour, exposure, stray = Cameras.random(haemoglobin.cpu().numpy(), rng)
    floor = stray * np.exp(exposure).mean(axis=1) - FLARE
    exposure = exposure + rng.uniform(0, 0.2, (count, 1)) * (rng.random((count, 1)) < 0.08)  # the glass is burnt out
    density = _beside(density, colour) @ density
    # A camera's tone curve flattens or deepens the darkest stain.
    density = density * (1 + _beside(density, rng.uniform(-0.2, 0.2, (count, 1, 1))) * density.clamp(0, 1.2))
    light = (_beside(density, (exposure + np.log1p(-stray)[:, None])[..., None]) - density).exp_()
    return light.add_(_beside(light, floor[:, None, None]))


def _through_lenses(light: Tensor, rng: np.random.Generator) -> Tensor:
    """Blurred or sharpened, and with coloured fringes: each channel has a matrix for its rows and one for columns."""
    count = len(light)
    blurred, sharpened, fringed = rng.random((3, count, 1, 1)) < np.reshape([0.35, 0.35, 0.25], (3, 1, 1, 1))
    widths = log_uniform(rng, 0.008, 0.058, (count, 1, 1)) * DETAIL_CELL_PX * blurred
    widths = np.maximum(widths * log_uniform(rng, 0.85, 1.18, (count, 2, 3)), 0.3)
    shifts = rng.normal(0, 0.4, (count, 2, 1)) * fringed * (1, 0, -1)
    amounts = rng.uniform(0.1, 0.7, (count, 1, 1)) * sharpened

    offsets = _TAPS - shifts[..., None]
    kernels = np.exp(-0.5 * (offsets / np.stack([widths, np.hypot(widths, 1.2)])[..., None]) ** 2)
    own, wider = kernels / kernels.sum(axis=-1, keepdims=True)
    matrices = _beside(light, own + amounts[..., None] * (own - wider)) @ _beside(light, _SHIFTED).flatten(1)
    rows, columns = matrices.unflatten(-1, (DETAIL_SIDE, DETAIL_SIDE)).unbind(1)
    return rows @ light @ columns.mT


def _resized(pixels: Tensor, side: int) -> Tensor:
    return functional.interpolate(pixels, (side, side), mode="bilinear")


@cache
def _jpeg_steps() -> np.ndarray:
    """The standard's quantisation tables for Y, Cb and Cr, which are those of quality 50."""
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG", quality=50)
    tables = Image.open(file).quantization  # type: ignore[attr-defined]
    return np.reshape([tables[0], tables[1], tables[1]], (3, 8, 8))


def _as_jpeg(pixels: Tensor, qualities: tuple[int, int], rng: np.random.Generator) -> Tensor:
    """With what JPEG loses: half the colour's resolution, and the fine detail of each 8 px square."""
    side, before = pixels.shape[-1], int(rng.integers(8))
    quality = rng.integers(*qualities, (len(pixels), 1, 1, 1))
    coarseness = np.where(quality < 50, 50 / quality, 2 - quality / 50)
    steps = _beside(pixels, _jpeg_steps() * coarseness).clamp(1)

    def rounded(planes: Tensor, steps: Tensor) -> Tensor:
        squares = planes.shape[-1] // 8
        cosines = _beside(planes, np.kron(np.eye(squares), dct(np.eye(8), axis=0, norm="ortho")))
        steps = steps.tile(squares, squares)
        return cosines.T @ ((cosines @ planes @ cosines.T / steps).round_() * steps) @ cosines

    padded = functional.pad(pixels, (before, -(side + before) % 16) * 2, mode="replicate")
    planes = torch.einsum("ij,njyx->niyx", _beside(pixels, _TO_YCC), padded)
    colour = _resized(rounded(functional.avg_pool2d(planes[:, 1:], 2), steps[:, 1:]), planes.shape[-1])
    planes = torch.cat([rounded(planes[:, :1], steps[:, :1]), colour], 1)[..., before:, before:][..., :side, :side]
    return torch.einsum("ij,njyx->niyx", _beside(pixels, np.linalg.inv(_TO_YCC)), planes).clamp_(0, 255)
