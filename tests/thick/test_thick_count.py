"""From a ranking, good or bad, to the reader's density and the report."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from napari_malaria import analyze, open_review
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import save_analysis
from napari_malaria.cases import wording
from napari_malaria.cases.comparison import TwoReadings
from napari_malaria.cases.details import Details
from napari_malaria.cases.films import join
from napari_malaria.cases.findings import Findings, stored_work
from napari_malaria.cases.report.signing import ReportDraft
from napari_malaria.cells import Cells, FilmKind, Label
from napari_malaria.errors import InputError
from napari_malaria.learning.simulator import thick_sample_path
from napari_malaria.review.decisions import Review
from napari_malaria.slides import open_slide


@pytest.fixture
def thick_film(tmp_path):
    """A stored analysis of a blank picture, and each row's true label."""

    def make(parasites, white_cells, mimics=2000, false_white=0, apart=3.5, seed=0):
        rng, counts = np.random.default_rng(seed), [parasites, mimics, white_cells, false_white]
        truth = np.repeat([Label.PARASITE, Label.ARTEFACT, Label.WHITE_CELL, Label.ARTEFACT], counts)
        white = np.arange(len(truth)) >= parasites + mimics
        score = ~white / (1 + np.exp(3 - rng.normal(apart * (truth == Label.PARASITE), 1)))
        labels = np.where(white, Label.WHITE_CELL, np.where(score > 0.5, Label.PARASITE, Label.ARTEFACT))
        y, x = np.divmod(rng.permutation(199 * 199)[: len(truth)], 199)
        cells = Cells.at(5 * x + 5, 5 * y + 5, np.where(white, 2, 1), labels, score, thick=True)
        Image.new("RGB", (1000, 1000), (230, 200 + seed, 220)).save(path := tmp_path / f"thick-{seed}.png")
        analysis = Analysis(cells, (path.name,), cell_diameter_px=4, film=FilmKind.THICK)
        save_analysis(slide := open_slide(path), analysis)
        return Review(slide, "Ann", analysis), truth

    return make


def read(review, truth):
    while len(rows := review.merged.next()):
        cells = review.merged.cells[rows]
        review.decide_at(cells.image, cells.x, cells.y, [*map(Label, truth[rows])])
    return findings_of(review)


def findings_of(review):
    return Findings.of(review.merged, Details(review.slide, "Ann"))


@pytest.mark.parametrize(
    ("parasites", "white", "false_white", "apart"),
    [(30, 600, 0, 3.5), (180, 250, 0, 2.5), (9000, 400, 0, 3.5), (400, 300, 200, 3.5)],
)
def test_the_readers_density_is_right_within_400_decisions(thick_film, parasites, white, false_white, apart):
    findings = read(*thick_film(parasites, white, false_white=false_white, apart=apart))
    summary, truth = findings.summary(), 8000 * parasites / white
    assert summary["decisions"] <= 400 and summary["can_stop"] and summary["confirmed_percent"] is None
    assert summary["per_microlitre"] == summary["thick_per_microlitre"] == pytest.approx(truth, rel=0.25)
    assert summary["per_microlitre_low"] < truth < summary["per_microlitre_high"]
    assert summary["severe"] is (parasites == 9000)


@pytest.mark.parametrize(
    ("parasites", "white", "enough"), [(120, 210, True), (120, 190, False), (60, 480, False), (60, 510, True)]
)
def test_the_guide_wants_200_white_cells_or_500_with_under_100_parasites(thick_film, parasites, white, enough):
    review, truth = thick_film(parasites, white, mimics=300, apart=6)
    findings = read(review, truth)
    assert findings.can_stop == enough == wording.guide(findings).startswith("Review can stop")
    assert enough or f"{200 if parasites > 100 else 500} are needed" in wording.guide(findings)


