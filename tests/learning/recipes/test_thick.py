import json

import pandas as pd
import pytest
from PIL import Image

from napari_malaria.cells import Label
from napari_malaria.cells.labels import KEYS
from napari_malaria.learning.recipes.thick import retrain
from napari_malaria.learning.recipes.thick.fields import NUCLEI_SOURCES, SHARES, thick_fields
from napari_malaria.learning.simulator import simulate_thick
from napari_malaria.methods.thick.finding import FINDER, RANKER, evened, found, ranked
from napari_malaria.methods.thick.survey import SURVEYOR, view

FILM = simulate_thick(600, 500, diameter=64, per_ul=20_000)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One simulated field in the real data's layout, with boxes that are off centre and each drawn twice."""
    root = tmp_path_factory.mktemp("data")
    (images := root / "thick/train/lacuna-a/images").mkdir(parents=True)
    picture = Image.fromarray(FILM.image)
    picture.save(images / "1.png")
    (images.parent / "set.json").write_text(json.dumps({"white_cell_diameter_px": 64, "white_cells_labelled": True}))
    labels = pd.DataFrame(FILM.cells.boxes, columns=["x0", "y0", "x1", "y1"])
    labels = pd.concat([labels + 3, labels + 4]).assign(image="1.png", label=[*KEYS[FILM.cells.label]] * 2)
    labels.to_csv(images.parent / "labels.csv")
    for kind in "parasite", "lookalike":
        (folder := root / "thick/crops" / kind).mkdir(parents=True)
        picture.crop((0, 0, 40, 40)).save(folder / "1.png")
    return root


def test_labels_are_read_once_each_and_moved_onto_their_parasites(data):
    (field,) = thick_fields(data, "lacuna-a")
    assert len(field.parasites) == (FILM.cells.label == Label.PARASITE).sum() > 0
    x, y = field.parasites[:, :2].round().astype(int).T
    assert (field.even[y, x, 1] < 150).all()


def test_retraining_gives_models_that_run(data, tmp_path, monkeypatch):
    monkeypatch.setattr(retrain, "SIMULATED_FIELDS", 1)
    retrain.retrain(data, tmp_path, without={*SHARES, *NUCLEI_SOURCES} - {"lacuna-a"}, effort=0.001)
    even = evened(FILM.image)
    candidates = found(even)[1]
    assert len(found(even, tmp_path / FINDER.name)[0].x) != len(found(even)[0].x)
    assert (ranked(even, candidates, tmp_path / RANKER.name) != ranked(even, candidates)).all()
    assert view(FILM.image, 12, tmp_path / SURVEYOR.name).grounds.sum(axis=0) == pytest.approx(1, abs=1e-3)
