import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from napari_malaria import analyze
from napari_malaria.analysis.blocks import read_block
from napari_malaria.cells import Cells, Label, is_infected, is_red
from napari_malaria.learning.fields import labelled_fields
from napari_malaria.learning.scoring import measures, outcomes
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.papers.disagreement import disagreement
from napari_malaria.methods.papers.otsu_lenet import OtsuLenet
from napari_malaria.methods.papers.segmentation import OtsuCells
from napari_malaria.methods.papers.unet_hue import UnetHue
from napari_malaria.slides import slide_from_array

PIPELINES = ["otsu-lenet", "unet-hue"]
FORMS = [
    OtsuLenet(),
    OtsuLenet.published(),
    UnetHue(),
    UnetHue.published(),
    UnetHue(detector="k-means", boundaries="Sobel of binarised"),
    UnetHue(detector="Manual HSV range", boundaries="Laplacian of binarised"),
    UnetHue(boundaries="Laplacian of raw"),
]


def cells_in(image, method, diameter=48):
    return analyze(slide_from_array(image), method=method, cell_diameter=diameter).cells


def discs(*circles):
    """Red cells with pale centres, as (x, y, radius), on glass."""
    image = np.full((240, 480, 3), 235, np.uint8)
    for x, y, radius in circles:
        cv2.circle(image, (x, y), radius, (205, 140, 155), -1)
    for x, y, radius in circles:
        cv2.circle(image, (x, y), radius // 3, (230, 225, 228), -1)
    return image


def inner(cells, margin=30):
    return cells[(np.abs(cells.x - 512) < 512 - margin) & (np.abs(cells.y - 384) < 384 - margin)]


@pytest.mark.parametrize("method", PIPELINES)
def test_finds_the_cells_and_most_parasites_of_a_simulated_smear(smear, method):
    truth = inner(smear.cells[is_red(smear.cells.label)])
    apart = disagreement(inner(cells_in(smear.image, method, 56)), truth, 56)
    assert len(apart.found[0]) + len(apart.found[1]) < 0.1 * len(truth)
    assert apart.both_infected >= 0.6 * is_infected(truth.label).sum()
    assert len(apart.infected[0]) <= 4


@pytest.mark.parametrize("method", FORMS)
def test_every_form_ends_in_the_cell_table_and_draws_its_steps(slide, method):
    picture = slide.pictures[0]
    block = read_block(picture, picture.box, 56, method.cell_px).block
    steps = method.steps(block)
    assert len(steps.cells) > 20
    assert np.array_equal(is_infected(steps.cells.label), steps.cells.score >= 0.5)
    assert steps.cells.score.min() >= 0 and steps.cells.score.max() <= 1
    pictures = [draw() for draw in steps.pictures.values()]
    assert len({picture.shape[:2] for picture in pictures}) == 1
    assert all(np.isfinite(picture).all() for picture in pictures)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", FORMS)
@pytest.mark.parametrize(("shape", "level"), [((200, 300), 235), ((200, 300), 0), ((1, 1), 235), ((3, 900), 120)])
def test_nothing_in_gives_no_cells(method, shape, level):
    assert not is_red(cells_in(np.full((*shape, 3), level, np.uint8), method).label).any()


@pytest.mark.parametrize("method", PIPELINES)
def test_the_grain_of_bare_glass_is_not_taken_for_cells(method):
    assert not len(cells_in(simulate(512, 384, density=0, lookalikes=0, noise=4).image, method))


@pytest.mark.parametrize("method", PIPELINES)
def test_a_dark_frame_and_uneven_light_change_little(smear, method):
    y, x = np.mgrid[:768, :1024]
    lit = np.hypot(x - 512, y - 384) < 370
    photo = (smear.image * (lit * (1 - 0.3 * x / 1024))[..., None]).astype(np.uint8)
    plain, framed = (cells_in(image, method, 56) for image in (smear.image, photo))
    counts = [(np.hypot(cells.x - 512, cells.y - 384) < 320).sum() for cells in (plain, framed)]
    assert counts[1] == pytest.approx(counts[0], abs=2)
    assert np.hypot(framed.x - 512, framed.y - 384).max() < 370


@pytest.mark.parametrize(("method", "count"), [(OtsuCells(), 3), (UnetHue(), 3), (OtsuCells.published(), 2)])
def test_touching_cells_are_parted_unless_as_published(method, count):
    cells = cells_in(discs((100, 120, 24), (142, 120, 24), (300, 120, 24)), method)
    assert len(cells) == count
    alone = cells[cells.x > 250]
    assert (alone.x[0], alone.y[0], alone.diameters[0]) == pytest.approx((300.5, 120.5, 49), abs=2)


def test_only_red_cells_are_kept():
    image = discs((60, 60, 24), (60, 170, 24), (140, 60, 24), (140, 170, 24), (440, 60, 24), (440, 170, 24))
    cv2.circle(image, (220, 60), 8, (150, 90, 170), -1)
    cv2.circle(image, (300, 150), 28, (70, 20, 120), -1)
    cells = cells_in(image, OtsuCells())
    assert sorted(cells.label) == [Label.RED_CELL] * 6 + [Label.WHITE_CELL]
    assert Label.ARTEFACT in cells_in(discs((100, 120, 24), (300, 120, 40)), OtsuCells(largest=1.4)).label


def test_the_size_filter_and_p_value_decide_which_cells_are_flagged(smear):
    usual, large_spots, rare = (
        is_infected(cells_in(smear.image, UnetHue(**settings), 56).label).sum()
        for settings in ({}, {"smallest_spot": 25}, {"p_value": 1e-6})
    )
    assert large_spots < usual and rare <= usual


def test_the_commands_run_without_torch(smear, tmp_path):
    Image.fromarray(smear.image).save(tmp_path / "field.png")
    script = f"""
import sys
from napari_malaria import analyze
assert all(len(analyze(sys.argv[1], method=method, cell_diameter=56).cells) for method in {PIPELINES})
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "field.png"], check=True)


def test_disagreement_pairs_cells_by_place_and_picture():
    red, sick = Label.RED_CELL, Label.INFECTED
    first = Cells.at([10, 100, 200, 300, 400], 10, 20, [sick, sick, red, red, Label.WHITE_CELL])
    second = Cells.at([12, 103, 198, 300, 10], 10, 20, [Label.RING, red, sick, red, sick], image=[0, 0, 0, 1, 1])
    apart = disagreement(first, second, 40)
    assert apart.both_infected == 1
    assert [cells.x.tolist() for cells in (*apart.infected, *apart.found)] == [[100], [198, 10], [300], [300]]
    assert len(disagreement(first, Cells.empty(), 40).infected[0]) == 2


@pytest.mark.parametrize(("method", "least_ap"), [("otsu-lenet", 0.6), ("unet-hue", 0.5)])
def test_accuracy_on_real_fields(real_data, method, least_ap):
    fields = labelled_fields(real_data, "bbbc041", "test")
    found = [(field, analyze(field.path, method=method, cell_diameter=field.diameter).cells) for field in fields]
    figures = measures(outcomes(found))
    assert figures["cell_f1"] >= 0.88 and figures["infected_ap"] >= least_ap
