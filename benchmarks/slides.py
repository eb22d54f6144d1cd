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
    """A square of the sample, `repeats` times each way."""
    square = open_slide(sample_path()).pictures[0].read(0, Box(0, 0, PERIOD, PERIOD)).pixels
    return write_patchwork(path, [square], np.zeros((repeats, repeats), int))


def write_patchwork(path: Path, squares: list[np.ndarray], layout: np.ndarray) -> Path:
    """Squares whose side is a power of two, placed by their numbers in `layout`. Equal tiles are links to one file."""
    about = Descriptor(*[len(squares[0]) * len(layout)] * 2, TILE, 0, "jpeg")
    for depth, level in enumerate(about.levels):
        folder = path.with_name(f"{path.stem}_files") / str(len(about.levels) - 1 - depth)
        folder.mkdir(parents=True)
        side, written = len(squares[0]), dict[tuple, Path]()
        for top in range(0, level.height, TILE):
            for left in range(0, level.width, TILE):
                box = Box(left, top, left + TILE, top + TILE).clipped(level.box)
                under = layout[box.scaled(1 / side).slices]
                box = box.moved(left % side - left, top % side - top)
                file = folder / f"{left // TILE}_{top // TILE}.jpeg"
                if (first := written.setdefault((box, under.tobytes()), file)) == file:
                    sheet = np.vstack([np.hstack([squares[number] for number in row]) for row in under])
                    file.write_bytes(simplejpeg.encode_jpeg(sheet[box.slices].copy(), 85, colorsubsampling="420"))
                else:
                    file.hardlink_to(first)
        squares = [cv2.resize(square, [max(side // 2, 1)] * 2, interpolation=cv2.INTER_AREA) for square in squares]
    path.write_text(about.xml())
    return path


def repeating_cells(repeats: int) -> Cells:
    truth = pd.read_csv(sample_path().with_name(f"{sample_path().stem}_truth.csv"))
    truth = truth[(truth.x < PERIOD) & (truth.y < PERIOD)]
    cells = Cells.at(truth.x, truth.y, (truth.x1 - truth.x0) / 2, [Label[key.upper()] for key in truth.label], 0.5)
    return Cells.joined(cells.transformed(1, PERIOD * x, PERIOD * y) for y, x in np.ndindex(repeats, repeats))
