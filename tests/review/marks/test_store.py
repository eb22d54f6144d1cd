import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.review.marks import Mark, Purpose
from napari_malaria.review.readers import file_stem, open_marks, readers_of
from napari_malaria.review.store import MarkStore
from napari_malaria.slides import open_slide


def mark(store, *xs):
    for x in xs:
        store.change("Ring", [Mark(x, 5, Label.RING)])
    return store


def xs(store):
    return sorted(mark.x for mark in store.marks.values())


def execute(path, sql):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(sql)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "marks.sqlite"


@pytest.fixture
def beside_the_slide(monkeypatch):
    monkeypatch.delenv("NAPARI_MALARIA_WORK")


def test_marks_are_signed_and_their_history_and_undo_outlive_the_window(path):
    first = mark(MarkStore(path, "A"), 1, 2, 3)
    first.undo()
    again = MarkStore(path, "A")
    assert again.marks == first.marks
    assert {(mark.reader, mark.time[:2]) for mark in again.marks.values()} == {("A", "20")}
    assert [step.kind for step in again.history] == ["do", "do", "do", "undo"]
    again.redo()
    assert xs(again) == [1, 2, 3]
    again.undo(), again.undo()
    assert xs(mark(again, 9)) == [1, 9]
    assert again.next_redo is None


def test_looking_writes_nothing(slide, beside_the_slide):
    assert not open_marks(slide, "A").undo()
    assert os.listdir(slide.path.parent) == ["film.png"]  # noqa: PTH208


def test_the_first_format_still_opens(path):
    shutil.copy(Path(__file__).parent / "stored" / "marks-v1.sqlite", path)
    store = MarkStore(path, "first reader", "example")
    assert [(mark.x, mark.y, mark.label, mark.note) for mark in store.marks.values()] == [
        (10.5, 20.25, Label.RING, "é血")
    ]
    assert [area.purpose for area in store.areas.values()] == [Purpose.LEAVE_OUT]
    assert store.next_redo == "Schizont"


def test_a_newer_file_is_refused_untouched(path):
    store = mark(MarkStore(path, "A"), 1)
    execute(path, "PRAGMA user_version = 2")
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    for attempt in lambda: MarkStore(path, "A"), lambda: mark(store, 2):
        with pytest.raises(InputError, match="newer"):
            attempt()
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


@pytest.mark.parametrize("kept", [0, 50, 4096, 9000])
def test_a_cut_off_file_is_restored_and_kept_and_the_reader_told(path, kept):
    mark(MarkStore(path, "A"), 1, 2, 3)
    damaged = path.read_bytes()[:kept]
    path.write_bytes(damaged)
    store = MarkStore(path, "A")
    assert xs(store) == [1, 2, 3]
    assert "restored" in store.notices[-1]
    assert [file.read_bytes() for file in path.parent.glob("*.damaged-*")] == ([damaged] if kept else [])
    assert MarkStore(path, "A").notices == []


def test_a_file_that_is_deleted_during_work_comes_back_whole(path):
    store = mark(MarkStore(path, "A"), 1, 2)
    for file in path.parent.iterdir():
        file.unlink()
    mark(store, 3)
    assert xs(MarkStore(path, "A")) == [1, 2, 3]


def test_a_file_with_a_trigger_is_not_run(path):
    mark(MarkStore(path, "A"), 1)
    execute(path, "CREATE TRIGGER t BEFORE INSERT ON steps BEGIN SELECT RAISE(IGNORE); END")
    mark(MarkStore(path, "A"), 2)
    path.with_name("marks.sqlite.spare").unlink()
    assert xs(MarkStore(path, "A")) == [1, 2]


def test_a_disk_that_fills_half_way_through_a_save_changes_nothing(path, monkeypatch):
    store, connect = mark(MarkStore(path, "A"), 1), sqlite3.connect

    def with_little_room(*args, **keywords):
        db = connect(*args, **keywords)
        db.execute("PRAGMA max_page_count = 8")
        return db

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"Not saved.*full"):
        patch.setattr(sqlite3, "connect", with_little_room)
        store.change("Many", [Mark(x, 0, Label.RING) for x in range(2000)])
    assert xs(store) == xs(MarkStore(path, "A")) == [1]
    assert xs(mark(store, 2)) == [1, 2]


def test_two_windows_lose_nothing_and_say_so(path):
    left, right = MarkStore(path, "A"), MarkStore(path, "A")
    mark(left, 1), mark(right, 2), mark(left, 3)
    right.refresh()
    assert xs(left) == xs(right) == xs(MarkStore(path, "A")) == [1, 2, 3]
    assert "Another window" in left.notices[0]


def test_marks_move_with_their_slide_and_never_show_on_its_namesake(tmp_path, photograph, beside_the_slide):
    mark(open_marks(open_slide(photograph(tmp_path / "here" / "film.png")), "A"), 1)
    moved = (tmp_path / "here").rename(tmp_path / "frottis é 血片") / "film.png"
    assert xs(open_marks(open_slide(moved), "A")) == [1]
    assert xs(mark(open_marks(open_slide(photograph(moved, seed=1)), "A"), 2)) == [2]
    assert xs(open_marks(open_slide(photograph(moved, seed=0)), "A")) == [1]


def test_another_subject_is_refused(path):
    mark(MarkStore(path, "A", "one slide"), 1)
    with pytest.raises(InputError, match="another slide"):
        MarkStore(path, "A", "a second slide")


@pytest.mark.skipif(os.name == "nt", reason="folders have no write bit there")
def test_marks_made_while_the_folder_was_read_only_come_home(slide, beside_the_slide):
    store = mark(open_marks(slide, "A"), 1)
    home = store.path
    places = [slide.path.parent, home.parent.parent, home.parent]
    for place in places:
        place.chmod(0o555)
    mark(store, 2)
    assert "read-only" in store.notices[0]
    assert xs(open_marks(slide, "A")) == [1, 2]
    for place in places:
        place.chmod(0o755)
    assert xs(open_marks(slide, "A")) == xs(MarkStore(home, "A", slide.fingerprint)) == [1, 2]


def test_readers_keep_apart_and_can_hand_files_over(slide, tmp_path):
    home = mark(open_marks(slide, "../Élo  A"), 1).path
    elsewhere = mark(MarkStore(tmp_path / "mail" / "from b.sqlite", "B", slide.fingerprint), 2)
    shutil.copy(elsewhere.path, home.parent)
    assert readers_of(slide) == ["../Élo A", "B"]
    assert (xs(open_marks(slide, "../ÉLO a ")), xs(open_marks(slide, "b"))) == ([1], [2])
    assert len({file_stem(name) for name in ("血", "片", "a b", "a-b")}) == 4
    with pytest.raises(InputError, match="name"):
        open_marks(slide, " ")


def test_one_readers_unreadable_file_stops_a_consensus_but_no_other_reader(slide):
    execute(mark(open_marks(slide, "A"), 1).path, "PRAGMA user_version = 2")
    assert xs(mark(open_marks(slide, "B"), 2)) == [2]
    with pytest.raises(InputError, match="newer"):
        readers_of(slide)
