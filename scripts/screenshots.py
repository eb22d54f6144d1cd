"""Makes docs/images/ from the sample, in the real window: `xvfb-run -a python scripts/screenshots.py`."""

import os
import tempfile
from pathlib import Path

import numpy as np
from napari.settings import get_settings
from PIL import Image
from qtpy.QtCore import QEventLoop, Qt, QTimer

from napari_malaria.cells import is_infected
from napari_malaria.learning.simulator import sample_path
from napari_malaria.viewer.app.start import show_window
from napari_malaria.viewer.app.window import Window

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SIZE = 1280, 720


def wait(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def save(window: Window, name: str) -> None:
    for _ in range(15):  # in steps, so that a busy machine still gets to draw every tile and thumbnail
        wait(100)
    path = IMAGES / name
    window.main.grab().save(str(path))
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(path, optimize=True)


def main() -> None:
    window = show_window(get_settings(None))
    window.main.setWindowState(Qt.WindowState.WindowNoState)
    window.main.setGeometry(0, 0, *SIZE)
    window.session.open(sample_path())
    session, control = window.session, window.analyse.control
    control.run()
    while control.job.running:
        wait(50)

    infected = session.cells[is_infected(session.cells.label)]
    neighbours = (abs(infected.x - infected.x[:, None]) < 420) & (abs(infected.y - infected.y[:, None]) < 360)
    busiest = infected[neighbours[np.argmax(neighbours.sum(axis=1))]]
    session.view.look_at(busiest.x.mean() - 100, busiest.y.mean(), 0.75)
    save(window, "window.png")
    window.show_dock("Annotate")
    session.view.fit()
    save(window, "overview.png")
    window.viewer.close()


if __name__ == "__main__":
    IMAGES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        # No one's marks, name or recent slides in the pictures.
        os.environ |= dict.fromkeys(["NAPARI_MALARIA_WORK", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], scratch)
        main()
