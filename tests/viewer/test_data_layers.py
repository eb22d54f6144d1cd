"""Results as a user of plain napari meets them: through its own layers and calls."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from napari.utils.notifications import notification_manager
from PIL import Image
from qtpy.QtWidgets import QInputDialog, QMessageBox
from skimage.measure import regionprops

from napari_malaria import open_slide
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import load_analysis, save_analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.learning.simulator import simulate
from napari_malaria.review.decisions import Review
from napari_malaria.slides import slide_from_array
from napari_malaria.viewer.layers.data_layers import SETTLE_MS
from napari_malaria.viewer.review_state import remember_reader

POINTS, SUSPECTS = "Suspects and marks", 30


@pytest.fixture
def film(tmp_path):
    """Analysed: a hundred cells, 50 px apart, ten to a line, of which the first thirty are called rings."""
    path, (y, x) = tmp_path / "film.tif", np.mgrid[50:550:50, 50:550:50].reshape(2, -1)
    pixels = np.random.default_rng(0).integers(200, 255, (600, 700, 3), np.uint8)
    tifffile.imwrite(path, pixels, resolution=(40000, 40000), resolutionunit="centimeter")
    cells = Cells.at(x, y, 15, np.where(np.arange(100) < SUSPECTS, Label.RING, Label.RED_CELL), np.linspace(1, 0, 100))
    save_analysis(open_slide(path), Analysis(cells, ("film.tif",), cell_diameter_px=30))
    return path


@pytest.fixture
def layers(viewer, film, qtbot):
    remember_reader("Ann")
    viewer.open(film, plugin="napari-malaria")
    viewer.window.add_plugin_dock_widget("napari-malaria", "Analyse")
    qtbot.waitUntil(lambda: all(name in viewer.layers for name in ("Cells", POINTS, "Regions")))
    notification_manager.records.clear()
    return viewer.layers


def saved(path, method="default"):
    """As another program finds the reader's work on disk."""
    slide = open_slide(path)
    return Review(slide, "Ann", load_analysis(slide, method))


def marks_of(path):
    return sorted((round(mark.x), round(mark.y), mark.label.key) for mark in saved(path).store.marks.values())


def told():
    return notification_manager.records[-1].message


def press(layer, keys):
    (action,) = [action for binding, action in layer.keymap.items() if str(binding) == keys]
    action(layer)


def test_ids_are_those_of_the_table_and_lie_on_the_image(layers, film):
    table, ids = load_analysis(open_slide(film)).to_dataframe().set_index("id"), layers["Cells"]
    regions = regionprops(ids.data)
    assert ids.data.shape == (600, 700) and [region.label for region in regions] == list(table.index)
    assert np.allclose([region.centroid for region in regions], table[["y", "x"]] - 0.5, atol=0.5)
    assert [region.area for region in regions] == pytest.approx([np.pi * 15**2] * 100, rel=0.03)
    points = layers[POINTS]
    assert [ids.data[int(y), int(x)] for y, x in points.data] == list(points.features["id"]) == list(table.index[:30])
    assert not ids.editable


def test_a_new_layer_gets_the_images_coordinates_whichever_of_ours_is_selected(viewer, layers):
    image, ours = layers[0], list(layers)[1:]
    assert len(ours) == 4 and layers.extent.step == pytest.approx(image.scale)
    for layer in ours:
        assert layer.data_to_world((100, 200)) == pytest.approx(image.data_to_world((100, 200)))
        assert tuple(layer.scale) == tuple(image.scale)
    layers.selection.active = layers["Outlines"]
    assert layers["Outlines"].data.shape == (600, 700)


def test_adding_a_point_marks_the_cell_under_it_or_a_missed_one(layers, film, qtbot):
    points = layers[POINTS]
    points.add([[505, 48]])
    points.feature_defaults["label"] = "gametocyte"
    points.add([[299.5, 649.5]])
    assert marks_of(film) == [(50, 500, "infected"), (650, 300, "gametocyte")]
    assert "1 cell marked" in told()
    qtbot.waitUntil(lambda: list(points.features["id"][-2:]) == [91, 101] and layers["Cells"].data[300, 650] == 101)
    assert points.data[-2].tolist() == [499.5, 49.5]


