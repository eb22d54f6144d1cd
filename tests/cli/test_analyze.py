import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from napari_malaria.cells import is_infected, is_red
from napari_malaria.cli.main import app
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.default.cutouts import cut_outs
from napari_malaria.slides import slide_from_array


@pytest.fixture(scope="module")
def smear():
    return simulate(800, 600, diameter=60, seed=5, parasitaemia=0.3, lookalikes=0)


@pytest.fixture
def field(smear, tmp_path):
    Image.fromarray(smear.image).save(tmp_path / "=film, é.jpg", quality=95)
    return tmp_path / "=film, é.jpg"


def invoke(*words):
    return CliRunner().invoke(app, [str(word) for word in words])


def test_analyze_writes_cells_and_a_summary_that_agree(field, tmp_path):
    script = "import sys; from napari_malaria.cli.main import app; app(standalone_mode=False); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", script, "analyze", field, "--out", tmp_path / "out"], capture_output=True, text=True
    )
    assert "95% interval" in run.stdout
    assert not {"torch", "napari", "pandas", "dask"} & set(run.stdout.split())
    cells, summary = pd.read_csv(tmp_path / "out/cells.csv"), json.loads((tmp_path / "out/summary.json").read_text())
    assert set(cells.image) == {"'=film, é.jpg"}
    assert ((cells.x0 < cells.x) & (cells.x < cells.x1) & (cells.y0 < cells.y) & (cells.y < cells.y1)).all()
    assert cells.score.between(0, 1).all()
    infected = cells.label.isin(["ring", "trophozoite", "schizont", "infected"]).sum()
    assert summary["infected_cells"] == infected > 10
    assert summary["red_cells"] == infected + cells.label.isin(["red_cell", "gametocyte"]).sum()
    assert summary["parasitaemia_percent"] == pytest.approx(100 * infected / summary["red_cells"])


def test_blank_glass_is_a_result_with_no_percentage(tmp_path):
    Image.new("RGB", (500, 400), (240, 238, 236)).save(tmp_path / "glass.png")
    assert invoke("analyze", tmp_path / "glass.png", "--out", tmp_path).exit_code == 0
    assert json.loads((tmp_path / "summary.json").read_text())["parasitaemia_percent"] is None
    assert pd.read_csv(tmp_path / "cells.csv").empty


@pytest.mark.parametrize("content", [None, b"", b"not a picture", "cut off"])
def test_bad_input_gets_one_message_and_status_2(field, tmp_path, content):
    bad = tmp_path / "bad.jpg"
    if content is not None:
        bad.write_bytes(field.read_bytes()[:9000] if content == "cut off" else content)
    command = [sys.executable, "-m", "napari_malaria", "analyze", bad, "--out", tmp_path / "out"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 2
    assert "bad.jpg" in run.stderr
    assert len(run.stderr.splitlines()) == 1


def test_batch_carries_on_past_a_bad_specimen_and_skips_those_done(field, tmp_path):
    (tmp_path / "bad.svs").write_bytes(b"?")
    words = "batch", tmp_path / "bad.svs", field, "--out", tmp_path / "out"
    assert invoke(*words).exit_code == 2
    table, cells = pd.read_csv(tmp_path / "out/specimens.csv"), tmp_path / "out" / field.name / "cells.csv"
    assert "bad.svs" in table.error[0]
    assert table.red_cells[1] > 50
    written = cells.stat().st_mtime_ns
    invoke(*words)
    assert cells.stat().st_mtime_ns == written
    assert pd.read_csv(tmp_path / "out/specimens.csv").equals(table)
    invoke(*words, "--cell-diameter", 58)
    assert cells.stat().st_mtime_ns != written


def test_classify_tells_cut_out_cells_apart_and_trusts_nothing_else(smear, tmp_path):
    cells = smear.cells[is_red(smear.cells.label) & (abs(smear.cells.x - 400) < 360) & (abs(smear.cells.y - 300) < 260)]
    pictures = cut_outs(slide_from_array(smear.image).pictures[0], cells)
    names = np.where(is_infected(cells.label), "sick", "well").tolist()
    pictures += [np.zeros((90, 90, 3), np.uint8), np.random.default_rng(0).integers(0, 256, (90, 90, 3), np.uint8)]
    for number, (name, pixels) in enumerate(zip([*names, "other", "other"], pictures, strict=True)):
        (tmp_path / name).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name / f"{number}.PNG")
    assert invoke("classify", tmp_path, "--out", tmp_path / "calls.csv").exit_code == 0
    calls = pd.read_csv(tmp_path / "calls.csv")
    share = (calls.score > 0.5).groupby(calls.file.str.split("/").str[0]).mean()
    assert share["sick"] > 0.85
    assert share["well"] < 0.1
    assert share["other"] == 0
