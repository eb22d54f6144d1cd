import sqlite3
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtWidgets import QInputDialog

from napari_malaria.analysis.store import save_analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.geometry import Box, Region
from napari_malaria.review.database import MarkDatabase
from napari_malaria.review.exchange.importing import read_marks
from napari_malaria.review.marks import Purpose
from napari_malaria.review.readers import open_marks
from napari_malaria.viewer.docks.annotate import more_menu as files
from napari_malaria.viewer.docks.annotate.dock import AnnotateDock
from napari_malaria.viewer.docks.annotate.navigation import scale_bar
from napari_malaria.viewer.widgets.keys import CLASS_KEYS


def stored(slide, reader="first reader"):
    return sorted((mark.x, mark.y, mark.label) for mark in open_marks(slide, reader).marks.values())


def test_a_key_is_saved_and_counts_overlay_gallery_and_view_follow(dock, session, press, qtbot):
    press(dock.gallery.grid, "K", "Return")
    assert stored(session.slide) == [(150, 150, Label.RED_CELL), (250, 150, Label.RING)]
    assert (session.cells.label[0], session.decided[:3].tolist()) == (Label.RED_CELL, [True, True, False])
    assert (dock.gallery.grid.row, session.selected_row) == (2, 2)
    qtbot.waitUntil(lambda: session.view.centre == (350, 150) and dock.figure.text() == "At least 1.0% (1 confirmed)")
    assert "Go on: about" in dock.guide.text()
    press(dock.gallery.grid, "Ctrl+Z", "Ctrl+Z", "Ctrl+Shift+Z")
    assert (dock.gallery.grid.row, stored(session.slide)) == (0, [(150, 150, Label.RED_CELL)])


def test_the_name_is_asked_once_and_nothing_is_marked_without_it(
    session, add_dock, photograph, analysis, press, monkeypatch
):
    answers = [("", False), ("  A  Reader ", True)]
    monkeypatch.setattr(QInputDialog, "getText", lambda *args, **keywords: answers.pop(0))
    session.open(photograph("film.png"))
    session.analysis = analysis
    gallery = add_dock(AnnotateDock).gallery
    press(gallery.grid, "Right", "J")
    assert ("name" in gallery.message.text(), session.decided.any()) == (True, False)
    press(gallery.grid, "J", "J")
    assert stored(session.slide, "A Reader") == [(250, 150, Label.INFECTED), (350, 150, Label.INFECTED)]


def test_a_page_goes_by_in_one_action_once_its_infected_cells_are_decided(dock, session, press):
    grid, page = dock.gallery.grid, len(dock.gallery.grid.page)
    session.analysis.cells.label[4] = session.cells.label[4] = Label.WHITE_CELL
    press(grid, "J", "Ctrl+K")
    assert 5 <= page == session.decided.sum() == grid.page.start == grid.row
    assert session.cells.label[:5].tolist() == [Label.INFECTED, *[Label.RED_CELL] * 3, Label.WHITE_CELL]


def test_confirming_never_calls_a_cell_uninfected_nor_a_gametocyte(blank_dock, session, analysis, press):
    analysis.cells.label[1] = Label.GAMETOCYTE
    session.analysis, grid = analysis, blank_dock.gallery.grid
    press(grid, "Shift+Return", "Return")
    assert (session.decided.nonzero()[0].tolist(), grid.row) == ([0, 2], 1)
    assert "left out of the percentage" in blank_dock.gallery.message.text()
    press(grid, "9", "Return", "Shift+Return")
    assert (session.decided.sum(), grid.row, grid.source.info(3).caption) == (3, 3, "Any parasite?")


def test_a_thumbnail_shows_which_neighbour_is_confirmed_already(blank_dock, session, analysis, press):
    session.analysis = replace(analysis, cells=Cells.at([500, 534, 900], 500, 20, score=[0.9, 0.8, 0.7]))
    grid = blank_dock.gallery.grid
    press(grid, "J")
    grid.grab()
    assert [grid.source.info(row).confirmed_beside for row in range(3)] == [(), ((-0.5, 0),), ()]


