import numpy as np
import pytest

from napari_malaria.cells import Cells
from napari_malaria.geometry import Box
from napari_malaria.methods.papers.prefilter import Prefilter
from napari_malaria.slides import slide_from_array

PURPLE, BLUE = (110, 40, 140), (40, 60, 200)
SPOTS = {(100, 100): PURPLE, (1700, 300): PURPLE, (500, 500): BLUE}
INFECTED = Cells.at(*np.transpose(list(SPOTS)), 24)


@pytest.fixture(scope="module")
def slide():
    image = np.full((600, 1900, 3), (215, 160, 170), np.uint8)
    for (x, y), colour in SPOTS.items():
        image[y - 3 : y + 3, x - 3 : x + 3] = colour
    return slide_from_array(image)


def tiles(slide, prefilter, box=None):
    picture = slide.pictures[0]
    colours = prefilter.range_of(prefilter.colours_of(slide, INFECTED[:2], 48))
    return prefilter.tiles(picture, box or picture.box, 48, colours)


def test_the_range_is_the_least_and_greatest_rgb_widened(slide):
    prefilter = Prefilter(widen=60)
    low, high = prefilter.range_of(prefilter.colours_of(slide, INFECTED, 48))
    assert (low.tolist(), high.tolist()) == ([0, 0, 80], [170, 120, 255])


def test_only_tiles_with_those_colours_are_suspect(slide):
    found = tiles(slide, Prefilter())
    assert found.suspect.shape == (4, 10) and found.side == 192
    assert np.argwhere(found.suspect).tolist() == [[0, 0], [1, 8]]


def test_a_region_keeps_the_slides_grid(slide):
    found = tiles(slide, Prefilter(), Box(1600, 250, 5000, 400))
    assert found.origin == (1536, 192) and found.suspect.tolist() == [[True, False], [False, False]]


def test_learned_from_whole_cells_it_keeps_every_tile(slide):
    assert tiles(slide, Prefilter(whole_cells=True)).suspect.all()


def test_a_parasite_unlike_the_others_counts_as_lost(slide):
    assert Prefilter().lost(slide, INFECTED, 48).tolist() == [False, False, True]
