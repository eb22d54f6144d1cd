"""Accuracy against labelled fields."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from napari_malaria.cells import INFECTED, RED, STAGES, Cells, Label, is_red
from napari_malaria.cells.labels import KEYS
from napari_malaria.learning.fields import ATLAS, NEW_LABORATORY, Field


def matches(first: np.ndarray, second: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows of two lists of points that pair off, one to one, within `reach`."""
    gaps = cdist(first, second)
    rows, columns = linear_sum_assignment(np.where(gaps < reach, gaps, 1e9))
    close = gaps[rows, columns] < reach
    return rows[close], columns[close]


def outcomes(results: Iterable[tuple[Field, Cells]]) -> pd.DataFrame:
    """A row for every labelled or found red cell: field, x, y, truth, call and score. "" is no such cell."""
    tables, unlabelled = [], 0.0
    for number, (field, cells) in enumerate(results):
        paired = _parasite_outcomes_of if field.source in (ATLAS, NEW_LABORATORY) else _outcomes_of
        tables.append(paired(field, cells[is_red(cells.label)]).assign(field=number))
        unlabelled += field.unlabelled_infected
    table = pd.concat(tables, ignore_index=True)
    unmatched = table[(table.truth == "") & _among(table.call, INFECTED)]
    return table.drop(unmatched.nlargest(round(unlabelled), "score").index)


def _outcomes_of(field: Field, cells: Cells) -> pd.DataFrame:
    reach = field.diameter / 2
    labels = field.labels[field.labels.label != Label.PLATELET.key]
    places = labels[["x", "y"]].to_numpy(float)
    labelled, found = matches(places, np.stack([cells.x, cells.y], axis=1), reach)
    # Every find starts as a row of its own; a label joins the find that it matches.
    rows = np.arange(len(labels)) + len(cells)
    rows[labelled] = found
    finds = pd.DataFrame({"x": cells.x, "y": cells.y, "call": KEYS[cells.label], "score": cells.score})
    truths = pd.DataFrame({"x": places[:, 0], "y": places[:, 1], "truth": labels.label.to_numpy()}, index=rows)
    table = truths.combine_first(finds).fillna({"truth": "", "call": ""})
    with Image.open(field.path) as image:  # labellers skip the cells that the frame cuts
        whole = table.x.between(reach, image.width - reach) & table.y.between(reach, image.height - reach)
    return table[whole & (table.truth != "difficult")]


def _parasite_outcomes_of(field: Field, cells: Cells) -> pd.DataFrame:
    """Where only the parasites are labelled: each belongs to the nearest cell, and a cell with several counts once."""
    table = pd.DataFrame({"x": cells.x, "y": cells.y, "truth": "", "call": KEYS[cells.label], "score": cells.score})
    labels = field.labels[_among(field.labels.label, INFECTED) | (field.labels.label == "difficult")]
    for label in labels.sort_values("label", key=lambda keys: keys != "difficult").itertuples():
        distances = np.hypot(cells.x - label.x, cells.y - label.y) / field.diameter
        if (near := distances < 0.65).any():
            # On the rim of two cells, it goes to the one that looks infected.
            table.loc[np.where(near, distances - 0.25 * (cells.score > 0.02), np.inf).argmin(), "truth"] = label.label
        else:
            table.loc[len(table)] = [label.x, label.y, label.label, "", np.nan]
    return table[table.truth != "difficult"]


def _among(keys: pd.Series, labels: Iterable[Label]) -> np.ndarray:
    return keys.isin([label.key for label in labels]).to_numpy()


def average_precision(truth: np.ndarray, scores: np.ndarray) -> float:
    """A NaN score is a cell that was never found."""
    found = ~np.isnan(scores)
    ranked = truth[found][np.argsort(-scores[found], kind="stable")]
    return _share((np.cumsum(ranked) / np.arange(1, len(ranked) + 1))[ranked].sum(), truth.sum())


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")


def measures(table: pd.DataFrame) -> dict[str, float]:
    """The figures of a table of `outcomes`. Gametocytes count as infected here."""
    red, found = _among(table.truth, RED), _among(table.call, RED)
    infected, called = _among(table.truth, INFECTED), _among(table.call, INFECTED)
    staged = table[_among(table.truth, STAGES) & called]
    hits = (infected & called).sum()
    return {
        "cell_f1": _share(2 * (red & found).sum(), red.sum() + found.sum()),
        "infected_ap": average_precision(infected, table.score.to_numpy(float)),
        "infected_recall": _share(hits, infected.sum()),
        "infected_precision": _share(hits, called.sum()),
        "infected_share_over_truth": _share(called.sum() * red.sum(), found.sum() * infected.sum()),
        "false_alarms_per_1000": _share(1000 * (called & ~infected).sum(), (found & ~infected).sum()),
        "stage_accuracy": _share((staged.truth == staged.call).sum(), len(staged)),
    }


def intervals(table: pd.DataFrame, draws: int = 200, seed: int = 0) -> pd.DataFrame:
    """95% bootstrap intervals of `measures`: by field, or by cell where there are under ten fields."""
    rng = np.random.default_rng(seed)
    units = list(table.groupby("field").indices.values())
    if len(units) < 10:
        units = list(np.arange(len(table))[:, None])
    resamples = (np.concatenate([units[at] for at in rng.integers(len(units), size=len(units))]) for _ in range(draws))
    return pd.DataFrame([measures(table.iloc[rows]) for rows in resamples]).quantile([0.025, 0.975])
