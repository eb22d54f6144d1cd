"""Slides of any size that take no room and no time to make: the sample, repeated."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import simplejpeg

from napari_malaria.cells import Cells, Label
from napari_malaria.geometry import Box
from napari_malaria.learning.simulator import sample_path
from napari_malaria.slides import open_slide
from napari_malaria.slides.formats.deepzoom import Descriptor

PERIOD, TILE, DIAMETER = 4096, 512, 60


def write_repeating_slide(path: Path, repeats: int) -> Path:
    """A square of the sample, `repeats` times each way. Equal tiles are links to one file."""
    square = open_slide(sample_path()).pictures[0].read(0, Box(0, 0, PERIOD, PERIOD)).pixels
    about = Descriptor(PERIOD * repeats, PERIOD * repeats, TILE, 0, "jpeg")
    for depth, level in enumerate(about.levels):
        folder = path.with_name(f"{path.stem}_files") / str(len(about.levels) - 1 - depth)
        folder.mkdir(parents=True)
        sheet = np.tile(square, (*[max(TILE // len(square), 1)] * 2, 1))
        written: dict[Box, Path] = {}
        for top in range(0, level.height, TILE):
            for left in range(0, level.width, TILE):
                box = Box(left, top, left + TILE, top + TILE).clipped(level.box)
                box = box.moved(left % len(sheet) - left, top % len(sheet) - top)
                file = folder / f"{left // TILE}_{top // TILE}.jpeg"
                if written.setdefault(box, file) == file:
                    file.write_bytes(simplejpeg.encode_jpeg(sheet[box.slices].copy(), 85, colorsubsampling="420"))
                else:
                    file.hardlink_to(written[box])
        square = cv2.resize(square, [max(len(square) // 2, 1)] * 2, interpolation=cv2.INTER_AREA)
    path.write_text(about.xml())
    return path


def repeating_cells(repeats: int) -> Cells:
    truth = pd.read_csv(sample_path().with_name(f"{sample_path().stem}_truth.csv"))
    truth = truth[(truth.x < PERIOD) & (truth.y < PERIOD)]
    cells = Cells.at(truth.x, truth.y, (truth.x1 - truth.x0) / 2, [Label[key.upper()] for key in truth.label], 0.5)
    return Cells.joined(cells.transformed(1, PERIOD * x, PERIOD * y) for y, x in np.ndindex(repeats, repeats))
