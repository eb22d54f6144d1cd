import numpy as np
import pytest
from qtpy.QtWidgets import QDialog

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells, FilmKind, Label
from napari_malaria.viewer.docks.report.counter import show_counter


@pytest.fixture
def analysis():
    """Two suspects, two lesser candidates, and two white cells."""
    labels = np.repeat([Label.PARASITE, Label.ARTEFACT, Label.WHITE_CELL], 2)
    cells = Cells.at(np.arange(1, 7) * 100, 300, [10] * 4 + [20] * 2, labels, [0.9, 0.8, 0.2, 0.1, 0, 0], thick=True)
    return Analysis(cells, ("film.png",), cell_diameter_px=40, film=FilmKind.THICK)


def test_the_same_keys_decide_candidates_and_then_white_cells(dock, press):
    gallery = dock.gallery
    gallery.begin()
    assert [gallery.buttons[label].text() for label in (Label.INFECTED, Label.RED_CELL)] == ["Parasite", "No parasite"]
    press(gallery.grid, "Return", "K", "J", "K")
    dock.guide.refresh()
    assert "check 2 white cells" in dock.guide.text()
    press(gallery.grid, "Return", "Return")
    assert gallery.merged.reader_label.tolist() == [Label.PARASITE, Label.ARTEFACT] * 2 + [Label.WHITE_CELL] * 2
    dock.guide.refresh()
    assert "Add more fields" in dock.guide.text() and dock.report.isHidden()


def test_the_hand_tally_has_a_window_of_its_own_that_keeps_its_count(blank_dock, press):
    for white_cells in 2, 4:
        show_counter(blank_dock)
        dialog = blank_dock.findChildren(QDialog)[-1]
        pad = dialog.focusWidget()
        press(pad, "W", "W")
        assert pad.totals["white_cells"].value() == white_cells
        dialog.close()
