"""What is really drawn: these tests read the canvas, or the arrays that napari asks for."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.cells.labels import COLOURS
from napari_malaria.geometry import Box, LeftOut
from napari_malaria.slides import slide_from_array
from napari_malaria.viewer.layers.overlays import CellOverlay, PictureOverlay
from napari_malaria.viewer.layers.slide import SHARPEN_MS


@pytest.fixture
def screen(viewer, qtbot, qapp):
    """The canvas's pixels, once napari has fetched the level that it wants."""
    viewer.show()

    def grab(sharp=True):
        for _ in range(2):
            qtbot.waitUntil(lambda: not sharp or "tiles" not in [thread.name for thread in threading.enumerate()])
            qapp.processEvents()  # the timer that sharpens starts now, so it ends before ours
            qtbot.wait(2 * SHARPEN_MS)
            pixels = viewer.screenshot(flash=False)
        return pixels[..., :3].astype(int)

    yield grab
    viewer.window.main_menu.window().hide()


def centre_of(found):
    assert found.any()
    rows, columns = np.nonzero(found)
    return np.array([columns.min() + columns.max(), rows.min() + rows.max()]) / 2


def near(pixels, colour):
    return np.abs(pixels - colour).max(axis=2) < 40


def glass(width, height):
    return np.full((height, width, 3), 255, np.uint8)


def show(session, cells, **about):
    session.analysis = Analysis(cells, tuple(session.slide.names), **about)


def level_near(layer, scale, width):
    return min(layer.data, key=lambda level: abs(level.shape[1] / width - scale))


def test_overlays_sit_on_their_cell_under_a_scale_and_an_offset(viewer, session, screen):
    pixels = glass(900, 700)
    pixels[490:510, 590:610] = 255, 0, 255
    layer = viewer.add_image(pixels, scale=(0.25, 0.25), translate=(300, -120), units="µm")
    show(session, Cells.at([600], [500], 30, Label.GAMETOCYTE))
    PictureOverlay(session, "step").show(np.full((3, 3, 3), (0, 255, 0), np.uint8), (594, 494), 0.25)
    for move in {}, {"scale": (0.5, 0.5), "translate": (-40, 900), "rotate": 90}:
        for name, value in move.items():
            setattr(layer, name, value)
        session.view.look_at(560, 470, 2)
        seen = screen()
        cell = centre_of(near(seen, (255, 0, 255)))
        assert centre_of(near(seen, COLOURS[Label.GAMETOCYTE])) == pytest.approx(cell, abs=1)
        assert centre_of(near(seen, (0, 255, 0))) == pytest.approx(cell, abs=1)
    assert (session.cells.x[0], session.cells.y[0]) == (600, 500)


