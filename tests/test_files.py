"""Whatever happens while a file is written, the old one or the new one is there, whole."""

import os
import sys
from pathlib import Path

import pytest

from napari_malaria.errors import InputError
from napari_malaria.files import put_in_place, replacing, scratch_beside, writing


@pytest.fixture
def synced(monkeypatch):
    """Each file that reached the disk, by its number, with its size at that moment."""
    sizes, fsync = {}, os.fsync

    def record(handle):
        fsync(handle)
        sizes[os.fstat(handle).st_ino] = os.fstat(handle).st_size

    monkeypatch.setattr(os, "fsync", record)
    return sizes


def test_a_file_is_on_the_disk_before_it_takes_its_name(tmp_path, synced, monkeypatch):
    rename, before_renaming = Path.replace, {}
    monkeypatch.setattr(Path, "replace", lambda *paths: (before_renaming.update(synced), rename(*paths)))
    with writing(path := tmp_path / "marks.csv") as file:
        file.write("x,y")
    with scratch_beside(folder := tmp_path / "report") as draft:
        (draft / "page").write_text("signed")
        put_in_place(draft, folder)
    assert before_renaming[path.stat().st_ino] == 3
    assert before_renaming[(folder / "page").stat().st_ino] == 6
    assert sorted(each.name for each in tmp_path.iterdir()) == ["marks.csv", "report"]


def test_a_cache_need_not_wait_for_the_disk(tmp_path, synced):
    with replacing(tmp_path / "block", sync=False) as draft:
        draft.write_text("cells")
    assert (tmp_path / "block").read_text() == "cells" and not synced


def test_a_draft_is_as_open_to_colleagues_as_any_folder(tmp_path):
    (usual := tmp_path / "usual").mkdir()
    with scratch_beside(tmp_path / "report") as draft:
        assert draft.parent == tmp_path and draft.stat().st_mode == usual.stat().st_mode


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere an open file can be replaced")
def test_a_file_that_is_open_elsewhere_is_waited_for_and_then_named(tmp_path, monkeypatch):
    (path := tmp_path / "cells.csv").write_text("old")
    with path.open() as held:
        with pytest.raises(InputError, match=r"cells.csv.*open in another program"), writing(path) as file:
            file.write("new")
        assert held.read() == "old"
        monkeypatch.setattr("time.sleep", lambda _: held.close())
        with writing(path) as file:
            file.write("new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["new"]
