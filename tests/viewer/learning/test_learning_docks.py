import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import Qt

from napari_malaria.cells import Label, is_infected
from napari_malaria.learning.interpolation import as_levels, interpolate
from napari_malaria.methods.papers.crops import crops_of_cutouts
from napari_malaria.methods.thin.cutouts import cut_outs
from napari_malaria.review.decisions import Review
from napari_malaria.viewer.docks.learning.augmentation import AugmentationDock
from napari_malaria.viewer.docks.learning.train import TrainDock
from napari_malaria.viewer.widgets.jobs import THREADS


@pytest.fixture
def marked(analysed_slide, session):
    slide, analysis, truth = analysed_slide(parasitaemia=0.3, false_alarms=0)
    review = Review(slide, "Reader", analysis)
    review.decide(np.flatnonzero(is_infected(truth)), Label.INFECTED)
    review.decide(np.flatnonzero(~is_infected(truth))[:30], Label.RED_CELL)
    session.open(slide)
    return slide


def crop_of(session, row):
    return crops_of_cutouts(cut_outs(session.picture, session.cells[[row]]))[0]


def test_it_opens_on_a_pair_and_follows_the_slider(add_dock, finish, qtbot, tmp_path):
    dock = add_dock(AugmentationDock)
    finish(dock.job)
    assert dock.parents.pictures.captions[0] == "A, simulated"
    assert [len(strip.pictures) for strip in dock.strips.values()] == [11, 11]
    dock.slider.setValue(37)
    assert np.array_equal(dock.large.pictures[0], as_levels(interpolate(*dock.preview.parents, 0.37)))
    strip = dock.strips["feature"]
    qtbot.mouseClick(strip, Qt.MouseButton.LeftButton, pos=strip.place(8).center().toPoint())
    assert dock.k == 0.8
    for painted in dock.large, strip, dock.scores, dock.features:
        assert not painted.grab().isNull()

    dock.channels.setCurrentIndex(1)
    finish(dock.job)
    assert np.ptp(dock.large.pictures, axis=-1).max() == 0
    dock.save_figure(tmp_path / "figure.png")
    finish(dock.saving)
    assert Image.open(tmp_path / "figure.png").width > 1000
    dock.experiments.open()
    assert len(dock.experiments.plots["figure 8"].axes.lines[0].get_xdata()) == 11


def test_the_strips_go_to_napari_with_a_k_axis(add_dock, finish):
    dock = add_dock(AugmentationDock)
    finish(dock.job)
    dock.open_stack()
    try:
        assert dock.stack_viewer.dims.axis_labels[0] == "k"
        assert dock.stack_viewer.dims.range[0] == pytest.approx((0, 1, 0.1))
        assert np.array_equal(dock.stack_viewer.layers["Feature"].data, dock.preview.strips["feature"])
    finally:
        dock.stack_viewer.close()


def test_cells_are_picked_on_the_slide_in_the_gallery_and_from_a_dataset(
    marked, session, add_dock, finish, click, tmp_path
):
    dock = add_dock(AugmentationDock)
    finish(dock.job)
    assert dock.parents.pictures.captions[0] == "A"
    click(session.cells.x[3], session.cells.y[3])
    session.select_row(9)
    finish(dock.job)
    assert np.array_equal(dock.preview.parents, [crop_of(session, 3), crop_of(session, 9)])

    for tick in dock.ticks[1:]:
        tick.setChecked(False)
    dock.exporting.count.setValue(20)
    dock.exporting.export(tmp_path / "mixed")
    finish(dock.exporting.job)
    assert {line.split(",")[4] for line in (tmp_path / "mixed/manifest.csv").read_text().splitlines()[1:]} == {"0.0"}

    dock.parents.open_dataset(tmp_path / "mixed")
    finish(dock.parents.job)
    dock.parents.offers.clicked.emit(12)
    finish(dock.job)
    assert np.array_equal(dock.preview.parents, dock.parents.offers.pictures[[12, 1]])


def test_a_click_finds_its_cell_without_an_analysis(marked, session, add_dock, finish, click):
    row = np.hypot(session.cells.x - 320, session.cells.y - 240).argmin()
    x, y, expected = session.cells.x[row], session.cells.y[row], crop_of(session, row)
    session.analysis = None
    dock = add_dock(AugmentationDock)
    click(x, y)
    finish(dock.parents.job)
    finish(dock.job)
    assert dock.parents.pictures.captions[:2] == ["A", "B, simulated"]
    assert np.median(np.abs(dock.preview.parents[0].astype(int) - expected)) < 8


def test_training_on_marks_ends_in_a_model_that_analyse_uses_when_asked(marked, viewer, add_dock, finish, tmp_path):
    _, analyse = viewer.window.add_plugin_dock_widget("napari-malaria", "Analyse")
    dock = add_dock(TrainDock)
    dock.sources.state.set_reader("Reader")
    assert dock.sources.marked.text().endswith("infected and 30 other cells.")
    dock.steps.setValue(6)
    dock.start.click()
    finish(dock.job)
    outcome = dock.result.outcome
    assert outcome, dock.job.message.text()
    assert "one patient or slide" in dock.result.warning.text()
    assert len(dock.curves.axes.lines) == len(dock.result.roc.axes.lines) == 2
    assert analyse.model is None
    dock.use.click()
    assert analyse.model == outcome.path
    dock.save_copy(tmp_path / "copy.onnx")
    assert (tmp_path / "copy.onnx").read_bytes() == outcome.path.read_bytes()


def test_training_on_nothing_says_what_to_do(add_dock, finish):
    dock = add_dock(TrainDock)
    assert "No slide is open" in dock.sources.marked.text()
    dock.start.click()
    finish(dock.job)
    assert "add a slide that you have marked" in dock.job.message.text()
    assert dock.start.isEnabled()


def test_closing_the_dock_ends_its_training(marked, viewer, add_dock, qtbot):
    dock = add_dock(TrainDock)
    dock.model.setCurrentIndex(dock.model.findData("lenet5"))
    dock.steps.setValue(100_000)
    dock.start.click()
    qtbot.waitUntil(lambda: not dock.curves.isHidden(), timeout=120_000)
    viewer.window.remove_dock_widget(dock)
    assert THREADS.waitForDone(500)