def test_the_gallery_follows_the_queue_until_review_can_stop(blank_dock, session, analysis, press, qtbot):
    y, x = np.mgrid[25:1600:50, 25:2000:50].reshape(2, -1)
    session.analysis = replace(analysis, cells=Cells.at(x, y, 20, score=np.geomspace(0.1, 1e-4, len(x))))
    grid, merged = blank_dock.gallery.grid, blank_dock.state.review.merged
    while not merged.queue.can_stop:
        press(grid, "J" if grid.row < 20 else "K")
    assert session.decided.sum() < 180 and session.decided[600:].any()
    qtbot.waitUntil(lambda: "Review can stop" in blank_dock.guide.text() and not blank_dock.report.isHidden())


def test_a_cell_at_the_edge_is_shown_large_with_no_black_around_it(blank_dock, session, analysis, press, qtbot):
    session.analysis = replace(analysis, cells=Cells.at([900, 1990], [900, 1590], 20, score=[0.9, 0.8]))
    press(blank_dock.gallery.grid, "Right")
    qtbot.waitUntil(lambda: 40 * session.view.zoom > 200)
    view = session.view
    assert view.box.x1 == 2000 and view.box.width >= view.screen_size[0] / view.zoom - 1 and view.box.y1 == 1600


def test_a_click_on_the_slide_picks_the_thumbnail_even_past_a_filter(dock, session, click, press):
    dock.filters.classes.setCurrentText("Any parasite")
    assert dock.gallery.grid.rows.tolist() == [0, 1, 2]
    session.view.look_at(600, 600, 1)
    click(655, 652)
    assert dock.gallery.grid.row == 55
    press(dock.gallery.grid, "9")
    assert (stored(session.slide), session.view.centre) == ([(650, 650, Label.TROPHOZOITE)], (600, 600))


def test_after_work_on_the_slide_the_review_resumes_where_it_was(dock, click, press):
    press(dock.gallery.grid, "Right", "Return")
    click(650, 650), click(950, 950)
    press(dock.gallery.grid, "8", "/")
    assert dock.gallery.grid.row == 2


def test_adding_moving_noting_and_deleting_without_an_analysis(blank_dock, session, click, press, monkeypatch):
    grid = blank_dock.gallery.grid
    session.view.look_at(600, 600, 1)
    for _ in range(2):
        for label, key in CLASS_KEYS.items():
            click(100 * label, 300)
            press(grid, key)
        assert stored(session.slide) == [(100 * label, 300, label) for label in sorted(CLASS_KEYS)]
        press(grid, "Home", "Shift+End", "Del")
        assert (stored(session.slide), len(grid.rows)) == ([], 0)
    press(grid, "Ctrl+Z")
    for key in CLASS_KEYS.values():  # none of them deletes
        press(grid, "Home", "Shift+End", key)
        assert len(stored(session.slide)) == len(grid.rows) == 10
    click(700, 700, modifiers=["Shift"])
    blank_dock.tools.move_button.click()
    click(800, 900)
    monkeypatch.setattr(QInputDialog, "getText", lambda *args, **keywords: ("<b>odd", True))
    press(grid, "Q")
    assert (grid.source.info(grid.row).note, session.cell_at(800, 900)) == ("<b>odd", grid.row)
    assert session.cell_at(700, 700) is None


def test_marks_are_in_slide_pixels_whatever_the_layers_scale_and_the_zoom(blank_dock, session, click, press):
    session.layer.scale, session.layer.translate = (0.25, 0.25), (500, -70)
    for level in 0, 2, 4:
        session.view.look_at(600, 600, 1 / 2**level)
        click(400.5 + 300 * level, 300.5)
        press(blank_dock.gallery.grid, "8")
    assert stored(session.slide) == [(x, 300.5, Label.RING) for x in (400.5, 1000.5, 1600.5)]


