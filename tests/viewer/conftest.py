"""One real napari window serves every test, because each takes seconds to make."""

import gc
from functools import partial
from types import SimpleNamespace

import numpy as np
import platformdirs
import pytest


@pytest.fixture
def qtbot(qtbot):
    """A wait runs out only on a fault, never on a busy machine."""
    qtbot.waitUntil = partial(qtbot.waitUntil, timeout=180_000)
    return qtbot


@pytest.fixture(scope="session")
def shared_viewer(qapp):
    import napari
    from napari.settings import get_settings

    get_settings().application.confirm_close_window = False
    viewer = napari.Viewer(show=False)
    gc.freeze()  # napari collects all garbage whenever a layer is removed
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(shared_viewer, qtbot):
    from napari_malaria.viewer.session import Session

    callbacks = list(shared_viewer.mouse_drag_callbacks)
    yield shared_viewer
    for widget in list(shared_viewer.window.dock_widgets.values()):
        holder = getattr(widget, "native", widget).parent()
        shared_viewer.window.remove_dock_widget(holder)
    Session.of(shared_viewer).close()
    shared_viewer.layers.clear()
    shared_viewer.mouse_drag_callbacks[:] = callbacks


@pytest.fixture
def session(viewer):
    from napari_malaria.viewer.session import Session

    return Session.of(viewer)


@pytest.fixture
def add_dock(viewer):
    def add(kind):
        dock = kind(viewer)
        viewer.window.add_dock_widget(dock, name=kind.__name__)
        return dock

    return add


@pytest.fixture
def finish(qtbot):
    return lambda job: qtbot.waitUntil(lambda: not job.running)


@pytest.fixture
def jobs_end(qtbot):
    """Wait for the threads of all jobs, dropped ones too, and for whatever they might still deliver."""
    from napari_malaria.viewer.widgets.jobs import THREADS

    def wait():
        qtbot.waitUntil(lambda: not THREADS.activeThreadCount())
        qtbot.wait(60)

    return wait


@pytest.fixture(scope="module")
def window(qapp, tmp_path_factory):
    """Our own window, on a small laptop."""
    import napari

    from napari_malaria.viewer.app.window import Window

    with pytest.MonkeyPatch.context() as patch:  # it is made before any test's private folders are
        for kind in "data", "config":
            patch.setattr(platformdirs.PlatformDirs, f"user_{kind}_dir", str(tmp_path_factory.mktemp(kind)))
        window = Window(napari.Viewer(show=False))
    window.viewer.show()
    window.main.setGeometry(0, 0, 1366, 700)
    gc.freeze()
    yield window
    window.viewer.close()


@pytest.fixture
def click(session):
    """Press and release at a position on the slide, through the callbacks that napari calls."""

    def press(x, y, button=1, modifiers=()):
        position = tuple(session.view.to_world((x, y)))
        event = SimpleNamespace(type="mouse_press", pos=np.zeros(2), position=position, button=button)
        event.modifiers, event.handled, event.is_dragging = modifiers, False, False
        ours = [call for call in session.viewer.mouse_drag_callbacks if call.__module__.startswith("napari_malaria")]
        handlers = [handler for call in ours if (handler := call(session.viewer, event)) is not None]
        for event.type in "mouse_press", "mouse_release":
            for handler in handlers:
                next(handler, None)

    return press
