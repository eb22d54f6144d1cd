"""The window: panning under a million cells, on a slow disk and during an analysis, and the wait for cells."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measure import Row, seconds
from benchmarks.reading import SLOW_TILE_S, SlowDeepZoom
from benchmarks.slides import DIAMETER, PERIOD, repeating_cells, write_repeating_slide
from benchmarks.window import Bench, in_own_process
from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Label, is_infected
from napari_malaria.slides import Slide
from napari_malaria.viewer.review_state import ReviewState

PAN_STEP, PAN_FRAMES, ROUNDS = 40, 24, 3
ZOOMS = {"at full resolution": 1, "with the most outlines": 0.33, "with markers": 0.03}


def against(what: str, ours: float, peer: float, whose: str) -> Row:
    return Row(what, f"{1000 * ours:.0f} ms", f"{1000 * peer:.0f} ms {whose}", f"{ours / peer:.2f} times the time")


class OverlayBench(Bench):
    def pan(self, x: float, y: float, zoom: float = 1) -> float:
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
        self.open(write_repeating_slide(scratch / "million.dzi", 19))
        self.settle(2)
        analysis = Analysis(repeating_cells(19), ("million.dzi",), cell_diameter_px=DIAMETER)
        for where, zoom in ZOOMS.items():
            times: dict[bool, list[float]] = {True: [], False: []}
            for turn, overlaid in enumerate([False, True] * ROUNDS):
                session.analysis = analysis if overlaid else None
                times[overlaid].append(self.pan(22_000, 18_000 + PERIOD * turn, zoom))
            what = f"A frame of a pan with {len(analysis.cells) / 1e6:.1f} million cells overlaid, {where}"
            rows.append(against(what, *map(statistics.median, times.values()), "with none"))
        session.view.look_at(30_000, 30_000, 1)
        self.settle()
        recoloured = replace(analysis, cells=replace(analysis.cells, label=np.roll(analysis.cells.label, 1)))
        relabel = self.timed(lambda: session.show_analysis(recoloured))
        return [*rows, Row("Relabelling all of those cells, until it is on screen", f"{1000 * relabel:.0f} ms")]

    def data_layers(self) -> list[Row]:
        """On the million cells of `overlays`, with the layers that a plain napari has."""
        session, state = self.session, self.session.shared(ReviewState)
        state.set_reader("benchmark")
        times: dict[bool, list[float]] = {True: [], False: []}
        for turn, wanted in enumerate([False, True] * ROUNDS):
            session.has_data_layers = wanted
            times[wanted].append(self.pan(22_000, 18_000 + PERIOD * turn))
        what = "A frame of a pan with those cells as hidden Labels, Points and Shapes layers too"
        rows = [against(what, *map(statistics.median, times.values()), "without")]
        upkeep, count = [], len(state.points.layer.data)
        for row in np.flatnonzero(is_infected(session.cells.label))[:9].tolist():
            state.review.decide([row], Label.RED_CELL)
            self.turn()
            upkeep.append(self.timed(lambda: (state.points.update(), session.ids.update())) - self.timed(lambda: None))
        what = f"Bringing {count:,} points up to date, in the pause after a rejection"
        return [*rows, Row(what, f"{1000 * statistics.median(upkeep):.0f} ms")]

    def browsing(self, scratch: Path) -> list[Row]:
        path, job = write_repeating_slide(scratch / "browsed.dzi", 11), self.window.analyse.control.job
        frames = []
        for source in Slide.of(SlowDeepZoom(path)), path:
            self.open(source)
            self.settle(2)
            frames.append(self.pan(9_000, 9_000))
        self.window.analyse.analyse()
        self.wait(lambda: len(self.session.cells) or not job.running)
        (slow, quick), busy = frames, self.pan(9_000, 9_000 + PERIOD)
        assert job.running, job.message.text()
        job.cancel()
        self.wait(lambda: not job.running)
        disk = f"A frame of a pan on a disk that takes {1000 * SLOW_TILE_S:.0f} ms a tile"
        return [
            against(disk, slow, quick, "on a quick disk"),
            against("A frame of a pan while every core analyses", busy, quick, "at rest"),
        ]

    def analysis(self, scratch: Path, repeats: int = 11) -> list[Row]:
        session, control = self.session, self.window.analyse.control
        path = write_repeating_slide(scratch / "analysed.dzi", repeats)
        self.open(path)
        session.view.look_at(*session.picture.box.centre, 1)
        self.settle(3)  # about as long as it takes to look, and to reach the button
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
        what = f"The Analyse dock on {session.picture.box.area / 1e9:.1f} gigapixels of the sample, repeated"
        return [
            Row("From Analyse, pressed 3 s after opening, to the first cells in the view", f"{first:.2f} s"),
            Row(what, f"{dock:.1f} s", f"{line:.1f} s by the command", f"{dock / line:.2f} times the time"),
        ]


def run(scratch: Path) -> list[Row]:
    return in_own_process("benchmarks.overlays", scratch)


if __name__ == "__main__":
    bench, folder = OverlayBench(), Path(sys.argv[1])
    bench.leave_rows(
        folder, bench.analysis(folder) + bench.browsing(folder) + bench.overlays(folder) + bench.data_layers()
    )
