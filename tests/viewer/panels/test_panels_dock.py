import threading

from napari_malaria.learning.cutouts import class_folders
from napari_malaria.viewer.docks.panels.dock import PanelsDock
from napari_malaria.viewer.widgets.gallery.tile import CellInfo


def test_a_panel_through_the_window(analysed_slide, session, add_dock, finish, qtbot, tmp_path):
    dock = add_dock(PanelsDock)
    dock.draw(tmp_path / "panel")
    assert "Open a slide" in dock.job.message.text()
    session.open(analysed_slide()[0])
    dock.form.readers.setPlainText("Ann\n\nBen")
    dock.form.cells.setValue(6)
    dock.draw(tmp_path / "panel")
    finish(dock.job)

    dock.read_assignment(0)
    qtbot.keyClicks(dock.review.gallery.grid, "888888")
    dock.send(1, tmp_path)
    finish(dock.job)
    dock.read(next(tmp_path.glob("*.cells")))
    window = dock.review
    assert {window.gallery.grid.source.info(row) for row in range(6)} == {CellInfo(None, False)}
    qtbot.keyClicks(window.gallery.grid, "9999kk")
    assert "every cell" in window.message.text()
    window.gallery.undo()
    assert window.bar.value() == 5
    qtbot.keyClicks(window.gallery.grid, "k")
    window.save_answers(tmp_path / "ben.answers")
    window.close()
    finish(dock.job)

    dock.collect([tmp_path / "ben.answers"])
    finish(dock.job)
    assert "6 waiting for a third reader (4 over the stage)" in dock.summary.text()
    assert dock.disagreements.count() == 6 and "on the stage" in dock.agreement.text()
    dock.adjudicate("Cy")
    finish(dock.job)
    dock.read_assignment(2)
    qtbot.keyClicks(dock.review.gallery.grid, "kkkkkk")
    dock.export_to(tmp_path / "set")
    finish(dock.job)
    assert sorted(cutout.label.key for cutout in class_folders(tmp_path / "set")) == ["infected"] * 4 + ["red_cell"] * 2

    session.viewer.window.remove_dock_widget(dock.parent())
    assert dock.review is None and not any(thread.name == "thumbnails" for thread in threading.enumerate())
