import json

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from napari_malaria import analyze
from napari_malaria.cells import Cells, Label, is_infected, is_red
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.learning.fields import MALARIA_SOURCES, Field, labelled_fields
from napari_malaria.learning.recipes.thin import examples, retrain, train_classifier, train_finder
from napari_malaria.learning.recipes.thin.single_cells import COLLECTIONS
from napari_malaria.learning.scoring import measures, outcomes
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.method import Block
from napari_malaria.methods.thin.cutouts import cut_outs
from napari_malaria.methods.thin.method import DefaultMethod
from napari_malaria.slides import slide_from_array


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Simulated data in the real data's layout."""
    root = tmp_path_factory.mktemp("data")
    folder, tables = root / "fields/train/nih", []
    (folder / "images").mkdir(parents=True)
    (folder / "set.json").write_text(json.dumps({"cell_diameter_px": 50}))
    for seed in range(4):
        smear = simulate(500, 400, diameter=50, seed=seed, parasitaemia=0.25)
        cells = smear.cells[is_red(smear.cells.label)]
        Image.fromarray(smear.image).save(folder / f"images/{seed}.png")
        keys = [Label(code).key for code in cells.label]
        tables.append(pd.DataFrame({"image": f"{seed}.png", "x0": cells.x, "y0": cells.y, "label": keys}))
        cutouts = cut_outs(slide_from_array(smear.image).pictures[0], cells)
        for number, (pixels, sick) in enumerate(zip(cutouts, is_infected(cells.label), strict=True)):
            (classed := root / "crops/train" / ("infected" if sick else "uninfected")).mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(pixels).save(classed / f"C{seed}_{number}.png")
        for number in np.flatnonzero(is_infected(cells.label)):
            (staged := root / "cells/culture" / keys[number]).mkdir(parents=True, exist_ok=True)
            x, y = int(cells.x[number]), int(cells.y[number])
            square = Image.fromarray(smear.image).crop((x - 27, y - 27, x + 27, y + 27))
            square.resize((190, 190)).save(staged / f"{seed}_{number}.png")
    pd.concat(tables).eval("x1 = x0\ny1 = y0").to_csv(folder / "labels.csv")
    (root / "crops/disputed.txt").touch()
    return root


def test_retraining_gives_models_that_the_analysis_takes(data, tmp_path, monkeypatch):
    monkeypatch.setattr(retrain, "SIMULATED_FIELDS", 1)
    monkeypatch.setattr(examples, "PAINTED", 40)
    monkeypatch.setattr(train_classifier, "REMEMBERED", 128)
    monkeypatch.setattr(train_finder, "STRAYS", 10)
    retrain.retrain(data, tmp_path, without={*retrain.FIELD_SOURCES, *COLLECTIONS} - {"nih", "culture"}, effort=0.001)
    assert {file.stem for file in tmp_path.glob("*.onnx")} == {"inspector", "finder", "preselector", "classifier"}
    field = data / "fields/train/nih/images/0.png"
    own, shipped = analyze(field, method=DefaultMethod(model=tmp_path / "classifier.onnx")), analyze(field)
    assert own.model_version != shipped.model_version
    assert own.cells.score.max() != shipped.cells.score.max()


def test_a_misspelt_source_is_not_trained_on_in_silence(data, tmp_path):
    with pytest.raises(InputError, match="no source 'IML'"):
        retrain.retrain(data, tmp_path, without=["IML"])


def test_where_only_parasites_are_labelled_a_cell_counts_once_and_a_lost_one_is_a_miss(tmp_path):
    labels = pd.DataFrame({"x": [95, 108, 300, 500], "y": 100, "label": ["ring", "ring", "schizont", "difficult"]})
    calls = [Label.RING, Label.RING, Label.RING, Label.RED_CELL]
    cells = Cells.at([100, 500, 700, 800], [100] * 4, 25, calls, [0.9, 0.8, 0.7, 0])
    figures = measures(outcomes([(Field("cdc", tmp_path, 50, labels), cells)]))
    assert figures["infected_recall"] == figures["infected_precision"] == figures["infected_ap"] == 0.5


def test_scoring_counts_misses_and_false_alarms(data):
    field = labelled_fields(data, "nih", "train")[0]
    labels = field.labels[field.labels.x.between(25, 475) & field.labels.y.between(25, 375)]
    well, sick = labels[labels.label == "red_cell"], labels[labels.label != "red_cell"]
    alarm, hits = (
        Cells.at(well.x[:1], well.y[:1], 25, Label.RING, 0.6),
        Cells.at(sick.x[1:], sick.y[1:], 25, Label.RING, 0.9),
    )
    figures = measures(outcomes([(field, Cells.joined([alarm, hits, Cells.at(well.x[1:], well.y[1:], 25, score=0)]))]))
    assert figures["infected_recall"] == figures["infected_ap"] == pytest.approx(1 - 1 / len(sick))
    assert figures["false_alarms_per_1000"] == pytest.approx(1000 / len(well))
    assert figures["cell_f1"] == pytest.approx(2 * (len(labels) - 1) / (2 * len(labels) - 1))


@pytest.mark.parametrize("source", MALARIA_SOURCES)
def test_the_shipped_models_hold_on_real_fields(real_data, source):
    fields = labelled_fields(real_data, source, "validation")
    figures = measures(outcomes((field, analyze(field.path).cells) for field in fields))
    assert figures["cell_f1"] > 0.93
    assert figures["infected_ap"] > 0.7


def test_an_enlarged_cell_gets_a_closer_look_however_plain_it_is():
    pixels, asked = np.full((352, 352, 3), 225, np.uint8), []
    for row, column in np.ndindex(7, 7):
        radius = 19 if (row, column) == (3, 3) else 14
        cv2.circle(pixels, (32 + 48 * column, 32 + 48 * row), radius, (200, 160, 170), -1, cv2.LINE_AA)

    def detail(x, y, span, size):
        asked.extend(zip(x, y, strict=True))
        return np.full((len(x), size, size, 3), 225, np.uint8)

    DefaultMethod().find(Block(pixels, 28, Box(0, 0, 352, 352), detail))
    assert asked == [pytest.approx((176, 176), abs=4)]


def test_a_film_of_doubtful_cells_is_called_unfamiliar_and_a_plainly_infected_one_is_not():
    def warnings(sure, doubtful):
        scores = np.repeat([0.95, 0.2, 0.0], [sure, doubtful, 1000 - sure - doubtful])
        return DefaultMethod().warnings(Cells.at(np.arange(1000), np.zeros(1000), 25, Label.RED_CELL, scores))

    assert "in doubt about 60 of 1,000" in warnings(10, 60)[0]
    assert warnings(100, 60) == warnings(0, 5) == []


def test_parasites_rank_first_in_a_laboratory_that_training_never_saw(real_data):
    fields = labelled_fields(real_data, "buckelew", "test")
    assert measures(outcomes((field, analyze(field.path).cells) for field in fields))["infected_ap"] > 0.85
