"""Whole analyses, from the command line and from Python, against the papers' recipe.

The slides are mosaics of real fields where NAPARI_MALARIA_DATA names the labelled data, and simulated otherwise.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import psutil
import pyvips

from benchmarks.measure import Row, seconds
from benchmarks.recipe import recipe_seconds
from benchmarks.slides import PERIOD, write_repeating_slide
from napari_malaria.analysis.run import analyze
from napari_malaria.learning.simulator import simulate

COMMAND = [sys.executable, "-m", "napari_malaria"]


class Run(NamedTuple):
    seconds: float
    megabytes: float
    cells: int
    processor_seconds: float

    def __str__(self) -> str:
        pace = f"{self.cells / self.seconds * 60e-6:.2f} million cells a minute"
        return f"{self.seconds:.1f} s, {pace}, {self.megabytes:.0f} MB"


def fields_of(source: str, diameter: int) -> list[pyvips.Image]:
    if data := os.environ.get("NAPARI_MALARIA_DATA"):
        return [
            pyvips.Image.new_from_file(str(p)) for p in sorted(Path(data, "fields/test", source, "images").iterdir())
        ]
    smears = (
        simulate(20 * diameter, 15 * diameter, diameter=diameter, seed=seed, parasitaemia=0.01) for seed in range(30)
    )
    return [pyvips.Image.new_from_array(smear.image, interpretation="srgb") for smear in smears]


def mosaic(fields: list[pyvips.Image], gigapixels: float) -> pyvips.Image:
    across = round((gigapixels * 1e9 / (fields[0].width * fields[0].height)) ** 0.5)
    return pyvips.Image.arrayjoin(list(islice(cycle(fields), across**2)), across=across)


def saved(image: pyvips.Image, path: Path) -> Path:
    if path.suffix == ".dzi":
        image.dzsave(str(path.with_suffix("")), tile_size=256, overlap=1, suffix=".jpeg[Q=80]")
    else:
        tiles = {"tile": True, "tile_width": 256, "tile_height": 256}
        image.tiffsave(str(path), pyramid=True, bigtiff=True, compression="jpeg", Q=80, **tiles)
    return path


def command(path: Path, *options: str, repeats: int = 3) -> Run:
    out, times, peak, before = path.with_name("results"), [], 0, sum(os.times()[2:4])
    for _ in range(repeats):
        start = time.perf_counter()
        process = psutil.Popen([*COMMAND, "analyze", path, "--out", out, *options], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        times.append(time.perf_counter() - start)
    cells = json.loads((out / "summary.json").read_text())["red_cells"]
    return Run(statistics.median(times), peak / 1e6, cells, (sum(os.times()[2:4]) - before) / repeats)


def against(what: str, ours: Run, recipe: float) -> Row:
    return Row(what, str(ours), f"recipe: {recipe:.0f} s", f"{recipe / ours.seconds:.1f}×")


def run(scratch: Path) -> list[Row]:
    fields = fields_of("iml", 64)
    fields[0].write_to_file(str(field := scratch / "field.jpg"), Q=92)
    helped = seconds(partial(subprocess.run, [*COMMAND, "--help"], capture_output=True, check=True), 5)
    rows = [
        Row("`--help`", f"{helped:.2f} s"),
        Row("`analyze` on one field, whole process", f"{command(field, repeats=5).seconds:.2f} s"),
        Row("The same from Python, once imported", f"{seconds(partial(analyze, field), 5):.2f} s"),
    ]

    deepzoom, tiff = (saved(mosaic(fields, 2), scratch / name) for name in ("dense.dzi", "dense.tiff"))
    recipe = recipe_seconds(deepzoom, 64)
    rows.append(against("`analyze`, 2 gigapixels, DeepZoom", command(deepzoom), recipe))
    rows.append(against("`analyze`, 2 gigapixels, TIFF", command(tiff), recipe))
    python = seconds(partial(analyze, deepzoom))
    rows.append(
        Row("The DeepZoom from Python", f"{python:.1f} s", f"recipe: {recipe:.0f} s", f"{recipe / python:.1f}×")
    )

    blood = mosaic(fields, 0.1)
    others = {
        "small cells (37 px), 0.25 gigapixels": (mosaic(fields_of("chula", 37), 0.25), 37),
        "large cells (100 px), 1 gigapixel": (mosaic(fields_of("bbbc041", 100), 1), 100),
        "nine tenths glass, 1 gigapixel": (blood.gravity("centre", 31_600, 31_600, extend="white"), 64),
    }
    for number, (what, (image, diameter)) in enumerate(others.items()):
        path = saved(image, scratch / f"other{number}.dzi")
        rows.append(against(f"`analyze`, {what}", command(path), recipe_seconds(path, diameter, 40)))

    for repeats in (11, 35):
        path = write_repeating_slide(scratch / f"repeated{repeats}.dzi", repeats)
        what = f"`analyze`, {(repeats * PERIOD) ** 2 / 1e9:.0f} gigapixels of the sample, repeated"
        rows.append(Row(what, str(command(path, repeats=1))))
    return rows
