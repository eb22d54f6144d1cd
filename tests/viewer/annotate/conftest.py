import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import QApplication

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.viewer.docks.annotate.dock import AnnotateDock
from napari_malaria.viewer.review_state import remember_reader


@pytest.fixture
def photograph(tmp_path):
    def save(name, seed=0):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pixels = np.random.default_rng(seed).integers(0, 255, (16, 20, 3), np.uint8)
        Image.fromarray(pixels).resize((2000, 1600), 0).save(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def analysis():
    """A hundred cells, 100 px apart, ten to a line, ever less suspicious. The first three are called rings."""
    y, x = np.mgrid[150:1150:100, 150:1150:100].reshape(2, -1)
    labels = np.where(np.arange(100) < 3, Label.RING, Label.RED_CELL)
    return Analysis(Cells.at(x, y, 20, labels, np.linspace(0.99, 0, 100)), ("film.png",), cell_diameter_px=40)


@pytest.fixture
def blank_dock(session, add_dock, photograph):
    """On a slide that was never analysed."""
    remember_reader("first reader")
    session.open(photograph("film.png"))
    dock = add_dock(AnnotateDock)
    dock.gallery.grid.viewport().resize(330, 380)
    return dock


@pytest.fixture
def dock(blank_dock, session, analysis):
    session.analysis = analysis
    return blank_dock


@pytest.fixture
def press():
    """Key events for names such as "J" or "Ctrl+Z"."""

    def send(widget, *names, held=False):
        for name in names:
            *modifiers, key = name.split("+")
            code = QKeySequence(key)[0]
            flags = Qt.KeyboardModifier.NoModifier
            for modifier in modifiers:
                flags |= getattr(Qt.KeyboardModifier, modifier.replace("Ctrl", "Control") + "Modifier")
            code = code if isinstance(code, int) else code.key()
            QApplication.sendEvent(widget, QKeyEvent(QEvent.Type.KeyPress, code, flags, "", held))

    return send
