import subprocess
import sys

from napari_malaria.analysis.store import load_analysis
from napari_malaria.cases.details import Details
from napari_malaria.learning.simulator import sample_path
from napari_malaria.review.navigation import Place
from napari_malaria.review.readers import open_marks
from napari_malaria.slides import open_slide

CLOSED_MID_RUN = """
import time

import napari
from qtpy.QtCore import QTimer

from napari_malaria.analysis.blocks import Task
from napari_malaria.cli.commands.slides import view
from napari_malaria.methods.thin.method import DefaultMethod
from napari_malaria.viewer.widgets.dock import bring_up

run, DefaultMethod.block_cells = Task.run, 5
Task.run = lambda *arguments: time.sleep(0.2) or run(*arguments)


def work():
    viewer = napari.current_viewer()
    while not viewer.layers:
        yield
    report, annotate, analyse = (bring_up(viewer, name) for name in ("Report", "Annotate", "Analyse"))
    annotate.state.set_reader("Ann")
    analyse.analyse()
    while not len(analyse.session.cells):
        yield
    annotate.gallery.decide(annotate.gallery.last_label)
    report.form.collected.setText("2026-03-04")  # typed, and never entered
    analyse.session.view.look_at(700, 900, 1)
    analyse.window().close()


def run_with_user(run=napari.run, steps=work()):
    timer = QTimer(interval=50, timeout=lambda: next(steps, None))
    timer.start()
    run()


napari.run = run_with_user
view()
"""


def test_closing_the_window_during_a_run_ends_the_program_and_loses_nothing():
    ended = subprocess.run([sys.executable, "-c", CLOSED_MID_RUN], capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
    slide = open_slide(sample_path())
    analysis = load_analysis(slide)
    assert len(analysis.cells) and not analysis.finished
    assert len(open_marks(slide, "Ann").marks) == 1
    assert Details(slide).specimen.collected == "2026-03-04"
    assert round(Place.load(slide, "Ann").centre.x) == 700
