"""The expected limits were worked out apart from the product: exact binomial and hypergeometric sums, by bisection."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_malaria.cases.counts import BATCH, Calls, count_calls, draw_sample, pool_limits
from napari_malaria.cases.details import ThickFilm
from napari_malaria.cases.severity import GUIDELINES
from napari_malaria.cases.simulation import Scenario, simulate
from napari_malaria.cases.stopping import advice
from napari_malaria.cells import Label
from napari_malaria.number_text import density, percent

RED, RING, GAMETOCYTE, UNSURE = Label.RED_CELL, Label.RING, Label.GAMETOCYTE, Label.UNSURE
STRICTEST = GUIDELINES["strictest"]


def calls(*groups):
    """From groups of (how many, the machine's call, the reader's)."""
    sizes, machine, decided = np.array(groups).T
    columns = (np.repeat(labels, sizes).astype(np.uint8) for labels in (machine, decided))
    return Calls(np.arange(sizes.sum(), dtype=np.float32), *columns, np.ones(sizes.sum(), bool), np.zeros(sizes.sum()))


def test_worked_example_keeps_the_machines_figure_apart_from_the_readers():
    count = count_calls(
        calls(
            (45, RING, RING),
            (4, RED, Label.TROPHOZOITE),  # missed by the machine
            (1, 0, Label.SCHIZONT),  # not even found by it
            (13, RING, RED),
            (4, RING, Label.WHITE_CELL),
            (3, GAMETOCYTE, GAMETOCYTE),
            (1934, RED, 0),
            (30, Label.PLATELET, 0),
        )
    )
    assert (count.red_cells, count.confirmed.infected_cells, count.confirmed.gametocytes) == (2000, 50, 3)
    assert count.figure == pytest.approx((2.5, 1.861111, 3.282777), rel=1e-6)
    assert count.figure.per_microlitre(4.2e6) == pytest.approx((105_000, 78_166.6, 137_876.6), rel=1e-5)
    assert (count.machine.red_cells, count.machine.infected_cells) == (2003, 62)
    assert count.machine_figure == pytest.approx((3.095357, 2.381252, 3.950712), rel=1e-6)


def test_no_parasite_gives_an_upper_bound():
    assert count_calls(calls((5000, RED, 0))).figure == pytest.approx((0, 0, 100 * (1 - 0.025 ** (1 / 5000))))


def test_unreviewed_and_unsure_cells_raise_only_the_upper_limit():
    count = count_calls(calls((10, RING, RING), (6, RING, 0), (2, RING, UNSURE), (984, RED, 0)))
    assert (count.unreviewed, count.unsure, count.is_minimum) == (6, 2, True)
    assert count.figure == pytest.approx((1, 0.480551, 2.824285), rel=1e-6)  # 10 of 1,000 up to 18 of 1,002


def test_cells_left_out_are_not_counted_but_their_parasites_are_not_forgotten():
    table = calls((2, RING, RING), (3, RING, 0), (100, RED, 0))
    table.counted[:10] = False
    count = count_calls(table)
    assert (count.red_cells, count.unreviewed, count.figure.percent, count.parasites_outside) == (95, 0, 0, 2)
    assert count.parasite_seen


def test_marks_on_parasites_alone_are_no_parasitaemia():
    assert count_calls(calls((5, 0, RING))).figure is None
    assert count_calls(calls((5, 0, RING), (95, 0, RED))).figure.percent == 5


def heavy(infected_in_sample=150):
    table = calls((1000, RING, 0), (9000, RED, 0))
    sample = draw_sample(table, seed=1)
    table.decided[list(sample.drawn)] = [RING] * infected_in_sample + [RED] * (BATCH - infected_in_sample)
    return table, sample


def test_worked_example_of_a_sample():
    assert pool_limits(150, 200, 1000) == (691, 802)
    count = count_calls(*heavy())
    assert (count.sampled.checked, count.unreviewed, count.is_minimum) == (200, 800, False)
    assert count.figure == pytest.approx((7.5, 6.720909, 8.245154), rel=1e-6)


def test_a_sample_with_a_skipped_cell_is_not_used():
    table, sample = heavy()
    table.decided[sample.drawn[170]] = 0
    count = count_calls(table, sample)
    assert (count.sampled, count.sample_left, count.figure.percent) == (None, 1, 1.5)


def test_hand_picked_cells_do_not_bias_a_sample():
    table, sample = heavy()
    table.decided[np.flatnonzero(table.decided[:1000] == 0)[:300]] = RING
    assert count_calls(table, sample).figure.percent == 7.5


def test_a_sample_gives_way_to_the_exact_count_once_all_is_reviewed():
    table, sample = heavy()
    table.decided[:1000][table.decided[:1000] == 0] = RED
    assert count_calls(table, sample) == count_calls(table)


def test_a_sample_lapses_with_its_analysis():
    table, sample = heavy()
    table.machine[5000] = RING
    assert count_calls(table, sample).sampled is None
    assert len(draw_sample(table, sample).drawn) == BATCH


def test_a_further_batch_adds_to_the_sample():
    table, sample = heavy()
    more = draw_sample(table, sample)
    assert more.drawn[:BATCH] == sample.drawn and len(set(more.drawn)) == 2 * BATCH
    assert count_calls(table, more).sampled.checked == BATCH


@pytest.mark.parametrize(
    "scenario", [Scenario(5000, 0.1, 0.001), Scenario(10_000, 8, 0.002), Scenario(10_000, 10, 0.05, reviewed_first=100)]
)
def test_intervals_cover_the_truth(scenario):
    trial = simulate(scenario, patients=1000)
    assert 0.94 <= trial.covered <= 0.99
    assert trial.reviewed < 450


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.floats(0, 1), st.floats(0, 1))
def test_any_review_gives_an_interval_around_its_figure(seed, reviewed, counted):
    rng = np.random.default_rng(seed)
    table = calls((600, RING, 0), (300, RED, 0))
    sample = draw_sample(table, seed=seed)
    rows = np.union1d(sample.drawn, np.flatnonzero(rng.random(900) < reviewed))
    table.decided[rows] = rng.choice(list(Label), len(rows), p=rng.dirichlet(np.full(len(Label), 0.3)))
    table.counted[:] = rng.random(900) < counted
    count = count_calls(table, sample)
    assert count.confirmed.infected_cells <= count.span.fewest <= count.span.estimate <= count.span.most
    assert count.span.most <= count.confirmed.infected_cells + count.unreviewed
    assert count.figure is None or 0 <= count.figure.low <= count.figure.percent <= count.figure.high <= 100


@pytest.mark.parametrize(
    ("confirmed", "unreviewed", "can_stop", "words"),
    [
        (0, 0, True, "no suspect is left"),
        (0, 1, False, "no infected cell is confirmed"),
        (100, 10, True, "a tenth at most"),
        (100, 11, False, "from 1.00% to 1.11%"),
        (199, 2, False, "either side of the severity threshold"),
    ],
)
def test_when_review_can_stop(confirmed, unreviewed, can_stop, words):
    table = calls((confirmed, RING, RING), (unreviewed, RING, 0), (10_000 - confirmed - unreviewed, RED, 0))
    guide = advice(count_calls(table), STRICTEST)
    assert (guide.can_stop, guide.offer_sample) == (can_stop, False)
    assert words in guide.text


def test_the_guide_points_to_unreviewed_near_misses():
    table = calls((1, RING, RING), (1, RED, RED), (98, RED, 0))
    table.score[:5] = 0.3
    assert "Worth a look: 3 cells" in advice(count_calls(table), STRICTEST).text


def test_thresholds_at_their_edges():
    severe = {name: [rule.is_severe(value) for value in (2, 2.01, 5, 10, 10.01)] for name, rule in GUIDELINES.items()}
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
    assert [percent(value) for value in (0, 0.000031, 0.456, 2.5, 100)] == ["0%", "0.000031%", "0.46%", "2.50%", "100%"]
    assert [density(value) for value in (0.42, 36.9, 137_876.6)] == ["0.42", "37", "138,000"]
