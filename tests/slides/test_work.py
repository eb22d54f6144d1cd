import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

from napari_malaria.errors import InputError
from napari_malaria.slides import open_slide, slide_from_array
from napari_malaria.slides.work_folder import work_folder, work_folders

STORED = Path(__file__).parent / "stored"
needs_chmod = pytest.mark.skipif(sys.platform == "win32", reason="a folder's mode bars no writing there")


@pytest.fixture(autouse=True)
def no_override(private_folders, monkeypatch):
    monkeypatch.delenv("NAPARI_MALARIA_WORK")


@pytest.fixture
def field(pattern, tmp_path):
    def write(name="box/smear.png", seed=0):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pattern(64, 48, seed)).save(path)
        return path

    return write


def leave_work(path):
    folder = work_folder(open_slide(path), create=True)
    (folder / "marks").write_text("ring")
    return folder


def has_work(path):
    return (work_folder(open_slide(path)) / "marks").exists()


def test_work_lies_beside_the_slide_and_looking_creates_nothing(field, tmp_path):
    path = field("frottis é/血片 1.png")
    assert work_folder(open_slide(path)) == tmp_path / "frottis é/血片 1.png.malaria"
    assert list(path.parent.iterdir()) == [path]
    assert leave_work(path) == work_folder(open_slide(path))


def test_work_follows_a_move_and_a_renaming(field, tmp_path):
    leave_work(field())
    moved = shutil.copytree(tmp_path / "box", tmp_path / "archive", copy_function=shutil.copyfile)
    assert has_work(moved / "smear.png")
    assert has_work((moved / "smear.png").rename(moved / "case 12.png"))


def test_a_copy_beside_the_original_has_its_own_work(field):
    leave_work(field())
    assert not has_work(field("box/copy.png"))


def test_another_slide_under_the_same_name_neither_sees_nor_spoils_the_work(field):
    first = leave_work(field())
    assert not has_work(field(seed=1))
    assert leave_work(field(seed=1)) != first
    assert work_folder(open_slide(field())) == first


def test_the_override_keeps_slides_of_one_name_apart(field, tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_MALARIA_WORK", str(tmp_path / "work"))
    folders = {leave_work(field(f"{seed}/smear.png", seed)) for seed in range(3)}
    assert [folder.parent for folder in folders] == [tmp_path / "work"] * 3


@needs_chmod
def test_work_on_a_read_only_slide_goes_to_the_users_folder_and_stays_in_view(field, private_folders):
    path = field()
    path.parent.chmod(0o555)
    assert leave_work(path).is_relative_to(private_folders)
    path.parent.chmod(0o755)
    assert has_work(path)


@needs_chmod
def test_work_that_came_on_a_read_only_disk_is_carried_on(field, private_folders):
    beside = leave_work(path := field())
    beside.chmod(0o555)
    assert work_folder(open_slide(path)) == beside
    own = work_folder(open_slide(path), create=True)
    assert own.is_relative_to(private_folders)
    assert (own / "marks").read_text() == "ring"
    assert work_folders(open_slide(path)) == [beside, own]
    beside.chmod(0o755)


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows calls every folder writable")
def test_on_windows_a_folder_is_read_only_if_writing_there_is_refused(field, private_folders, monkeypatch):
    path, really_open = field(), os.open

    def refuse(file, flags, *rest):
        if Path(file).parent == path.parent and flags & os.O_CREAT:
            raise PermissionError
        return really_open(file, flags, *rest)

    monkeypatch.setattr(os, "open", refuse)
    assert leave_work(path).is_relative_to(private_folders)


def test_a_slide_among_the_programs_own_files_leaves_them_alone(field, private_folders, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_malaria.slides.work_folder.PACKAGE", tmp_path)
    assert leave_work(field("sample_data/smear.png")).is_relative_to(private_folders)


def test_a_folder_of_fields_keeps_its_work_when_it_gains_one(field):
    leave_work(folder := field().parent)
    field("box/another.png", seed=1)
    assert has_work(folder)


def test_a_damaged_record_loses_no_work_and_a_newer_one_is_left_alone(field):
    record = leave_work(path := field()) / "slide.json"
    newer = json.dumps(json.loads(record.read_text()) | {"version": 2})
    record.write_text('{"vers')
    assert has_work(path)
    record.write_text(newer)
    with pytest.raises(InputError, match="newer"):
        leave_work(path)
    assert record.read_text() == newer


def test_an_arrays_name_cannot_lead_out_of_the_users_folder(pattern, private_folders):
    folder = work_folder(slide_from_array(pattern(64, 48), "../../a: b"), create=True)
    assert folder.resolve().parent == (private_folders / "data/napari-malaria/work").resolve()
    assert work_folder(slide_from_array(pattern(64, 48, seed=1), "../../a: b")) != folder


def test_a_pyramid_keeps_its_work_but_not_its_stamp_when_a_tile_changes(pattern, deepzoom, tmp_path):
    leave_work(path := deepzoom(pattern()))
    stamp = open_slide(path).stamp
    assert open_slide(path).stamp == stamp
    (tmp_path / "slide_files/10/1_1.png").write_bytes(b"damaged")
    assert has_work(path)
    assert open_slide(path).stamp != stamp
    assert not open_slide(deepzoom(pattern(seed=1), "other")).matches(open_slide(path).fingerprint)


@pytest.mark.parametrize("name", ["pyramid.dzi", "pyramid.tif", "pyramid.ome.zarr", "fields"])
def test_stored_slides_still_have_their_pixels_and_their_work(name, whole):
    """Fingerprints are stored with users' marks, and every allowed version of a library must give the same pixels."""
    slide = open_slide(STORED / name)
    record = json.loads((STORED / f"{name}.malaria/slide.json").read_text())
    assert slide.matches(record["fingerprint"])
    assert work_folder(slide) == STORED / f"{name}.malaria"
    assert whole(STORED / name).pixels.tolist() == [[[6 * x, 9 * y, x * y % 256] for x in range(40)] for y in range(24)]
