from importlib.resources import files
from pathlib import Path

import pytest
from npe2 import PluginManifest
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QCheckBox,
    QComboBox,
    QLineEdit,
    QPushButton,
    QRadioButton,
    QSlider,
    QTextEdit,
)

from napari_malaria.slides.formats.detection import SUFFIXES
from napari_malaria.viewer.widgets.dock import PLUGIN, bring_up

PACKAGED = files("napari_malaria") / "napari.yaml"
CONTRIBUTIONS = PluginManifest.from_file(str(PACKAGED)).contributions
CONTROLS = QPushButton, QCheckBox, QRadioButton, QAbstractSpinBox, QComboBox, QLineEdit, QTextEdit, QSlider


def test_the_two_manifests_are_equal():
    assert (Path(__file__).parents[2] / "napari.yaml").read_bytes() == PACKAGED.read_bytes()


def test_the_manifest_offers_every_suffix_that_the_reader_takes():
    assert set(CONTRIBUTIONS.readers[0].filename_patterns) == {f"*{suffix}" for suffix in SUFFIXES}


def test_the_sample_opens_from_napari(viewer, session):
    viewer.open_sample("napari-malaria", "simulated_smear")
    assert "simulated" in session.slide.name and session.layer.multiscale


@pytest.mark.parametrize("name", [widget.display_name for widget in CONTRIBUTIONS.widgets])
def test_every_dock_opens_with_no_slide_and_every_control_has_a_tooltip(viewer, session, name):
    _, dock = viewer.window.add_plugin_dock_widget("napari-malaria", name)
    assert dock.session is session
    assert [type(control).__name__ for control in dock.findChildren(CONTROLS) if not has_tooltip(control)] == []


def test_a_dock_is_one_however_it_is_opened_and_all_share_their_tabs(viewer, qtbot):
    (menu,) = [action.menu() for action in viewer.window.plugins_menu.actions() if action.text() == PLUGIN]
    for action in menu.actions():
        if action.text() in ("Analyse", "Annotate"):
            action.trigger()
    qtbot.wait(10)
    analyse, annotate = viewer.window.dock_widgets.values()
    assert bring_up(viewer, "Annotate") is annotate is viewer.window.add_plugin_dock_widget(PLUGIN, "Annotate")[1]
    assert analyse.window().tabifiedDockWidgets(analyse.parent()) == [annotate.parent()]


def has_tooltip(widget):
    """Qt shows a parent's, as for the parts of a spin box or a slider."""
    return widget is not None and bool(widget.toolTip() or has_tooltip(widget.parentWidget()))
