"""The window: panning under a million cells, the wait for the first cells, and the dock against the command."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import simplejpeg

from benchmarks.measure import Row, seconds
from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.cli.commands.view import has_display
from napari_malaria.geometry import Box
from napari_malaria.learning.simulator import sample_path
from napari_malaria.slides import open_slide
from napari_malaria.slides.descriptor import Descriptor

PERIOD, TILE, DIAMETER = 4096, 512, 60
PAN_STEP, PAN_FRAMES, ROUNDS = 40, 24, 3
ZOOMS = {"at full resolution": 1, "with the most outlines": 0.33, "with markers": 0.03}


def write_repeating_slide(path: Path, repeats: int) -> Path:
    """A square of the sample, `repeats` times each way. Equal tiles are links to one file."""
    square = open_slide(sample_path()).pictures[0].read(0, Box(0, 0, PERIOD, PERIOD)).pixels
    about = Descriptor(PERIOD * repeats, PERIOD * repeats, TILE, 0, "jpeg")
    for depth, level in enumerate(about.levels):
        folder = path.with_name(f"{path.stem}_files") / str(len(about.levels) - 1 - depth)
        folder.mkdir(parents=True)
        sheet = np.tile(square, (*[max(TILE // len(square), 1)] * 2, 1))
        written: dict[Box, Path] = {}
        for top in range(0, level.height, TILE):
            for left in range(0, level.width, TILE):
                box = Box(left, top, left + TILE, top + TILE).clipped(level.box)
                box = box.moved(left % len(sheet) - left, top % len(sheet) - top)
                file = folder / f"{left // TILE}_{top // TILE}.jpeg"
                if written.setdefault(box, file) == file:
                    file.write_bytes(simplejpeg.encode_jpeg(sheet[box.slices].copy(), 85, colorsubsampling="420"))
                else:
                    file.hardlink_to(written[box])
        square = cv2.resize(square, [max(len(square) // 2, 1)] * 2, interpolation=cv2.INTER_AREA)
    path.write_text(about.xml())
    return path


def repeating_cells(repeats: int) -> Cells:
    truth = pd.read_csv(sample_path().with_name(f"{sample_path().stem}_truth.csv"))
    truth = truth[(truth.x < PERIOD) & (truth.y < PERIOD)]
    cells = Cells.at(truth.x, truth.y, (truth.x1 - truth.x0) / 2, [Label[key.upper()] for key in truth.label], 0.5)
    return Cells.joined(cells.transformed(1, PERIOD * x, PERIOD * y) for y, x in np.ndindex(repeats, repeats))


class Bench:
    """Our window at 1920 x 1080, driven as a hand would."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        from napari.settings import get_settings
        from qtpy.QtWidgets import QApplication, QOpenGLWidget

        from napari_malaria.viewer.window import show_window

        self.clock, self.turn = clock, QApplication.processEvents
        self.window = show_window(get_settings(None))
        self.window.main.setGeometry(0, 0, 1920, 1080)
        self.session, self.canvas = self.window.session, self.window.main.findChild(QOpenGLWidget)

    def wait(self, done: Callable[[], object]) -> None:
        from qtpy.QtCore import QEventLoop, QTimer

        loop = QEventLoop()
        timer = QTimer(interval=10, timeout=lambda: done() and loop.quit())
        timer.start()
        loop.exec()

    def settle(self, seconds: float = 0.4) -> None:
        until = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > until)

    def timed(self, act: Callable[[], object]) -> float:
        """Until the result is on screen."""
        start = self.clock()
        act()
        self.turn()
        self.canvas.repaint()
        return self.clock() - start

    def pan(self, x: float, y: float, zoom: float) -> float:
        """The mean time of a frame, so that the frames which read or paint count in full."""
        view = self.session.view
        view.look_at(x, y, zoom)
        self.settle()
        start = self.clock()
        for frame in range(PAN_FRAMES):
            view.look_at(x + frame * PAN_STEP / zoom, y + frame * PAN_STEP / zoom / 3)
            self.turn()
        return (self.clock() - start) / PAN_FRAMES

    def overlays(self, scratch: Path) -> list[Row]:
        session, rows = self.session, []
        self.window.open(write_repeating_slide(scratch / "million.dzi", 19))
        self.settle()
        analysis = Analysis(repeating_cells(19), ("million.dzi",), cell_diameter_px=DIAMETER)
        for where, zoom in ZOOMS.items():
            times: dict[bool, list[float]] = {False: [], True: []}
            for turn, overlaid in enumerate([False, True] * ROUNDS):
                session.analysis = analysis if overlaid else None
                times[overlaid].append(self.pan(22_000, 18_000 + PERIOD * turn, zoom))
            bare, ours = (1000 * statistics.median(times[overlaid]) for overlaid in times)
            what = f"A frame of a pan under {len(analysis.cells):,} cells, {where}"
            rows.append(Row(what, f"{ours:.0f} ms", f"{bare:.0f} ms with none", f"{ours / bare:.2f} times the time"))
        session.view.look_at(30_000, 30_000, 1)
        self.settle()
        recoloured = replace(analysis, cells=replace(analysis.cells, label=np.roll(analysis.cells.label, 1)))
        relabel = self.timed(lambda: session.show_analysis(recoloured))
        return [*rows, Row("Relabelling all of those cells, until it is on screen", f"{1000 * relabel:.0f} ms")]

    def analysis(self, scratch: Path, repeats: int = 11) -> list[Row]:
        session, control = self.session, self.window.analyse.control
        path = write_repeating_slide(scratch / "analysed.dzi", repeats)
        self.window.open(path)
        self.settle()
        session.view.look_at(*session.picture.box.centre, 1)
        self.settle(2)  # about as long as a hand takes to reach the button
        start = time.perf_counter()
        control.button.click()
        self.wait(lambda: len(session.index.within(session.view.box)) or not control.job.running)
        self.canvas.repaint()
        first = time.perf_counter() - start
        self.wait(lambda: not control.job.running)
        dock = time.perf_counter() - start
        assert session.analysis.finished, control.job.message.text()

        command = [sys.executable, "-m", "napari_malaria", "analyze", str(path), "--out", str(scratch / "out")]
        elsewhere = os.environ | {"NAPARI_MALARIA_WORK": str(scratch / "other work")}
        line = seconds(lambda: subprocess.run(command, check=True, capture_output=True, env=elsewhere))
        what = f"The Analyse dock on {session.picture.box.area / 1e9:.1f} gigapixels"
        return [
            Row("From Analyse to the first cells in the view", f"{first:.2f} s"),
            Row(what, f"{dock:.1f} s", f"{line:.1f} s by the command", f"{dock / line:.2f} times the time"),
        ]


def run(scratch: Path) -> list[Row]:
    return in_own_process("benchmarks.overlays", scratch)


def in_own_process(module: str, scratch: Path) -> list[Row]:
    """On a virtual screen where there is no display. The module leaves its rows in `scratch`/window.json."""
    screen = [] if has_display() else ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1080x24"]
    private = {name: str(scratch / name) for name in ("NAPARI_MALARIA_WORK", "XDG_CONFIG_HOME", "XDG_DATA_HOME")}
    command = [*screen, sys.executable, "-m", module, str(scratch)]
    subprocess.run(command, check=True, env=os.environ | private, cwd=Path(__file__).parents[1])
    return [Row(*row) for row in json.loads((scratch / "window.json").read_text())]


if __name__ == "__main__":
    bench, folder = Bench(), Path(sys.argv[1])
    (folder / "window.json").write_text(json.dumps(bench.analysis(folder) + bench.overlays(folder)))
    bench.window.viewer.close()