def test_nothing_rests_on_the_machines_word(thick_film):
    review, truth = thick_film(200, 600)
    findings = findings_of(review)
    assert wording.headline(findings).title == "Not yet reviewed" and not findings.parasite_seen
    assert not findings.can_stop and not findings.summary()["per_microlitre"]
    details = Details(review.slide, "Ann")
    details.change(specimen={"identifier": "S1"})
    with pytest.raises(InputError, match="unfinished"):
        ReportDraft.of(review.merged, details).sign()

    findings = read(review, np.where(truth == Label.PARASITE, Label.ARTEFACT, truth))
    page = ReportDraft.of(review.merged, details).sign().html
    assert findings.summary()["decisions"] <= 150
    assert "No parasite confirmed (thick film)" in page and "not a full search by eye" in page
    assert "of 2,200 candidates seen" in page and "negative" not in page.lower()


def test_the_thin_films_keys_serve_and_the_reader_corrects_both_counts(thick_film):
    review, _ = thick_film(2, 100, mimics=0)
    review.decide([0], Label.INFECTED)
    review.decide([1], Label.GAMETOCYTE)
    review.decide([2], Label.RED_CELL)
    for x in 1.5, 2.8:  # close together, as two in one red cell would be
        review.add(x, 1, Label.RING)
    review.add(1, 501, Label.WHITE_CELL)
    assert {mark.label for mark in review.store.marks.values()}.isdisjoint({Label.INFECTED, Label.RED_CELL})
    findings = findings_of(review)
    assert (findings.thick_count.confirmed, findings.thick_totals.gametocytes) == (3, 1)
    assert findings.count.red_cells == 0 and findings.count.figure is None
    assert findings.thick_totals.white_cells <= 100


@pytest.mark.parametrize(("parasites", "parasitaemia", "film"), [(40, 0, "thick"), (3000, 0.1, "thin")])
def test_a_case_with_both_films_takes_its_density_from_the_one_that_suits(
    thick_film, analysed_slide, parasites, parasitaemia, film
):
    thin, analysis, labels = analysed_slide(parasitaemia=parasitaemia)
    review, truth = thick_film(parasites, 520)
    join(thin, review.slide)
    read(Review(thin, "Ann", analysis), labels)
    assert not Findings.of(*stored_work(thin, "Ann")).can_stop
    read(review, truth)
    for slide in thin, review.slide:
        merged, details = stored_work(slide, "Ann")
        findings = Findings.of(merged, details)
        assert findings.can_stop and findings.film == film
        assert ("per µL (thick film)" in wording.headline(findings).title) == (film == "thick")
    assert "On the thick film" in ReportDraft.of(merged, details).report().html


def test_the_sample_is_read_to_its_true_density_from_python():
    truth = pd.read_csv(thick_sample_path().with_name("simulated_thick_film_truth.csv"))
    analyze(thick_sample_path(), keep=True)
    review = open_review(thick_sample_path(), "Ann")

    def answer(cell):
        near = truth[(truth.image == cell.image) & (np.hypot(truth.x - cell.x, truth.y - cell.y) < 12)]
        return near.label.iloc[0] if len(near) else "artefact"

    while len(page := review.next()):
        review.decide(page.assign(label=[answer(cell) for cell in page.itertuples()]))
    count, totals = review.count(), truth.label.value_counts()
    assert count["can_stop"] and count["thick_fields"] == 16
    assert count["per_microlitre"] == pytest.approx(8000 * totals.parasite / totals.white_cell, rel=0.1)


def test_two_readings_of_a_thick_film_are_compared(thick_film):
    first, truth = thick_film(120, 250)
    read(first, truth)
    slipped = np.flatnonzero(first.merged.reader_label == Label.PARASITE)[:3]
    second = Review(first.slide, "Ben", first.merged.analysis)
    read(second, np.where(np.isin(np.arange(len(truth)), slipped), Label.ARTEFACT, truth))
    readings = TwoReadings.of(*stored_work(first.slide, "Ben"))
    assert [cell.labels for cell in readings.differences[:3]] == [(Label.PARASITE, Label.ARTEFACT)] * 3
    assert 0.9 < readings.count_ratio < 1 and readings.differences[0].picture().shape[2] == 3
    assert all("per µL (thick film)" in words for words in readings.side_by_side()[0][1:])
