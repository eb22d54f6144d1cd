"""Our window under a stopwatch, in a process of its own."""

import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import Row
from napari_malaria.cli.commands.slides import has_display
from napari_malaria.slides import Slide


class Bench:
    """Our window at 1920 x 1080, driven as a hand would."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        from napari.settings import get_settings
        from qtpy.QtWidgets import QApplication

        from napari_malaria.viewer.app.start import show_window
        from napari_malaria.viewer.napari_internals import canvas_of

        self.clock, self.turn = clock, QApplication.processEvents
        self.window = show_window(get_settings(None))
        gc.freeze()  # as the window does
        self.window.main.setGeometry(0, 0, 1920, 1080)
        self.session, self.canvas = self.window.session, canvas_of(self.window.viewer)

    def wait(self, done: Callable[[], object]) -> None:
        from qtpy.QtCore import QEventLoop, QTimer

        loop = QEventLoop()
        timer = QTimer(interval=10, timeout=lambda: done() and loop.quit())
        timer.start()
        loop.exec()

    def open(self, source: Path | Slide) -> None:
        self.window.open_soon(source)
        self.wait(lambda: not self.window.opening.running)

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

    def leave_rows(self, scratch: Path, rows: list[Row]) -> None:
        (scratch / "window.json").write_text(json.dumps(rows))
        self.window.viewer.close()


def in_own_process(module: str, scratch: Path) -> list[Row]:
    """On a virtual screen where there is no display. The module ends with `Bench.leave_rows`."""
    screen = [] if has_display() else ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1080x24"]
    private = {name: str(scratch / name) for name in ("NAPARI_MALARIA_WORK", "XDG_CONFIG_HOME", "XDG_DATA_HOME")}
    command = [*screen, sys.executable, "-m", module, str(scratch)]
    subprocess.run(command, check=True, env=os.environ | private, cwd=Path(__file__).parents[1])
    return [Row(*row) for row in json.loads((scratch / "window.json").read_text())]
