import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

import napari_malaria
from napari_malaria import InputError, Region, analyze
from napari_malaria.analysis import blocks
from napari_malaria.cells import Label, is_infected, is_red
from napari_malaria.geometry import Box
from napari_malaria.learning.simulator import simulate, simulate_thick
from napari_malaria.methods.thin.classifier import classify_crops
from napari_malaria.methods.thin.cutouts import in_context
from napari_malaria.methods.thin.method import DefaultMethod
from napari_malaria.slides import scaled, slide_from_array


def analysed(pixels, **options):
    return analyze(slide_from_array(np.ascontiguousarray(pixels)), **options)


def test_cells_and_parasites_are_found_with_no_settings(smear, deepzoom, paired):
    analysis = analyze(napari_malaria.open_slide(deepzoom))
    truth = smear.cells[is_red(smear.cells.label) & Box(28, 28, 1472, 1072).contains(smear.cells.x, smear.cells.y)]
    rows, found = paired(truth, analysis.cells, 20)
    assert len(rows) > 0.98 * len(truth)
    assert analysis.tally.red_cells <= is_red(smear.cells.label).sum() * 1.02
    infected, called = is_infected(truth.label[rows]), is_infected(analysis.cells.label[found])
    assert called[infected].mean() > 0.8
    assert called[~infected].mean() < 0.01
    assert np.median(abs(analysis.cells.diameters[found] / truth.diameters[rows] - 1)) < 0.05
    assert analysis.warnings == ()


@pytest.mark.parametrize("diameter", [30, 45, 100, 200])
def test_the_diameter_is_estimated(diameter):
    analysis = analysed(simulate(10 * diameter, 8 * diameter, diameter=diameter, seed=diameter).image)
    assert analysis.cell_diameter_px == pytest.approx(diameter, rel=0.1)
    assert len(analysis.cells) > 25


def test_blocks_change_no_cell(smear, paired, monkeypatch):
    whole = analysed(smear.image).cells
    monkeypatch.setattr(DefaultMethod, "block_cells", 1)
    totals = []
    pieces = analysed(smear.image, progress=lambda done, total: totals.append(total)).cells
    rows, others = paired(whole, pieces, 1)
    assert totals[0] >= 9
    assert len(rows) == len(whole) == len(pieces)
    assert (whole.label[rows] == pieces.label[others]).all()


def test_a_coarse_level_gives_the_cells_of_full_resolution(deepzoom, paired, monkeypatch):
    full = analyze(deepzoom).cells
    for module in blocks, scaled:
        monkeypatch.setattr(module, "FULL_RESOLUTION_PIXELS", 0)
    coarse = analyze(deepzoom).cells
    rows, others = paired(full, coarse, 5)
    assert len(rows) > 0.98 * max(len(full), len(coarse))
    assert (is_infected(full.label[rows]) != is_infected(coarse.label[others])).sum() <= 2


@pytest.mark.parametrize("change", ["twice", "turned", "warm light"])
def test_the_same_field_gives_nearly_the_same_calls(smear, paired, change):
    before = analysed(smear.image).cells
    if change == "twice":
        after = analysed(cv2.resize(smear.image, None, fx=2, fy=2)).cells.transformed(0.5)
    elif change == "turned":
        after = analysed(smear.image[::-1, ::-1]).cells.transformed(-1, 1500, 1100)
    else:
        after = analysed((smear.image * (1, 0.85, 0.7)).astype(np.uint8)).cells
    rows, others = paired(before, after, 10)
    assert len(rows) > 0.96 * max(len(before), len(after))
    assert (is_infected(before.label[rows]) != is_infected(after.label[others])).sum() <= 3


def test_a_region_is_clipped_to_the_picture(smear):
    inside = analysed(smear.image, region=Region.box(0, 0, 600, 500))
    beyond = analysed(smear.image, region=Region.box(-100, -100, 600, 500))
    assert inside.partial
    assert len(inside.cells) > 20
    assert np.array_equal(inside.cells.x, beyond.cells.x)
    assert inside.cells.x.max() <= 600
    with pytest.raises(InputError, match="outside the picture"):
        analysed(smear.image, region=Region.box(2000, 0, 2100, 100))


UNSUITABLE = {
    "glass": (lambda film: np.full((600, 800, 3), 235, np.uint8), "No cells"),
    "black": (lambda film: np.zeros((600, 800, 3), np.uint8), "No cells"),
    "one pixel": (lambda film: np.full((1, 1, 3), 200, np.uint8), "No cells"),
    "noise": (lambda film: np.random.default_rng(0).integers(0, 256, (600, 800, 3), np.uint8), "thin blood film"),
    "photograph": (lambda film: skimage.data.stereo_motorcycle()[0], "thin blood film"),
    "out of focus": (lambda film: cv2.GaussianBlur(film, (0, 0), 8), "out of focus"),
    "small cells": (lambda film: cv2.resize(film, None, fx=0.35, fy=0.35, interpolation=cv2.INTER_AREA), "26 px"),
    "tiny cells": (lambda film: cv2.resize(film, None, fx=0.15, fy=0.15, interpolation=cv2.INTER_AREA), "26 px"),
}


