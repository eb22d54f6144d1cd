"""start.py in a folder of its own, with stand-ins for uv and Python, so that nothing is installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts")


def stand_in(path, script):
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path.resolve() / "Microscope #2"
    stand_in(folder / ".venv-uv/bin/uv", f'echo "$(pwd -P): $*" >> "{folder}/asked"')
    for name in "start.py", "pyproject.toml", ".python-version":
        shutil.copy(ROOT / name, folder)
    (folder / "asked").touch()
    return folder


def start(clone):
    """How it ended, and what it asked of uv."""
    command = [sys.executable, clone / "start.py", "count"]
    ended = subprocess.run(command, cwd=clone.parent, capture_output=True, text=True, timeout=120)
    return ended, (clone / "asked").read_text().splitlines()


def test_uv_is_not_given_the_folders_name_which_it_would_read_as_an_address(clone):
    stand_in(clone / ".venv/bin/python", "exit 0")
    ended, asked = start(clone)
    (line,) = (line for line in asked if "--editable" in line)
    assert ended.returncode == 0 and line.startswith(f"{clone}: ") and line.endswith("--editable .[pyqt6]")


def test_our_own_environment_of_another_python_is_replaced(clone):
    stand_in(clone / ".venv/bin/python", "exit 1")
    assert any(" --clear " in line for line in start(clone)[1])


def test_an_environment_that_is_only_linked_is_left_as_it_is(clone):
    stand_in(clone.parent / "shared/bin/python", "exit 1")
    (clone / ".venv").symlink_to(clone.parent / "shared")
    ended, asked = start(clone)
    assert ended.returncode == 1 and "does not have Python" in ended.stderr and not asked
