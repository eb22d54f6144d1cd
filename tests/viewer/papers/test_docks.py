import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from qtpy.QtWidgets import QPushButton

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Label, is_infected, is_red
from napari_malaria.geometry import Region
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.papers.crops import crops_of_cells
from napari_malaria.methods.papers.otsu_lenet import OtsuLenet
from napari_malaria.methods.papers.unet_hue import UnetHue
from napari_malaria.viewer.docks.papers.lenet import LenetDock
from napari_malaria.viewer.docks.papers.segmentation import SegmentationDock
from napari_malaria.viewer.docks.papers.unet_hue import UnetHueDock
from napari_malaria.viewer.review_state import ReviewState
from napari_malaria.viewer.widgets.jobs import THREADS
from napari_malaria.viewer.widgets.run_control import Scope


@pytest.fixture(scope="module")
def smear():
    return simulate(800, 600, diameter=48, seed=5, parasitaemia=0.1, with_mask=True)


@pytest.fixture
def opened(session, smear, tmp_path):
    Image.fromarray(smear.image).save(tmp_path / "field.png")
    session.open(tmp_path / "field.png")
    return session


@pytest.fixture
def run(finish):
    def press(control, scope=Scope.VIEW):
        finish(control.job)  # a redraw shows its cells a moment before it frees the button
        control.scope = scope
        control.button.click()
        finish(control.job)
        assert control.job.message.property("role") != "fail", control.job.message.text()

    return press


@pytest.fixture
def redrawn(qtbot):
    return lambda dock: qtbot.waitSignal(dock.result_changed, timeout=180_000)


def truth(session, smear):
    return Analysis(smear.cells, tuple(session.slide.names), cell_diameter_px=48)


@pytest.mark.parametrize("kind", [SegmentationDock, UnetHueDock])
def test_every_step_can_be_a_layer_that_lies_on_the_slide(opened, add_dock, run, kind):
    dock = add_dock(kind)
    run(dock.control)
    assert dock.layers.boxes.keys() == dock.viewed.steps.pictures.keys()
    for title, box in dock.layers.boxes.items():
        box.setChecked(True)
        layer = opened.viewer.layers[f"{dock.title}: {title}"]
        if title == "Red cells":
            cells = dock.result.cells[is_red(dock.result.cells.label)]
            under = [layer.get_value(opened.view.to_world(xy), world=True) for xy in zip(cells.x, cells.y, strict=True)]
            assert len(set(under) - {0, None}) >= 0.97 * len(cells) > 50
        if title in ("Distance", "Laplacian of raw"):
            assert layer.colorbar.visible and layer.contrast_limits[1] < layer.data.max()
        box.setChecked(False)
        assert layer not in opened.viewer.layers


def test_a_changed_setting_redraws_and_reaches_the_lenet_dock(opened, add_dock, run, redrawn):
    segmentation, lenet = add_dock(SegmentationDock), add_dock(LenetDock)
    run(segmentation.control)
    parted = len(segmentation.result.cells)
    with redrawn(segmentation):
        segmentation.form.controls["watershed"].value = False
    assert len(segmentation.result.cells) < parted
    assert not lenet.method().watershed and lenet.result is None


def test_region_and_whole_slide_and_the_stored_result(opened, add_dock, run, tmp_path):
    dock = add_dock(UnetHueDock)
    opened.regions.choose(Region.box(0, 0, 400, 600))
    run(dock.control, Scope.REGION)
    left = len(dock.result.cells)
    assert dock.result.partial and dock.result.cells.x.max() < 400
    run(dock.control, Scope.SLIDE)
    whole = len(dock.result.cells)
    assert not dock.result.partial and whole > 1.5 * left
    assert opened.analysis is None
    opened.open(tmp_path / "field.png")
    assert len(dock.result.cells) == whole


def test_a_changed_setting_is_tried_on_the_view_and_leaves_the_whole_result(opened, add_dock, run, redrawn):
    dock = add_dock(LenetDock)
    run(dock.control, Scope.SLIDE)
    whole = dock.result
    with redrawn(dock):
        next(button for button in dock.findChildren(QPushButton) if button.text() == "As published").click()
    assert dock.method() == OtsuLenet.published()
    assert dock.result is whole and len(dock.trial.cells) < len(whole.cells)
    assert "as published" in dock.trial_note.text() and "as published" not in dock.count.text()
    run(dock.control, Scope.SLIDE)
    assert dock.trial is None and "built in, as published" in dock.count.text()


