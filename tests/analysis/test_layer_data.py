import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_malaria.analysis.layer_data import IdPainter
from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.geometry import Box
from napari_malaria.learning.simulator import simulate


@pytest.fixture(scope="module")
def smear():
    return simulate(500, 400, diameter=40, seed=2, parasitaemia=0.2, with_mask=True)


def test_ids_cover_the_simulators_cells_and_none_is_lost(smear):
    analysis = Analysis(smear.cells, ("a",), sizes=((500, 400),), microns_per_pixel=(0.2,))
    (ids, options, kind), (_, points, _) = analysis.to_layers()
    assert (kind, ids.shape, options["scale"], points["scale"]) == ("labels", (400, 500), (0.2, 0.2), (0.2, 0.2))
    table = analysis.to_dataframe().query("0 <= x < 500 and 0 <= y < 400")
    assert list(ids[table.y.astype(int), table.x.astype(int)]) == list(table.id)
    assert ((ids > 0) == (smear.mask > 0)).mean() > 0.95


def test_any_box_is_painted_as_in_the_whole(smear):
    painter = IdPainter(smear.cells)
    whole = {step: painter.paint(0, Box(0, 0, 500 // step, 400 // step), step) for step in (1, 2, 8)}

    @settings(max_examples=30)
    @given(st.sampled_from([1, 2, 8]), st.integers(0, 300), st.integers(0, 200), st.integers(8, 200))
    def check(step, x, y, side):
        box = Box(x // step, y // step, (x + side) // step, (y + side) // step)
        assert np.array_equal(painter.paint(0, box, step), whole[step][box.slices])

    check()


@pytest.mark.parametrize("side", [100, 3000, 200_000])
def test_fields_become_a_stack_of_any_size(side):
    cells = Cells.at([30, 60], [40, 70], 10, [Label.RED_CELL, Label.RING], image=[0, 3])
    analysis = Analysis(cells, tuple("abcd"), sizes=((90, 90), *[(side, side)] * 3))
    (ids, options, _), (points, about, _) = analysis.to_layers()
    full = ids[0] if options["multiscale"] else ids
    assert full.shape == (4, side, side) and points.tolist() == [[3, 69.5, 59.5]]
    assert np.asarray(full[:, 70, 60]).tolist() == [0, 0, 0, 2] == [0, 0, 0, *about["features"]["id"]]
    assert np.asarray(full[0, 80:30:-20, 30]).tolist() == [0, 0, 1]


def test_no_cells_are_empty_layers():
    (ids, _, _), (points, _, _) = Analysis(Cells.empty(), ("a",)).to_layers()
    assert not ids.any() and points.shape == (0, 2)
