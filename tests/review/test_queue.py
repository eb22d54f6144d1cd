import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_malaria
from benchmarks.interval_coverage import GOOD, RANKINGS, simulate
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import save_analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.errors import InputError
from napari_malaria.review.decisions import Review


@pytest.fixture
def film(tmp_path):
    """A stored analysis of 4,900 cells, and the truth about the cell at a place."""

    def make(percent, spoil=lambda scores: scores):
        Image.new("RGB", (2100, 2100), "pink").save(path := tmp_path / "film.png")
        rng, (y, x) = np.random.default_rng(1), np.mgrid[15:2100:30, 15:2100:30].reshape(2, -1)
        infected = rng.random(len(x)) < percent / 100
        scores = spoil(GOOD(infected, rng))
        cells = Cells.at(x, y, 10, np.where(scores > 0.5, Label.RING, Label.RED_CELL), scores)
        save_analysis(napari_malaria.open_slide(path), Analysis(cells, ("film.png",), cell_diameter_px=20))
        return path, infected.reshape(70, 70)

    return make


def answered(page, infected):
    return page.assign(label=np.where(infected[page.y.astype(int) // 30, page.x.astype(int) // 30], "ring", "red_cell"))


def read(path, infected, reader="A"):
    review, pages = napari_malaria.open_review(path, reader=reader), []
    while len(page := review.next()):
        assert len(page) <= 50
        review.decide(answered(page, infected))
        pages.append(page)
    return review, pd.concat(pages)


def test_a_machine_that_calls_no_cell_costs_neither_parasites_nor_decisions(film):
    path, infected = film(2)
    review, shown = read(path, infected)
    film(2, lambda scores: scores / 100)
    timid, shown_by_timid = read(path, infected, "B")
    count = timid.count()
    assert len(shown) == len(shown_by_timid) <= 1.5 * infected.sum() + 150
    assert (
        count["confirmed_percent"]
        == review.count()["confirmed_percent"]
        == pytest.approx(100 * infected.mean(), rel=0.05)
    )
    assert count["can_stop"] and count["machine_is_missing_parasites"] and not count["machine_infected_cells"]


def test_a_healthy_film_shows_the_most_suspicious_and_others_at_random(film):
    review, shown = read(*film(0))
    ranks = review.to_dataframe().score.rank(ascending=False, method="first")[review.to_dataframe().reviewed]
    assert len(shown) == 150 and set(range(1, 101)) <= set(ranks) and (ranks > 2500).sum() > 8
    assert review.count()["confirmed_percent"] == 0 and review.count()["enough_cells"] is None


def test_a_heavy_infection_is_sampled_below_the_threshold_too(film):
    path, infected = film(30, lambda scores: scores**12)
    review, shown = read(path, infected)
    count = review.count()
    assert len(shown) <= 700 and count["machine_percent"] < 22 and (shown.label == "red_cell").sum() > 100
    assert count["confirmed_percent"] == pytest.approx(100 * infected.mean(), rel=0.06)


def test_the_readers_own_picks_do_not_bias_the_figure(film):
    path, infected = film(30)
    y, x = np.nonzero(infected[:35])
    napari_malaria.open_review(path, "A").decide(pd.DataFrame({"x": 30 * x + 15, "y": 30 * y + 15, "label": "Ring"}))
    assert read(path, infected)[0].count()["confirmed_percent"] == pytest.approx(100 * infected.mean(), rel=0.06)


def test_a_skipped_cell_comes_again_and_an_undo_reopens_the_review(film):
    path, infected = film(1)
    review = napari_malaria.open_review(path, "A")
    page = review.next()
    review.decide(answered(page.drop(3), infected))
    assert review.next().iloc[0].equals(page.iloc[3])
    read(path, infected)
    assert review.next().empty
    Review(napari_malaria.open_slide(path), "A").undo()
    assert len(review.next()) and not review.count()["can_stop"]


def test_a_table_is_saved_whole_or_not_at_all(film):
    review = napari_malaria.open_review(film(1)[0], "A")
    page = review.next()
    for spoilt, cause in (
        (page.assign(label="rnig"), "rnig"),
        (page.drop(columns="y"), "lacks y"),
        (page.assign(x=np.nan), "outside"),
    ):
        with pytest.raises(InputError, match=cause):
            review.decide(spoilt)
    review.decide(pd.DataFrame({"x": [15, 30], "y": [15, 30], "label": "schizont"}))
    table = review.to_dataframe()
    assert table[table.reviewed][["label", "machine_label"]].to_numpy().tolist() == [
        ["schizont", "red_cell"],
        ["schizont", ""],
    ]
    with pytest.raises(InputError, match="no analysis"):
        napari_malaria.open_review(film(1)[0], "A", method="unet-hue")


def test_the_commands_say_that_the_machine_is_missing_parasites(run, analysed_slide):
    slide, analysis, _ = analysed_slide(parasitaemia=0)
    Review(slide, "A", analysis).decide(range(5, 15), Label.RING)
    assert "missing parasites" in run("count film.png")
    assert "missing parasites" in run("analyze film.png --out out")


@pytest.mark.parametrize(
    ("ranking", "percent"), [("good", 1), ("good", 30), ("poor", 1), ("shuffled", 5), ("reversed", 1)]
)
def test_intervals_hold_the_truth(ranking, percent):
    reviews = simulate(RANKINGS[ranking], percent, 5000, patients=40)
    assert reviews.covered >= 0.875 and reviews.decisions <= 1200
    assert reviews.width <= 1.5 or (ranking, percent) != ("good", 1)
