"""The gallery and its keys, over cells that come from no slide."""

import threading

import numpy as np
import pytest
from napari.utils.shortcuts import default_shortcuts
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.viewer.annotate.deck import Card
from napari_malaria.viewer.annotate.desk import Desk
from napari_malaria.viewer.annotate.keys import CLASS_KEYS, NEXT_FIELD, NOTE, PREVIOUS_FIELD, RESUME


class Blind:
    def __init__(self):
        self.votes, self.read, self.full = {}, set(), False

    def card(self, row):
        return Card(self.votes.get(row), row in self.votes)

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
def desk(qtbot):
    desk = Desk()
    qtbot.addWidget(desk)
    desk.resize(340, 520)
    desk.set_deck(Blind())
    desk.show_rows(np.arange(1_000_000)[::-1])
    desk.show()
    return desk


def test_each_key_decides_and_goes_on_and_undo_goes_back(desk, press):
    press(desk.gallery, *CLASS_KEYS.values())
    assert desk.gallery.deck.votes == {999_999 - n: label for n, label in enumerate(CLASS_KEYS)}
    press(desk.gallery, "Ctrl+Z")
    assert desk.gallery.row == 999_990
    assert all(f"({key})" in desk.buttons[label].accessibleName() for label, key in CLASS_KEYS.items())


def test_our_keys_are_none_of_naparis():
    theirs = {str(key) for keys in default_shortcuts.values() for key in keys}
    assert "V" in theirs
    assert not theirs & {*CLASS_KEYS.values(), NOTE, RESUME, NEXT_FIELD, PREVIOUS_FIELD}


def test_a_held_key_decides_nothing_more_and_shifted_digits_work(desk, press):
    press(desk.gallery, "J", held=True)
    press(desk.gallery, "Shift+8")
    assert desk.gallery.deck.votes == {999_999: Label.RING}


def test_many_are_chosen_and_decided_at_once(desk, press, qtbot):
    gallery = desk.gallery
    press(gallery, "Shift+Right", "Shift+Right")
    for position in 1, 4:
        qtbot.mouseClick(
            gallery.viewport(),
            Qt.MouseButton.LeftButton,
            Qt.KeyboardModifier.ControlModifier,
            gallery.tile(position).center(),
        )
    press(gallery, "K")
    assert (set(gallery.deck.votes), gallery.position) == ({999_999, 999_997, 999_995}, 5)


def test_a_decision_that_is_not_saved_is_not_shown_and_the_cell_stays(desk, press):
    desk.gallery.deck.full = True
    press(desk.gallery, "J")
    assert (desk.gallery.position, desk.message.text()) == (0, "Not saved: the disk is full")


def test_only_the_pictures_in_view_are_read_and_each_is_in_its_place(desk, press, qtbot):
    gallery = desk.gallery
    press(gallery, "End", "Left")

    def shows_row_1():
        return gallery.viewport().grab().toImage().pixelColor(gallery.tile(999_998).center()) == QColor(1, 10, 200)

    qtbot.waitUntil(shows_row_1, timeout=20_000)
    assert len(gallery.deck.read) < 100
    desk.close()
    assert "thumbnails" not in [thread.name for thread in threading.enumerate()]
