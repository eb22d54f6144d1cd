"""Many specimens into one table."""

import csv
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from napari_malaria.analysis.export import write_results
from napari_malaria.analysis.run import analyze
from napari_malaria.errors import InputError
from napari_malaria.files import replacing
from napari_malaria.methods.method import Method
from napari_malaria.progress import Cancelled, Progress, unwatched
from napari_malaria.slides import open_slide
from napari_malaria.spreadsheet import as_text

TABLE = "specimens.csv"
_FIGURES = ("red_cells", "infected_cells", "gametocytes", "parasitaemia_percent", "cell_diameter_px")
_COLUMNS = ("specimen", "results", *_FIGURES, "low_percent", "high_percent", "warnings", "error")
_STEPS = 1000  # of the progress bar, for each specimen


def analyze_many(
    paths: Sequence[Path],
    out: Path,
    method: Method,
    *,
    cell_diameter: float | None = None,
    scheduler: str | None = None,
    progress: Progress = unwatched,
) -> list[dict[str, Any]]:
    """The table's rows. A specimen whose results came from the same data and settings is not analysed again."""
    paths = list(dict.fromkeys(path.absolute() for path in paths))
    names = Counter(path.name.casefold() for path in paths)
    rows = []

    def advance(specimen: int, done: int, total: int) -> None:
        progress(specimen * _STEPS + done * _STEPS // max(total, 1), len(paths) * _STEPS)

    for at, path in enumerate(paths):
        name = path.name if names[path.name.casefold()] == 1 else f"{path.name}-{_digest(str(path))}"
        row: dict[str, Any] = {"specimen": str(path), "error": ""}
        try:
            summary = _summary(path, out / name, method, cell_diameter, scheduler, partial(advance, at))
        except (InputError, OSError) as error:
            row["error"] = str(error)
        else:
            row |= {figure: summary[figure] for figure in _FIGURES}
            row["low_percent"], row["high_percent"] = summary["parasitaemia_interval_percent"] or (None, None)
            row |= {"results": name, "warnings": " ".join(summary["warnings"])}
        rows.append(row)
    _write_table(rows, out / TABLE)
    return rows


def _summary(
    path: Path, folder: Path, method: Method, diameter: float | None, scheduler: str | None, progress: Progress
) -> dict[str, Any]:
    slide = open_slide(path)
    run, receipt = _digest(repr((slide.stamp, method.identity(), diameter))), folder / ".done"
    with suppress(OSError, ValueError):
        if receipt.read_text() == run and (folder / "cells.csv").exists():
            return json.loads((folder / "summary.json").read_bytes())
    analysis = analyze(slide, method=method, cell_diameter=diameter, scheduler=scheduler, keep=True, progress=progress)
    if not analysis.finished:
        raise Cancelled
    receipt.unlink(missing_ok=True)
    write_results(analysis, folder)
    receipt.write_text(run)
    return analysis.summary()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _write_table(rows: list[dict[str, Any]], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, _COLUMNS)
        table.writeheader()
        for row in rows:
            table.writerow({key: as_text(value) if isinstance(value, str) else value for key, value in row.items()})
