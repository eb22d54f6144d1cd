import queue
import threading
import time

import napari
import numpy as np
import pytest
import tifffile
from napari.settings import get_settings
from PIL import Image
from qtpy.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QMouseEvent
from qtpy.QtWidgets import QApplication, QDockWidget, QInputDialog, QMessageBox, QOpenGLWidget, QScrollArea, QToolTip

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.learning.simulator import sample_path
from napari_malaria.slides import open_slide
from napari_malaria.slides.work_folder import work_folder
from napari_malaria.viewer.app import start
from napari_malaria.viewer.app.window import DAILY_DOCKS
from napari_malaria.viewer.napari_internals import dock_tabs_of


def drop(window, qtbot, *paths):
    mime = QMimeData()
    mime.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    rest = Qt.DropAction.CopyAction, mime, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    for event in QDragEnterEvent(QPoint(300, 300), *rest), QDropEvent(QPointF(300, 300), *rest):
        QApplication.sendEvent(window.main.findChild(QOpenGLWidget), event)
    qtbot.wait(10)
    qtbot.waitUntil(lambda: not window.opening.running)


def told(window):
    (box,) = [box for box in window.main.findChildren(QMessageBox) if box.isVisible()]
    box.close()
    return box.text()


def test_the_daily_docks_fit_a_small_laptop(window, qtbot):
    drop(window, qtbot, sample_path(), sample_path().with_name("simulated_smear_files"))
    assert window.session.slide.path == sample_path()
    docks = [dock for dock in window.main.findChildren(QDockWidget) if not dock.isHidden()]
    assert {dock.windowTitle() for dock in docks} == {"Cases", "Analyse", "Annotate", "Report"}
    assert window.main.height() <= 700 and window.session.view.screen_size[0] > 900
    assert not window.analyse.findChild(QScrollArea).horizontalScrollBar().maximum()


def test_a_dropped_folder_is_one_specimen_to_step_through(window, qtbot, tmp_path):
    for name in "b.jpg", "a.jpg":
        Image.new("RGB", (300, 200), "pink").save(tmp_path / name)
    drop(window, qtbot, tmp_path)
    window.analyse.fields.on.click()
    assert len(window.viewer.layers) == 1 and window.session.picture.name == "b.jpg"
    assert window.analyse.fields.names.currentText() == "Field 2 of 2: b.jpg"

    drop(window, qtbot, tmp_path / "a.jpg", tmp_path / "b.jpg")
    assert "in a folder of its own" in told(window)


@pytest.mark.parametrize(("name", "content"), [("cut.dzi", b"<Image Tile"), ("notes.docx", b"PK"), ("empty.svs", b"")])
def test_a_bad_file_gets_one_message_and_the_slide_stays(window, qtbot, tmp_path, name, content):
    before = window.session.slide
    (tmp_path / name).write_bytes(content)
    drop(window, qtbot, tmp_path / name)
    assert name in told(window) and window.session.slide is before


def test_naparis_keys_do_nothing_to_the_slide(window, qtbot):
    drop(window, qtbot, sample_path())
    canvas = window.main.findChild(QOpenGLWidget)
    for key in Qt.Key.Key_Y, Qt.Key.Key_T, Qt.Key.Key_Delete, Qt.Key.Key_V, Qt.Key.Key_2:
        for modifier in Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.NoModifier:
            qtbot.keyClick(canvas, key, modifier)
    layer, dims = window.session.layer, window.viewer.dims
    assert layer.visible and layer.mode == "pan_zoom" and dims.ndisplay == 2 and dims.order == (0, 1)


def test_pointing_at_a_cell_tells_its_class_and_score(window, qtbot):
    drop(window, qtbot, sample_path())
    window.session.analysis = Analysis(Cells.at([2000], [2000], 30, Label.RING, 0.93), ("sample",))
    window.session.view.look_at(2000, 2000, 1)
    canvas = window.main.findChild(QOpenGLWidget)
    none = Qt.MouseButton.NoButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(canvas, QMouseEvent(QEvent.Type.MouseMove, QPointF(canvas.rect().center()), *none))
    qtbot.waitUntil(lambda: QToolTip.text().startswith("Ring\nScore 0.93"))


def test_research_docks_leave_the_daily_tabs_in_sight(window, qtbot):
    for name in "Segmentation", "U-Net and hue", "LeNet-5", "Panels":
        window.show_dock(name)
    (tabs,) = [tabs for tabs in dock_tabs_of(window.viewer) if tabs.isVisible()]
    qtbot.waitUntil(lambda: all(tabs.rect().contains(tabs.tabRect(at).center()) for at in range(tabs.count())))
    assert {*DAILY_DOCKS, "Panels"} <= {tabs.tabText(at) for at in range(tabs.count())}
    assert tabs.tabText(tabs.currentIndex()) == "Panels"


def test_deleting_a_window_ends_its_job(qapp):
    from napari_malaria.viewer.widgets.dock import Dock
    from napari_malaria.viewer.widgets.jobs import Job

    over, tasks = threading.Event(), queue.SimpleQueue()

    def endless(task):
        tasks.put(task)
        while not over.is_set():
            task(0, 1)
            time.sleep(0.005)

    viewer = napari.Viewer(show=False)
    dock = Dock(viewer)
    job = Job(dock, of_slide=False)
    dock.column.addWidget(job)
    viewer.window.add_dock_widget(dock)
    job.start(endless)
    task = tasks.get(timeout=60)
    viewer.close()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    ended = task.ended.is_set()
    over.set()
    assert ended


def test_a_focus_stack_is_stepped_through(window, qtbot, tmp_path):
    focus, stripes = window.analyse.focus, np.indices((64, 64, 3))[0].astype(np.uint8) // 8 % 2
    assert focus.isHidden()
    planes = np.stack([150 + stripes * contrast for contrast in (5, 90, 20)])
    tifffile.imwrite(tmp_path / "z.ome.tif", planes, photometric="rgb", metadata={"axes": "ZYXS"})
    drop(window, qtbot, tmp_path / "z.ome.tif")
    assert focus.isVisible() and focus.caption.text() == "Focus 2 of 3, the sharpest"
    focus.slider.setValue(2)
    assert focus.caption.text() == "Focus 3 of 3"
    assert np.array_equal(np.asarray(window.session.layer.data[0]), planes[2])


def test_an_address_that_is_none_gets_one_message(window, monkeypatch):
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("https://ann:s3cret/@host/a.dzi", True))
    window.ask_for_address()
    assert "no valid server name" in told(window)


def test_it_opens_on_the_worklist_once_there_is_a_case_and_within_a_smaller_screen(qapp, run, monkeypatch, tmp_path):
    opened = []
    monkeypatch.setattr(start, "run_window", opened.append)
    monkeypatch.setattr("napari_malaria.cli.commands.slides.has_display", lambda: True)
    run("view")
    work_folder(opened[0], create=True)
    run("view")
    Image.new("RGB", (64, 48), "pink").save(tmp_path / "film.png")
    work_folder(open_slide(tmp_path / "film.png"), create=True)
    run("view")
    assert [slide and slide.path for slide in opened] == [sample_path(), sample_path(), None]

    settings = get_settings()
    for name, value in {"window_size": (5000, 3000), "window_position": (300, 200), "window_maximized": False}.items():
        monkeypatch.setattr(settings.application, name, value)
    window = start.show_window(settings)
    fits = window.main.screen().availableGeometry().contains(window.main.geometry())
    window.viewer.close()
    assert fits
