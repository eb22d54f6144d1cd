import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_malaria import InputError, Region, analyze, open_slide
from napari_malaria.analysis import store, workers
from napari_malaria.analysis.blocks import Task
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Label
from napari_malaria.progress import Cancelled
from napari_malaria.slides.work_folder import work_folder

pytestmark = pytest.mark.usefixtures("small_blocks")


def stop_after(blocks):
    def progress(done, total):
        if done == blocks:
            raise Cancelled

    return progress


def same_cells(first, second):
    return first.to_dataframe().equals(second.to_dataframe())


@pytest.fixture
def blocks_run(monkeypatch):
    names, run = [], Task.run
    monkeypatch.setattr(Task, "run", lambda task, slide: names.append(task.name) or run(task, slide))
    return names


def test_a_cancelled_run_is_partial_and_resumes_to_the_same_cells(deepzoom, blocks_run):
    whole = analyze(deepzoom)
    total = len(blocks_run)
    stopped = analyze(deepzoom, keep=True, progress=stop_after(4))
    assert stopped.summary()["partial"]
    assert "sample" in stopped.warnings[-1]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("analysis")]
    blocks_run.clear()
    assert same_cells(analyze(deepzoom, keep=True), whole)
    assert len(blocks_run) == total - 4
    assert not list(work_folder(open_slide(deepzoom)).glob("blocks*"))


@pytest.mark.parametrize("change", ["diameter", "slide"])
def test_old_blocks_serve_no_other_run(deepzoom, blocks_run, change):
    analyze(deepzoom, cell_diameter=56, keep=True, progress=stop_after(4))
    if change == "slide":
        tiles = deepzoom.with_name("smear_files") / "11"
        shutil.copy(tiles / "1_1.jpeg", tiles / "2_2.jpeg")
    totals = []
    blocks_run.clear()
    diameter = 56.5 if change == "diameter" else 56
    analyze(deepzoom, cell_diameter=diameter, keep=True, progress=lambda done, total: totals.append(total))
    assert len(blocks_run) == totals[0]


def test_work_starts_where_the_reader_is_looking(deepzoom):
    first = analyze(deepzoom, start_at=Region.box(1100, 600, 1400, 900), progress=stop_after(1))
    assert first.cells.x.min() > 480


def test_a_cancelled_run_holds_the_same_blocks_whichever_finish_first(deepzoom, monkeypatch):
    view, run, overtaken = Region.box(10, 10, 100, 100), Task.run, threading.Semaphore(0)
    monkeypatch.setattr(workers, "cores", lambda: 1)
    alone = analyze(deepzoom, start_at=view, progress=stop_after(2))

    def first_is_slowest(task, slide):
        for _ in range(3 * (task.area[:2] == (0, 0))):
            assert overtaken.acquire(timeout=60)
        part = run(task, slide)
        overtaken.release()
        return part

    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(Task, "run", first_is_slowest)
    assert same_cells(analyze(deepzoom, start_at=view, progress=stop_after(2)), alone)


def test_a_kept_analysis_comes_back_and_outlives_a_partial_one(deepzoom):
    whole = analyze(deepzoom, keep=True)
    analyze(deepzoom, keep=True, region=Region.box(0, 0, 300, 300))
    stored = load_analysis(open_slide(deepzoom))
    assert same_cells(stored, whole)
    assert stored.summary() == whole.summary()


def test_a_kept_analysis_follows_a_folders_fields(smear, tmp_path):
    folder = tmp_path / "fields"
    folder.mkdir()
    for name, left in ("b", 0), ("c", 500):
        Image.fromarray(smear.image[:500, left : left + 500]).save(folder / f"{name}.png")
    before = analyze(folder, keep=True)
    Image.fromarray(smear.image[500:1000, :500]).save(folder / "a.png")
    after = load_analysis(open_slide(folder))
    assert np.array_equal(after.cells.image, before.cells.image + 1)
    assert after.partial


def test_the_first_stored_format_opens():
    stored = Path(__file__).parent / "stored"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAPARI_MALARIA_WORK", str(stored))
        analysis = load_analysis(open_slide(stored / "field.png"))
    assert analysis.cells.label.tolist() == [Label.RED_CELL, Label.RING]
    assert analysis.cells.x.tolist() == [10.5, 20]
    assert analysis.left_out == (((0, 0, 4, 4), "blurred", 0),)


def test_a_newer_or_damaged_analysis_is_refused_untouched(deepzoom, monkeypatch):
    slide = open_slide(deepzoom)
    with monkeypatch.context() as patch:
        patch.setattr(store, "VERSION", 99)
        analyze(slide, keep=True, region=Region.box(0, 0, 200, 200))
    (file,) = work_folder(slide).glob("*.npz")
    content = file.read_bytes()
    for use in load_analysis, lambda slide: analyze(slide, keep=True):
        with pytest.raises(InputError, match="newer"):
            use(slide)
    assert file.read_bytes() == content
    file.write_bytes(content[:500])
    with pytest.raises(InputError, match="damaged"):
        load_analysis(slide)


def test_a_full_disk_costs_only_the_keeping(deepzoom, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    analysis = analyze(deepzoom, keep=True)
    assert analysis.tally.red_cells > 200
    assert "No space left" in analysis.warnings[-1]
    json.dumps(analysis.summary())


def test_a_slide_that_vanishes_ends_the_run_with_its_name(deepzoom):
    def vanish(done, total):
        if total and not done:
            deepzoom.with_name("smear_files").rename(deepzoom.with_name("gone"))

    with pytest.raises(InputError, match=r"smear\.dzi"):
        analyze(deepzoom, progress=vanish)


def test_a_cluster_gives_the_same_cells_though_a_worker_is_killed(deepzoom):
    from distributed import LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=50) as cluster:

        def kill(done, total):
            if done == 2:
                os.kill(cluster.workers[0].pid, 9)

        remote = analyze(deepzoom, scheduler=cluster.scheduler_address, progress=kill)
    assert same_cells(remote, analyze(deepzoom))


@pytest.mark.parametrize("ask_every", [-1, 10**6], ids=["counting workers", "awaiting blocks"])
def test_a_scheduler_that_dies_is_named_and_the_finished_blocks_are_kept(deepzoom, blocks_run, monkeypatch, ask_every):
    from distributed import LocalCluster

    monkeypatch.setattr("napari_malaria.analysis.workers.COUNT_WORKERS_EVERY_S", ask_every)
    monkeypatch.setattr("napari_malaria.analysis.workers.TIMEOUT_S", 5)
    run, closing = Task.run, threading.Event()
    # The last block is still to come when the scheduler goes, however quick the worker is.
    monkeypatch.setattr(Task, "run", lambda task, slide: (len(blocks_run) < 8 or closing.wait(60)) and run(task, slide))
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, processes=False, protocol="tcp", silence_logs=50) as cluster:

        def close(done, total):
            if done == 1:
                closing.set()
                cluster.close()

        with pytest.raises(InputError, match="scheduler has gone"):
            analyze(deepzoom, scheduler=cluster.scheduler_address, keep=True, progress=close)
    blocks_run.clear()
    assert analyze(deepzoom, keep=True).finished and len(blocks_run) < 9
