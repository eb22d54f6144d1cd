"""Many specimens into one table."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_malaria.analysis.export import write_results
from napari_malaria.analysis.run import analyze
from napari_malaria.errors import InputError
from napari_malaria.methods.method import Method
from napari_malaria.progress import Cancelled, Progress, part_of, unwatched
from napari_malaria.slides import open_slide
from napari_malaria.slides.fingerprints import digest
from napari_malaria.spreadsheet import write_csv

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
    for at, path in enumerate(paths):
        name = path.name if names[path.name.casefold()] == 1 else f"{path.name}-{digest([bytes(path)])}"
        row: dict[str, Any] = {"specimen": str(path), "error": ""}
        part = part_of(progress, at * _STEPS, (at + 1) * _STEPS, len(paths) * _STEPS)
        try:
            summary = _summary(path, out / name, method, cell_diameter, scheduler, part)
        except (InputError, OSError) as error:
            row["error"] = str(error)
        else:
            row |= {figure: summary[figure] for figure in _FIGURES}
            row["low_percent"], row["high_percent"] = summary["parasitaemia_interval_percent"] or (None, None)
            row |= {"results": name, "warnings": " ".join(summary["warnings"])}
        rows.append(row)
        write_csv(out / TABLE, _COLUMNS, ([row.get(column) for column in _COLUMNS] for row in rows))
    return rows


def _summary(
    path: Path, folder: Path, method: Method, diameter: float | None, scheduler: str | None, progress: Progress
) -> dict[str, Any]:
    slide = open_slide(path)
    run, receipt = digest([ascii((slide.stamp, method.identity(), diameter)).encode()]), folder / ".done"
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