def test_deleting_points_rejects_suspects_and_unmarks_the_rest_in_one_step(layers, film, qtbot):
    points = layers[POINTS]
    points.add([[299.5, 649.5]])
    points.selected_data = {0, 1, SUSPECTS}
    points.remove_selected()
    assert marks_of(film) == [(50, 50, "red_cell"), (100, 50, "red_cell")]
    assert "2 cells rejected" in told() and saved(film).merged.tally.infected_cells == SUSPECTS - 2
    qtbot.wait(300)
    assert len(points.data) == SUSPECTS - 2
    press(points, "Ctrl+Z")
    assert marks_of(film) == [(650, 300, "infected")]
    qtbot.waitUntil(lambda: len(points.data) == SUSPECTS + 1)


def test_assigning_fewer_points_relabels_none_of_the_rest(layers, film):
    points = layers[POINTS]
    points.features = points.features.assign(label=["schizont"] + ["ring"] * (SUSPECTS - 1))
    points.data = points.data[1:]
    assert marks_of(film) == [(50, 50, "red_cell")]


def test_a_move_counts_only_if_it_leaves_the_cell(layers, film, qtbot):
    points = layers[POINTS]
    first = points.data.copy()
    points.data = first + np.eye(SUSPECTS, 2) * 4
    assert not marks_of(film)
    qtbot.waitUntil(lambda: np.array_equal(points.data, first))
    points.data = np.vstack([[497, 52], first[1:]])
    assert marks_of(film) == [(50, 50, "red_cell"), (50, 500, "ring")]
    press(points, "Ctrl+Z")
    assert not marks_of(film)


def test_relabelling_or_confirming_in_the_features_table(layers, film, qtbot):
    features = layers[POINTS].features  # napari's table writes in place, with no event
    features.loc[0, "label"], features.loc[1, "reviewed"] = "schizont", True
    qtbot.waitUntil(lambda: bool(notification_manager.records))
    assert marks_of(film) == [(50, 50, "schizont"), (100, 50, "ring")]
    qtbot.wait(50)
    layers[POINTS].features.loc[0, "reviewed"] = False
    qtbot.waitUntil(lambda: layers[POINTS].features["label"][0] == "ring")
    assert marks_of(film) == [(100, 50, "ring")]


def test_a_decision_in_the_gallery_reaches_the_layer(viewer, layers, qtbot):
    _, annotate = viewer.window.add_plugin_dock_widget("napari-malaria", "Annotate")
    annotate.state.review.decide([2], Label.TROPHOZOITE)
    assert layers[POINTS].features["label"][2] == "ring"  # the key did not wait for it
    qtbot.waitUntil(lambda: tuple(layers[POINTS].features.loc[2, ["label", "reviewed"]]) == ("trophozoite", True))


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda points: points.add([[-40, 9000]]), "outside the picture"),
        (lambda points: setattr(points, "features", points.features.assign(label="ryng")), "one of red_cell, ring"),
        (lambda points: setattr(points, "features", {"mine": np.zeros(SUSPECTS)}), "label and reviewed columns"),
        (lambda points: setattr(points, "data", np.zeros((0, 2))), "not kept"),
    ],
)
def test_a_bad_or_unconfirmed_edit_is_named_and_put_back(layers, film, qtbot, monkeypatch, edit, words):
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.No)
    points = layers[POINTS]
    edit(points)
    assert words in told()
    qtbot.waitUntil(
        lambda: list(points.features.get("label", ())) == ["ring"] * SUSPECTS == ["ring"] * len(points.data)
    )
    assert not marks_of(film)


def test_the_first_edit_asks_who_is_reading(viewer, film, qtbot, monkeypatch):
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("Ann", True))
    viewer.open(film, plugin="napari-malaria")
    viewer.window.add_plugin_dock_widget("napari-malaria", "Analyse")
    qtbot.waitUntil(lambda: POINTS in viewer.layers)
    viewer.layers[POINTS].remove([0])
    assert marks_of(film) == [(50, 50, "red_cell")]