@pytest.mark.parametrize("kind", UNSUITABLE)
def test_what_cannot_be_judged_gets_a_reason_and_no_figure(smear, kind):
    make, reason = UNSUITABLE[kind]
    summary = analysed(make(smear.image)).summary()
    assert (summary["infected_cells"], summary["gametocytes"], summary["parasitaemia_percent"]) == (0, 0, None)
    assert reason in summary["warnings"][0]


@pytest.mark.parametrize("name", ["deepzoom/wide.dzi", "deepzoom/tall.dzi", "slides/CMU-1-Small-Region.svs"])
def test_grids_and_tissue_are_not_judged(real_data, name):
    analysis = analyze(real_data / "formats" / name)
    assert not len(analysis.cells) and "thin blood film" in analysis.warnings[0]


def test_a_film_beside_much_that_is_no_blood_is_judged(smear):
    clutter = cv2.resize(skimage.data.stereo_motorcycle()[0], smear.image.shape[1::-1])
    alone, among = analysed(smear.image), analysed(np.hstack([smear.image, clutter, clutter[::-1]]))
    assert among.tally.red_cells == pytest.approx(alone.tally.red_cells, rel=0.15)


@pytest.mark.parametrize("kind", ["glass", "noise", "photograph", "one pixel"])
def test_a_given_diameter_makes_no_parasites_of_them(smear, kind):
    analysis = analysed(UNSUITABLE[kind][0](smear.image), cell_diameter=50)
    assert analysis.tally.infected_cells + analysis.tally.gametocytes == 0
    assert analysis.warnings


def test_a_blurred_part_is_left_out_and_named(smear):
    pixels = smear.image.copy()
    pixels[:, 1000:] = cv2.GaussianBlur(pixels, (0, 0), 7)[:, 1000:]
    analysis = analysed(pixels)
    assert analysis.cells.counted[analysis.cells.x < 900].all()
    assert analysis.cells.counted[analysis.cells.x > 1100].mean() < 0.2
    assert "blurred and left out of the count" in analysis.warnings[0]


def test_the_dark_frame_of_a_phone_photograph_holds_no_cells(smear):
    lit = cv2.circle(np.zeros((1100, 1500), np.uint8), (750, 550), 450, 1, -1)
    analysis = analysed(smear.image * lit[..., None])
    assert np.hypot(analysis.cells.x - 750, analysis.cells.y - 550).max() < 465
    assert analysis.tally.red_cells > 0.85 * (np.hypot(smear.cells.x - 750, smear.cells.y - 550) < 410).sum()
    assert analysis.warnings == ()


def test_a_folder_is_one_count_with_each_field_in_its_own_light(smear, tmp_path):
    (tmp_path / "fields").mkdir()
    Image.fromarray(smear.image).save(tmp_path / "fields" / "a.png", compress_level=1)
    Image.fromarray((smear.image * (0.6, 0.7, 0.55)).astype(np.uint8)).save(
        tmp_path / "fields" / "b.png", compress_level=1
    )
    analysis = analyze(tmp_path / "fields")
    first, second = (analysis.cells.label[analysis.cells.image == image] for image in (0, 1))
    assert analysis.images == ("a.png", "b.png")
    assert len(first) == pytest.approx(len(second), rel=0.02)
    assert is_infected(first).sum() == pytest.approx(is_infected(second).sum(), abs=3)
    assert (first == Label.RED_CELL).sum() > 200


@pytest.mark.parametrize("diameter", [0, -5, float("nan"), 1e9])
def test_an_impossible_diameter_is_refused(smear, diameter):
    with pytest.raises(InputError, match="cell diameter"):
        analysed(smear.image, cell_diameter=diameter)


def test_infected_neighbours_raise_a_suspects_score_and_clean_ones_never_lower_it(smear):
    sick = smear.cells[is_infected(smear.cells.label)]
    suspects = in_context(slide_from_array(smear.image).pictures[0], sick.x, sick.y, 56)
    alone, heavy, light = (classify_crops(*suspects, among=count)[1] for count in (0, 2 * len(sick), 100_000))
    assert (heavy > alone).all()
    assert light == pytest.approx(alone)


@pytest.mark.parametrize("blur", [0.035, 0.05, 0.07])
def test_a_slight_blur_is_read_or_gets_no_percentage(smear, blur):
    sharp, soft = analysed(smear.image), analysed(cv2.GaussianBlur(smear.image, (0, 0), 56 * blur))
    if soft.tally.percent is None:
        assert blur > 0.04 and ("blurred" in soft.warnings[0] or "out of focus" in soft.warnings[0])
    else:
        assert soft.tally.infected_cells >= 0.7 * sharp.tally.infected_cells


def test_a_method_for_thin_films_refuses_a_thick_one():
    analysis = analysed(simulate_thick(800, 600).image, method="otsu-lenet")
    assert not len(analysis.cells) and "thick film" in analysis.warnings[0]


@pytest.mark.parametrize("method", ["default", "otsu-lenet", "unet-hue"])
@pytest.mark.parametrize("shape", [(513, 300), (300, 513), (5633, 150)])
def test_a_last_row_of_pixels_that_scaling_rounds_away_changes_nothing(shape, method):
    pixels = np.tile(simulate(513, 513, diameter=56, seed=3).image, (11, 1, 1))[: shape[0], : shape[1]]
    whole, shorter = (len(analyze(each, method=method, cell_diameter=56).cells) for each in (pixels, pixels[:-1, :-1]))
    assert whole == pytest.approx(shorter, rel=0.1) and whole > 10
