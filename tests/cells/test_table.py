import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from napari_malaria.cells import RAYS, Cells, Label, Tally
from napari_malaria.cells.table import cells_of_mask
from napari_malaria.spreadsheet import as_text, from_text

quick = settings(max_examples=50)


@quick
@given(st.lists(st.floats(0, 300), min_size=RAYS, max_size=RAYS))
def test_any_outline_is_a_valid_polygon_around_its_centre(radii):
    polygon = shapely.Polygon(Cells.at(100_000, 50, [radii]).outlines()[0])
    assert polygon.is_valid
    assert polygon.contains(shapely.Point(100_000, 50))


@quick
@given(st.integers(12, 24), st.integers(12, 24), st.integers(0, 180))
def test_an_outline_covers_its_mask(across, down, angle):
    mask = cv2.ellipse(np.zeros((80, 90), np.int32), (50, 35), (across, down), angle, 0, 360, 7, -1)
    cells, numbers = cells_of_mask(mask)
    assert numbers.tolist() == [7]
    assert (cells.x[0], cells.y[0]) == pytest.approx((50.5, 35.5), abs=0.3)
    assert shapely.Polygon(cells.outlines()[0]).area == pytest.approx(np.count_nonzero(mask), rel=0.09)


def test_parasitaemia_leaves_out_gametocytes_and_what_is_no_red_cell():
    labels = [Label.RED_CELL] * 95 + [Label.RING] * 3 + [Label.INFECTED, Label.GAMETOCYTE, Label.WHITE_CELL]
    tally = Tally.of(np.array(labels))
    assert (tally.red_cells, tally.infected_cells, tally.gametocytes, tally.percent) == (100, 4, 1, 4)
    assert tally.interval_percent == pytest.approx(100 * np.array(binomtest(4, 100).proportion_ci()))


@quick
@given(st.text("'=+-@ a1\t"))
def test_text_stays_text_in_a_spreadsheet_and_comes_back(text):
    assert not as_text(text).startswith(tuple("=+-@\t"))
    assert from_text(as_text(text)) == text