def test_selecting_or_removing_our_layers_decides_nothing(layers, film, qtbot):
    points = layers.selection.active = layers[POINTS]
    assert points.visible
    points.selected_data = {0, 5}
    points.selected_data = {3}
    for name in POINTS, "Regions", "Cells":
        layers.remove(name)
    qtbot.wait(350)
    assert saved(film).store.next_undo is None


def test_regions_are_drawn_reshaped_repurposed_and_deleted(layers, film, qtbot):
    def counted():
        return saved(film).merged.cells.counted.sum()

    regions = layers["Regions"]
    regions.add_rectangles([[[20, 20], [120, 220]]])
    assert counted() == 8 and "8 of 100 cells" in told()
    qtbot.wait(50)
    regions.data = [regions.data[0] * (1.5, 1)]
    assert counted() == 12 and len(saved(film).merged.areas) == 1
    qtbot.wait(50)
    regions.features.loc[0, "purpose"] = "leave_out"
    qtbot.waitUntil(lambda: "88 of 100" in told())
    regions.add_lines([[[0, 0], [300, 300]]])
    assert "no area" in told()
    qtbot.waitUntil(lambda: regions.nshapes == 1)
    regions.selected_data = {0}
    regions.remove_selected()
    assert counted() == 100
    press(regions, "Ctrl+Z")
    qtbot.waitUntil(lambda: list(regions.features["purpose"]) == ["leave_out"])
    assert counted() == 88


def test_editing_the_region_to_analyse_changes_it(viewer, session, qtbot):
    viewer.add_image(np.zeros((300, 400, 3), np.uint8))
    session.regions.draw()
    pen = viewer.layers["Region"]
    pen.add_rectangles([[[9.5, 9.5], [49.5, 99.5]]])
    qtbot.waitUntil(lambda: session.regions.current is not None)
    pen.data = [pen.data[0] + 100]
    qtbot.waitUntil(lambda: session.regions.current.bounds == (110, 110, 200, 150))
    pen.data = []
    qtbot.waitUntil(lambda: session.regions.current is None)


def test_a_papers_cells_are_layers_whose_edits_are_the_same_readers_marks(viewer, tmp_path, qtbot):
    from napari_malaria.viewer.widgets.run_control import Scope

    remember_reader("Ann")
    Image.fromarray(simulate(640, 480, diameter=48, seed=5, parasitaemia=0.1).image).save(path := tmp_path / "a.png")
    viewer.open(path, plugin="napari-malaria")
    _, dock = viewer.window.add_plugin_dock_widget("napari-malaria", "U-Net and hue")
    dock.control.scope = Scope.SLIDE
    dock.control.button.click()
    qtbot.waitUntil(lambda: dock.result is not None and not dock.job.running)
    names = [f"{dock.title}: {name}" for name in ("suspects and marks", "cells")]
    qtbot.waitUntil(lambda: all(name in viewer.layers for name in names))
    qtbot.wait(2 * SETTLE_MS)  # they may hold the run's first cells, until a timer that ends before this one
    points, ids = (viewer.layers[name] for name in names)
    assert len(np.unique(ids.data)) - 1 == len(dock.result.cells)
    before = saved(path, "unet-hue").merged.tally.infected_cells
    points.remove([0])
    assert saved(path, "unet-hue").merged.tally.infected_cells == before - 1 == len(points.data)


def test_napari_saves_every_layer_with_its_own_writers(layers, tmp_path):
    layers["Regions"].add_rectangles([[[20, 20], [120, 220]]])
    assert len(layers.save(str(tmp_path / "all"))) == len(layers) == 5
    assert np.array_equal(tifffile.imread(tmp_path / "all" / "Cells.tif"), layers["Cells"].data)
    assert tifffile.imread(tmp_path / "all" / "Outlines.tif").shape == (600, 700)
    assert tifffile.imread(tmp_path / "all" / "film.tif").shape == (600, 700, 3)
    layers[POINTS].save(str(tmp_path / "plain.csv"))
    assert (tmp_path / "plain.csv").read_text().startswith("index,axis-0")