def test_regions_are_drawn_deleted_and_undone(dock, session, click, press):
    dock.tools.draw(Purpose.LEAVE_OUT, "rectangle")
    dock.state.pen.drawn.emit(Region.box(100, 100, 300, 200))
    assert (session.cells.counted.sum(), len(session.excluded), dock.gallery.grid.row) == (98, 1, 2)
    dock.tools.delete_region()
    click(200, 120)
    assert (session.cells.counted.sum(), session.excluded) == (100, ())
    press(dock.gallery.grid, "Ctrl+Z")
    assert session.cells.counted.sum() == 98


def test_cells_that_arrive_during_review_join_behind_the_chosen_ones(blank_dock, session, analysis, press):
    grid = blank_dock.gallery.grid
    session.analysis = replace(analysis, cells=analysis.cells[50:], finished=False)
    press(grid, "K", "Shift+Right")
    session.analysis = analysis
    press(grid, "Ctrl+K")  # too soon to have seen them
    assert grid.rows[:5].tolist() == [50, 51, 52, 0, 1]
    assert (grid.chosen, session.decided.nonzero()[0].tolist()) == ([51, 52], [50])


def test_a_decision_or_a_filter_among_many_cells_rebuilds_nothing(blank_dock, session, analysis, press):
    x, y = np.random.default_rng(0).uniform(0, 1600, (2, 100_000))
    session.analysis = replace(analysis, cells=Cells.at(x, y, 2, score=np.linspace(1, 0, 100_000)))
    index, labels = session.index, session.cells.label
    press(blank_dock.gallery.grid, "8")
    blank_dock.filters.scores.setCurrentText("0.9 and up")
    assert (labels[0], len(blank_dock.gallery.grid.rows)) == (Label.RING, 10_000)
    assert session.index is index and session.cells.label is labels


def test_a_thumbnail_is_centred_on_its_cell_and_invents_nothing_beyond_the_edge(dock, session):
    row = dock.state.review.add(0, 50, Label.RING)
    thumbnail = dock.gallery.grid.source.picture(row, 68)
    assert (thumbnail[:, :34] == 255).all()
    assert (thumbnail[:, 34:] == session.picture.read(0, Box(0, 16, 34, 84)).pixels).all()


def test_a_given_list_is_shown_in_its_own_order(dock, session, press):
    dock.state.show_list([40, 2, 77], "Random sample")
    press(dock.gallery.grid, "J", "K")
    assert (dock.gallery.grid.row, dock.list_title.text()) == (77, "Random sample: 2 of 3 done")
    assert session.cells.label[[40, 2]].tolist() == [Label.INFECTED, Label.RED_CELL]


def test_reopening_returns_to_the_same_place_and_another_slide_gets_nothing(
    dock, session, analysis, photograph, press, click, qtbot
):
    first = session.slide
    save_analysis(first, analysis)
    qtbot.wait(1)
    press(dock.gallery.grid, "J", "J", "Right")
    view = session.view.centre, session.view.zoom
    session.open(photograph("other.png", seed=1))
    press(dock.gallery.grid, "J")
    assert (stored(session.slide), len(dock.gallery.grid.rows), len(session.cells)) == ([], 0, 0)
    dock.files.recent.aboutToShow.emit()
    next(action for action in dock.files.recent.actions() if "film.png" in action.text()).trigger()
    qtbot.waitUntil(lambda: dock.gallery.grid.row == 3)
    assert ((session.view.centre, session.view.zoom), session.decided.sum()) == (view, 2)


@pytest.fixture
def held_import(dock, tmp_path, monkeypatch):
    """An import of one mark, which goes on when the event is set."""
    go_on = threading.Event()
    monkeypatch.setattr(files, "read_marks", lambda *arguments, **_: go_on.wait() and read_marks(*arguments[:3]))
    (tmp_path / "m.csv").write_text("x,y,label\n5,5,ring")
    dock.files.import_file(tmp_path / "m.csv")
    yield go_on
    go_on.set()


