"""No specimen's work is lost, or given to another."""

import shutil

import pytest
from PIL import Image, PngImagePlugin

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import load_analysis, save_analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.learning.simulator import simulate
from napari_malaria.review.decisions import Review
from napari_malaria.slides import open_slide
from napari_malaria.slides.identity import InDoubt
from napari_malaria.slides.work_folder import settle, work_folder


@pytest.fixture(autouse=True, params=["beside the slide", "in one store"])
def place_of_work(request, private_folders, monkeypatch):
    if request.param == "beside the slide":
        monkeypatch.delenv("NAPARI_MALARIA_WORK")


@pytest.fixture(scope="module")
def film():
    return simulate(900, 300, diameter=30, seed=1).image


@pytest.fixture
def photograph(film, tmp_path):
    def take(folder, *numbers, suffix=".png"):
        (folder := tmp_path / folder).mkdir(exist_ok=True)
        for number in numbers:
            Image.fromarray(film[:160, 20 * number :][:, :200]).save(folder / f"{number}{suffix}", quality=95)
        return folder

    return take


def mark(path, image=0):
    Review(open_slide(path), "Ann").add(50, 50, Label.RING, image)
    return path


def marked(path):
    merged = Review(open_slide(path), "Ann").merged
    return [merged.anchors.names[image] for image in merged.cells.image]


def remove(folder, *numbers):
    for number in numbers:
        (folder / f"{number}.png").unlink()


@pytest.mark.parametrize("old", [3, 7])
def test_a_cameras_folder_that_is_used_again_is_asked_about(photograph, old):
    first = work_folder(open_slide(camera := mark(photograph("camera", *range(old)))))
    remove(camera, *range(2, old))
    mark(camera, 1)  # work between emptying and filling it changes nothing
    photograph("camera", *range(10, 17))
    with pytest.raises(InDoubt, match="2 of its 9 photographs"):
        marked(camera)
    settle(open_slide(camera), same=False)
    photograph("camera", 17)
    slide = open_slide(camera)
    assert slide.names == [f"{number}.png" for number in range(10, 18)] and "0.png, 1.png" in slide.warnings[0]
    assert not marked(camera) and work_folder(slide) != first and any(first.glob("marks/*"))


def test_the_user_may_say_that_it_is_the_same_specimen(photograph):
    folder = mark(photograph("film", 0, 1, 2))
    remove(folder, 1, 2)
    photograph("film", 3, 4)
    settle(open_slide(folder), same=True)
    photograph("film", 5, 6)
    assert marked(folder) == ["0.png"]


def test_a_retake_among_many_is_no_cause_for_doubt(photograph):
    folder = mark(photograph("film", *range(7)))
    remove(folder, 3)
    assert marked(photograph("film", 8)) == ["0.png"]


def test_two_shared_pictures_do_not_make_a_folder_adopt_a_neighbours_work(photograph):
    neighbour = mark(photograph("one", *range(6)))
    other = photograph("other", 0, 1, 10, 11, 12)
    assert not marked(other)
    shutil.rmtree(neighbour)
    with pytest.raises(InDoubt):
        marked(other)


def test_a_cameras_folder_that_is_renamed_keeps_its_work_from_the_next_of_that_name(photograph, tmp_path):
    filed = mark(photograph("camera", 0, 1, 2)).rename(tmp_path / "patient 1")
    camera = mark(photograph("camera", 10, 11, 12), 1)
    assert (marked(filed), marked(camera)) == (["0.png"], ["11.png"])
    mark(filed, 2)
    assert (marked(filed), marked(camera)) == (["0.png", "2.png"], ["11.png"])


def save_again(file):
    with Image.open(file) as image:
        (text := PngImagePlugin.PngInfo()).add_text("Title", str(file.stat().st_mtime_ns))
        image.copy().save(file, pnginfo=text, comment=str(file.stat().st_mtime_ns), quality=90, compress_level=1)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("alone", [False, True])
def test_photographs_that_are_saved_again_keep_their_marks_and_analysis(photograph, suffix, alone):
    folder = photograph("film", 0, 1, 2, suffix=suffix)
    path = folder / f"0{suffix}" if alone else folder
    slide = open_slide(path)
    for picture in slide.pictures:  # as an analysis does
        picture.read(0, picture.box)
    save_analysis(slide, Analysis(Cells.at([50], 50, 15), tuple(slide.names)))
    mark(path)
    for _ in range(2):
        for file in folder.glob(f"*{suffix}"):
            save_again(file)
        assert load_analysis(open_slide(path)).finished
        assert Review(open_slide(path), "Ann").merged.reviewed.tolist() == [True]
        work_folder(open_slide(path), create=True)
    assert Review(open_slide(path.rename(path.with_stem("renamed"))), "Ann").merged.reviewed.tolist() == [True]


def test_another_view_under_a_fields_name_does_not_get_its_marks(photograph, film):
    folder = mark(photograph("film", *range(6)))
    Image.fromarray(film[:160, 4:204]).save(folder / "0.png")
    assert not marked(folder)


def test_a_dicom_slide_has_its_marks_by_any_of_its_files(real_data, tmp_path):
    files = [shutil.copy(file, tmp_path) for file in sorted(real_data.glob("formats/slides/boxes_*.dcm"))]
    Review(open_slide(files[0]), "Ann").add(0.5, 0.5, Label.RING)
    assert [len(marked(path)) for path in (*files, tmp_path)] == [1, 1, 1]
    assert work_folder(open_slide(files[1]), create=True) == work_folder(open_slide(files[0]))
