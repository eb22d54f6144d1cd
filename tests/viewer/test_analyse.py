import csv
import errno
import json
import os
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_malaria.analysis import blocks
from napari_malaria.analysis.run import analyze
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Label
from napari_malaria.geometry import Region
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.thin.method import DefaultMethod
from napari_malaria.number_text import percent
from napari_malaria.slides import open_slide, slide_from_array
from napari_malaria.slides.writing import write_deepzoom
from napari_malaria.viewer.review_state import remember_reader
from napari_malaria.viewer.widgets.run_control import Scope


@pytest.fixture(scope="module")
def smear():
    return simulate(900, 700, diameter=44, seed=3, parasitaemia=0.1)


@pytest.fixture
def film(smear, tmp_path):
    Image.fromarray(smear.image).save(tmp_path / "film.png", compress_level=1)
    return tmp_path / "film.png"


@pytest.fixture
def dock(viewer):
    return viewer.window.add_plugin_dock_widget("napari-malaria", "Analyse")[1]


@pytest.fixture
def analyse(dock, finish):
    def press(region=None):
        if region:
            dock.session.regions.choose(region)
            dock.control.scope = Scope.REGION
        dock.control.button.click()
        finish(dock.control.job)
        return dock.session.analysis

    return press


@pytest.fixture
def slow_blocks(monkeypatch):
    """Many small blocks, of which all but the first few wait until the test lets them go."""
    ran, release, run = [], threading.Event(), blocks.Task.run

    def held(block, slide):
        ran.append(block)
        if len(ran) > 3:
            release.wait()
        return run(block, slide)

    monkeypatch.setattr(DefaultMethod, "block_cells", 3)
    monkeypatch.setattr(blocks.Task, "run", held)
    monkeypatch.setattr("napari_malaria.analysis.workers.cores", lambda: 2)
    monkeypatch.setattr("napari_malaria.viewer.docks.analyse.get_ready", lambda *_: None)
    yield ran, release
    release.set()


def test_analyse_shows_and_saves_what_python_finds(dock, film, analyse, finish, tmp_path):
    dock.session.open(film)
    dock.session.view.look_at(450, 350, 8)  # so close that the view is analysed on its own first
    shown, expected = analyse(), analyze(film)
    assert expected.tally.infected_cells > 0 and np.array_equal(shown.cells.x, expected.cells.x)
    estimate = dock.figures.estimate.text()
    assert f"Parasitaemia {percent(expected.tally.percent)}" in estimate
    assert f"of {expected.tally.red_cells} red cells" in estimate
    assert f"95% interval {percent(expected.tally.interval_percent[0])}" in estimate

    for folder in "film-results", "film-results-2":
        dock.save_in(tmp_path)
        finish(dock.saving)
        assert json.loads((tmp_path / folder / "summary.json").read_text())["red_cells"] == expected.tally.red_cells


def test_a_layers_scale_and_offset_change_no_exported_position(viewer, dock, smear, analyse, finish, tmp_path):
    region, tables = Region.box(400, 300, 800, 650), []
    for name, placement in ("plain", {}), ("moved", {"scale": (0.25, 0.25), "translate": (500, -70)}):
        viewer.add_image(smear.image, **placement)
        analyse(region)
        dock.save_in(tmp_path / name)
        finish(dock.saving)
        with (tmp_path / name / "image-results" / "cells.csv").open() as file:
            tables.append([(float(row["x"]), float(row["y"])) for row in csv.DictReader(file)])
    assert tables[0] == tables[1] and len(tables[0]) > 20
    assert region.contains(*np.transpose(tables[1])).all()


def test_a_region_is_clipped_to_the_slide_and_one_outside_is_refused(dock, film, analyse):
    dock.session.open(film)
    clipped = analyse(Region.box(0, 0, 300, 300))
    overhanging = analyse(Region.box(-100, -100, 300, 300))
    assert len(clipped.cells) and np.array_equal(overhanging.cells.x, clipped.cells.x)
    assert "one region only" in dock.figures.title.text()
    assert analyse(Region.box(-500, -500, -100, -100)) is overhanging
    assert "holds none of the slide" in dock.control.job.message.text()


def test_the_whole_result_is_a_click_away_after_a_region(dock, film, analyse):
    dock.session.open(film)
    whole = analyse()
    assert dock.back.isHidden() and analyse(Region.box(0, 0, 300, 300)).partial and not dock.back.isHidden()
    dock.back.click()
    assert dock.session.analysis.tally == whole.tally


def test_review_begins_at_the_top_suspect_and_the_machines_figure_then_gives_way(viewer, dock, analysed_slide):
    remember_reader("Ann")
    dock.session.open(analysed_slide()[0])
    assert not dock.figures.estimate.isHidden()
    dock.review.click()
    gallery = viewer.window.add_plugin_dock_widget("napari-malaria", "Annotate")[1].gallery
    assert dock.session.selected_row == gallery.grid.rows[0]
    gallery.decide(Label.RED_CELL)
    assert dock.figures.estimate.isHidden() and not dock.figures.reviewed.isHidden()


