"""A reader at work on a slide: each action is one saved step, which the merged cells then follow."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from psygnal import Signal

from napari_malaria.analysis.result import Analysis
from napari_malaria.cells import Label
from napari_malaria.cells.index import NO_CELL, cell_under, cells_under
from napari_malaria.cells.labels import on_film
from napari_malaria.errors import InputError
from napari_malaria.geometry import Region
from napari_malaria.review.marks import Area, Item, Mark, Purpose, geometry_of, shape_of
from napari_malaria.review.merged import Merged
from napari_malaria.review.readers import open_marks
from napari_malaria.review.store import Changes, MarkStore
from napari_malaria.slides import Slide

OUTLINE_VERTICES = 16
MOST_AT_ONCE = 20_000


class Review:
    """Rows are those of `merged.cells`. An action that can't be saved raises `InputError` and changes nothing."""

    cells_changed = Signal(object)  # the rows whose label, mark or position changed
    areas_changed = Signal()
    replaced = Signal()  # `merged` is a new table, with other rows

    def __init__(self, slide: Slide, reader: str | MarkStore, analysis: Analysis | None = None) -> None:
        self.slide = slide
        self.store = open_marks(slide, reader) if isinstance(reader, str) else reader
        self._last_changed = np.empty(0, int)
        self.set_analysis(analysis)
        self.store.changed.connect(self._follow)

    def set_analysis(self, analysis: Analysis | None, cell_diameter: float | None = None) -> None:
        self.merged = Merged(self.slide, analysis, self.store.marks.values(), self.store.areas.values(), cell_diameter)
        self.replaced.emit()

    def row_at(self, x: float, y: float, image: int = 0) -> int | None:
        return cell_under(self.merged.cells, x, y, image)

    def rows_at(self, x: np.ndarray, y: np.ndarray, image: int = 0) -> np.ndarray:
        """The cell under each point, or `NO_CELL`."""
        merged, images = self.merged, np.full(len(x), image)
        rows, distances = cells_under(merged.found, images, x, y)
        added = len(merged.found) + np.flatnonzero(merged.cells.label[len(merged.found) :])
        own, own_distances = cells_under(merged.cells[added], images, x, y)
        nearer = own_distances < distances
        rows[nearer] = added[own[nearer]]
        return rows

    def decide(self, rows: Iterable[int], label: Label) -> None:
        self.store.refresh()
        rows = list(rows)
        marks = [_unsigned(mark, label=label, class_name="") for mark in self._marks_for(rows)]
        self.store.change(f"{label.caption}{_times(marks)}", self._on_films(marks), self.merged.marks_on(rows))

    def decide_at(self, image: np.ndarray, x: np.ndarray, y: np.ndarray, labels: Sequence[Label]) -> None:
        """Decide the cells at those places, as one step. Where the machine found none, one is added."""
        self.store.refresh()
        rows = cells_under(self.merged.cells, image, np.nan_to_num(x), np.nan_to_num(y))[0].tolist()
        known, marks = {}, []
        for row, number, across, down, label in zip(rows, image.tolist(), x.tolist(), y.tolist(), labels, strict=True):
            if row == NO_CELL or np.isnan(across + down):
                marks.append(self._new_mark(across, down, label, number))
            else:
                known[row] = label
        pairs = zip(self._marks_for(known), known.values(), strict=True)
        marks += [_unsigned(mark, label=label, class_name="") for mark, label in pairs]
        self.store.change(f"Decide{_times(marks)}", self._on_films(marks), self.merged.marks_on(known))

    def accept(self, rows: Iterable[int]) -> None:
        """Agree with the machine on those of the cells that have no mark yet."""
        self.store.refresh()
        marks = self._marks_for(row for row in rows if not self.merged.reviewed[row])
        self.store.change(f"Accept{_times(marks)}", marks)

    def add(self, x: float, y: float, label: Label, image: int = 0) -> int:
        """Mark the cell at that place, whether or not the machine found it. Returns its row."""
        self.store.refresh()
        if (row := self.row_at(x, y, image)) is not None:
            self.decide([row], label)
            return row
        mark = self._new_mark(x, y, label, image)
        self.store.change(f"Add {label.caption.lower()}", self._on_films([mark]))
        return self.merged.row_of[mark.id]

    def move(self, row: int, x: float, y: float, image: int = 0) -> int:
        """Returns the mark's row after the move. Dropped on another mark, it takes that one's place."""
        mark, anchor = self.merged.mark_at[row], self.merged.anchors.anchor(image)
        self._check_on_picture(x, y, image)
        under = self.row_at(x, y, image)
        shape = ""
        if mark.shape:
            from shapely.affinity import translate

            shape = shape_of(translate(geometry_of(mark.shape), x - mark.x, y - mark.y))
        moved = _unsigned(mark, x=round(float(x), 2), y=round(float(y), 2), shape=shape, score=None, **anchor)
        self.store.change("Move a mark", [moved], self.merged.marks_on([row] if under is None else [row, under]))
        return self.merged.row_of[mark.id]

    def delete(self, rows: Iterable[int]) -> None:
        """Remove the reader's marks. The machine's calls on those cells stand again."""
        ids = self.merged.marks_on(rows)
        self.store.change(f"Delete{_times(ids)}", remove=ids)

    def revise(self, action: str, labels: Mapping[int, Label], unmarked: Iterable[int], placed: Sequence[Mark]) -> None:
        """In one step: decide some rows, unmark others, and mark the cells under `placed`, on one picture."""
        self.store.refresh()
        unmarked, marks = set(unmarked), []
        decided: dict[int, dict[str, object]] = {row: {"label": label} for row, label in labels.items()}
        images, x, y = self.merged.positions(placed)
        for mark, row in zip(placed, self.rows_at(x, y, int(images.max(initial=0))).tolist(), strict=True):
            self._check_on_picture(mark.x, mark.y, int(images[0]))
            if row == NO_CELL or (row in unmarked and row >= len(self.merged.found)):
                marks.append(mark)
            else:
                decided[row] = {"label": mark.label} | ({"note": mark.note} if mark.note else {})
        for mark, changes in zip(self._marks_for(decided), decided.values(), strict=True):
            marks.append(_unsigned(mark, class_name="", **changes))
        self.store.change(action, self._on_films(marks), self.merged.marks_on([*decided, *unmarked]))

    def set_note(self, row: int, note: str) -> None:
        """On a cell with no mark yet this makes an unsure one: a note is no agreement with the machine."""
        marked = self.merged.reviewed[row]
        for mark in self._marks_for([row]):
            if note != mark.note:
                self.store.change("Note", [_unsigned(mark, note=note, label=mark.label if marked else Label.UNSURE)])

    def add_area(self, region: Region, purpose: Purpose) -> Area:
        import shapely

        shape = shape_of(shapely.Polygon(region.vertices)) if len(region.vertices) > 2 else ""
        if not shape:
            raise InputError("That region has no area. Drag around the cells that you mean.")
        area = Area(shape, purpose, **self.merged.anchors.anchor(region.image))
        self.store.change(f"Region to {purpose.caption.lower()}", [area])
        return self.store.areas[area.id]

    def delete_area(self, area: Area) -> None:
        self.store.change("Delete a region", remove=[area.id])

    def undo(self) -> list[int]:
        """Returns the rows that it touched."""
        return self._rows_of(self.store.undo())

    def redo(self) -> list[int]:
        return self._rows_of(self.store.redo())

    def _rows_of(self, before: Changes) -> list[int]:
        return self._last_changed.tolist() if before else []

    def _follow(self, before: Changes) -> None:
        marks = self.store.marks
        self._last_changed = self.merged.update([marks[key] for key in before if key in marks], before)
        if any(key in self.store.areas or isinstance(item, Area) for key, item in before.items()):
            self.merged.set_areas(self.store.areas.values())
            self.areas_changed.emit()
        if len(self._last_changed):
            self.cells_changed.emit(self._last_changed)

    def _on_films(self, marks: list[Mark]) -> list[Mark]:
        if not self.merged.has_thick:
            return marks
        thick = self.merged.on_thick_film(*self.merged.positions(marks))
        return [replace(mark, label=on_film(mark.label, here)) for mark, here in zip(marks, thick, strict=True)]

    def _marks_for(self, rows: Iterable[int]) -> list[Mark]:
        """Each cell's mark, or a new one that says what the machine said."""
        rows = [int(row) for row in rows if self.merged.cells.label[row]]
        if len(rows) > MOST_AT_ONCE:
            raise InputError(f"That is {len(rows):,} cells. One decision can cover {MOST_AT_ONCE:,} at most.")
        cells = self.merged.cells[rows]
        outlines = cells.outlines(OUTLINE_VERTICES)
        return [
            self.merged.mark_at.get(row)
            or Mark(
                round(float(cells.x[at]), 2),
                round(float(cells.y[at]), 2),
                Label(cells.label[at]),
                shape=_outline_shape(outlines[at]),
                score=None if np.isnan(cells.score[at]) else round(float(cells.score[at]), 4),
                **self.merged.anchors.anchor(int(cells.image[at])),
            )
            for at, row in enumerate(rows)
        ]

    def _new_mark(self, x: float, y: float, label: Label, image: int) -> Mark:
        self._check_on_picture(x, y, image)
        return Mark(round(float(x), 2), round(float(y), 2), label, **self.merged.anchors.anchor(image))

    def _check_on_picture(self, x: float, y: float, image: int) -> None:
        if not self.slide.pictures[image].box.contains(np.array(x), np.array(y)):
            raise InputError("That place is outside the picture.")


def _outline_shape(outline: np.ndarray) -> str:
    """Written as `shape_of` would, without its mending: a cell's outline never crosses itself."""
    import shapely

    return shapely.Polygon(outline.round(2)).normalize().wkt


def _unsigned(mark: Mark, **changes: object) -> Mark:
    """A changed mark, which the store signs and dates afresh."""
    return replace(mark, reader="", time="", **changes)  # type: ignore[arg-type]


def _times(items: Sequence[Item | str]) -> str:
    return f" × {len(items):,}" if len(items) > 1 else ""