def test_points_and_regions_are_saved_as_marks(layers, tmp_path):
    layers[POINTS].add([[299.5, 649.5]])
    layers["Regions"].add_rectangles([[[20, 20], [120, 220]]])
    layers[POINTS].save(str(tmp_path / "marks.csv"), plugin="napari-malaria")
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig") as file:
        rows = {(float(row["x"]), float(row["y"])): row for row in csv.DictReader(file)}
    assert len(rows) == SUSPECTS + 1 and (rows[650, 300]["label"], rows[650, 300]["reader"]) == ("infected", "Ann")
    assert not rows[50, 50]["reader"] and "not reviewed" in rows[50, 50]["note"]
    layers.selection = {layers[POINTS], layers["Regions"]}
    layers.save(str(tmp_path / "both.geojson"), selected=True)
    assert len(json.loads((tmp_path / "both.geojson").read_text())["features"]) == SUSPECTS + 2


def test_a_users_own_layers_are_saved_in_our_formats_too(viewer, tmp_path):
    viewer.add_points([[9.5, 19.5]], features={"label": ["Troph"]}).save(str(tmp_path / "a.csv"), "napari-malaria")
    assert "20.0,10.0,trophozoite" in (tmp_path / "a.csv").read_text()
    assert viewer.add_image(np.zeros((9, 9), np.uint8)).save(str(tmp_path / "b")) == [str(tmp_path / "b.tif")]
    assert not tifffile.TiffFile(tmp_path / "b.tif").is_bigtiff  # napari's own writer is still the default
    pixels = np.full((40, 50, 3), 120, np.uint8)
    viewer.add_image(pixels).save(str(tmp_path / "a.dzi"))
    assert open_slide(tmp_path / "a.dzi").pictures[0].box == (0, 0, 50, 40)


def test_a_large_slides_ids_are_lazy_and_saved_tile_by_tile(viewer, session, qtbot, tmp_path):
    session.open(slide_from_array([np.broadcast_to(np.uint8(200), (6000 >> n, 6100 >> n, 3)) for n in range(4)]))
    session.analysis = Analysis(Cells.at([1020, 6000], [1030, 5900], 20), ("slide",))
    qtbot.waitUntil(lambda: "Cells" in viewer.layers)
    ids = viewer.layers["Cells"]
    assert ids.multiscale and ids.data[0].shape == (6000, 6100) and ids.data[0][5900, 6000].compute() == 2
    ids.save(str(tmp_path / "ids.tif"), plugin="napari-malaria")
    first, second = regionprops(tifffile.imread(tmp_path / "ids.tif"))
    assert first.area == second.area and first.centroid == pytest.approx((1029.5, 1019.5), abs=0.5)


def test_the_manuals_example_goes_from_an_array_to_a_table_to_layers(viewer, monkeypatch):
    monkeypatch.setattr("napari.Viewer", lambda: viewer)
    page, names = (Path(__file__).parents[2] / "docs" / "napari.md").read_text(encoding="utf-8"), {}
    exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)), names)
    cells, suspects = names["cells"].set_index("id"), viewer.layers["Suspects"]
    assert len(cells) > 50 and list(names["measured"]["label"]) == list(cells.index)
    assert len(suspects.data) == (~cells["label"].isin(["red_cell", "white_cell", "platelet", "artefact"])).sum() > 0
    assert [viewer.layers["Cells"].get_value(point) for point in suspects.data] == list(suspects.features["id"])


def test_without_the_layer_list_only_the_drawing_and_saved_regions_stay(layers, session, qtbot):
    layers["Regions"].add_rectangles([[[20, 20], [120, 220]]])
    layers.selection.active = layers["Regions"]
    session.has_data_layers = False
    qtbot.waitUntil(lambda: {layer.name for layer in layers} == {"film.tif", "Outlines", "Regions"})
    assert layers.selection.active is session.layer
