"""Suspects and marks as a Points layer. Adding, moving, deleting or relabelling a point is the reader's decision."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Points

from napari_malaria.analysis.layer_data import point_colours, point_positions, point_style
from napari_malaria.cells import Label, is_infected
from napari_malaria.cells.index import NO_CELL
from napari_malaria.cells.labels import KEYS
from napari_malaria.errors import InputError
from napari_malaria.review.decisions import Review
from napari_malaria.review.exchange.annotations import LABELS, plain
from napari_malaria.review.marks import Mark
from napari_malaria.review.merged import Merged
from napari_malaria.viewer.layers.data_layers import EditedLayer
from napari_malaria.viewer.layers.state import SlideState

NONE = np.zeros(0, int)


class PointTable(NamedTuple):
    positions: np.ndarray
    labels: np.ndarray  # 0 for a name that is no class
    reviewed: np.ndarray


def label_codes(names: Any) -> np.ndarray:
    """For a column of features. Names are taken as in an imported file, and any other is 0."""
    names = names.astype("category").cat
    codes = [LABELS.get(plain(str(name)), 0) for name in names.categories]
    return np.array([*codes, 0], np.uint8)[names.codes.to_numpy()]


def rejections(merged: Merged, rows: np.ndarray) -> np.ndarray:
    """The label that says "no parasite" of each cell: a thick film has no uninfected red cells."""
    thick = merged.cells.extra.get("thick")
    return np.where(np.zeros(len(rows), bool) if thick is None else thick[rows], Label.ARTEFACT, Label.RED_CELL)


class PointsLayer(EditedLayer):
    """A rejected cell has no point, so that a deleted point stays deleted."""

    def __init__(self, state: SlideState, name: str, signed: Callable[[], Review]) -> None:
        super().__init__(state, name, signed)
        self._shown = PointTable(np.zeros((0, 2)), NONE, NONE)
        self._dragged = False

    def _write(self, review: Review) -> None:
        import pandas as pd

        merged, cells = review.merged, review.merged.cells
        rows = np.flatnonzero(is_infected(cells.label) | merged.reviewed)
        rows = rows[(cells.image[rows] == self._image) & (cells.label[rows] != rejections(merged, rows))]
        labels, positions = cells.label[rows], point_positions(cells, rows)
        features = {"id": rows + 1, "label": pd.Categorical.from_codes(labels.astype(int) - 1, KEYS[1:])}
        features |= {"reviewed": merged.reviewed[rows], "score": cells.score[rows], "counted": cells.counted[rows]}
        if (layer := self.layer) is None:
            layer, self._dragged = self._add(Points, None, ndim=2, **point_style(merged.diameter)), False
        usual = Label.PARASITE if merged.has_thick else Label.INFECTED
        next_label = layer.feature_defaults["label"][0] if "label" in layer.feature_defaults else usual.key
        with layer.events.features.blocker():
            if not np.array_equal(positions, layer.data):
                chosen = self._rows(review, layer.data[list(layer.selected_data)])
                layer.selected_data = set()
                layer.current_size = point_style(merged.diameter)["size"]
                layer.data = positions
                layer.selected_data = set(np.flatnonzero(np.isin(rows, chosen)).tolist())
        layer.features = pd.DataFrame(features)
        layer.feature_defaults = {"id": 0, "label": next_label, "reviewed": True, "score": np.nan, "counted": True}
        if len(rows):
            layer.border_color = point_colours(labels)
        self._shown = PointTable(positions.copy(), labels, features["reviewed"].copy())

    def _on_data(self, event: Any) -> None:
        """Also before a change, to catch what the features table has written."""
        self.take_edits(finished=True)
        self._dragged = event.action == "changing"

    def _is_mid_edit(self) -> bool:
        return self._dragged

    def _save_edits(self, layer: Points) -> str | None:
        before, features = self._shown, layer.features
        if layer.ndim != 2 or not {"label", "reviewed"} <= set(features.columns):
            raise InputError(f"{self.name} keeps its two axes, and its label and reviewed columns.")
        now = PointTable(layer.data, label_codes(features["label"]), features["reviewed"].to_numpy(bool))
        if all(np.array_equal(old, new) for old, new in zip(before, now, strict=True)):
            return None
        self._shown = PointTable(*(column.copy() for column in now))
        if np.array_equal(before.positions, now.positions):
            return self._save_labels(before, now)
        return self._save_places(before, now)

    def _save_labels(self, before: PointTable, now: PointTable) -> str:
        decided = (now.labels != before.labels) | (now.reviewed & ~before.reviewed)
        withdrawn = before.reviewed & ~now.reviewed & ~decided
        _check_labels(now.labels[decided])
        self._confirm(int((decided | withdrawn).sum()), "cells")
        review = self._signed()
        rows = self._known_rows(review, now.positions[decided])
        labels = dict(zip(rows.tolist(), map(Label, now.labels[decided]), strict=True))
        unmarked = self._known_rows(review, now.positions[withdrawn]).tolist()
        return _revise(review, labels, unmarked, [], {"decided": labels, "unmarked": unmarked})

    def _save_places(self, before: PointTable, now: PointTable) -> str:
        """Points are told apart by position: napari leaves features on the wrong rows when `data` is assigned."""
        if not np.isfinite(now.positions).all():
            raise InputError("A point needs a place on the picture.")
        old, new = (table.positions @ np.array([1, 1j]) for table in (before, now))
        gone, come = np.flatnonzero(~np.isin(old, new)), np.flatnonzero(~np.isin(new, old))
        moved = len(old) == len(new) and np.array_equal(gone, come)
        _check_labels(now.labels[come])
        self._confirm(max(len(gone), len(come)), "cells")
        review = self._signed()
        merged, rows = review.merged, self._known_rows(review, before.positions[gone])
        if moved:  # a slip of the hand within one of the machine's cells decides nothing
            real = (self._rows(review, now.positions[come]) != rows) | (rows >= len(merged.found))
            rows, come = rows[real], come[real]
        notes = [merged.mark_at[row].note if moved and row in merged.mark_at else "" for row in rows.tolist()]
        anchor, marks = merged.anchors.anchor(self._image), []
        for at, (y, x) in enumerate((now.positions[come] + 0.5).round(2).tolist()):
            marks.append(Mark(x, y, Label(now.labels[come[at]]), note=notes[at] if moved else "", **anchor))
        suspected = is_infected(merged.machine_label[rows])
        labels = dict(zip(rows[suspected].tolist(), map(Label, rejections(merged, rows[suspected])), strict=True))
        unmarked = rows[~suspected].tolist()
        done = {"moved": marks} if moved else {"marked": marks, "rejected": labels, "unmarked": unmarked}
        return _revise(review, labels, unmarked, marks, done)

    def _rows(self, review: Review, positions: np.ndarray) -> np.ndarray:
        return review.rows_at(positions[:, 1] + 0.5, positions[:, 0] + 0.5, self._image)

    def _known_rows(self, review: Review, positions: np.ndarray) -> np.ndarray:
        if NO_CELL in (rows := self._rows(review, positions)):
            raise InputError("The edit was not kept: the cells have changed meanwhile.")
        return rows


def _check_labels(labels: np.ndarray) -> None:
    if not labels.all():
        raise InputError(f"The edit was not kept: a point's label is one of {', '.join(KEYS[1:])}.")


def _revise(
    review: Review, labels: dict[int, Label], unmarked: list[int], marks: list[Mark], done: dict[str, Any]
) -> str:
    parts = [f"{len(cells):,} cell{'s' * (len(cells) > 1)} {verb}" for verb, cells in done.items() if cells]
    if not parts:
        return ""
    review.revise(", ".join(parts), labels, unmarked, marks)
    return f"Saved: {', '.join(parts)}."
