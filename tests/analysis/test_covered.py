from dataclasses import replace

import numpy as np
import pytest

from napari_malaria import Region, analyze, open_slide
from napari_malaria.analysis.covered import box_table
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import load_analysis, save_analysis
from napari_malaria.cells import Cells
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.progress import Cancelled

pytestmark = pytest.mark.usefixtures("small_blocks")


def stop_after(blocks):
    def progress(done, total):
        if done == blocks:
            raise Cancelled

    return progress


@pytest.mark.parametrize("seed", range(5))
def test_covered_is_in_a_block_and_in_no_gap(seed):
    random = np.random.default_rng(seed)

    def boxes(count):
        corners = random.integers(0, 60, (count, 2))
        edges = np.hstack([corners, corners + random.integers(0, 30, (count, 2))])
        return [(int(random.integers(3)), Box(*box)) for box in edges.tolist()]

    blocks, gaps = boxes(12), boxes(6)
    left_out = tuple(LeftOut(box, "blurred", image) for image, box in gaps)
    analysis = Analysis(Cells.empty(), tuple("abcd"), left_out=left_out, blocks=box_table(blocks))
    image, (x, y) = random.integers(0, 4, 4000), random.integers(-10, 200, (2, 4000)) / 2
    inside, lost = (np.any([(image == at) & box.contains(x, y) for at, box in some], 0) for some in (blocks, gaps))
    assert np.array_equal(analysis.covers(image, x, y), inside & ~lost)
    assert not len(analysis.covers([], [], []))


def test_a_cancelled_run_covers_just_the_cells_that_it_counted(deepzoom):
    every = analyze(deepzoom).cells
    stopped = analyze(deepzoom, keep=True, progress=stop_after(3))
    for analysis in stopped, load_analysis(open_slide(deepzoom)):
        assert analysis.covers(0, every.x, every.y).sum() == pytest.approx(len(stopped.cells), abs=2)
    assert len(stopped.cells) < len(every) / 2


def test_a_cancelled_run_that_names_no_blocks_covers_little_beyond_its_cells(deepzoom):
    slide, every = open_slide(deepzoom), analyze(deepzoom).cells
    save_analysis(slide, replace(analyze(slide), cells=every[every.x < 500], finished=False, blocks=None))
    covered = load_analysis(slide).covers(0, every.x, every.y)
    assert covered[every.x < 500].all() and not covered[every.x > 500 + 4 * 56].any()


@pytest.mark.parametrize("region", [None, Region.box(0, 0, 900, 900)])
@pytest.mark.parametrize("worse", [{"cell_diameter": 7.5}, {"progress": stop_after(8)}])
def test_a_refused_or_cancelled_run_replaces_no_good_one(deepzoom, region, worse):
    good = analyze(deepzoom, keep=True, region=region)
    analyze(deepzoom, keep=True, **worse)
    assert load_analysis(open_slide(deepzoom)).summary() == good.summary()


def test_a_refused_run_covers_nothing(deepzoom):
    analyze(deepzoom, keep=True, cell_diameter=7.5)
    assert not load_analysis(open_slide(deepzoom)).covers(0, [10, 700], [10, 500]).any()


def test_named_columns_are_joined_stored_and_tabled(deepzoom):
    slide = open_slide(deepzoom)
    cells = Cells.joined([Cells.at([5], [5], 3), Cells.at([8, 9], [8, 9], 3, thick=True, depth=[0.5, 2])])
    save_analysis(slide, Analysis(cells[[0, 2]], tuple(slide.names)))
    table = load_analysis(slide).to_dataframe()
    assert table.thick.tolist() == [False, True] and table.depth.fillna(-1).tolist() == [-1, 2]
