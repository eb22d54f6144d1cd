"""`analyze` against the first release, as whole processes, in processor time: that holds on a busy machine too."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.analysis import fields_of, mosaic, saved
from benchmarks.measure import Row

FIRST_RELEASE = "3b28872"
ROOT = Path(__file__).parents[1]
REPEATS = 3


def processor_seconds(source: Path, path: Path) -> float:
    command = [sys.executable, "-m", "napari_malaria", "analyze", path, "--out", path.with_name("results")]
    work = {"PYTHONPATH": str(source), "NAPARI_MALARIA_WORK": str(path.with_name(f"work-{source.parent.name}"))}
    before = os.times()
    subprocess.run(command, env=os.environ | work, capture_output=True, check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def run(scratch: Path) -> list[Row]:
    (old := scratch / "old").mkdir()
    archive = subprocess.run(["git", "archive", FIRST_RELEASE, "src"], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", old], input=archive.stdout, check=True)
    fields = fields_of("iml", 64)
    (folder := scratch / "fields").mkdir()
    for number, field in enumerate(fields):
        field.write_to_file(str(folder / f"{number}.jpg"), Q=92)
    specimens = {
        "2 gigapixels, cells of 75 px": saved(mosaic(fields, 2), scratch / "usual.dzi"),
        "0.25 gigapixels, cells of 41 px": saved(mosaic(fields_of("chula", 37), 0.25), scratch / "small.dzi"),
        "1 gigapixel, cells of 90 px": saved(mosaic(fields_of("bbbc041", 100), 1), scratch / "large.dzi"),
        f"A folder of {len(fields)} fields": folder,
    }
    rows = []
    for what, path in specimens.items():
        turns = [[processor_seconds(root / "src", path) for root in (ROOT, old)] for _ in range(REPEATS)]
        ours, theirs = map(min, zip(*turns, strict=True))
        rows.append(Row(what, f"{ours:.1f} s", f"first release: {theirs:.1f} s", f"{theirs / ours:.2f}×"))
    return rows
