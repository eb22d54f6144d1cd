"""A restless user in the real window. The usual run lets each action's jobs end, so that it repeats.

A long run acts while they are under way, and also weighs the memory:

NAPARI_MALARIA_ACTIONS=2000 NAPARI_MALARIA_SEED=1 pytest -s -o faulthandler_timeout=0 tests/viewer -k random_actions
"""

import gc
import os
import random
from functools import partial

import psutil
import pytest
import tifffile
from PIL import Image
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QKeySequence, QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication, QComboBox, QDialog, QFileDialog, QInputDialog, QMenu

from napari_malaria.learning.simulator import sample_path, simulate
from napari_malaria.review.marks import Purpose
from napari_malaria.slides import Slide
from napari_malaria.slides.tiled import BROWSED, COSTLY, PatchCache
from napari_malaria.viewer.app.window import DAILY_DOCKS, switch_theme, zoom
from napari_malaria.viewer.napari_internals import canvas_of
from napari_malaria.viewer.widgets.keys import CLASS_KEYS

ACTIONS = int(os.environ.get("NAPARI_MALARIA_ACTIONS", "80"))
IS_LONG = ACTIONS >= 1000
SEED = int(os.environ.get("NAPARI_MALARIA_SEED", "0"))
KEYS = [*CLASS_KEYS.values(), *"Return Shift+Return Ctrl+Z Ctrl+Shift+Z Del Esc Q / . , Right Shift+Down End".split()]  # noqa: SIM905


@pytest.fixture
def slides(tmp_path):
    """Those in `disk` come and go."""
    films = [simulate(640, 480, diameter=40, seed=seed, parasitaemia=0.1).image for seed in range(4)]
    (fields := tmp_path / "disk" / "fields").mkdir(parents=True)
    Image.fromarray(films[0]).save(fields / "a.jpg")
    Image.fromarray(films[1][:400]).save(fields / "b.jpg")
    tifffile.imwrite(scan := tmp_path / "disk" / "scan.tif", films[2], tile=(128, 128))
    Image.fromarray(films[3]).save(photograph := tmp_path / "photograph.png")
    Image.new("RGB", (300, 200), "white").save(glass := tmp_path / "glass.png")
    (cut_off := tmp_path / "cut.dzi").write_text("<Image")
    return [fields, fields, scan, photograph, glass, cut_off, sample_path()]


class User:
    def __init__(self, window, slides, folder):
        self.window, self.session, self.slides, self.folder = window, window.session, slides, folder
        self.random, self.canvas = random.Random(SEED), canvas_of(window.viewer)
        self.annotate = window.show_dock("Annotate").widget()
        often = [self.press_key] * 8 + [self.press_button] * 6 + [self.click, self.drag, self.zoom, self.turn_tab] * 3
        seldom = [self.open, self.analyse, self.choose, self.draw_region, self.next_field, self.wait]
        rare = [self.unplug, self.delete_layer, self.exchange_marks, self.toggle_panels, partial(switch_theme, window)]
        self.actions = 3 * (often + seldom) + rare

    def act(self):
        self.random.choice(self.actions)()
        QTest.qWait(5)
        for dialog in self.window.main.findChildren((QDialog, QMenu)):
            if dialog.isVisible():
                dialog.close()

    def open(self):
        self.window.open_soon(self.random.choice(self.slides))

    def analyse(self):
        self.window.analyse.control.button.click()

    def wait(self):
        QTest.qWait(400)

    def zoom(self):
        self.random.choice([self.session.view.fit, *(partial(zoom, self.window, step) for step in (0.3, 2, 3))])()

    def next_field(self):
        self.session.step(self.random.choice([-1, 1]))

    def turn_tab(self):
        self.window.show_dock(self.random.choice([*DAILY_DOCKS, "Annotate"]))

    def press_key(self):
        QTest.keySequence(self.annotate.gallery.grid, QKeySequence(self.random.choice(KEYS)))

    def press_button(self):
        self.random.choice(self.in_sight(QAbstractButton)).click()

    def choose(self):
        for box in self.in_sight(QComboBox):
            box.setCurrentIndex(index := self.random.randrange(max(box.count(), 1)))
            box.activated.emit(index)

    def in_sight(self, kind):
        return [each for each in self.window.main.findChildren(kind) if not each.visibleRegion().isEmpty()]

    def click(self, moves=0):
        left, shift = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier
        modifiers = self.random.choice([shift, *[Qt.KeyboardModifier.NoModifier] * 4])
        place = self.anywhere()
        self.send(QEvent.Type.MouseButtonPress, place, left, left, modifiers)
        for _ in range(moves):
            self.send(QEvent.Type.MouseMove, place := self.anywhere(), Qt.MouseButton.NoButton, left, modifiers)
        self.send(QEvent.Type.MouseButtonRelease, place, left, Qt.MouseButton.NoButton, modifiers)

    def drag(self):
        self.click(moves=3)

    def anywhere(self):
        return QPointF(self.random.randrange(self.canvas.width()), self.random.randrange(self.canvas.height()))

    def send(self, *mouse):
        QApplication.sendEvent(self.canvas, QMouseEvent(*mouse))

    def draw_region(self):
        self.annotate.tools.draw(self.random.choice([Purpose.COUNT, Purpose.LEAVE_OUT]), "rectangle")
        self.drag()

    def exchange_marks(self):
        files = self.annotate.files
        self.random.choice([files.export_file, files.import_file])(self.folder / "marks.csv")

    def delete_layer(self):
        if layers := self.window.viewer.layers:
            layers.remove(self.random.choice(layers))

    def toggle_panels(self):
        holder = self.window.show_dock("Panels")
        if self.random.random() < 0.7:
            self.window.viewer.window.remove_dock_widget(holder)

    def unplug(self):
        (self.folder / "disk").rename(self.folder / "unplugged")
        for _ in range(6):
            self.random.choice([self.press_key, self.zoom, self.next_field, self.analyse, self.wait, self.turn_tab])()
            QTest.qWait(5)
        (self.folder / "unplugged").rename(self.folder / "disk")


def test_random_actions_raise_nothing_and_leave_nothing_behind(window, slides, tmp_path, monkeypatch, jobs_end, caplog):
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("Ann", True))
    monkeypatch.setattr(QInputDialog, "getDouble", lambda *_: (0.2, True))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "out"))
    for question in "getOpenFileName", "getOpenFileNames", "getSaveFileName":
        monkeypatch.setattr(QFileDialog, question, lambda *_: ("", ""))
    for cache in BROWSED, COSTLY:  # small, so that they are full early on, and any further growth is a leak
        for name, value in vars(PatchCache(8)).items():
            monkeypatch.setattr(cache, name, value)
    window.main.setGeometry(0, 0, 900, 640)
    user, megabytes = User(window, slides, tmp_path), []
    for quarter in range(4):
        window.open_soon(slides[quarter])
        jobs_end()
        window.analyse.analyse()
        for _ in range(ACTIONS // 4):
            if not IS_LONG:
                jobs_end()
            user.act()
        window.opening.drop()
        window.viewer.layers.clear()
        jobs_end()
        gc.collect()
        megabytes.append(psutil.Process().memory_info().rss // 10**6)
        print(f"{megabytes[-1]} MB after {(quarter + 1) * (ACTIONS // 4)} actions")
    assert not [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert len([each for each in gc.get_objects() if type(each) is Slide]) <= 2
    if IS_LONG:  # a short run is still loading libraries
        assert megabytes[-1] < 1.1 * megabytes[1]
