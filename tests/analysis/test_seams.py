"""Two blocks place a cell on their seam differently."""

from typing import ClassVar

import cv2
import numpy as np
import pytest
from PIL import Image

from napari_malaria import analyze
from napari_malaria.cells import Cells
from napari_malaria.methods.method import BlockCells, Method, Scale
from napari_malaria.progress import Cancelled

# On the seams of blocks of 256 px, on their corner, in close pairs across and along them, and well inside.
DOTS = [(256, 100), (100, 256), (256, 256), (512, 256), (253, 400), (259, 400), (512, 60), (512, 66), (400, 400)]


class Dots(Method):
    """Each block is off by `pull`, towards its own middle."""

    name: ClassVar[str] = "dots"
    cell_px: ClassVar[float] = 32
    block_cells: ClassVar[int] = 8
    pull: float

    def measure(self, pictures, region=None):
        return Scale(32)

    def find(self, block):
        places = cv2.connectedComponentsWithStats(255 - block.pixels[..., 0])[3][1:] + 0.5
        places += self.pull * np.sign(block.core.centre - places)
        return BlockCells(Cells.at(*places.T, 16))


def dotted(path, dots=DOTS):
    pixels = np.full((512, 768, 3), 255, np.uint8)
    for x, y in dots:
        pixels[y - 1 : y + 1, x - 1 : x + 1] = 0
    Image.fromarray(pixels).save(path)
    return path


def is_each_dot_once(cells):
    near = np.hypot(*(np.array(DOTS)[:, None] - np.column_stack([cells.x, cells.y])).T) < 2
    return len(cells) == len(DOTS) and (near.sum(axis=0) == 1).all()


def stop_after_three(done, total):
    if done == 3:
        raise Cancelled


@pytest.mark.parametrize("pull", [0.7, 0, -0.7], ids=["both claim", "agreed", "neither claims"])
def test_a_cell_on_a_seam_counts_once_and_so_after_resuming(tmp_path, pull):
    path, method = dotted(tmp_path / "dots.png"), Dots(pull=pull)
    assert is_each_dot_once(analyze(path, method=method, film="thin").cells)
    assert not analyze(path, method=method, film="thin", keep=True, progress=stop_after_three).finished
    assert is_each_dot_once(analyze(path, method=method, film="thin", keep=True).cells)


@pytest.mark.parametrize("pull", [0.7, -0.7])
def test_each_field_of_a_folder_has_its_own_seams(tmp_path, pull):
    (folder := tmp_path / "fields").mkdir()
    dotted(folder / "a.png"), dotted(folder / "b.png", DOTS[:3])
    cells = analyze(folder, method=Dots(pull=pull), film="thin").cells
    assert is_each_dot_once(cells[cells.image == 0]) and len(cells) == len(DOTS) + 3


@pytest.mark.parametrize("dot", [(248, 248), (264, 264), (248, 264)])
def test_a_cell_near_a_corner_that_the_other_blocks_just_see_counts_once(tmp_path, dot):
    assert len(analyze(dotted(tmp_path / "dots.png", [dot]), method=Dots(pull=0.7), film="thin").cells) == 1
