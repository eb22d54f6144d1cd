"""No test reads or writes the user's own folders."""

import os
import sys
from pathlib import Path

import platformdirs
import pytest
from hypothesis import HealthCheck, settings

from napari_malaria.cli.main import main

os.environ["NAPARI_CONFIG"] = ""  # napari keeps its settings in memory

# The same examples at every run, however busy the machine is.
settings.register_profile("steady", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("steady")


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch):
    """The user's data, settings and cache, and every work folder, in a new place."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("NAPARI_MALARIA_WORK", str(home / "work"))
    for kind in "data", "config", "cache", "state":
        monkeypatch.setenv(f"XDG_{kind.upper()}_HOME", str(home / kind))
        # Windows has no such variables.
        folder = property(lambda self, kind=kind: str(home / kind / (self.appname or "")))
        monkeypatch.setattr(platformdirs.PlatformDirs, f"user_{kind}_dir", folder)
    return home


@pytest.fixture(scope="session")
def real_data():
    """The folder of real labelled smears."""
    folder = os.environ.get("NAPARI_MALARIA_DATA")
    if not folder:
        pytest.skip("NAPARI_MALARIA_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in `tmp_path`, checks its exit status, and gives all that it printed. Only `line` is split."""
    monkeypatch.chdir(tmp_path)

    def command(line, *more, status=0):
        monkeypatch.setattr(sys, "argv", ["napari-malaria", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed.err + printed.out

    return command


@pytest.fixture
def analysed_slide(tmp_path):
    """A simulated field on disk. Its stored analysis is its truth, but for `false_alarms` healthy cells as rings."""
    from dataclasses import replace

    import numpy as np
    from PIL import Image

    from napari_malaria.analysis.result import Analysis
    from napari_malaria.analysis.store import save_analysis
    from napari_malaria.cells import Label
    from napari_malaria.learning.simulator import simulate
    from napari_malaria.slides import open_slide

    def make(name="film.png", seed=0, parasitaemia=0.1, false_alarms=2, **about):
        smear = simulate(640, 480, diameter=40, seed=seed, parasitaemia=parasitaemia, lookalikes=0)
        Image.fromarray(smear.image).save(tmp_path / name, compress_level=1)
        slide, label = open_slide(tmp_path / name), smear.cells.label.copy()
        label[np.flatnonzero(label == Label.RED_CELL)[:false_alarms]] = Label.RING
        analysis = Analysis(replace(smear.cells, label=label), (name,), "default", "test-1", 40.0, **about)
        save_analysis(slide, analysis)
        return slide, analysis, smear.cells.label

    return make
