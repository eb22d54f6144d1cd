from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import save_analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box
from napari_malaria.slides import open_slide
from napari_malaria.viewer.session import Session, Spot, describe

CELLS = Cells.at([100, 300], [80, 200], 25, [Label.RED_CELL, Label.RING], [0.01, 0.97])


def plain(shade=200, width=400, height=300):
    return np.full((height, width, 3), shade, np.uint8)


def analysed(session, cells=CELLS):
    session.analysis = Analysis(cells, tuple(session.slide.names))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "fields").mkdir()
    for number in range(3):
        Image.fromarray(plain(100 + number, 400 + 100 * number)).save(tmp_path / "fields" / f"{number}.png")
    return tmp_path / "fields"


def test_docks_that_napari_makes_share_the_session(viewer, session):
    _, dock = viewer.window.add_plugin_dock_widget("napari-malaria", "Analyse")
    assert dock.session is session is Session.of(viewer)


def test_the_slide_is_the_rgb_layer_added_or_picked_last(viewer, session):
    first = viewer.add_image(plain(1), name="first")
    analysed(session)
    viewer.add_image(np.zeros((30, 30)), name="grey")
    assert session.layer is first and len(session.cells) == 2

    second = viewer.add_image(plain(2), name="second")
    assert session.layer is second and not len(session.cells) and "Outlines" not in viewer.layers
    viewer.layers.selection.active = first
    assert session.slide.name == "first"
    viewer.layers.remove(first)
    assert session.layer is second


def test_new_pixels_in_a_layer_are_a_new_slide(viewer, session):
    layer = viewer.add_image(plain())
    analysed(session)
    layer.data = plain(width=500)
    assert session.analysis is None and session.picture.box.width == 500


@pytest.mark.parametrize("everything", [False, True])
def test_deleting_the_slide_takes_its_overlays(viewer, session, qtbot, everything):
    viewer.add_image(plain())
    analysed(session)
    if everything:
        viewer.layers.select_all()
    viewer.layers.remove_selected()
    qtbot.waitUntil(lambda: not viewer.layers)
    assert session.slide is None


def test_a_bad_file_leaves_the_open_slide(session, folder, tmp_path):
    session.open(folder / "0.png")
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(InputError, match=r"cut\.jpg"):
        session.open(tmp_path / "cut.jpg")
    assert session.slide.name == "0.png"


def test_stepping_through_fields_keeps_the_analysis(viewer, session, folder):
    viewer.open(folder, plugin="napari-malaria")
    analysed(session, replace(CELLS, image=np.array([0, 2], np.int32)))
    session.step(1)
    assert np.asarray(session.layer.data[0][0, 0]).tolist() == [101] * 3
    assert session.cell_at(100, 80) is None
    session.select_row(1)
    assert session.image == 2 and session.view.centre == pytest.approx((300, 200))
    session.step(1)
    assert session.image == 2 and len(session.cells) == 2


def test_a_field_that_has_gone_is_named_and_the_last_one_stays(session, folder, monkeypatch):
    told = []
    monkeypatch.setattr("napari_malaria.viewer.layers.state.show_warning", told.append)
    session.open(folder)
    (folder / "1.png").unlink()
    session.step(1)
    assert session.image == 0 and "1.png" in told[0]


def test_the_stored_analysis_is_there_on_opening(viewer, session, folder):
    save_analysis(open_slide(folder / "0.png"), Analysis(CELLS, ("0.png",)))
    session.open(folder / "0.png")
    assert session.cells.label.tolist() == CELLS.label.tolist() and "Outlines" in viewer.layers
    session.open(folder / "1.png")
    assert session.analysis is None and [layer.name for layer in viewer.layers] == ["1.png"]
    viewer.open(folder / "0.png", plugin="napari-malaria")
    assert len(session.cells) == 2 and [layer.name for layer in viewer.layers] == ["1.png", "0.png", "Outlines"]


def test_a_click_selects_the_cell_under_it(viewer, session, click):
    viewer.add_image(plain(), scale=(0.25, 0.25), translate=(70, -30))
    analysed(session)
    clicks = []
    session.clicked.connect(clicks.append)
    click(310, 190)
    assert session.selected == Spot(300, 200) and session.selected_row == 1
    click(200, 30)
    assert session.selected is None
    assert [(round(each.x), round(each.y), each.row) for each in clicks] == [(310, 190, 1), (200, 30, None)]


def test_a_readers_decision_overrules_the_machine_on_screen_only(viewer, session):
    viewer.add_image(plain())
    session.overrule = lambda cells: (replace(cells, label=np.full_like(cells.label, Label.PLATELET)), cells.x > 0)
    analysed(session)
    assert describe(session, 1).splitlines() == ["Platelet, by the reader", "Score 0.97 (1 is surely infected)"]
    assert session.analysis.cells.label[1] == Label.RING


def test_a_drawn_region_comes_in_slide_pixels(viewer, session, qtbot):
    layer = viewer.add_image(plain(), scale=(0.25, 0.25), translate=(70, -30))
    session.regions.draw()
    pen = viewer.layers.selection.active
    assert pen.mode == "add_rectangle"
    pen.add_rectangles([[pen.world_to_data(session.view.to_world(corner)) for corner in [(10.2, 20.2), (109.8, 89.8)]]])
    qtbot.waitUntil(lambda: session.regions.current is not None)
    assert session.regions.current.bounds == (10, 20, 110, 90)
    assert viewer.layers.selection.active is layer and pen.mode == "pan_zoom"


def test_a_stack_is_a_specimen_of_fields(viewer, session):
    viewer.add_image(np.stack([plain(shade) for shade in (10, 20, 30)]), rgb=True)
    analysed(session, replace(CELLS, image=np.array([0, 2], np.int32)))
    viewer.dims.set_current_step(0, 0)
    assert session.image == 0 and session.cell_at(100, 80) == 0
    session.select_row(1)
    assert viewer.dims.current_step[0] == 2 and session.picture.read(0, Box(0, 0, 1, 1)).pixels[0, 0, 0] == 30


def test_another_focal_plane_changes_only_the_pixels_on_screen(session, tmp_path):
    sharp = np.random.default_rng(0).integers(0, 255, (300, 400, 3), np.uint8)
    tifffile.imwrite(tmp_path / "z.ome.tif", np.stack([plain(90), sharp, plain(110)]), metadata={"axes": "ZYXS"})
    session.open(tmp_path / "z.ome.tif")
    analysed(session)
    assert session.plane == 1
    session.plane = 7
    assert session.plane == 2 and np.asarray(session.layer.data[0][0, 0]).tolist() == [110] * 3
    assert len(session.cells) == 2 and session.picture.plane == 1
