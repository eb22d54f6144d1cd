"""Importing and exporting 100,000 marks with outlines, and undoing the import."""

import csv
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.measure import Row
from benchmarks.slides import DIAMETER, repeating_cells, write_repeating_slide
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import save_analysis
from napari_malaria.review.decisions import MOST_AT_ONCE, Review
from napari_malaria.review.exchange.exporting import export_items
from napari_malaria.review.exchange.importing import read_marks, take_in
from napari_malaria.review.readers import open_marks
from napari_malaria.slides import open_slide

MARKS = 100_000
REPEATS = 7


def processor_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def parse(path: Path) -> object:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file)) if path.suffix == ".csv" else json.load(file)


def run(scratch: Path) -> list[Row]:
    slide = open_slide(write_repeating_slide(scratch / "slide.dzi", REPEATS))
    analysis = Analysis(repeating_cells(REPEATS), tuple(slide.names), cell_diameter_px=DIAMETER)
    save_analysis(slide, analysis)
    review, rows = Review(slide, "first", analysis), []
    for start in range(0, MARKS, MOST_AT_ONCE):
        review.accept(range(start, start + MOST_AT_ONCE))

    def import_as(reader: str, path: Path) -> None:
        take_in(open_marks(slide, reader), read_marks(path, slide, reader=reader))

    for kind, suffix in ("CSV", "csv"), ("GeoJSON", "geojson"), ("COCO", "json"):
        path = scratch / f"marks.{suffix}"
        out = processor_seconds(partial(export_items, path, slide, review.store.items, DIAMETER))
        back, peer = processor_seconds(partial(import_as, kind, path)), processor_seconds(partial(parse, path))
        parsing = f"{peer:.1f} s for Python to parse the file", f"{back / peer:.1f} times the time"
        rows += [Row(f"Exporting {MARKS:,} marks, {kind}", f"{out:.1f} s")]
        rows += [Row(f"Importing them, {kind}", f"{back:.1f} s", *parsing)]
    return [*rows, Row("Undoing that import", f"{processor_seconds(Review(slide, 'COCO', analysis).undo):.2f} s")]
