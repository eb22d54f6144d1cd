"""An analysis as columns: a row for each cell, and a row for each field. The CSV files and DataFrames share them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_malaria.analysis.covered import rows_by_image
from napari_malaria.analysis.measurements import shapes
from napari_malaria.cells import STAGES, Cells, Tally, is_infected

_OF_PARASITES = ("parasites", "parasite_area")


def cell_columns(cells: Cells, microns_per_pixel: Sequence[float | None], first_id: int = 1) -> dict[str, np.ndarray]:
    """`image` and `label` are still codes. A named column whose name begins with `_` is the method's own affair."""
    columns = {"image": cells.image, "x": cells.x, "y": cells.y}
    columns |= zip(("x0", "y0", "x1", "y1"), np.rint(cells.boxes).astype(int).T, strict=True)
    columns |= {"label": cells.label, "score": cells.score, "counted": cells.counted}
    columns |= {"id": np.arange(len(cells)) + first_id} | shapes(cells)
    for name in _OF_PARASITES:  # a reader may since have called the cell uninfected
        columns[name] = np.where(is_infected(cells.label), cells.extra.get(name, np.nan), np.nan).astype(np.float32)
    microns = np.array(microns_per_pixel, np.float32)[cells.image] if len(microns_per_pixel) else np.float32("nan")
    columns["area_um2"] = columns["area"] * microns**2
    columns["diameter_um"] = columns["diameter"] * microns
    columns["parasite_area_um2"] = columns["parasite_area"] * microns**2
    return columns | {name: each for name, each in cells.extra.items() if name not in columns and name[0] != "_"}


def figures(tally: Tally, interval: tuple[float, float] | None) -> dict[str, Any]:
    """A count as one row of a table."""
    low, high = interval or (None, None)
    return {
        "red_cells": tally.red_cells,
        "infected_cells": tally.infected_cells,
        "gametocytes": tally.gametocytes,
        "parasitaemia_percent": tally.percent,
        "low_percent": low,
        "high_percent": high,
    } | {f"{stage.key}s": tally.by_label[stage] for stage in STAGES}


def field_rows(cells: Cells, images: Sequence[str], diameters: Sequence[float | None]) -> list[dict[str, Any]]:
    """Over each field's counted cells, so that the rows add up to the specimen."""
    rows_of, table = dict(rows_by_image(cells.image)), []
    thin = cells.counted & ~cells.thick
    for image, name in enumerate(images):
        rows = rows_of.get(image, slice(0))
        tally = Tally.of(cells.label[rows][thin[rows]])
        table.append(
            {"image": name}
            | figures(tally, tally.interval_percent)
            | {"cells_left_out": int((~cells.counted[rows]).sum())}
            | {"cell_diameter_px": diameters[image] if diameters else None}
        )
    return table
