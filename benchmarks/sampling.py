"""How soon a run gives the figure that it ends with, on a 20-gigapixel slide whose parasites lie unevenly."""

import time
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from benchmarks.measure import Row
from benchmarks.slides import DIAMETER, write_patchwork
from napari_malaria.analysis.plan import Settings, plan
from napari_malaria.analysis.run import analyze
from napari_malaria.analysis.sampling import sample_of, spread_order
from napari_malaria.cells import exact_interval, is_infected
from napari_malaria.learning.simulator import simulate
from napari_malaria.methods.method import method_named
from napari_malaria.slides import Slide, open_slide

SIDE, ACROSS = 2048, 69
RATES = np.array([0.002, 0.005, 0.01, 0.02, 0.04])
FILMS = 400


def uneven(seed: int) -> np.ndarray:
    """Which of the `RATES` each square has: a slope of four to one across the film, and patches a tenth of it wide."""
    random = np.random.default_rng(seed)
    patches = gaussian_filter(random.standard_normal((ACROSS, ACROSS)), ACROSS / 20, mode="wrap")
    y, x = np.mgrid[:ACROSS, :ACROSS] / ACROSS - 0.5
    angle = random.uniform(0, 2 * np.pi)
    wanted = np.log(0.008) + np.log(4) * (x * np.cos(angle) + y * np.sin(angle)) + 0.5 * patches / patches.std()
    return abs(wanted[..., None] - np.log(RATES)).argmin(axis=2)


def run(scratch: Path) -> list[Row]:
    squares = [
        simulate(SIDE, SIDE, diameter=DIAMETER, seed=at, parasitaemia=rate).image for at, rate in enumerate(RATES)
    ]
    path = write_patchwork(scratch / "uneven.dzi", squares, uneven(0))
    course = []

    def watch(so_far):
        if len(course) < 200:  # joining the cells so far would soon be a cost of its own
            course.append((time.process_time() - start, so_far().tally.percent))

    start = time.process_time()
    whole = analyze(slide := open_slide(path), watch=watch)
    full, final = time.process_time() - start, whole.tally.percent
    last_miss = max((at for at, (_, figure) in enumerate(course) if abs(figure / final - 1) > 0.1), default=-1)
    settled = course[min(last_miss + 1, len(course) - 1)][0]
    start = time.process_time()
    sample = analyze(path, precision=0.1)
    stopped = time.process_time() - start
    peer = f"whole run: {full:.0f} s, {final:.2f}% ({is_infected(whole.cells.label).sum():,} suspects)"
    return [
        Row("Within a tenth of the final figure from then on", f"{settled:.1f} s", peer, f"1/{full / settled:.0f}"),
        Row("`--precision 0.1`", f"{stopped:.1f} s, {sample.tally.percent:.2f}%", peer, f"1/{full / stopped:.1f}"),
        *other_films(slide),
    ]


def other_films(slide: Slide) -> list[Row]:
    """The same blocks in the same order, with counts drawn for other layouts of the parasites."""
    tasks, scale = plan(slide, Settings(method_named("default")))[:2]
    areas = [task.area for task in spread_order(tasks, None, scale.diameter).tasks]
    red = np.array([round(area.area * 0.42 / (np.pi * DIAMETER**2 / 4)) for area in areas])
    random, outcomes = np.random.default_rng(0), {20: [], 50: []}
    for seed in range(1, FILMS + 1):
        rates = np.kron(RATES[uneven(seed)], np.ones((8, 8)))
        infected = random.binomial(red, [rates[area.scaled(8 / SIDE).slices].mean() for area in areas])
        for part, some in outcomes.items():
            counts, truth = (
                np.column_stack([infected, red])[: np.searchsorted(red.cumsum(), red.sum() / part)],
                infected.sum() / red.sum(),
            )
            hits, cells = counts.sum(axis=0) / sample_of(counts, 1 / part).design_effect
            low, high = exact_interval(hits, cells)
            some.append((abs(hits / cells / truth - 1) <= 0.1, low <= truth <= high))
    return [
        Row(
            f"After 1/{part} of the cells, on {FILMS} such films with simulated counts",
            "within a tenth on {:.0%}; the interval holds on {:.0%}".format(*np.mean(some, axis=0)),
        )
        for part, some in outcomes.items()
    ]