def test_a_mark_stays_on_its_dot_at_every_level(viewer, session, screen):
    width, height, x, y = 20_001, 16_001, 17_003, 13_006
    dots = []
    for level in range(7):
        step = 2**level
        dots.append(Dot(-(-width // step), -(-height // step), x // step, y // step))
    session.open(slide_from_array(dots))
    show(session, Cells.at([x + 0.5], [y + 0.5], 20, Label.GAMETOCYTE))
    for level in 0, 2, 4:
        session.view.look_at(x - 60, y - 40, 0.9 / 2**level)
        session.overlay.layer.visible = False
        bare = screen()
        assert session.layer.data_level == level
        session.overlay.layer.visible = True
        dot = centre_of((bare[..., 0] > 200) & (bare[..., 1] < 215))
        assert centre_of(near(screen(), COLOURS[Label.GAMETOCYTE])) == pytest.approx(dot, abs=1)


class Dot:
    """White, with one red pixel, and no memory to speak of."""

    dtype = np.dtype(np.uint8)

    def __init__(self, width, height, x, y):
        self.shape, self.x, self.y = (height, width, 3), x, y

    def __getitem__(self, key):
        rows, columns = (np.arange(side)[part] for side, part in zip(self.shape, key[:2], strict=False))
        pixels = glass(len(columns), len(rows))
        pixels[np.ix_(rows == self.y, columns == self.x)] = 255, 0, 0
        return pixels


def test_from_afar_only_counted_parasites_are_marked_and_left_out_areas_hatched(viewer, session):
    viewer.add_image(glass(2000, 1000))
    labels = [Label.RED_CELL, Label.RING, Label.RING]
    cells = Cells.at([200, 600, 1000], [500] * 3, 30, labels, counted=[True, True, False])
    show(session, cells, left_out=(LeftOut(Box(1500, 0, 2000, 1000), "blurred"),))
    level = level_near(session.overlay.layer, 0.1, 2000)
    across = np.flatnonzero(np.asarray(level).any(axis=0)) * 2000 / level.shape[1]
    assert ((abs(across - 600) < 90) | (across > 1480)).all()
    assert (abs(across - 600) < 20).any() and (across > 1900).any()


def test_a_readers_decision_looks_unlike_the_machines_call(viewer, session):
    viewer.add_image(glass(400, 200))
    overlay = CellOverlay(session, "both")
    overlay.show(Cells.at([100, 300], [100, 100], 30, Label.RING), decided=np.array([False, True]))
    for scale in 1, 0.2:
        machine, reader = np.array_split(np.asarray(level_near(overlay.layer, scale, 400)) % 16 > 0, 2, axis=1)
        assert reader.sum() > 1.2 * machine.sum()


def test_panning_paints_what_a_fresh_look_would(viewer, session):
    viewer.add_image(glass(1500, 1500))
    rng = np.random.default_rng(0)
    show(session, Cells.at(*rng.uniform(0, 1500, (2, 150)), 25, rng.integers(1, 11, 150)))
    level = level_near(session.overlay.layer, 1, 1500)
    level[200:900, 200:900]
    panned = level[100:800, 400:1100]
    session.overlay.repaint()
    fresh = level[100:800, 400:1100]
    assert (abs(panned % 16 - (fresh % 16).astype(int)) > 3).sum() < 0.01 * (fresh % 16 > 3).sum()


def test_relabelling_among_100_000_cells_outlines_only_those_in_view(viewer, session, screen, monkeypatch):
    session.open(slide_from_array([Dot(32_000 >> level, 32_000 >> level, -1, -1) for level in range(7)]))
    x, y = np.mgrid[50:31_650:100, 50:31_750:100].reshape(2, -1)
    show(session, Cells.at(x, y, 30))
    session.view.look_at(15_050, 15_050, 1)
    assert len(x) > 100_000 and not near(screen(), COLOURS[Label.RING]).any()

    index, outlined, outlines = session.index, [], Cells.outlines
    monkeypatch.setattr(Cells, "outlines", lambda cells, *rest: outlined.append(len(cells)) or outlines(cells, *rest))
    label = session.cells.label.copy()
    label[session.cell_at(15_050, 15_050)] = Label.RING
    show(session, replace(session.cells, label=label))
    assert near(screen(), COLOURS[Label.RING]).any()
    assert session.index is index and 0 < sum(outlined) < 2000


def test_a_slow_disk_gives_a_coarse_picture_that_sharpens(viewer, session, screen, qtbot):
    spinning = threading.Event()
    spinning.set()

    class Stalled(Dot):
        def __getitem__(self, key):
            spinning.wait(300)
            return np.zeros_like(super().__getitem__(key))

    session.open(slide_from_array([Stalled(8000, 8000, -1, -1), *(Dot(8000 >> n, 8000 >> n, -1, -1) for n in (2, 4))]))
    spinning.clear()
    session.view.look_at(4000, 4000, 1)
    coarse = screen(sharp=False)
    spinning.set()
    assert coarse.min() == 255
    qtbot.waitUntil(lambda: screen().max() == 0)
