import json
import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from napari_malaria.analysis.classify import classify
from napari_malaria.cells import is_infected, is_red
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.thin.cutouts import cut_outs
from napari_malaria.slides import slide_from_array


@pytest.fixture(scope="module")
def smear():
    return simulate(800, 600, diameter=60, seed=5, parasitaemia=0.3, lookalikes=0)


@pytest.fixture
def field(smear, tmp_path):
    Image.fromarray(smear.image).save(tmp_path / "=film, é.jpg", quality=95)
    return tmp_path / "=film, é.jpg"


def test_a_papers_method_runs_as_published_and_says_so(run, field, tmp_path):
    assert "as published" in run("analyze --method otsu-lenet --as-published --out out", field)
    assert json.loads((tmp_path / "out/summary.json").read_text())["model"] == "built in, as published"
    assert "no published form" in run("analyze --as-published --out out", field, status=2)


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


def test_blank_glass_is_a_result_with_no_percentage(tmp_path, run):
    Image.new("RGB", (500, 400), (240, 238, 236)).save(tmp_path / "glass.png")
    run("analyze glass.png --out .")
    assert json.loads((tmp_path / "summary.json").read_text())["parasitaemia_percent"] is None
    assert pd.read_csv(tmp_path / "cells.csv").empty


@pytest.mark.parametrize("content", [None, b"", b"not a picture", "cut off"])
def test_bad_input_gets_one_message_and_status_2(field, tmp_path, content, run):
    bad = tmp_path / "bad.jpg"
    if content is not None:
        bad.write_bytes(field.read_bytes()[:9000] if content == "cut off" else content)
    (line,) = run("analyze bad.jpg --out out", status=2).splitlines()
    assert "bad.jpg" in line


def test_batch_carries_on_past_a_bad_specimen_and_skips_those_done(field, tmp_path, run):
    (tmp_path / "bad.svs").write_bytes(b"?")
    words = "batch --out out bad.svs", field
    run(*words, status=2)
    table, cells = pd.read_csv(tmp_path / "out/specimens.csv"), tmp_path / "out" / field.name / "cells.csv"
    assert "bad.svs" in table.error[0]
    assert table.red_cells[1] > 50
    written = cells.stat().st_mtime_ns
    run(*words, status=2)
    assert cells.stat().st_mtime_ns == written
    assert pd.read_csv(tmp_path / "out/specimens.csv").equals(table)
    run(*words, "--cell-diameter", 58, status=2)
    assert cells.stat().st_mtime_ns != written


def test_classify_tells_cut_out_cells_apart_and_trusts_nothing_else(smear, tmp_path, run):
    cells = smear.cells[is_red(smear.cells.label) & (abs(smear.cells.x - 400) < 360) & (abs(smear.cells.y - 300) < 260)]
    pictures = cut_outs(slide_from_array(smear.image).pictures[0], cells)
    names = np.where(is_infected(cells.label), "sick", "well").tolist()
    pictures += [np.zeros((90, 90, 3), np.uint8), np.random.default_rng(0).integers(0, 256, (90, 90, 3), np.uint8)]
    for number, (name, pixels) in enumerate(zip([*names, "other", "other"], pictures, strict=True)):
        (tmp_path / name).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name / f"{number}.PNG")
    run("classify . --out calls.csv")
    calls = pd.read_csv(tmp_path / "calls.csv")
    share = (calls.score > 0.5).groupby(calls.file.str.split("/").str[0]).mean()
    assert share["sick"] > 0.85
    assert share["well"] < 0.1
    assert share["other"] == 0


def test_a_cut_out_scores_the_same_in_8_12_and_16_bits(smear, tmp_path):
    (pixels,) = cut_outs(slide_from_array(smear.image).pictures[0], smear.cells[is_infected(smear.cells.label)][:1])
    Image.fromarray(pixels).save(tmp_path / "8.png")
    for name, shift in ("12.png", 4), ("16.tif", 8):
        cv2.imwrite(str(tmp_path / name), pixels[..., ::-1].astype(np.uint16) << shift)
    assert len({call.score for call in classify(tmp_path)}) == 1
