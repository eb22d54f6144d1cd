import numpy as np
import pytest
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication

from napari_malaria.cases.archive import signed_records
from napari_malaria.cases.details import Details
from napari_malaria.cases.severity import Species
from napari_malaria.cells import Label, is_infected
from napari_malaria.slides.work_folder import work_folder
from napari_malaria.viewer.docks.report.dock import ReportDock
from napari_malaria.viewer.review_state import remember_reader


@pytest.fixture
def film(analysed_slide):
    return analysed_slide()


@pytest.fixture
def dock(film, session, add_dock):
    remember_reader("Ann")
    session.open(film[0])
    return add_dock(ReportDock)


def test_from_review_to_a_signed_report_and_an_amendment(dock, film, qtbot, finish, tmp_path):
    slide, _, truth = film
    assert dock.figure.text() == "Not yet reviewed"
    review = dock.live_count.state.review
    review.accept(np.flatnonzero(is_infected(truth)))
    review.decide(np.flatnonzero(~is_infected(truth)), Label.RED_CELL)
    qtbot.waitUntil(lambda: "Review can stop" in dock.guide.text())
    assert dock.figure.text() == f"{100 * np.mean(is_infected(truth) & (truth != Label.GAMETOCYTE)):.1f}%"

    dock.make.click()
    finish(dock.job)
    assert not dock.preview.sign.isEnabled() and "identifier" in dock.preview.message.text()
    dock.preview.close()
    qtbot.keyClicks(dock.form.identifier, "S 1")
    dock.form.species[Species.VIVAX].click()
    for reason in "", "Added the species":
        dock.make.click()
        finish(dock.job)
        dock.preview.reason.setText(reason)
        dock.preview.sign.click()
        finish(dock.job)
        assert "Nothing has changed since" in dock.status.text()
        dock.preview.save_in(tmp_path / "out")
        dock.preview.close()
        dock.form.species[Species.FALCIPARUM].click()
        qtbot.waitUntil(lambda: "Changed since it was signed: species" in dock.status.text())
    assert [len(record.species) for record in signed_records(slide)] == [1, 2]
    assert {path.name for path in (tmp_path / "out").glob("*.pdf")} == {"S_1-report.pdf", "S_1-amendment-1.pdf"}


def test_details_stay_with_their_own_slide(dock, film, session, analysed_slide, qtbot):
    qtbot.keyClicks(dock.form.patient, "P7")
    dock.form.collected.setText("2026-03-04")  # typed, and never entered
    other = analysed_slide("other.png", seed=1)[0]
    session.open(other)
    assert (dock.form.patient.text(), dock.form.collected.text(), Details(other).specimen.patient) == ("", "", "")
    session.open(film[0])
    assert (dock.form.patient.text(), dock.form.collected.text()) == ("P7", "2026-03-04")


def test_a_slide_whose_details_cannot_be_read_does_not_show_the_last_patients(dock, session, analysed_slide):
    other = analysed_slide("other.png", seed=1)[0]
    (work_folder(other) / "specimen.json").write_text('{"version": 99}')
    session.open(other)
    assert "newer" in dock.guide.text()
    assert not dock.form.isVisibleTo(dock) and not dock.figure.isVisibleTo(dock)


def test_scrolling_over_a_count_leaves_it_alone(dock):
    box, here = dock.form.tally.totals["parasites"], QPointF(5, 5)
    keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    QApplication.sendEvent(box, QWheelEvent(here, here, QPoint(), QPoint(0, 120), *keys, False))
    assert box.value() == 0


def test_no_report_is_made_past_an_entry_that_was_not_saved(dock):
    dock.form.collected.setText("4/3/26")
    dock.make.click()
    assert not dock.job.running and "year first" in dock.form.message.text()


def test_the_thick_film_is_tallied_from_the_keyboard(dock, film, qtbot):
    qtbot.keyClicks(dock.form.tally, "jjwwwwgj")
    qtbot.keyClick(dock.form.tally, Qt.Key.Key_Backspace)
    qtbot.waitUntil(
        lambda: "2 parasites against 4 white cells, and 1 gametocyte. No result" in dock.form.tally.result.text()
    )
    assert dict(Details(film[0], "Ann").remarks.thick_film) == {"parasites": 2, "white_cells": 4, "gametocytes": 1}


def test_a_thick_film_is_tallied_with_no_slide_and_kept_until_a_new_count(viewer, add_dock, qtbot):
    dock = add_dock(ReportDock)
    qtbot.keyClicks(dock.counter.tally, "jj" + "w" * 100)
    qtbot.keyClicks(dock.counter.white_cells, "6\r")
    viewer.window.remove_dock_widget(dock)
    counter = add_dock(ReportDock).counter
    assert "120 per µL" in counter.tally.result.text()
    counter.new.click()
    assert [box.value() for box in counter.tally.totals.values()] == [0] * 3 and not counter.white_cells.text()


def test_an_unfinished_review_takes_a_deliberate_step_to_be_issued(dock, film, qtbot, finish):
    qtbot.keyClicks(dock.form.identifier, "S1")
    dock.make.click()
    finish(dock.job)
    assert not dock.preview.sign.isEnabled() and "unfinished" in dock.preview.message.text()
    dock.preview.preliminary.click()
    dock.preview.sign.click()
    finish(dock.job)
    assert [record.status for record in signed_records(film[0])] == ["Preliminary report, signed"]
