"""A folder's fields: each at its own scale, and each cell counted once."""

import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from napari_malaria import analyze, open_slide
from napari_malaria.analysis.plan import FieldTask
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import is_red
from napari_malaria.learning.simulator import simulate


@pytest.fixture
def folder(tmp_path):
    def of(**fields):
        (tmp_path / "fields").mkdir(exist_ok=True)
        for name, pixels in fields.items():
            Image.fromarray(np.ascontiguousarray(pixels)).save(tmp_path / "fields" / f"{name}.png", compress_level=1)
        return tmp_path / "fields"

    return of


def test_each_field_is_read_at_its_own_magnification_or_named(folder):
    sizes = {"a": 100, "b": 100, "c": 40, "d": 16}
    smears = {name: simulate(10 * size, 8 * size, diameter=size, seed=ord(name)) for name, size in sizes.items()}
    analysis = analyze(folder(**{name: smear.image for name, smear in smears.items()}))
    assert analysis.diameters[:3] == pytest.approx([100, 100, 40], rel=0.1)
    assert (analysis.cells.image == 2).sum() == pytest.approx(is_red(smears["c"].cells.label).sum(), rel=0.25)
    (warning,) = analysis.warnings
    assert "too small" in warning and "1 of 4 fields: d.png" in warning
    assert analysis.covers([2, 3], 50, 50).tolist() == [True, False]


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.85, 0.7)])
@pytest.mark.parametrize("diameter", [None, 56])
def test_a_picture_with_no_colour_gets_no_percentage(smear, tint, diameter):
    grey = (cv2.cvtColor(smear.image, cv2.COLOR_RGB2GRAY)[..., None] * tint).round().astype(np.uint8)
    analysis = analyze(grey, cell_diameter=diameter)
    assert analysis.tally.percent is None and "no colour" in analysis.warnings[0]


@pytest.mark.parametrize("change", ["moved", "turned and dimmed", "magnified"])
def test_cells_in_two_fields_count_once(smear, folder, change):
    second = smear.image[:700, 500:1400]
    if change == "turned and dimmed":
        second = (np.rot90(second) * 0.7).astype(np.uint8)
    elif change == "magnified":
        second = cv2.resize(second, None, fx=1.8, fy=1.8, interpolation=cv2.INTER_CUBIC)
    path = folder(a=smear.image[:700, :900], b=second)
    analysis = analyze(path, keep=True)
    assert analysis.tally.red_cells == pytest.approx(analyze(smear.image[:700, :1400]).tally.red_cells, rel=0.04)
    assert "b.png with a.png" in analysis.warnings[0]
    cells = analysis.cells
    assert (load_analysis(open_slide(path)).covers(cells.image, cells.x, cells.y) == cells.counted).mean() > 0.98


def test_a_copy_adds_nothing_however_few_its_cells(smear, folder):
    path = folder(a=smear.image[:200, :250])
    alone = analyze(path).tally
    shutil.copy(path / "a.png", path / "copy.png")
    assert analyze(path).tally == alone and alone.red_cells


def test_fields_side_by_side_share_nothing(smear, folder):
    fields = {f"{x}-{y}": smear.image[y : y + 550, x : x + 500] for x in (0, 500, 1000) for y in (0, 550)}
    assert analyze(folder(**fields)).cells.counted.all()


def test_only_added_fields_are_analysed(smear, folder, monkeypatch):
    analyze(folder(b=smear.image[:500, :500], c=smear.image[:500, 500:1000]), keep=True)
    path, ran, run = folder(a=smear.image[500:1000, :500]), [], FieldTask.run
    monkeypatch.setattr(FieldTask, "run", lambda task, slide: ran.append(task.image) or run(task, slide))
    grown = analyze(path, keep=True)
    assert ran == [0] and grown.finished
    assert np.bincount(grown.cells.image) == pytest.approx(np.bincount(analyze(path).cells.image), abs=2)