def test_an_import_that_ends_after_the_slide_has_gone_lands_nowhere(dock, session, photograph, held_import, jobs_end):
    first = session.slide
    session.open(photograph("other.png", seed=1))
    held_import.set()
    jobs_end()
    assert stored(first) == stored(session.slide) == []


def test_keys_wait_for_an_import_which_is_then_one_step_to_undo(dock, session, held_import, press, finish):
    press(dock.gallery.grid, "J")
    assert "wait for the import" in dock.gallery.message.text() and stored(session.slide) == []
    held_import.set()
    finish(dock.job)
    press(dock.gallery.grid, "J")
    assert len(stored(session.slide)) == session.decided.sum() == 2
    press(dock.gallery.grid, "Ctrl+Z", "Ctrl+Z")
    assert stored(session.slide) == []


def test_a_mark_that_a_full_disk_refuses_is_not_shown_as_made(dock, session, press, monkeypatch):
    def full(*_arguments):
        raise sqlite3.OperationalError("database or disk is full")

    press(dock.gallery.grid, "J")
    with monkeypatch.context() as disk:
        disk.setattr(MarkDatabase, "append", full)
        press(dock.gallery.grid, "J")
    assert "disk is full" in dock.gallery.message.failure and (session.decided.sum(), dock.gallery.grid.row) == (1, 1)
    press(dock.gallery.grid, "J")
    assert len(stored(session.slide)) == 2


def test_import_mapping_and_export(dock, session, tmp_path, finish):
    (tmp_path / "m.csv").write_text("x;y;label\n650,5;650;Pf")
    dock.files.import_file(tmp_path / "m.csv")
    finish(dock.job)
    dock.files.class_dialog.choices["Pf", False].setCurrentText("Schizont")
    dock.files.class_dialog.accept()
    assert session.cells.label[55] == Label.SCHIZONT
    dock.files.export_file(tmp_path / "out.csv")
    finish(dock.job)
    assert "650.5,650.0,schizont" in (tmp_path / "out.csv").read_text()


def test_marks_from_a_picture_of_another_shape_wait_for_the_readers_word(dock, session, tmp_path, finish):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox>"
    size = "<size><width>90</width><height>9</height></size>"
    (tmp_path / "m.xml").write_text(f"<annotation>{size}<object><name>ring</name>{box}</object></annotation>")
    dock.files.import_file(tmp_path / "m.xml")
    finish(dock.job)
    assert "another shape" in dock.files.frame_question.text() and stored(session.slide) == []
    next(each for each in dock.files.frame_question.buttons() if "all the same" in each.text()).click()
    finish(dock.job)
    assert len(stored(session.slide)) == 1


def test_marks_from_a_newer_release_are_refused_with_the_cause(dock, session, press):
    press(dock.gallery.grid, "J")
    with closing(sqlite3.connect(dock.state.review.store.path)) as db:
        db.execute("PRAGMA user_version = 2")
    session.open(session.slide.path)
    assert ("newer" in dock.notice.text(), dock.state.review) == (True, None)


def test_the_sweep_covers_every_field_of_a_folder(blank_dock, session, photograph, press, qtbot):
    photograph("fields/a.png")
    session.open(photograph("fields/b.png", seed=1).parent)
    seen = np.zeros((2, 1600, 2000), bool)
    while "last field" not in blank_dock.gallery.message.text():
        press(blank_dock.gallery.grid, ".")
        seen[session.image][session.view.box.slices] = True
    assert seen.all()
    qtbot.waitUntil(lambda: blank_dock.navigation.coverage.share > 0)
    last = session.view.centre
    press(blank_dock.gallery.grid, ",")
    assert session.view.centre != last


def test_the_scale_bar_says_where_its_scale_comes_from(blank_dock, session, analysis):
    session.view.look_at(500, 500, 1)
    assert scale_bar(session) == (100, "100 px, scale unknown")
    session.analysis = analysis
    assert scale_bar(session) == (107, "≈ 20 µm, estimated")
    blank_dock.navigation.enter_scale(0.1)
    assert scale_bar(session, blank_dock.navigator.scale_bar.entered) == (100, "10 µm")
