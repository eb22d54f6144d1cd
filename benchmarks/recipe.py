"""The peer for analysis speed: the papers' recipe, written the usual way with scikit-image and torch.

Otsu, filling, a watershed, 50 x 50 red crops and LeNet-5, on 1024 px blocks at full resolution, a process to a core.
It is timed on an even sample of blocks, without its imports: a whole slide would take it many minutes.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from skimage import color, feature, filters, measure, morphology, segmentation, transform

from napari_malaria.analysis.workers import cores
from napari_malaria.geometry import Box
from napari_malaria.methods.papers.lenet_network import LeNet5
from napari_malaria.slides import Picture, open_slide

SIDE = 1024


@cache
def _tools(path: Path) -> tuple[Picture, LeNet5]:
    torch.set_num_threads(1)
    return open_slide(path).pictures[0], LeNet5("red", modern=True).eval()


def _cells_in(path: Path, diameter: float, box: Box) -> int:
    picture, lenet = _tools(path)
    rgb = picture.read(0, box).pixels
    brightness = color.rgb2gray(rgb)
    stained = ndimage.binary_fill_holes(brightness < filters.threshold_otsu(brightness))
    stained = morphology.opening(stained, morphology.disk(3))
    inset = ndimage.distance_transform_edt(stained)
    limits = {"min_distance": int(diameter / 4), "threshold_abs": diameter / 5, "exclude_border": False}
    seeds = np.zeros(stained.shape, int)
    rows, columns = feature.peak_local_max(ndimage.gaussian_filter(inset, 2), **limits).T
    seeds[rows, columns] = 1 + np.arange(len(rows))
    cells = measure.regionprops(segmentation.watershed(-inset, seeds, mask=stained), rgb[..., 0])
    crops = np.array([transform.resize(cell.image_intensity, (50, 50)) for cell in cells], np.float32)
    with torch.inference_mode():
        return len(lenet(torch.from_numpy(crops[..., None]))) if cells else 0


def _sample(path: Path, blocks: int) -> tuple[Box, list[Box]]:
    whole = open_slide(path).pictures[0].box
    corners = np.random.default_rng(0).integers((whole.width // SIDE, whole.height // SIDE), size=(blocks, 2)) * SIDE
    return whole, [Box(0, 0, SIDE, SIDE).moved(x, y) for x, y in corners.tolist()]


def recipe_processor_seconds(path: Path, diameter: float, blocks: int = 20) -> float:
    whole, boxes = _sample(path, blocks)
    _cells_in(path, diameter, boxes[0])
    start = time.thread_time()
    for box in boxes:
        _cells_in(path, diameter, box)
    return (time.thread_time() - start) * whole.area / (blocks * SIDE**2)


def recipe_seconds(path: Path, diameter: float, blocks: int = 60) -> float:
    """How long the whole slide would take."""
    whole, boxes = _sample(path, blocks)
    work = partial(_cells_in, path, diameter)
    with ProcessPoolExecutor(cores(), get_context("spawn")) as processes:
        list(processes.map(work, boxes[: 3 * cores()]))
        start = time.perf_counter()
        list(processes.map(work, boxes))
        return (time.perf_counter() - start) * whole.area / (blocks * SIDE**2)
