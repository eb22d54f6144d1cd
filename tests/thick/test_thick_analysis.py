import json

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from napari_malaria import analyze
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Label, is_red
from napari_malaria.errors import InputError
from napari_malaria.learning.simulator import Stain, simulate, simulate_thick
from napari_malaria.slides import open_slide


def found_share(truth, cells, reach):
    apart = np.hypot(truth.x[:, None] - cells.x, truth.y[:, None] - cells.y)
    return (apart.min(axis=1) < reach).mean()


@pytest.mark.parametrize(("diameter", "seed"), [(28, 1), (55, 2), (110, 3)])
def test_white_cells_give_the_scale_and_parasites_rank_first(diameter, seed):
    stain = Stain.random(np.random.default_rng(seed))
    film = simulate_thick(20 * diameter, 16 * diameter, diameter=diameter, seed=seed, per_ul=20_000, stain=stain)
    analysis = analyze(film.image)
    assert analysis.film == "thick" and analysis.cell_diameter_px == pytest.approx(diameter, rel=0.2)
    cells, white = analysis.cells, film.cells[film.cells.label == Label.WHITE_CELL]
    assert analysis.thick_finds.white_cells == pytest.approx(len(white), abs=1)
    parasites = film.cells[film.cells.label == Label.PARASITE]
    assert found_share(parasites, cells[np.argsort(-cells.score)[: 2 * len(parasites)]], diameter / 3) >= 0.9


def test_the_machine_gives_no_figure_for_a_thick_film_and_the_user_can_overrule_it(run, tmp_path):
    Image.fromarray(simulate_thick(800, 600).image).save("thick.png")
    printed = run("analyze thick.png --out results")
    summary, cells = json.loads((tmp_path / "results/summary.json").read_text()), pd.read_csv("results/cells.csv")
    assert (summary["film"], summary["parasitaemia_percent"], summary["infected_cells"]) == ("thick", None, 0)
    assert set(cells.label) == {"white_cell", "parasite", "artefact"}
    assert summary["thick_white_cells"] + summary["thick_candidates"] == len(cells)
    assert "per µL" not in printed and "reader's review" in printed
    assert load_analysis(open_slide("thick.png")).film == "thick"

    run("analyze thick.png --out results --film thin")
    assert json.loads((tmp_path / "results/summary.json").read_text())["film"] == "thin"
    assert "thin or thick" in run("analyze thick.png --out results --film fat", status=2)
    assert analyze(simulate(400, 400).image, film="thick").film == "thick"
    with pytest.raises(InputError, match="only thin films"):
        analyze("thick.png", method="otsu-lenet", film="thick")


def test_each_field_of_a_folder_has_its_own_film_and_scale(tmp_path):
    for number, diameter in enumerate([36, 36, 36, 84]):
        Image.fromarray(simulate_thick(18 * diameter, 14 * diameter, diameter=diameter, seed=number).image).save(
            tmp_path / f"{number}.jpg", quality=92
        )
    Image.fromarray(simulate(600, 500, diameter=50).image).save(tmp_path / "4.jpg", quality=92)
    analysis = analyze(tmp_path)
    assert analysis.diameters == pytest.approx([36, 36, 36, 84, 50], rel=0.3)
    assert (analysis.cells.thick == (analysis.cells.image < 4)).all()
    assert analysis.tally.red_cells > 50 and analysis.thick_finds.white_cells > 20


def test_a_scan_that_bears_both_films_has_each_read_as_what_it_is():
    thin, thick = simulate(1600, 1500, diameter=48, seed=1), simulate_thick(1600, 1500, diameter=40, seed=1)
    glass = np.full((1500, 400, 3), 235, np.uint8)
    analysis = analyze(np.hstack([thick.image, glass, thin.image]))
    cells = analysis.cells
    assert (cells.x[cells.thick] < 1650).all() and (cells.x[~cells.thick] > 1950).all()
    assert analysis.tally.red_cells == pytest.approx(is_red(thin.cells.label).sum(), rel=0.05)
    assert analysis.thick_finds.white_cells == pytest.approx((thick.cells.label == Label.WHITE_CELL).sum(), rel=0.1)
    assert analysis.covers(0, [800, 2800], 700).all() and not analysis.warnings


def test_a_thick_film_out_of_focus_is_left_out_or_its_white_cells_would_lower_the_density():
    analysis = analyze(cv2.GaussianBlur(simulate_thick(800, 600).image, None, 6), film="thick", cell_diameter=48)
    assert not analysis.cells.counted.any() and "blurred" in analysis.warnings[0]


def test_a_thick_film_at_too_low_a_magnification_is_refused():
    analysis = analyze(simulate_thick(600, 500, diameter=15).image)
    assert not len(analysis.cells) and "white cells are too small" in analysis.warnings[0]


def test_the_dark_frame_of_an_eyepiece_holds_nothing():
    image = simulate_thick(1000, 800, diameter=40).image
    lit = cv2.circle(np.zeros(image.shape[:2], np.uint8), (560, 400), 380, 1, -1)
    cells = analyze(image * lit[..., None] + np.random.default_rng(0).integers(0, 5, image.shape, np.uint8)).cells
    assert len(cells) > 10 and np.hypot(cells.x - 560, cells.y - 400).max() < 395


@pytest.mark.parametrize("source", ["lacuna-a", "lacuna-b", "negative"])
def test_real_thick_films_are_told_from_thin(real_data, source):
    assert analyze(sorted((real_data / "thick/train" / source / "images").iterdir())[0]).film == "thick"


def test_tinted_glass_is_no_thick_film():
    analysis = analyze(np.random.default_rng(0).normal((235, 220, 230), 2, (900, 1200, 3)).astype(np.uint8))
    assert analysis.film == "thin" and "only glass" in analysis.warnings[0]


def test_a_thick_field_in_a_thin_folder_is_counted_apart(tmp_path):
    for name, film in enumerate([simulate(500, 400, seed=1), simulate(500, 400, seed=2), simulate_thick(800, 600)]):
        Image.fromarray(film.image).save(tmp_path / f"{name}.png")
    analysis = analyze(tmp_path)
    assert analysis.film == "thin" and (analysis.cells.thick == (analysis.cells.image == 2)).all()
    assert analysis.thick_finds.white_cells > 0