def test_a_slide_that_vanishes_during_a_run_is_named_and_can_be_analysed_once_it_is_back(
    dock, smear, slow_blocks, analyse, qtbot, finish, tmp_path
):
    (disk := tmp_path / "disk").mkdir()
    write_deepzoom(slide_from_array(smear.image).pictures[0], disk / "film.dzi")  # a photograph would be in memory
    dock.session.open(disk / "film.dzi")
    dock.control.button.click()
    qtbot.waitUntil(lambda: len(dock.session.cells) > 0)
    disk.rename(tmp_path / "unplugged")
    slow_blocks[1].set()
    finish(dock.control.job)
    assert "film.dzi" in dock.control.job.message.failure and "partial" in dock.figures.title.text()
    (tmp_path / "unplugged").rename(disk)
    assert analyse().finished and not dock.control.job.message.text()


def test_a_full_disk_costs_the_keeping_but_not_the_result(dock, film, analyse, finish, monkeypatch, tmp_path):
    def full(*_arguments, **_keywords):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    dock.session.open(film)
    with monkeypatch.context() as disk:
        disk.setattr(Path, "replace", full)
        assert analyse().finished and "could not be kept" in dock.figures.warnings.text()
        dock.save_in(tmp_path)
        finish(dock.saving)
        assert os.strerror(errno.ENOSPC) in dock.saving.message.failure
    dock.save_in(tmp_path)
    finish(dock.saving)
    assert dock.saving.message.text().startswith("Saved")


def test_blank_glass_has_no_percentage(viewer, dock, analyse):
    viewer.add_image(np.full((400, 400, 3), 240, np.uint8))
    assert not len(analyse().cells)
    assert "not available" in dock.figures.estimate.text() and "No cells" in dock.figures.warnings.text()


def test_a_bad_model_file_is_named(dock, film, analyse, tmp_path):
    (tmp_path / "mine.onnx").write_bytes(b"not a model")
    dock.session.open(film)
    dock.use_model(tmp_path / "mine.onnx")
    assert analyse() is None and "mine.onnx" in dock.control.job.message.text()
    dock.built_in.click()
    assert analyse().finished


def test_cells_appear_as_they_come_and_a_cancelled_count_says_partial(dock, film, slow_blocks, qtbot, finish):
    ran, release = slow_blocks
    dock.session.open(film)
    dock.control.button.click()
    qtbot.waitUntil(lambda: len(dock.session.cells) > 0)
    assert dock.control.job.running and not dock.control.button.isEnabled()
    dock.control.job.cancel_button.click()
    release.set()
    finish(dock.control.job)
    assert len(ran) < 12 and "partial" in dock.figures.title.text()
    assert dock.session.analysis.summary()["partial"] and dock.control.button.isEnabled()


def test_nothing_of_one_slide_reaches_the_next(viewer, dock, film, slow_blocks, qtbot, jobs_end, tmp_path):
    other = tmp_path / "other.png"
    Image.new("RGB", (900, 700), "white").save(other)
    dock.session.open(film)
    dock.control.button.click()
    qtbot.waitUntil(lambda: len(dock.session.cells) > 0)
    dock.session.open(other)
    slow_blocks[1].set()
    jobs_end()
    assert dock.session.analysis is None and [layer.name for layer in viewer.layers] == ["other.png"]
    assert load_analysis(open_slide(other)) is None and len(load_analysis(open_slide(film)).cells)


def test_a_refused_or_cancelled_run_leaves_the_good_result_on_show(dock, film, slow_blocks, analyse, finish):
    slow_blocks[1].set()
    dock.session.open(film)
    good = analyse()
    dock.diameter.setValue(8)
    assert analyse() is good and "26 px" in dock.control.job.message.text()
    dock.diameter.setValue(0)
    slow_blocks[1].clear()
    dock.control.button.click()
    dock.control.job.cancel_button.click()
    slow_blocks[1].set()
    finish(dock.control.job)
    assert dock.session.analysis is good


def test_photographs_added_to_the_open_folder_are_taken_in(dock, smear, analyse, tmp_path):
    (folder := tmp_path / "fields").mkdir()
    Image.fromarray(smear.image[:, :450]).save(folder / "b.png")
    dock.session.open(folder)
    before = analyse()
    Image.fromarray(smear.image[:, 450:]).save(folder / "a.png")
    after = analyse()
    assert after.images == ("a.png", "b.png") and after.tally.red_cells > 1.6 * before.tally.red_cells
    assert dock.session.picture.name == "b.png"


def test_each_method_has_its_own_kept_analysis(dock, film, analyse):
    dock.session.open(film)
    default = analyse()
    dock.methods.setCurrentText("otsu-lenet")
    assert dock.session.analysis is None and "otsu-lenet" in dock.facts.text()
    assert analyse().method == "otsu-lenet"
    dock.session.open(film)
    assert dock.session.analysis.method == "otsu-lenet"
    dock.methods.setCurrentText("default")
    assert dock.session.analysis.tally == default.tally
