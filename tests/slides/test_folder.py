import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_malaria.errors import InputError
from napari_malaria.slides import open_slide
from napari_malaria.slides.formats import detection, flat
from napari_malaria.slides.tiled import PatchCache


@pytest.fixture
def folder(pattern, tmp_path):
    (folder := tmp_path / "patient é").mkdir()
    for seed, name in enumerate(["Field 1.JPG", "field 2.png", "field 10.tif"]):
        Image.fromarray(pattern(200 + seed, 150, seed)).save(folder / name)
    return folder


def test_fields_come_in_natural_order_and_stray_files_are_passed_over(pattern, folder):
    for stray in "notes.txt", "Thumbs.db", "._field 2.png", "labels.xml", "IMG_1.DNG":
        (folder / stray).write_text("stray")
    (folder / "older.png").mkdir()
    slide = open_slide(folder)
    assert slide.names == [picture.name for picture in slide.pictures] == ["Field 1.JPG", "field 2.png", "field 10.tif"]
    assert np.array_equal(slide.pictures[-1].read(0, slide.pictures[2].box).pixels, pattern(202, 150, 2))
    assert slide.warnings == ["Pictures in a format that can't be read are left out: IMG_1.DNG."]


def test_photographs_in_subfolders_are_named(pattern, folder):
    for name in "more/day 2/a.JPG", "scan_files/0/0_0.png", "a.png.malaria/reports/b.png", "notes/.hidden.png":
        (folder / name).parent.mkdir(parents=True)
        Image.fromarray(pattern(20, 20)).save(folder / name)
    (warning,) = open_slide(folder).warnings
    assert "subfolders are left out: more." in warning


def test_a_phones_photograph_counts_once_beside_its_copy(folder):
    for name in "field 2.HEIC", "field 3.heic":
        shutil.copy(Path(__file__).with_name("turned.heic"), folder / name)
    assert open_slide(folder).names == ["Field 1.JPG", "field 2.png", "field 3.heic", "field 10.tif"]


def test_a_damaged_field_costs_only_itself(folder):
    (folder / "field 0.jpg").write_text("not a picture")
    (folder / "field 2.png").write_bytes((folder / "field 2.png").read_bytes()[:900])
    slide = open_slide(folder)
    gaps = [[(gap.box == p.box, gap.reason) for gap in p.read(0, p.box).gaps] for p in slide.pictures]
    assert gaps == [[(True, "unreadable")], [], [(True, "unreadable")], []]
    assert "field 0.jpg: not a picture" in slide.warnings[0]


def test_a_field_is_decoded_once_however_full_the_cache(folder, monkeypatch):
    decoded, decode = [], detection.decode
    monkeypatch.setattr(detection, "decode", lambda *args, **options: decoded.append(1) or decode(*args, **options))
    monkeypatch.setattr(flat, "COSTLY", PatchCache(megabytes=0))
    mine, others = open_slide(folder).pictures[:2]
    with ThreadPoolExecutor(1) as other_thread:
        for _ in range(3):
            mine.read(0, mine.box)
            other_thread.submit(others.read, 0, others.box).result()
    assert len(decoded) == 2


def test_a_folder_that_vanishes_is_an_error(folder):
    slide = open_slide(folder)
    opened = slide.pictures[1]
    shutil.rmtree(folder)
    for use in lambda: opened.read(0, opened.box), lambda: slide.pictures[2]:
        with pytest.raises(InputError, match="has gone"):
            use()


def test_a_folder_without_fields_says_what_it_holds(pattern, deepzoom, tmp_path):
    with pytest.raises(InputError, match="holds no pictures"):
        open_slide(tmp_path)
    (tmp_path / "broken.jpg").write_text("not a picture")
    with pytest.raises(InputError, match=r"broken\.jpg: not a picture"):
        open_slide(tmp_path)
    (tmp_path / "broken.jpg").unlink()
    deepzoom(pattern(30, 20), "a")
    assert open_slide(tmp_path).name == "a.dzi"
    deepzoom(pattern(30, 20), "b")
    with pytest.raises(InputError, match="2 whole slides"):
        open_slide(tmp_path)


def test_it_stays_the_same_specimen_as_fields_come_and_go(pattern, folder):
    before = open_slide(folder)
    fingerprint, stamp = before.fingerprint, before.stamp
    for seed in range(10, 50):
        Image.fromarray(pattern(20, 20, seed)).save(folder / f"a{seed}.png")
    (folder / "Field 1.JPG").unlink()
    (folder / "field 2.png").rename(folder / "best.png")
    after = open_slide(folder)
    assert after.matches(fingerprint)
    assert after.stamp != stamp


def test_one_shared_picture_does_not_make_two_folders_one_specimen(pattern, folder, tmp_path):
    (other := tmp_path / "other").mkdir()
    shutil.copy(folder / "field 2.png", other)
    Image.fromarray(pattern(seed=9)).save(other / "Field 1.JPG")
    assert not open_slide(other).matches(open_slide(folder).fingerprint)
