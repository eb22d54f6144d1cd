"""Run by `marks.py` under each release: prints the processor seconds of every export and import, as JSON."""

import json
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import save_analysis
from napari_malaria.cells import Cells
from napari_malaria.review.exchange.exporting import export_items
from napari_malaria.review.exchange.importing import read_marks, take_in
from napari_malaria.review.readers import open_marks
from napari_malaria.slides import Slide, open_slide

# Each imports as its own command does.
if find_spec("napari_malaria.review.decisions"):
    from napari_malaria.review.decisions import MOST_AT_ONCE, Review

    def import_as(reader: str, file: Path, slide: Slide) -> None:
        take_in(open_marks(slide, reader), read_marks(file, slide, reader=reader))

else:
    from napari_malaria.review.reading import MOST_AT_ONCE
    from napari_malaria.review.reading import Reading as Review

    def import_as(reader: str, file: Path, slide: Slide) -> None:
        take_in(Review(slide, reader), read_marks(file, slide))


FORMATS = {"CSV": "csv", "GeoJSON": "geojson", "COCO": "json"}


def processor_seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def timed(path: Path, marks: int, diameter: float) -> dict[str, float]:
    slide, cells = open_slide(path), Cells.at(**np.load(path.with_suffix(".npz")))
    analysis = Analysis(cells, tuple(slide.names), cell_diameter_px=diameter)
    save_analysis(slide, analysis)
    review, times = Review(slide, "first", analysis), {}
    for start in range(0, marks, MOST_AT_ONCE):
        review.accept(range(start, start + MOST_AT_ONCE))
    for kind, suffix in FORMATS.items():
        file = path.with_suffix(f".{suffix}")
        export = export_items, file, slide, review.store.items, diameter
        times[f"Exporting, {kind}"] = min(processor_seconds(*export) for _ in range(3 if kind == "CSV" else 1))
        times[f"Importing, {kind}"] = processor_seconds(import_as, kind, file, slide)
    return times | {"Undoing an import": processor_seconds(Review(slide, "COCO", analysis).undo)}


if __name__ == "__main__":
    print(json.dumps(timed(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))))