def test_a_result_is_saved_and_scored_against_the_marks_in_its_area(opened, smear, add_dock, run, finish, tmp_path):
    dock, state = add_dock(LenetDock), opened.shared(ReviewState)
    opened.regions.choose(Region.box(0, 0, 400, 600))
    run(dock.control, Scope.REGION)
    actions, cells = dock.result_actions, dock.result.cells
    actions.save_in(tmp_path / "out")
    finish(actions.job)
    assert len((tmp_path / "out/cells.csv").read_text().splitlines()) == len(cells) + 1

    state.set_reader("Reader")
    called, cleared = cells[is_infected(cells.label)], cells[cells.label == Label.RED_CELL]
    marks = [
        (called, 0, Label.RING),
        (called, 1, Label.RED_CELL),
        (cleared, 9, Label.RING),
        (cleared, 19, Label.RED_CELL),
    ]
    for some, row, label in marks:
        state.review.add(float(some.x[row]), float(some.y[row]), label)
    state.review.add(700, 300, Label.RING)
    actions.score.click()
    finish(actions.job)
    assert "4 of the 4 red cells" in actions.job.message.text()
    assert "found 1 of 2 infected; 1 false alarms in 2" in actions.job.message.text()
    assert f"calls {len(called) - 2} unmarked" in actions.job.message.text()


def test_the_prefilter_learns_from_marks_and_changes_no_count(opened, smear, add_dock, run):
    dock = add_dock(SegmentationDock)
    run(dock.prefilter.control)
    assert "Mark at least two" in dock.prefilter.control.job.message.text()
    run(dock.control)
    count = len(dock.result.cells)

    opened.overrule = lambda found: (smear.cells, np.ones(len(smear.cells), bool))
    opened.refresh_cells()
    dock.prefilter.form.controls["tile"].value = 2
    run(dock.prefilter.control, Scope.SLIDE)
    suspects = dock.prefilter.suspects
    assert 0 < suspects.kept < suspects.seen and suspects.examples == is_infected(smear.cells.label).sum()
    assert "that you marked" in dock.prefilter.summary.text()
    assert opened.viewer.layers["Suspect tiles"].data.mean() == pytest.approx(suspects.kept / suspects.seen, abs=0.1)
    run(dock.control)
    assert len(dock.result.cells) == count


def test_the_threshold_recolours_without_a_run(opened, add_dock, run):
    dock = add_dock(LenetDock)
    run(dock.control)
    assert 0 < dock.result.tally.infected_cells < 30
    assert sum(bar.get_height() for bar in dock.histogram.axes.patches) == dock.result.tally.red_cells
    dock.slider.controls["threshold"].value = 0
    assert not dock.job.running and dock.result.tally.percent == 100


def test_lenet_judges_any_segmentation(opened, smear, add_dock, run):
    dock = add_dock(LenetDock)
    opened.analysis = truth(opened, smear)
    opened.viewer.add_labels(smear.mask[::2, ::2], name="mine", scale=(2, 2))
    infected = smear.cells[is_infected(smear.cells.label)]
    for source in "U-Net", "The Analyse dock", "Layer: mine":
        dock.source.value = source
        run(dock.control, Scope.SLIDE)
        called = dock.result.cells[is_infected(dock.result.cells.label)]
        gaps = np.hypot(called.x - infected.x[:, None], called.y - infected.y[:, None])
        assert (gaps.min(axis=1) < 10).mean() >= 0.7, source


def test_own_weights_that_are_no_model_get_a_message(opened, add_dock, finish, tmp_path):
    dock = add_dock(LenetDock)
    (tmp_path / "mine.onnx").write_text("not a model")
    dock.form.controls["model"].value = tmp_path / "mine.onnx"
    dock.control.run()
    finish(dock.job)
    assert "mine.onnx" in dock.job.message.text() and dock.result is None
    dock.form.controls["model"].line_edit.value = ""
    assert dock.method().model is None


def test_a_folder_of_cut_outs_needs_no_slide(smear, add_dock, finish, tmp_path):
    for number, crop in enumerate(crops_of_cells(smear.image, smear.cells[:3])):
        Image.fromarray(crop).save(tmp_path / f"{number}.png")
    dock = add_dock(LenetDock)
    dock.slider.controls["threshold"].value = 0
    dock.classify_folder(tmp_path, tmp_path / "scores.csv")
    finish(dock.folder_job)
    assert [row["label"] for row in csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())] == [
        "infected"
    ] * 3


