"""An analysis as `cells.csv` and `summary.json`."""

import csv
import io
import json
from pathlib import Path

import numpy as np

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Cells
from napari_malaria.cells.labels import KEYS
from napari_malaria.files import replacing
from napari_malaria.spreadsheet import as_text

_HEADER = "image,x,y,x0,y0,x1,y1,label,score,counted\n"
_ROW = "%s,%.1f,%.1f,%d,%d,%d,%d,%s,%.5g,%d\n"
_CHUNK = 20_000


def write_results(analysis: Analysis, folder: Path) -> None:
    names = np.array([_quoted(name) for name in analysis.images], object)
    with replacing(folder / "cells.csv") as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        file.write(_HEADER)
        for start in range(0, len(analysis.cells), _CHUNK):
            file.write(_rows(analysis.cells[start : start + _CHUNK], names))
    with replacing(folder / "summary.json") as scratch:
        scratch.write_text(json.dumps(analysis.summary(), indent=2, allow_nan=False) + "\n", encoding="utf-8")


def _quoted(name: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow([as_text(name)])
    return line.getvalue().removesuffix("\r\n")


def _rows(cells: Cells, names: np.ndarray) -> str:
    # One format call for all rows: several times faster than csv or pandas, which would take longer than the analysis.
    boxes = np.rint(cells.boxes).astype(int).T
    columns = [names[cells.image], cells.x, cells.y, *boxes, KEYS[cells.label], cells.score, cells.counted]
    values: list[object] = [None] * (len(cells) * len(columns))
    for at, column in enumerate(columns):
        values[at :: len(columns)] = column.tolist()
    return (_ROW * len(cells)) % tuple(values)
