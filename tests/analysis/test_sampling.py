"""A run that stops early is a sample of the whole film."""

import numpy as np
import pytest

from napari_malaria import InputError, Region, analyze, open_slide
from napari_malaria.analysis.blocks import Task, block_tasks
from napari_malaria.analysis.sampling import sample_of, spread_order
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import exact_interval
from napari_malaria.geometry import Box
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.thin.method import DefaultMethod
from napari_malaria.slides import slide_from_array
from napari_malaria.slides.writing import write_deepzoom


def grid(across, down):
    boxes = (Box(0, 0, 100, 100).moved(100 * x, 100 * y) for y, x in np.ndindex(down, across))
    return [Task(None, 1, 0, box, box, None) for box in boxes]


@pytest.mark.parametrize("across, down", [(24, 24), (60, 10), (13, 55)])
def test_the_view_comes_first_and_then_every_quarter_gets_its_share(across, down):
    tasks = grid(across, down)
    order, in_view = spread_order(tasks, Region.box(150, 150, 250, 190), 1)
    assert {task.area[:2] for task in order[:in_view]} == {(100, 100), (200, 100)} and len(set(order)) == len(tasks)
    x, y = np.array([task.area.centre for task in order[2:42]]).T
    assert np.bincount((x > 50 * across) + 2 * (y > 50 * down)) == pytest.approx([10] * 4, abs=3)
    assert spread_order(tasks, Region.box(0, 0, 1000, 1000), 1).in_view == 0


@pytest.mark.parametrize("unevenness", [0, 0.4, 0.8])
def test_the_interval_holds_the_whole_films_figure(unevenness):
    random, tasks, held = np.random.default_rng(0), grid(20, 20), []
    x, y = np.array([task.area.centre for task in spread_order(tasks, None, 1).tasks]).T / 2000
    for _ in range(200):
        slope = np.cos(random.uniform(0, 9) * x + random.uniform(0, 9) * y + random.uniform(0, 7))
        red = random.poisson(random.uniform(2000, 7000, 400))
        counts = np.column_stack([random.binomial(red, 0.01 * np.exp(unevenness * random.normal(slope, 0.7))), red])
        low, high = exact_interval(*counts[:20].sum(axis=0) / sample_of(counts[:20], 0.05).design_effect)
        held.append(low <= counts[:, 0].sum() / red.sum() <= high)
    assert np.mean(held) >= 0.93


@pytest.fixture
def film(tmp_path, small_blocks):
    def of(parasitaemia):
        tile = simulate(512, 512, diameter=56, seed=2, parasitaemia=parasitaemia, lookalikes=0).image
        write_deepzoom(slide_from_array(np.tile(tile, (4, 4, 1))).pictures[0], tmp_path / "film.dzi", quality=92)
        return tmp_path / "film.dzi"

    return of


def test_a_run_stops_when_it_has_enough_and_can_go_on(film):
    path = film(0.2)
    sample = analyze(path, precision=0.3, keep=True)
    low, high = sample.interval_percent
    assert sample.sample.share < 0.8 and "a sample of" in sample.headline()
    assert (high - low) / 2 <= 0.3 * sample.tally.percent
    assert load_analysis(open_slide(path)).summary() == sample.summary()
    assert 600 <= analyze(path, red_cells=600, keep=True).tally.red_cells < 700
    assert low < analyze(path, keep=True).tally.percent < high


def test_a_film_with_no_parasite_runs_to_its_end(film):
    assert analyze(film(0), precision=0.9, red_cells=10).finished


def test_a_precision_in_percent_is_refused(smear):
    with pytest.raises(InputError, match=r"such as 0\.1"):
        analyze(smear.image, precision=10)


@pytest.mark.parametrize("width, height, diameter", [(90_000, 70_000, 60), (700_001, 3000, 41.5)])
def test_a_large_film_starts_with_small_blocks_and_is_covered_exactly_once(width, height, diameter):
    picture = slide_from_array(np.broadcast_to(np.uint8(200), (height, width, 3))).pictures[0]
    order = spread_order(block_tasks(picture, 0, DefaultMethod(), diameter, None), None, diameter).tasks
    x, y = np.random.default_rng(0).random((2, 2000)) * [[max(t.core[end] for t in order)] for end in (2, 3)]
    assert (np.sum([task.core.contains(x, y) for task in order], axis=0) == 1).all()
    assert np.median([task.area.area for task in order[:20]]) < np.median([task.area.area for task in order[-20:]]) / 2