def test_disagreements_with_the_default_are_picked_out_and_visited(opened, add_dock, run, finish):
    dock = add_dock(LenetDock)
    run(dock.control, Scope.SLIDE)
    ours = dock.result.cells
    row, label = np.flatnonzero(ours.label == Label.RED_CELL)[20], ours.label.copy()
    label[row] = Label.RING
    opened.analysis = replace(dock.result, method="default", cells=replace(ours, label=label))
    dock.comparison.button.click()
    finish(dock.comparison.job)
    assert dock.comparison.disputed.x.tolist() == [ours.x[row]]
    dock.comparison.step(1)
    assert opened.view.centre == pytest.approx((ours.x[row], ours.y[row]), abs=1)
    dock.slider.controls["threshold"].value = 0.9
    assert "Infected by the default method only" not in opened.viewer.layers


def test_the_plots_of_hue_and_of_a_line(opened, add_dock, run, finish, redrawn):
    dock = add_dock(UnetHueDock)
    run(dock.control)
    inside, outside, ellipse = (len(line.get_xdata()) for line in dock.scatter.axes.lines)
    assert inside > 5 * outside > 0 and ellipse
    with redrawn(dock):
        dock.settings.update(**UnetHue.as_published)
    assert dock.detecting.controls["detector"].value == "Mahalanobis, published"
    dock.profile.line.drawn.emit(Region(((100, 300), (500, 300))))
    finish(dock.profile.job)
    assert len(dock.profile.profiles) == 5 and all(np.ptp(values) > 0 for values in dock.profile.profiles.values())


def test_adapting_draws_its_loss_and_holds_for_this_slide_only(opened, smear, add_dock, finish):
    dock = add_dock(UnetHueDock)
    dock.adapting.steps_an_epoch = 1
    dock.adapting.button.click()
    finish(dock.adapting.job)
    finish(dock.job)
    assert len(dock.adapting.curve.axes.lines[0].get_ydata()) == 15
    assert dock.result.model_version == dock.method().version() != UnetHue().version()
    opened.viewer.add_image(smear.image[::-1].copy())
    assert dock.method().model is None and dock.result is None


def test_closing_the_dock_takes_its_layers_along(opened, add_dock, run):
    dock = add_dock(SegmentationDock)
    dock.layers.boxes["Filled"].setChecked(True)
    run(dock.control)
    assert sum(layer.visible for layer in opened.viewer.layers) == 3
    opened.viewer.window.remove_dock_widget(dock.parent())
    assert len(opened.viewer.layers) == 1


def test_layers_show_only_while_their_dock_is_in_front(opened, add_dock, run):
    dock = add_dock(SegmentationDock)
    run(dock.control)
    dock.parent().visibilityChanged.emit(False)
    dock.layers.boxes["Filled"].setChecked(True)
    assert [layer for layer in opened.viewer.layers if layer.visible] == [opened.layer]
    dock.parent().visibilityChanged.emit(True)
    assert sum(layer.visible for layer in opened.viewer.layers) == 3


def test_a_views_result_follows_the_field(session, smear, add_dock, run, redrawn, tmp_path):
    (folder := tmp_path / "fields").mkdir()
    for name, image in ("a", smear.image), ("b", smear.image[::-1]):
        Image.fromarray(image).save(folder / f"{name}.png")
    session.open(folder)
    dock = add_dock(SegmentationDock)
    run(dock.control)
    with redrawn(dock):
        session.step(1)
    assert set(dock.result.cells.image) == {1}


def test_a_picture_without_blood_is_refused_with_the_reason(session, add_dock, finish):
    session.viewer.add_image(np.full((400, 400, 3), 230, np.uint8))
    dock = add_dock(UnetHueDock)
    dock.control.run()
    finish(dock.job)
    assert "glass" in dock.job.message.text() and dock.result is None


def test_closing_the_dock_ends_its_training(opened, add_dock, qtbot):
    dock = add_dock(UnetHueDock)
    dock.adapting.steps_an_epoch = 100_000
    dock.adapting.button.click()
    qtbot.waitUntil(lambda: bool(dock.adapting.losses))
    opened.viewer.window.remove_dock_widget(dock.parent())
    assert THREADS.waitForDone(60_000)
    assert dock.method().model is None
