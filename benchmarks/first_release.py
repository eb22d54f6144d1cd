"""`analyze` as a whole process against the first release and the recipe, in processor time, for a busy machine."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.analysis import fields_of, mosaic, saved
from benchmarks.measure import Row
from benchmarks.recipe import recipe_processor_seconds
from benchmarks.releases import ROOT, environment, first_release

REPEATS = 3


def processor_seconds(root: Path, path: Path) -> float:
    command = [sys.executable, "-m", "napari_malaria", "analyze", path, "--out", path.with_name("results")]
    before = os.times()
    subprocess.run(command, env=environment(root, path.parent), capture_output=True, check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def run(scratch: Path) -> list[Row]:
    old, fields = first_release(scratch), fields_of("iml", 64)
    (folder := scratch / "fields").mkdir()
    for number, field in enumerate(fields):
        field.write_to_file(str(folder / f"{number}.jpg"), Q=92)
    specimens = {
        "2 gigapixels of `iml`": (saved(mosaic(fields, 2), scratch / "usual.dzi"), 64),
        "0.25 gigapixels of small cells (37 px)": (
            saved(mosaic(fields_of("chula", 37), 0.25), scratch / "small.dzi"),
            37,
        ),
        f"A folder of {len(fields)} fields": (folder, None),
    }
    return [row for what, specimen in specimens.items() for row in compared(what, *specimen, old)]


def compared(what: str, path: Path, diameter: float | None, old: Path) -> list[Row]:
    turns = [[processor_seconds(root, path) for root in (ROOT, old)] for _ in range(REPEATS)]
    ours, theirs = map(min, zip(*turns, strict=True))
    peers = {"first release": theirs} | ({"recipe": recipe_processor_seconds(path, diameter)} if diameter else {})
    return [Row(what, f"{ours:.1f} s", f"{peer}: {time:.1f} s", f"{time / ours:.2f}×") for peer, time in peers.items()]
