"""The expected limits were worked out apart from the product: exact binomial sums, by bisection."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_malaria.analysis.result import Analysis, Sample
from napari_malaria.cases import wording
from napari_malaria.cases.counts import Count
from napari_malaria.cases.details import Details
from napari_malaria.cases.entries import ThickFilm
from napari_malaria.cases.findings import Findings
from napari_malaria.cases.report.questions import questions_on
from napari_malaria.cases.severity import GUIDELINES
from napari_malaria.cells import Cells, Label
from napari_malaria.number_text import density, percent
from napari_malaria.review.marks import Mark
from napari_malaria.review.merged import Merged
from napari_malaria.slides import slide_from_array

RED, RING, GAMETOCYTE, UNSURE = Label.RED_CELL, Label.RING, Label.GAMETOCYTE, Label.UNSURE
SLIDE = slide_from_array(np.zeros((3000, 3000, 3), np.uint8))


def table(*groups, counted=True):
    """From groups of (how many, the machine's call, the reader's), ever less suspicious. 0 is no call."""
    sizes, machine, decided = np.array(groups).T
    machine, decided = np.repeat(machine, sizes), np.repeat(decided, sizes)
    y, x = np.array(np.divmod(np.arange(len(machine)), 100)) * 30.0 + 15
    cells = Cells.at(x, y, 10, machine, np.geomspace(1e-3, 1e-6, len(x)), counted=counted)[machine > 0]
    marks = [Mark(x[at], y[at], Label(decided[at])) for at in np.flatnonzero(decided)]
    return Merged(SLIDE, Analysis(cells, ("film",), cell_diameter_px=20) if len(cells) else None, marks)


def count_of(*groups, **options):
    return Count.of(table(*groups, **options))


def test_worked_example_keeps_the_machines_figure_apart_from_the_readers():
    count = count_of(
        (45, RING, RING),
        (4, RED, Label.TROPHOZOITE),  # missed by the machine
        (1, 0, Label.SCHIZONT),  # not even found by it
        (13, RING, RED),
        (4, RING, Label.WHITE_CELL),
        (3, GAMETOCYTE, GAMETOCYTE),
        (1934, RED, RED),
        (30, Label.PLATELET, Label.PLATELET),
    )
    assert (count.red_cells, count.confirmed.infected_cells, count.confirmed.gametocytes) == (2000, 50, 3)
    assert count.figure == pytest.approx((2.5, 1.861111, 3.282777), rel=1e-6)
    assert count.figure.times(4.2e4) == pytest.approx((105_000, 78_166.6, 137_876.6), rel=1e-5)
    assert (count.machine.red_cells, count.machine.infected_cells, count.missed) == (2003, 62, 5)
    assert count.machine_figure == pytest.approx((3.095357, 2.381252, 3.950712), rel=1e-6)


def test_no_parasite_gives_an_upper_bound():
    assert count_of((500, RED, RED)).figure == pytest.approx((0, 0, 100 * (1 - 0.025 ** (1 / 500))))


def test_unsure_cells_raise_only_the_upper_limit():
    count = count_of((10, RING, RING), (8, RING, UNSURE), (990, RED, RED))
    assert count.figure[:2] == pytest.approx((1, 0.480551), rel=1e-6)
    assert count.figure.high == pytest.approx(count_of((18, RING, RING), (990, RED, RED)).figure.high)


def test_an_unfinished_review_gives_only_the_least_that_there_is():
    count = count_of((10, RING, RING), (6, RING, 0), (984, RED, 0))
    assert (count.unreviewed, count.has_estimate, count.figure.value, count.figure.high) == (6, False, 1, 100)


def test_cells_left_out_are_not_counted_but_their_parasites_are_not_forgotten():
    count = count_of((2, RING, RING), (3, RING, 0), (100, RED, 0), counted=np.arange(105) >= 10)
    assert (count.red_cells, count.unreviewed, count.figure.value, count.parasites_outside) == (95, 0, 0, 2)
    assert count.parasite_seen


def test_marks_on_parasites_alone_are_no_parasitaemia():
    assert count_of((5, 0, RING)).figure is None
    assert count_of((5, 0, RING), (95, 0, RED)).figure.value == 5


def test_a_reviews_marks_are_no_parasitaemia_without_their_analysis():
    marks = [Mark(100, 100, RING, score=0.9), Mark(300, 100, RED, score=0.4)]
    assert Count.of(Merged(SLIDE, None, marks)).figure is None


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1), st.floats(0, 1), st.floats(0, 1))
def test_any_review_gives_an_interval_around_its_figure(seed, reviewed, counted):
    rng = np.random.default_rng(seed)
    labels = rng.choice(np.arange(1, 11), 500, p=rng.dirichlet(np.full(10, 0.3))) * (rng.random(500) < reviewed**0.01)
    count = count_of(*((1, RING, label) for label in labels), counted=rng.random(500) < counted)
    assert 0 <= count.unseen.fewest <= count.unseen.estimate <= count.unseen.most <= count.unshown
    assert count.figure is None or 0 <= count.figure.low <= count.figure.value <= count.figure.high <= 100


@pytest.mark.parametrize(
    ("called", "passed", "is_missing"), [(40, 2, False), (40, 20, True), (0, 1, True), (9, 1, False)]
)
def test_the_machines_figure_is_disowned_once_it_is_seen_to_miss_parasites(called, passed, is_missing):
    merged = table((called, RING, RING), (passed, RED, RING), (200, RED, RED))
    findings = Findings.of(merged, Details(SLIDE))
    assert ("missing parasites" in wording.as_text(findings)) == is_missing
    assert findings.summary()["machine_is_missing_parasites"] == is_missing


@pytest.mark.parametrize(
    ("infected", "species", "guideline", "severe", "words"),
    [
        (60, ["falciparum"], "over-10", False, "Below the threshold for severe malaria (over 10%; WHO)"),
        (90, ["falciparum"], "over-10", None, "Not settled"),
        (60, [], "over-10", True, "(over 2%; the strictest"),
        (60, ["vivax"], "strictest", None, "severe at any density"),
        (60, ["vivax", "falciparum"], "from-5", True, "Meets"),
        (60, ["knowlesi"], "over-10", True, "over 100,000 per µL"),
        (5, ["knowlesi"], "over-10", False, "Below"),
    ],
)
def test_severity_follows_the_species_and_the_whole_interval(infected, species, guideline, severe, words):
    details = Details(SLIDE, "A")
    details.remarks, details.laboratory = (
        details.remarks.changed(species=species),
        details.laboratory.changed(guideline=guideline),
    )
    findings = Findings.of(table((infected, RING, RING), (1000 - infected, RED, RED)), details)
    text = wording.as_text(findings)
    assert findings.summary()["severe"] is severe and words in text and ("Below" in text) == (severe is False)


@pytest.mark.parametrize(
    ("parasites", "white_cells", "severe", "title"),
    [
        (3000, 200, True, "120,000 per µL"),
        (120, 200, False, "4,800 per µL"),
        (0, 1, None, "No result"),
        (9, 1, None, "no count"),
    ],
)
def test_a_thick_film_has_a_severity_but_no_result_from_a_few_white_cells(parasites, white_cells, severe, title):
    details = Details(SLIDE, "A")
    details.remarks = details.remarks.changed(thick_film={"parasites": parasites, "white_cells": white_cells})
    findings = Findings.of(Merged(SLIDE), details)
    assert findings.summary()["severe"] is severe and title in wording.headline(findings).title
    assert findings.can_stop == (findings.thick_figure is not None) == (white_cells == 200)


def test_signing_asks_about_many_parasites_that_lie_on_no_cell():
    def questions(added):
        merged = table((10, RING, RING), (added, 0, RING), (200, RED, RED))
        return " ".join(questions_on(Findings.of(merged, Details(SLIDE))))

    assert "8 of the 18 confirmed parasites lie on no cell" in questions(8) and "no cell" not in questions(2)


def test_a_run_that_stopped_early_is_named_as_a_sample_and_has_a_wider_interval():
    whole = table((10, RING, RING), (990, RED, RED))
    sampled = Merged(SLIDE, replace(whole.analysis, finished=False, sample=Sample(0.05, 3)), whole.mark_at.values())
    assert Count.of(sampled).figure.high > 1.3 * Count.of(whole).figure.high
    assert "(a sample of 5.0% of the slide)" in wording.headline(Findings.of(sampled, Details(SLIDE))).text


def test_thresholds_at_their_edges():
    severe = {name: [*map(rule.falciparum.is_met, (2, 2.01, 5, 10, 10.01))] for name, rule in GUIDELINES.items()}
    assert severe["over-2"] == severe["strictest"] == [False, True, True, True, True]
    assert severe["from-5"] == [False, False, True, True, True]
    assert severe["over-10"] == [False, False, False, False, True]
    assert [GUIDELINES["from-5"].cells_needed(value) for value in (0.5, 10, 11)] == [2000, 2000, 500]


def test_worked_example_of_a_thick_film():
    film = ThickFilm(parasites=120, white_cells=200, gametocytes=9)
    assert film.per_microlitre(8000) == pytest.approx((4800, 3795.412, 6049.068), rel=1e-6)
    assert (film.white_cells_needed, ThickFilm(parasites=99).white_cells_needed) == (200, 500)
    assert ThickFilm(parasites=3).per_microlitre(8000) is None


def test_a_small_figure_is_never_printed_as_zero():
    assert [percent(value) for value in (0, 0.000031, 0.456, 2.5, 100)] == ["0%", "0.000031%", "0.46%", "2.5%", "100%"]
    assert [density(value) for value in (0.42, 36.9, 137_876.6)] == ["0.42", "37", "138,000"]
