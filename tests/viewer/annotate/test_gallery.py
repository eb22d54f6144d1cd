"""The gallery and its keys, over cells that come from no slide."""

import threading

import numpy as np
import pytest
from napari.utils.shortcuts import default_shortcuts
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.viewer.widgets.gallery.gallery import Gallery
from napari_malaria.viewer.widgets.gallery.tile import CellInfo
from napari_malaria.viewer.widgets.keys import CLASS_KEYS, NEXT_FIELD, NOTE, PREVIOUS_FIELD, RESUME


class Blind:
    def __init__(self):
        self.votes, self.read, self.full = {}, set(), False

    def info(self, row):
        return CellInfo(self.votes.get(row), row in self.votes)

    def picture(self, row, size):
        self.read.add(row)
        return np.full((20, 20, 3), (row % 256, 10, 200), np.uint8)

    def decide(self, rows, label):
        if self.full:
            raise InputError("Not saved: the disk is full")
        self.votes.update(dict.fromkeys(rows, label))

    def undo(self):
        return [self.votes.popitem()[0]]


@pytest.fixture
def gallery(qtbot):
    gallery = Gallery()
    qtbot.addWidget(gallery)
    gallery.resize(340, 520)
    gallery.set_source(Blind())
    gallery.show_rows(np.arange(1_000_000)[::-1])
    gallery.show()
    return gallery


def test_each_key_decides_and_goes_on_and_undo_goes_back(gallery, press):
    press(gallery.grid, *CLASS_KEYS.values())
    assert gallery.grid.source.votes == {999_999 - n: label for n, label in enumerate(CLASS_KEYS)}
    press(gallery.grid, "Ctrl+Z")
    assert gallery.grid.row == 999_990
    assert all(f"({key})" in gallery.buttons[label].accessibleName() for label, key in CLASS_KEYS.items())


def test_our_keys_are_none_of_naparis():
    theirs = {str(key) for keys in default_shortcuts.values() for key in keys}
    assert "V" in theirs
    assert not theirs & {*CLASS_KEYS.values(), NOTE, RESUME, NEXT_FIELD, PREVIOUS_FIELD}


def test_a_held_key_decides_nothing_more_and_shifted_digits_work(gallery, press):
    press(gallery.grid, "J", held=True)
    press(gallery.grid, "Shift+8")
    assert gallery.grid.source.votes == {999_999: Label.RING}


def test_many_are_chosen_and_decided_at_once(gallery, press, qtbot):
    grid = gallery.grid
    press(grid, "Shift+Right", "Shift+Right")
    for position in 1, 4:
        qtbot.mouseClick(
            grid.viewport(),
            Qt.MouseButton.LeftButton,
            Qt.KeyboardModifier.ControlModifier,
            grid.tile(position).center(),
        )
    press(grid, "K")
    assert (set(grid.source.votes), grid.position) == ({999_999, 999_997, 999_995}, 5)


def test_a_decision_that_is_not_saved_is_not_shown_and_the_cell_stays(gallery, press):
    gallery.grid.source.full = True
    press(gallery.grid, "J")
    assert (gallery.grid.position, gallery.message.text()) == (0, "Not saved: the disk is full")


def test_only_the_pictures_in_view_are_read_and_each_is_in_its_place(gallery, press, qtbot):
    grid = gallery.grid
    press(grid, "End", "Left")

    def shows_row_1():
        return grid.viewport().grab().toImage().pixelColor(grid.tile(999_998).center()) == QColor(1, 10, 200)

    qtbot.waitUntil(shows_row_1)
    assert len(grid.source.read) < 100
    gallery.close()
    assert "thumbnails" not in [thread.name for thread in threading.enumerate()]
