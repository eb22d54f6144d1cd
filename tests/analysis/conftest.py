import numpy as np
import pytest
from scipy.spatial import KDTree

from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.thin.method import DefaultMethod
from napari_malaria.slides import slide_from_array
from napari_malaria.slides.writing import write_deepzoom


@pytest.fixture(scope="session")
def smear():
    return simulate(1500, 1100, diameter=56, seed=11, parasitaemia=0.08)


@pytest.fixture
def deepzoom(smear, tmp_path):
    write_deepzoom(slide_from_array(smear.image).pictures[0], tmp_path / "smear.dzi", tile_size=256, quality=92)
    return tmp_path / "smear.dzi"


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(DefaultMethod, "block_cells", 1)


@pytest.fixture
def paired():
    """The rows of the first cells that have one of the second within reach, and the rows of those."""

    def pair(first, second, reach):
        gaps, rows = KDTree(np.column_stack([second.x, second.y])).query(np.column_stack([first.x, first.y]))
        return np.flatnonzero(gaps < reach), rows[gaps < reach]

    return pair
