"""Importing and exporting 100,000 marks with outlines, against the first release."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.measure import Row
from benchmarks.releases import ROOT, environment, first_release
from benchmarks.slides import DIAMETER, repeating_cells, write_repeating_slide

MARKS = 100_000
REPEATS = 7


def run(scratch: Path) -> list[Row]:
    path, cells = write_repeating_slide(scratch / "slide.dzi", REPEATS), repeating_cells(REPEATS)
    np.savez(path.with_suffix(".npz"), **{name: getattr(cells, name) for name in ("x", "y", "radii", "label", "score")})
    command = [sys.executable, "-P", Path(__file__).with_name("marks_timed.py"), path, str(MARKS), str(DIAMETER)]
    ours, theirs = (
        json.loads(subprocess.check_output(command, env=environment(root, scratch)))
        for root in (ROOT, first_release(scratch))
    )
    return [
        Row(what, f"{time:.2f} s", f"first release: {theirs[what]:.2f} s", f"{theirs[what] / time:.1f}×")
        for what, time in ours.items()
    ]
