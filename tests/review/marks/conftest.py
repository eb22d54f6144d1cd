import numpy as np
import pytest
from PIL import Image

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.review.decisions import Review
from napari_malaria.slides import open_slide


@pytest.fixture
def photograph():
    def save(path, seed=0):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(seed).integers(0, 255, (8, 10, 3), np.uint8)).resize((1000, 800), 0).save(
            path
        )
        return path

    return save


@pytest.fixture
def slide(tmp_path, photograph):
    return open_slide(photograph(tmp_path / "slides" / "film.png"))


@pytest.fixture
def folder(tmp_path, photograph):
    for seed, name in enumerate(["a.png", "b.png", "c.png", "d.png"]):
        photograph(tmp_path / "fields" / name, seed)
    return tmp_path / "fields"


@pytest.fixture
def analysis():
    """Twenty cells, 40 px across and 100 px apart, five to a line. The first three are called rings."""
    y, x = np.mgrid[100:500:100, 100:600:100].reshape(2, -1)
    labels = np.where(np.arange(20) < 3, Label.RING, Label.RED_CELL)
    scores = np.r_[0.7, 0.99, 0.8, np.linspace(0.01, 0.4, 17)]
    return Analysis(Cells.at(x, y, 20, labels, scores), ("film.png",), cell_diameter_px=40)


@pytest.fixture
def review(slide, analysis):
    return Review(slide, "first reader", analysis)
