"""Runs this checkout and the first release on equal terms."""

import os
import subprocess
from pathlib import Path

FIRST_RELEASE = "3b28872"
ROOT = Path(__file__).parents[1]


def first_release(scratch: Path) -> Path:
    (old := scratch / "old").mkdir()
    archive = subprocess.run(["git", "archive", FIRST_RELEASE, "src"], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", old], input=archive.stdout, check=True)
    return old


def environment(root: Path, scratch: Path) -> dict[str, str]:
    """For a process of the release in `root`, which has a work folder of its own."""
    return os.environ | {"PYTHONPATH": str(root / "src"), "NAPARI_MALARIA_WORK": str(scratch / f"work-{root.name}")}
