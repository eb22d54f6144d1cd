import json

import pandas as pd
import pytest
from PIL import Image

from napari_malaria import analyze
from napari_malaria.cells import Cells, Label, is_infected, is_red
from napari_malaria.learning.fields import HEALTHY_SOURCES, MALARIA_SOURCES, labelled_fields
from napari_malaria.learning.recipes.thin import retrain
from napari_malaria.learning.scoring import measures, outcomes
from napari_malaria.learning.simulator import simulate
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
    pd.concat(tables).eval("x1 = x0\ny1 = y0").to_csv(folder / "labels.csv")
    (root / "crops/disputed.txt").touch()
    return root


def test_retraining_gives_models_that_the_analysis_takes(data, tmp_path, monkeypatch):
    monkeypatch.setattr(retrain, "SIMULATED_FIELDS", 1)
    retrain.retrain(data, tmp_path, without={*MALARIA_SOURCES, *HEALTHY_SOURCES} - {"nih"}, effort=0.001)
    assert {file.stem for file in tmp_path.glob("*.onnx")} == {"inspector", "finder", "preselector", "classifier"}
    field = data / "fields/train/nih/images/0.png"
    own, shipped = analyze(field, method=DefaultMethod(model=tmp_path / "classifier.onnx")), analyze(field)
    assert own.model_version != shipped.model_version
    assert own.cells.score.max() != shipped.cells.score.max()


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
def test_the_shipped_models_hold_on_real_validation_fields(real_data, source):
    fields = labelled_fields(real_data, source, "validation")
    figures = measures(outcomes((field, analyze(field.path).cells) for field in fields))
    assert figures["cell_f1"] > 0.93
    assert figures["infected_ap"] > 0.7
