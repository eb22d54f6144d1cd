import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication

from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Label, is_infected
from napari_malaria.learning.interpolation import as_levels, interpolate
from napari_malaria.learning.lining_up import lined_up
from napari_malaria.methods.papers.crops import crops_of_cutouts
from napari_malaria.methods.thin.cutouts import cut_outs
from napari_malaria.review.decisions import Review
from napari_malaria.review.readers import open_marks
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
    strips = dock.strips.pictures
    assert len(strips.pictures) == 33 and np.ptp(strips.pictures[22:], axis=-1).max() > 30
    dock.slider.setValue(37)
    assert np.array_equal(dock.large.pictures[0], as_levels(interpolate(*dock.preview.parents, 0.37)))
    qtbot.mouseClick(strips, Qt.MouseButton.LeftButton, pos=strips.place(19).center().toPoint())
    assert dock.k == 0.8
    for painted in dock.large, strips, dock.scores, dock.features:
        assert not painted.grab().isNull()

    unturned = dock.preview.parents
    dock.line_up.setChecked(True)
    dock.autoencoder.setCurrentIndex(1)
    dock.autoencoder.activated.emit(1)
    finish(dock.job)
    assert np.array_equal(dock.preview.parents, lined_up(unturned))
    assert "blurs the parasite" in dock.about.text() and np.ptp(strips.pictures[11:], axis=-1).max() == 0
    dock.channels.setCurrentIndex(1)
    finish(dock.job)
    assert np.ptp(dock.large.pictures, axis=-1).max() == 0
    dock.save_figure(tmp_path / "figure.png")
    finish(dock.saving)
    assert Image.open(tmp_path / "figure.png").width > 1000
    dock.experiments.open()
    assert len(dock.experiments.plots["figure 8"].axes.lines[0].get_xdata()) == len(dock.experiments.results.plan.ks)


def test_the_strips_go_to_napari_with_a_k_axis(add_dock, finish):
    dock = add_dock(AugmentationDock)
    finish(dock.job)
    dock.open_stack()
    try:
        assert dock.stack_viewer.dims.axis_labels[0] == "k"
        assert dock.stack_viewer.dims.range[0] == pytest.approx((0, 1, 0.1))
        assert np.array_equal(dock.stack_viewer.layers["Features, equation 2"].data, dock.preview.strips["feature"])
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

    for tick in dock.strips.ticks[1:]:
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
    dock.sources.complete.click()
    assert dock.sources.complete.isChecked() and len(open_marks(marked, "Reader").areas) == 1
    dock.steps.setValue(6)
    dock.start.click()
    finish(dock.job)
    outcome = dock.result.outcome
    assert outcome, dock.job.message.text()
    assert "same slide" in dock.result.warning.text() and not outcome.new.unmarked.any()
    assert len(dock.result.roc.axes.lines) == 3
    assert analyse.model is None
    dock.threshold.click()
    assert analyse.model.name.endswith("-threshold.onnx")
    dock.sources.complete.click()
    assert not open_marks(marked, "Reader").areas
    dock.use.click()
    assert analyse.model == outcome.path
    viewer.window.remove_dock_widget(analyse.parent())
    _, analyse = viewer.window.add_plugin_dock_widget("napari-malaria", "Analyse")
    analyse.analyse()
    finish(analyse.control.job)
    assert analyse.figures.model.text() == f"Model: {outcome.path.name}"
    assert load_analysis(marked).summary()["model"] == outcome.path.name
    dock.save_copy(tmp_path / "copy.onnx")
    assert (tmp_path / "copy.onnx").read_bytes() == outcome.path.read_bytes()


def test_training_on_nothing_says_what_to_do_until_a_slide_is_opened(add_dock, finish, session, analysed_slide):
    dock = add_dock(TrainDock)
    assert "No slide is open" in dock.sources.marked.text()
    dock.start.click()
    finish(dock.job)
    assert "add a slide that you have marked" in dock.job.message.text()
    assert dock.start.isEnabled()
    session.open(analysed_slide()[0])
    assert not dock.job.message.text()


def test_the_wheel_changes_no_number_or_choice(add_dock):
    dock = add_dock(TrainDock)
    for control in dock.seed, dock.model:
        for turn in 120, -120, -120, 120, 120:
            place, none = QPointF(5, 5), (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
            wheel = QWheelEvent(place, place, QPoint(), QPoint(0, turn), *none, Qt.ScrollPhase.NoScrollPhase, False)
            QApplication.sendEvent(control, wheel)
            assert (dock.seed.value(), dock.model.currentIndex()) == (0, 0) and not wheel.isAccepted()


def test_closing_the_dock_ends_its_training(marked, viewer, add_dock, qtbot):
    dock = add_dock(TrainDock)
    dock.model.setCurrentIndex(dock.model.findData("lenet5"))
    dock.steps.setValue(100_000)
    dock.start.click()
    qtbot.waitUntil(lambda: not dock.curves.isHidden())
    viewer.window.remove_dock_widget(dock)
    assert THREADS.waitForDone(60_000)
