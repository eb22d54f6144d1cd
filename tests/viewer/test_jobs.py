import subprocess
import sys
import threading
import time
import warnings
from importlib.metadata import distributions

import numpy as np
import pytest

from napari_malaria.errors import InputError
from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import THREADS, Job


@pytest.fixture
def dock(viewer, add_dock):
    viewer.add_image(np.zeros((20, 20, 3), np.uint8), rgb=True)
    dock = add_dock(Dock)
    dock.job = Job(dock)
    dock.column.addWidget(dock.job)
    return dock


def endless(task):
    while True:
        task(1, 2)
        time.sleep(0.005)


def job_threads():
    return THREADS.activeThreadCount()


def test_work_runs_off_the_windows_thread_and_reports_on_it(dock, finish):
    seen = []

    def note(worker):
        seen.append((worker is threading.main_thread(), threading.current_thread() is threading.main_thread()))

    dock.job.start(lambda task: task.post(note, threading.current_thread()) or threading.current_thread(), note)
    finish(dock.job)
    assert seen == [(False, True)] * 2


def test_a_warning_and_then_errors_are_shown_and_the_job_runs_again(dock, finish):
    def fail(error):
        raise error

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        dock.job.start(lambda task: np.mean([]))
        finish(dock.job)
    assert "Mean of empty slice" in dock.job.message.text()
    dock.job.start(lambda task: fail(InputError("a.svs: cut off")))
    finish(dock.job)
    assert dock.job.message.text() == "a.svs: cut off"
    dock.job.start(lambda task: 1 / 0)
    finish(dock.job)
    assert "ZeroDivisionError" in dock.job.message.text()
    results = []
    dock.job.start(lambda task: 7, results.append)
    finish(dock.job)
    assert results == [7] and not dock.job.message.text()


def test_only_the_newest_job_is_heard(dock, finish, qtbot):
    results, release = [], threading.Event()
    dock.job.start(lambda task: release.wait(10) and "old", results.append)
    dock.job.start(lambda task: "new", results.append)
    finish(dock.job)
    release.set()
    qtbot.waitUntil(lambda: not job_threads())
    qtbot.wait(60)
    assert results == ["new"]


def test_progress_shows_the_time_left(dock, qtbot):
    def steady(task):
        for done in range(1, 10_000):
            task(done, 10_000)
            time.sleep(0.01)

    dock.job.start(steady, title="Counting")
    qtbot.waitUntil(lambda: "left" in dock.job.status.text())
    assert dock.job.status.text().startswith("Counting: ")


@pytest.mark.parametrize("closing", ["dock", "layer", "cancel"])
def test_closing_leaves_no_thread(viewer, dock, qtbot, closing):
    dock.job.start(endless)
    assert job_threads()
    if closing == "dock":
        viewer.window.remove_dock_widget(dock)
    elif closing == "layer":
        viewer.layers.clear()
    else:
        dock.job.cancel_button.click()
    qtbot.waitUntil(lambda: not job_threads() and not dock.job.running)


TRAINS_IN_A_WINDOW = """
import napari

from napari_malaria.viewer.widgets.dock import Dock
from napari_malaria.viewer.widgets.jobs import THREADS, Job


def work(task):
    import torch

    torch.optim.AdamW(torch.nn.Linear(1, 1).parameters())
    print("ready to train")


viewer = napari.Viewer()
viewer.screenshot(flash=False)
job = Job(dock := Dock(viewer), of_slide=False)
job.start(work)
THREADS.waitForDone()
viewer.close()
"""


@pytest.mark.skipif(not any(distributions(name="triton")), reason="a fault of PyTorch's CUDA build")
def test_training_can_begin_in_a_window_that_has_drawn():
    ended = subprocess.run([sys.executable, "-c", TRAINS_IN_A_WINDOW], capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0 and "ready to train" in ended.stdout, ended.stderr
