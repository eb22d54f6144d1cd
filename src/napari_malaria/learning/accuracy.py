"""The accuracy table of the docs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from napari_malaria.analysis.classify import classify
from napari_malaria.analysis.run import analyze
from napari_malaria.cells import INFECTED, exact_interval
from napari_malaria.learning.cutouts import nih_cutouts
from napari_malaria.learning.fields import ATLAS, MALARIA_SOURCES, NEW_LABORATORY, labelled_fields
from napari_malaria.learning.markdown import markdown_table
from napari_malaria.learning.scoring import intervals, measures, outcomes

SOURCES = (NEW_LABORATORY, *MALARIA_SOURCES, "chula")
MEASURES = {
    "cell_f1": "Cell F1",
    "infected_ap": "Infected AP",
    "infected_recall": "Infected recall",
    "infected_precision": "Infected precision",
    "infected_share_over_truth": "Infected share over the labels'",
    "false_alarms_per_1000": "False alarms per 1,000",
    "stage_accuracy": "Stage accuracy",
}


def field_table(data: Path, sources: Sequence[str] = SOURCES) -> str:
    """Each source's test fields, analysed as one folder with default settings, as Markdown with 95% intervals."""
    columns = [_column(data, source) for source in sources]
    rows = [[title, *(column.get(name, "") for column in columns)] for name, title in MEASURES.items()]
    return markdown_table(["", *sources], rows)


def _column(data: Path, source: str) -> dict[str, str]:
    # A source with no test fields says something only of weights that were trained without it.
    fields = labelled_fields(data, source, "test" if (data / "fields/test" / source).is_dir() else "train")
    analysis = analyze(fields[0].path.parent)
    cells = analysis.cells
    table = outcomes((field, cells[cells.image == analysis.images.index(field.path.name)]) for field in fields)
    figures, bounds = pd.Series(measures(table)).dropna(), intervals(table)
    # A resample of no alarms has none either, so their interval is the exact one.
    cleared = ((table.call != "") & table.truth.isin(["", "red_cell", "white_cell"])).sum()
    alarms = round(figures["false_alarms_per_1000"] * cleared / 1000)
    bounds["false_alarms_per_1000"] = 1000 * np.array(exact_interval(alarms, cleared))
    if source in (ATLAS, NEW_LABORATORY):  # their red cells have no labels
        figures = figures.drop(["cell_f1", "infected_share_over_truth"])
    elif source not in MALARIA_SOURCES:
        figures = figures[["false_alarms_per_1000"]]
    return {
        str(name): "{0:.{3}f} ({1:.{3}f} to {2:.{3}f})".format(figure, *bounds[name], 3 if name == "cell_f1" else 2)
        for name, figure in figures.items()
    }


def cutout_table(data: Path) -> str:
    folder = data / "crops" / "test"
    called = {folder / call.file: call.label in INFECTED for call in classify(folder)}
    rows = []
    for title, disputed in (("Undisputed labels", False), ("All labels", True)):
        cutouts = nih_cutouts(data, "test", disputed=disputed)
        right = sum(called[cutout.path] == cutout.infected for cutout in cutouts)
        low, high = exact_interval(right, len(cutouts))
        rows.append([title, f"{len(cutouts):,}", f"{right / len(cutouts):.1%} ({low:.1%} to {high:.1%})"])
    return markdown_table(["Cut-out cells", "Cells", "Right"], rows)
