"""The rule by which several readers' decisions on a cell become one label."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_malaria.cells import STAGES, Cells, Label, is_infected


def finding(labels: np.ndarray) -> np.ndarray:
    """Labels with every stage as `INFECTED`: what readers have to agree on."""
    return np.where(is_infected(labels), Label.INFECTED, labels).astype(np.uint8)


def stages_of(votes: np.ndarray) -> np.ndarray:
    """Only the votes that name a stage; the others become 0."""
    return votes * np.isin(votes, STAGES)


def differ_on_stage(votes: np.ndarray) -> np.ndarray:
    """For (cell, reader) votes: which cells all call infected, though with two stages or more."""
    stages = stages_of(votes)
    differing = ((stages > 0) & (stages != stages.max(axis=1, initial=0)[:, None])).any(axis=1)
    return differing & (agreed_labels(votes) > 0)


def agreed_labels(votes: np.ndarray, fewest: int = 2) -> np.ndarray:
    """For (cell, reader) votes, where 0 is no vote: the label of each cell, or 0 where it has none.

    A cell has one when `fewest` readers or more, and all who read it, agree. It keeps a stage that they all gave.
    """
    cast = votes > 0

    def unanimous(labels: np.ndarray) -> np.ndarray:
        highest = labels.max(axis=1, initial=0)
        return np.where(((labels == highest[:, None]) | ~cast).all(axis=1), highest, 0)

    exact = unanimous(votes)
    label = np.where(exact > 0, exact, unanimous(finding(votes)))
    return np.where((cast.sum(axis=1) >= fewest) & (label != Label.UNSURE), label, 0).astype(np.uint8)


class Consensus(NamedTuple):
    cells: Cells  # the agreed ones, each at the mean of its marks
    readers: tuple[str, ...]
    votes: np.ndarray  # (agreed cell, reader); 0 where that reader did not mark it
    disputed: int
    read_once: int


def consensus_of(marks_by_reader: Mapping[str, Cells], diameter: float) -> Consensus:
    """The cells that readers agree on."""
    cells, votes = votes_by_cell(marks_by_reader, diameter)
    label, reads = agreed_labels(votes), (votes > 0).sum(axis=1)
    agreed, readers = label > 0, tuple(sorted(marks_by_reader))
    disputed, read_once = int(((reads > 1) & ~agreed).sum()), int((reads == 1).sum())
    return Consensus(replace(cells, label=label)[agreed], readers, votes[agreed], disputed, read_once)


def votes_by_cell(marks_by_reader: Mapping[str, Cells], diameter: float) -> tuple[Cells, np.ndarray]:
    """Every marked cell, and its votes by the readers in order of name. Marks within half a `diameter` are one cell."""
    readers = tuple(sorted(marks_by_reader))
    cells = Cells.empty()
    rows_by_reader = []
    for reader in readers:
        marks = marks_by_reader[reader]
        rows = _same_cell(marks, cells, diameter / 2)
        new = rows < 0
        rows[new] = len(cells) + np.arange(new.sum())
        cells = Cells.joined([cells, marks[new]])
        rows_by_reader.append(rows)

    votes = np.zeros((len(cells), len(readers)), np.uint8)
    x, y = np.zeros((2, len(cells)))
    for column, (reader, rows) in enumerate(zip(readers, rows_by_reader, strict=True)):
        marks = marks_by_reader[reader]
        votes[rows, column] = marks.label
        x[rows] += marks.x
        y[rows] += marks.y
    reads = (votes > 0).sum(axis=1)
    return replace(cells, x=(x / reads).astype(np.float32), y=(y / reads).astype(np.float32)), votes


def _same_cell(marks: Cells, cells: Cells, reach: float) -> np.ndarray:
    """Each mark's row in `cells`, or -1. Only the nearest mark gets a cell, so a reader never votes twice on one."""
    from scipy.spatial import KDTree

    def places(table: Cells) -> np.ndarray:  # a third axis keeps a folder's fields out of each other's reach
        return np.stack([table.x, table.y, table.image * 2.0 * reach], axis=1)

    distance, nearest = KDTree(places(cells)).query(places(marks), distance_upper_bound=reach)
    closest_first = np.argsort(distance, kind="stable")[: np.isfinite(distance).sum()]
    winners = closest_first[np.unique(nearest[closest_first], return_index=True)[1]]
    rows = np.full(len(marks), -1)
    rows[winners] = nearest[winners]
    return rows
