"""A laboratory's day in the docks: the worklist, a second reading, the watched folder and the aids to a call."""

import shutil

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader
from qtpy.QtCore import Qt
from qtpy.QtPrintSupport import QPrinter
from qtpy.QtWidgets import QInputDialog

from napari_malaria.cases.archive import signed_records
from napari_malaria.cases.details import Details
from napari_malaria.cases.findings import stored_work
from napari_malaria.cases.report.signing import ReportDraft
from napari_malaria.cases.severity import Species
from napari_malaria.cells import Label, is_infected
from napari_malaria.files import data_folder
from napari_malaria.geometry import Region
from napari_malaria.learning.simulator import simulate
from napari_malaria.review.decisions import Review
from napari_malaria.slides.lazy import for_display
from napari_malaria.viewer.live_count import LiveCount
from napari_malaria.viewer.review_state import remember_reader
from napari_malaria.viewer.widgets.dock import bring_up


@pytest.fixture(autouse=True)
def as_ann(private_folders, monkeypatch):
    monkeypatch.delenv("NAPARI_MALARIA_WORK")
    monkeypatch.setattr("napari_malaria.cases.report.pdf.CAN_PRINT", False)
    remember_reader("Ann")


@pytest.fixture
def photograph(tmp_path):
    def take(name, seed):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(simulate(400, 320, diameter=40, seed=seed).image).save(file, compress_level=1)
        return file.parent

    return take


def decide_all(review, truth):
    cells = review.merged.cells
    review.decide_at(cells.image, cells.x, cells.y, [*map(Label, truth)])


@pytest.fixture
def signed(analysed_slide):
    slide, analysis, truth = analysed_slide()
    decide_all(Review(slide, "Ann", analysis), truth)
    Details(slide, "Ann").change(specimen={"identifier": "S1", "patient": "P7"}, remarks={"species": ["vivax"]})
    ReportDraft.of(*stored_work(slide)).sign()
    return slide, truth


def test_dropped_specimens_are_analysed_in_turn_and_stepped_through(viewer, session, photograph, qtbot, tmp_path):
    folders = [photograph(f"day/{name}/1.png", seed) for seed, name in enumerate("abc")]
    (tmp_path / "day/b/1.png").write_text("cut off")
    dock = bring_up(viewer, "Cases")
    dock.queue.enter([tmp_path / "day"])
    qtbot.waitUntil(lambda: [row.state for row in dock.rows] == ["to review"] * 2)
    assert "1.png" in dock.queue.message.text() and session.slide is None
    for folder in folders[0], folders[2], folders[0]:
        dock.step(1)
        qtbot.waitUntil(lambda: not dock.job.running)
        assert session.slide.path == folder and session.analysis.finished
        Details(session.slide).change(specimen={"collected": "2020-01-01"})  # which moves its row
        dock.refresh()
        qtbot.waitUntil(lambda: not dock.reading.running)


def test_a_report_is_found_by_search_after_its_picture_was_replaced(viewer, session, signed, photograph, qtbot, finish):
    photograph("film.png", 5)
    dock = bring_up(viewer, "Cases")
    qtbot.waitUntil(lambda: [row.state for row in dock.rows] == ["signed"])
    qtbot.keyClicks(dock.search, "p7 vivax\r")
    finish(dock.job)
    assert session.slide is None and "another specimen" in dock.job.message.text()
    dock.report.click()
    finish(dock.job)
    assert dock.preview.report.record.specimen.identifier == "S1"
    dock.preview.close()


def test_a_flagged_cell_reaches_a_blind_second_reader_who_countersigns(
    viewer, session, signed, qtbot, finish, monkeypatch
):
    slide, truth = signed
    session.open(slide)
    cases, annotate, report = (bring_up(viewer, name) for name in ("Cases", "Annotate", "Report"))
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("A platelet?", True))
    annotate.gallery.pick(ring := int(np.flatnonzero(is_infected(truth))[0]), on_slide=False)
    qtbot.keyClick(annotate.gallery.grid, Qt.Key.Key_F2)
    annotate.state.set_reader("Ben")
    assert "Ann asks for a second reading, with 1 cell flagged: A platelet?" in annotate.flags.words.text()
    annotate.gallery.let_go()
    annotate.flags.cells.click()
    assert annotate.gallery.grid.row == ring
    cases.refresh()
    qtbot.waitUntil(lambda: [row.state for row in cases.rows] == ["second reading wanted"])
    assert cases.list.cases.words(cases.rows[0])[1] == ""
    report.make.click()
    assert "Finish your own reading" in report.job.message.text() and not report.compare.isEnabled()

    decide_all(annotate.state.review, np.where(np.arange(len(truth)) == ring, Label.RED_CELL, truth))
    qtbot.waitUntil(report.compare.isEnabled)
    report.compare.click()
    finish(report.job)
    assert report.comparison.cells.count() == 1 and "You: uninfected" in report.comparison.cells.item(0).text()
    report.comparison.countersign.click()
    finish(report.job)
    assert signed_records(slide)[-1].countersigned.reader == "Ben"


