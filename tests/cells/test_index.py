import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_malaria.cells import Cells
from napari_malaria.cells.index import CellIndex
from napari_malaria.geometry import Box

sides = st.sampled_from([1, 50, 3000, 200_000])


@settings(max_examples=60)
@given(st.integers(0, 400), sides, sides, st.sampled_from([1, 3, 70_000]), st.integers(0, 999))
def test_answers_equal_a_search_of_every_cell(count, width, height, images, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-0.1, 1, (2, count)) * [[width], [height]]
    cells = Cells.at(x.round(seed % 2), y.round(seed % 2), 5, image=rng.choice([0, images - 1], count))
    index = CellIndex(cells)
    for image in 0, images - 1, images:
        (x0, x1), (y0, y1) = np.sort(rng.uniform(-0.3, 1.3, (2, 2))) * [[width], [height]]
        box, here = Box.around(x0, y0, x1, y1), cells.image == image
        assert index.within(box, image).tolist() == np.flatnonzero(here & box.contains(cells.x, cells.y)).tolist()

        distances = np.where(here, np.hypot(cells.x - x0, cells.y - y0), np.inf)
        expected = int(distances.argmin()) if (distances <= width / 3).any() else None
        assert index.nearest(x0, y0, width / 3, image) == expected


def test_hidden_rows_are_never_nearest():
    cells = Cells.at([10, 14], [10, 10], 5, label=[0, 1])
    assert CellIndex(cells).nearest(10, 10, 8, shown=cells.label) == 1
