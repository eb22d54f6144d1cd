import json
import os
import shlex
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest


def run(*arguments):
    environment = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY")}
    command = [sys.executable, "-m", "napari_malaria", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_the_sample_is_analysed():
    done = run()
    assert done.returncode == 0, done.stderr
    folder = Path(done.stdout.splitlines()[-1].split(" are in ")[1])
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["red_cells"] > 3000 and summary["infected_cells"] > 0


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it would change the user's own menu")
def test_the_start_menus_entry_runs_this_python_and_can_be_taken_away(private_folders):
    entry = private_folders / "data/applications/napari-malaria.desktop"
    assert str(entry) in run("shortcut").stdout
    (keys := ConfigParser(interpolation=None)).read(entry)
    assert shlex.split(keys["Desktop Entry"]["Exec"]) == [sys.executable, "-m", "napari_malaria", "view", "%f"]
    assert Path(keys["Desktop Entry"]["Icon"]).is_file()
    assert run("shortcut", "--remove").returncode == 0 and not entry.exists()


def test_a_bad_file_opens_no_window(tmp_path):
    (tmp_path / "cut.dzi").write_text("<Image")
    done = run("view", tmp_path / "cut.dzi")
    assert done.returncode == 2 and "cut.dzi" in done.stderr and "Traceback" not in done.stderr
