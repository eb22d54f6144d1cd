"""An analysis as `cells.csv`, `fields.csv` and `summary.json`."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.tables import cell_columns, field_rows
from napari_malaria.cells.labels import KEYS
from napari_malaria.files import replacing
from napari_malaria.spreadsheet import field, write_csv

_DECIMALS = {"x": 1, "y": 1, "score": 9, "parasites": 0, "area": 0, "diameter": 1, "parasite_area": 0}
_USUAL_DECIMALS = 3
_CHUNK = 10_000


def write_results(analysis: Analysis, folder: Path) -> None:
    cells, words = analysis.cells, {"image": _words(map(field, analysis.images)), "label": _words(KEYS)}
    with replacing(folder / "cells.csv") as scratch, scratch.open("wb") as file:
        file.write(",".join(cell_columns(cells[:0], ())).encode() + b"\n")
        for start in range(0, len(cells), _CHUNK):
            file.write(
                _lines(cell_columns(cells[start : start + _CHUNK], analysis.microns_per_pixel, start + 1), words)
            )
    fields = field_rows(cells, analysis.images, analysis.diameters)
    write_csv(folder / "fields.csv", list(fields[0]), (list(row.values()) for row in fields))
    with replacing(folder / "summary.json") as scratch:
        scratch.write_text(json.dumps(analysis.summary(), indent=2, allow_nan=False) + "\n", encoding="utf-8")


# Python's own formatting would take a sixth as long as the analysis, and on one core. So the text is laid out in NumPy:
# a column is a table of bytes, by place and row, in which zero bytes stand for nothing.


def _lines(columns: dict[str, np.ndarray], words: dict[str, np.ndarray]) -> bytes:
    comma, places = np.full((1, len(columns["x"])), ord(","), np.uint8), []
    for name, column in columns.items():
        decimals = _DECIMALS.get(name, _USUAL_DECIMALS) if column.dtype.kind == "f" else 0
        places += [words[name][:, column] if name in words else _digits(column, decimals), comma]
    places[-1] = np.full_like(comma, ord("\n"))
    return np.concatenate(places).T.tobytes().translate(None, b"\0")


def _words(words: Iterable[str]) -> np.ndarray:
    return np.array([word.encode(errors="replace") for word in words])[:, None].view(np.uint8).T


def _digits(values: np.ndarray, decimals: int) -> np.ndarray:
    """NaN is left empty."""
    known = np.isfinite(values)
    rest = np.rint(np.where(known, abs(values.astype(float)), 0) * 10**decimals).astype(np.uint64)
    rest = rest.astype(np.min_scalar_type(rest.max()))
    places = []
    for place in range(max(len(str(rest.max())), decimals + 1) if known.any() else 0):
        shown, higher = known if place <= decimals else rest > 0, rest // 10
        places += [known * np.uint8(ord("."))] * (place == decimals > 0)
        places.append(((rest - higher * 10).astype(np.uint8) + ord("0")) * shown)
        rest = higher
    return np.array([(values < 0) * np.uint8(ord("-")), *places[::-1]])