def test_the_form_follows_another_window_and_takes_a_typed_blood_count(viewer, session, signed, qtbot):
    slide, _ = signed
    session.open(slide)
    form = bring_up(viewer, "Report").form
    Details(slide, "Ann").change(remarks={"species": ["ovale"], "thick_film": {"parasites": 5}})
    form.species[Species.FALCIPARUM].click()
    form.tally.add("parasites")
    for typed, saved in ("3.9", 3.9), ("4,25", 4.25), ("4,500", 4.25):
        form.red_cells.selectAll()
        qtbot.keyClicks(form.red_cells, f"{typed}\r")
        assert Details(slide).specimen.red_cells == saved
    assert "Red-cell count" in form.message.text()
    remarks = Details(slide, "Ann").remarks
    assert (remarks.species, remarks.thick_film.parasites) == (("falciparum", "ovale"), 6)
    qtbot.waitUntil(lambda: form.species[Species.OVALE].isChecked() and not form.species[Species.VIVAX].isChecked())


def test_the_form_keeps_its_place_whatever_is_said_about_the_result(window, signed, qtbot):
    window.session.open(signed[0])
    dock = window.show_dock("Report").widget()
    dock.live_count.state.set_reader("Ann")
    qtbot.wait(50)
    places, body = set(), dock.form.parent()
    for species in Species.FALCIPARUM, Species.VIVAX, Species.FALCIPARUM:
        dock.form.species[species].click()
        dock.guide.refresh()
        qtbot.wait(20)
        qtbot.waitUntil(lambda: body.height() >= body.minimumSizeHint().height())  # Qt lays out over several turns
        places.add((dock.form.y(), dock.make.parent().y()))
    assert len(places) == 1 and "Severity" in dock.alerts.text()


@pytest.mark.parametrize("text", ["", '{"version": 99}'])
def test_the_first_tally_destroys_no_damaged_or_newer_count(viewer, text):
    data_folder().mkdir(parents=True, exist_ok=True)
    (data_folder() / "thick-film.json").write_text(text)
    bring_up(viewer, "Report").counter.tally.add("parasites")
    assert sorted(file.read_text() == text for file in data_folder().glob("thick-film.json*")) == [False] * (
        not text
    ) + [True]


def test_a_page_prints_on_one_sheet(viewer, session, signed, finish, tmp_path, monkeypatch):
    pytest.importorskip("plutoprint")
    monkeypatch.setattr("napari_malaria.cases.report.pdf.CAN_PRINT", True)
    session.open(signed[0])
    (dock := bring_up(viewer, "Report")).make.click()
    finish(dock.job)
    (printer := QPrinter()).setOutputFileName(str(tmp_path / "sheet.pdf"))
    dock.preview.print_on(printer)
    (page,) = PdfReader(tmp_path / "sheet.pdf").pages
    assert page.images[0].image.width > 2000


def test_a_watched_folder_grows_and_is_asked_about_when_it_is_used_again(viewer, session, photograph, qtbot, tmp_path):
    (camera := tmp_path / "camera").mkdir()
    watch = bring_up(viewer, "Analyse").watch
    watch.timer.setInterval(30)
    watch.wait_for(camera)
    for count in 1, 2:
        shutil.move(photograph("new.png", count) / "new.png", camera / f"{count}.png")
        qtbot.waitUntil(lambda count=count: watch.status.text().startswith(f"{count} field"))
    assert f"{session.analysis.tally.red_cells} of 5,000 red cells" in watch.status.text() and session.image == 1
    Details(session.slide).change(specimen={"patient": "P7"})
    (camera / "1.png").unlink()
    photograph("camera/3.png", 3)
    question = session.shared(LiveCount).identity
    qtbot.waitUntil(lambda: question.box is not None)
    assert "Is the folder camera still P7?" in question.box.text()
    next(button for button in question.box.buttons() if "new" in button.text()).click()
    assert session.slide.names == ["3.png"] and Details(session.slide).specimen.patient == ""
    qtbot.waitUntil(lambda: watch.status.text().startswith("1 field, "))


def test_the_ruler_the_light_and_hidden_calls_change_only_what_is_shown(viewer, session, analysed_slide):
    slide, analysis, _ = analysed_slide()
    session.open(slide)
    dock = bring_up(viewer, "Annotate")
    aids, gallery = dock.aids, dock.gallery
    aids.ruler.drawn.emit(Region(((0, 0), (48, 36))))
    assert "1.50 times a usual red cell" in gallery.message.text()

    def on_screen():
        with for_display():
            return np.asarray(session.layer.data[0]).astype(float), gallery.grid.source.picture(0, 64).mean()

    before, thumbnail = on_screen()
    aids.light.brightness.setValue(50)
    aids.light.balance.setChecked(True)
    glass = np.median(on_screen()[0][before.sum(axis=2) > np.percentile(before.sum(axis=2), 85)], axis=0)
    assert np.ptp(glass) < 3 and on_screen()[1] == pytest.approx(thumbnail / 2, rel=0.05)
    assert np.array_equal(np.asarray(session.layer.data[0]), before)

    aids.hiding.setChecked(True)
    gallery.confirm()
    info = gallery.grid.source.info(gallery.grid.row)
    assert not is_infected(session.cells.label).any() and not session.decided.any() and not (info.label or info.details)
    aids.hiding.setChecked(False)
    assert np.array_equal(session.cells.label, analysis.cells.label)
