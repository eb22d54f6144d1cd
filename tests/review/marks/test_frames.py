"""Marks that were drawn on a turned or resized picture land on their own cells, or are refused."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import save_analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.cells.labels import is_infected
from napari_malaria.learning.simulator import simulate
from napari_malaria.review.exchange.annotations import Turn
from napari_malaria.review.exchange.exporting import export_items
from napari_malaria.review.exchange.frames import FrameInDoubt
from napari_malaria.review.exchange.importing import read_marks
from napari_malaria.slides import open_slide

SIZE = 640, 480


@pytest.fixture(scope="module")
def smear():
    return simulate(*SIZE, diameter=40, seed=3, parasitaemia=0.06, lookalikes=0)


@pytest.fixture(scope="module")
def parasites(smear):
    cells = smear.cells[is_infected(smear.cells.label)]
    points = np.stack([cells.x, cells.y], axis=1).astype(int)
    return points[((points > 20) & (points < np.subtract(SIZE, 20))).all(axis=1)][:3]


@pytest.fixture
def photograph(smear, tmp_path):
    def save(orientation=1, analysed=True):
        (exif := Image.Exif())[0x0112] = orientation
        Image.fromarray(smear.image).save(path := tmp_path / "film.jpg", quality=95, exif=exif)
        slide = open_slide(path)
        if analysed:
            save_analysis(slide, Analysis(smear.cells, slide.names, "default", "test-1", 40.0))
        return slide

    return save


def shown(points, orientation):
    """Where Pillow shows those pixels, and the size that it shows."""
    numbers = np.zeros(SIZE[::-1], np.uint8)
    numbers[points[:, 1], points[:, 0]] = np.arange(len(points)) + 1
    (image := Image.fromarray(numbers)).getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image))
    places = [np.argwhere(upright == number + 1)[0, ::-1] + 0.5 for number in range(len(points))]
    return np.array(places), upright.shape[::-1]


@pytest.fixture
def coco(tmp_path):
    def write(points, size):
        boxes = [{"image_id": 1, "category_id": 1, "bbox": [x - 9, y - 9, 18, 18]} for x, y in points.tolist()]
        images = [{"id": 1, "file_name": "film.jpg", "width": size[0], "height": size[1]}]
        document = {"images": images, "categories": [{"id": 1, "name": "infected"}], "annotations": boxes}
        (tmp_path / "m.json").write_text(json.dumps(document))
        return tmp_path / "m.json"

    return write


@pytest.fixture
def table(tmp_path):
    def write(points, label="infected"):
        (tmp_path / "m.csv").write_text("x,y,label\n" + "".join(f"{x},{y},{label}\n" for x, y in points))
        return tmp_path / "m.csv"

    return write


def places(incoming):
    return np.array([(mark.x, mark.y) for mark in incoming.items])


@pytest.mark.parametrize("scale", [1, 0.5])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_marks_return_to_their_cells_whichever_way_up_they_were_drawn(photograph, coco, parasites, orientation, scale):
    slide = photograph(orientation)
    for drawn_as in {1, orientation}:
        points, size = shown(parasites, drawn_as)
        incoming = read_marks(coco(points * scale, np.multiply(size, scale).tolist()), slide)
        assert places(incoming) == pytest.approx(parasites + 0.5)
        said = " ".join(incoming.warnings)
        assert ("turned back" in said, "scaled" in said) == (drawn_as != 1, scale != 1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_our_coco_fits_the_upright_photograph_and_comes_back(photograph, table, parasites, tmp_path, orientation):
    slide = photograph(orientation)
    marks = read_marks(table(parasites + 0.5), slide).items
    export_items(path := tmp_path / "out.json", slide, marks, 20)
    document, (points, size) = json.loads(path.read_text()), shown(parasites, orientation)
    assert (document["images"][0]["width"], document["images"][0]["height"]) == size
    centres = {(x + w / 2, y + h / 2) for x, y, w, h in (entry["bbox"] for entry in document["annotations"])}
    assert centres == set(map(tuple, points))
    assert set(read_marks(path, slide).items) == set(marks)
    for entry in document["annotations"]:  # as another program would save it again
        del entry["napari_malaria"]
    path.write_text(json.dumps(document))
    assert set(map(tuple, places(read_marks(path, slide)))) == set(map(tuple, parasites + 0.5))


def test_a_photograph_that_has_no_analysis_yet_settles_it_too(photograph, coco, parasites):
    incoming = read_marks(coco(*shown(parasites, 3)), photograph(3, analysed=False))
    assert places(incoming) == pytest.approx(parasites + 0.5)


def test_a_copy_that_was_turned_or_squeezed_is_followed_where_the_cells_bear_it_out(photograph, coco, parasites):
    for points, size in shown(parasites, 6), shown(parasites, 8), ((parasites + 0.5) / SIZE * 416, (416, 416)):
        assert places(read_marks(coco(points, size), photograph())) == pytest.approx(parasites + 0.5)


def test_where_the_cells_cannot_tell_the_user_must(photograph, coco):
    middle = np.array([[320.0, 240.0]])
    with pytest.raises(FrameInDoubt, match=r"film\.jpg asks to be turned upright.*--frame"):
        read_marks(coco(middle + 1, SIZE), photograph(3))
    assert places(read_marks(coco(middle + 1, SIZE), photograph(3), frame=Turn.UPRIGHT)).tolist() == [[319, 239]]
    with pytest.raises(FrameInDoubt, match=r"another shape: 900 × 300 pixels, and film\.jpg is 640 × 480"):
        read_marks(coco(np.array([[5.0, 5.0]]), (900, 300)), photograph())


@pytest.mark.parametrize(
    ("orientation", "drawn_as", "scale", "cause"),
    [(1, 1, 0.5, "at half that size"), (6, 6, 1, "turned upright"), (1, 2, 1, "turned or mirrored")],
)
def test_a_file_that_states_no_size_is_stopped_by_a_better_fit(
    photograph, table, parasites, orientation, drawn_as, scale, cause
):
    with pytest.raises(FrameInDoubt, match=f"would fit it {cause}"):
        read_marks(table(shown(parasites, drawn_as)[0] * scale), photograph(orientation))


def test_on_a_thick_film_the_candidates_settle_it(photograph, coco, table, parasites):
    slide, missed = photograph(3, analysed=False), np.mgrid[30:600:100, 7:8].reshape(2, -1).T
    candidates = Cells.at(*parasites.T, 8, Label.PARASITE, thick=True)
    save_analysis(slide, Analysis(candidates, slide.names, "default", "test-1", 40.0))
    assert places(read_marks(coco(*shown(parasites, 3)), slide)) == pytest.approx(parasites + 0.5)
    with pytest.raises(FrameInDoubt, match="turned upright"):
        read_marks(table(shown(parasites, 3)[0], "parasite"), slide)
    assert len(read_marks(table([*parasites, *missed], "parasite"), slide).items) == 9


def test_many_marks_that_fit_no_better_than_chance_are_stopped(photograph, table, smear):
    centres = np.stack([smear.cells.x, smear.cells.y], axis=1)
    assert not read_marks(table(centres, "red_cell"), photograph()).warnings
    with pytest.raises(FrameInDoubt, match="no better than chance"):
        read_marks(table(centres + 10, "infected"), photograph())


def test_marks_that_mostly_fall_on_no_cell_are_stopped(photograph, table, smear, run):
    slide, cells = photograph(), smear.cells
    grid = np.mgrid[5:640:23, 5:480:23].reshape(2, -1).T
    glass = grid[np.hypot(cells.x - grid[:, :1], cells.y - grid[:, 1:]).min(axis=1) > 26][:8]
    assert "8 of the 8 marks" in run("marks import film.jpg --reader A", table(glass), status=2)
    assert "Imported 8 new" in run("marks import film.jpg --reader A --frame stored", table(glass))
    assert "2 of the 2 marks" in run("marks import film.jpg --reader A", table(glass[:2]), status=2)
    assert "2 of the 2 marks" in read_marks(table(glass[:2], "red_cell"), slide).warnings[0]
    assert "1 of the 1 marks" in read_marks(table(glass[:1]), slide).warnings[0]
    assert not read_marks(table(glass, "artefact"), slide).warnings


@pytest.mark.parametrize(
    ("picture", "file"),
    [("turned.jpg", "upright-coco.json")]
    + [("plain.png", file) for file in ("resized-coco.json", "resized-voc.xml", "merged.geojson", "labelme.json")]
    + [("plain.png", "napari-points.csv")],
)
def test_a_real_field(real_data, picture, file):
    folder = real_data / "formats" / "awkward"
    incoming = read_marks(folder / file, open_slide(folder / picture))
    assert places(incoming).tolist() == [[410, 545], [742, 135]]
