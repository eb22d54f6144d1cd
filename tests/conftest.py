"""No test reads or writes the user's own folders."""

import os
from pathlib import Path

import platformdirs
import pytest

os.environ["NAPARI_CONFIG"] = ""  # napari keeps its settings in memory
os.environ["RESOURCE_NAME"] = "napari"  # without it, PyQt5 5.15.12 and 5.15.13 crash on their first X11 window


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
