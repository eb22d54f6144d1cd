"""An analysis as one reader has corrected it."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import INFECTED, RED, Cells, Label, Tally, is_infected
from napari_malaria.cells.index import NO_CELL, cells_under
from napari_malaria.cells.labels import on_film
from napari_malaria.errors import InputError
from napari_malaria.review.marks import FARTHEST_PX, GONE, Anchors, Area, Mark, Purpose, geometry_of
from napari_malaria.review.queue import PAGE, Queue, Ranking, at_random
from napari_malaria.slides import Slide

# In typical cell diameters.
CLOSEST_CELLS = 0.4  # two cells' centres, where they overlap most
WIDEST_SINGLE_CELL = 1.35  # a wider find may be two cells run together
FARTHEST_IN_CELL = 0.7  # two parasites of one cell
SMALLEST_CELL = 0.6  # a narrower outline is drawn around a parasite
USUAL_DIAMETER_PX = 80.0  # until an analysis or an estimate says better
SMALLEST_DIAMETER_PX = 30.0
MARKED_BY_NOBODY = 0
THICK_DECISIONS, WHITE_CELLS_CHECKED = 360, 40
THICK_PARASITE = 0.4  # its width, in white cells' diameters


def by_cell(marks: Sequence[Mark], found_diameter: float | None, diameter: float) -> list[list[Mark]]:
    """The marks of each cell, led by the one that speaks for it: the latest, and of those a parasite's.

    They all lie on one found cell of that diameter, or else on none.
    """

    def outlines_a_cell(mark: Mark) -> bool:
        return bool(mark.shape) and geometry_of(mark.shape).area >= math.pi * (SMALLEST_CELL * diameter / 2) ** 2

    def are_one(first: Mark, second: Mark) -> bool:
        if first.label != second.label and not (first.label in RED and second.label in RED):
            return False  # such as a platelet on a red cell
        apart = math.dist((first.x, first.y), (second.x, second.y))
        if apart < CLOSEST_CELLS * diameter:
            return True
        is_single = (
            apart < FARTHEST_IN_CELL * diameter
            if found_diameter is None
            else found_diameter <= WIDEST_SINGLE_CELL * diameter
        )
        return is_single and not (outlines_a_cell(first) and outlines_a_cell(second))

    cells: list[list[Mark]] = []
    for mark in marks:
        if cell := next((cell for cell in cells if are_one(cell[0], mark)), None):
            cell.append(mark)
        else:
            cells.append([mark])
    return [sorted(cell, key=lambda mark: (mark.time, mark.label in INFECTED), reverse=True) for cell in cells]


def _near(image: np.ndarray, x: np.ndarray, y: np.ndarray, reach: float) -> list[np.ndarray]:
    """The groups of points that are linked by steps of less than `reach`. A lone point is in none."""
    if len(x) < 2:
        return []
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    pairs = KDTree(np.stack([2 * reach * image, x, y], axis=1)).query_pairs(reach, output_type="ndarray")
    group = csgraph.connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(x),) * 2), directed=False)[1]
    linked = np.unique(pairs)
    linked = linked[np.argsort(group[linked], kind="stable")]
    return np.split(linked, np.flatnonzero(np.diff(group[linked])) + 1) if len(linked) else []


def analysed_diameter(slide: Slide) -> float | None:
    """The cell diameter of the stored analysis. One that can't be read must not keep a reader from their marks."""
    with suppress(InputError):
        if analysis := load_analysis(slide):
            return analysis.cell_diameter_px
    return None


class Merged:
    """The analysis's cells in their own rows, then a row for each mark that lies on none of them.

    A mark overrides the cell under it. Several marks on one cell count once, unless they are cells that the machine had
    run together. Rows never move: an added cell's row stays, with label 0, once its mark is gone.
    """

    def __init__(
        self,
        slide: Slide,
        analysis: Analysis | None = None,
        marks: Iterable[Mark] = (),
        areas: Iterable[Area] = (),
        cell_diameter: float | None = None,
    ) -> None:
        self.anchors, self.analysis = Anchors(slide), analysis
        self.found = analysis.cells if analysis else Cells.empty()
        self.diameter = (analysis and analysis.cell_diameter_px) or cell_diameter or USUAL_DIAMETER_PX
        self.cells = replace(self.found, label=self.found.label.copy(), counted=self.found.counted.copy())
        self.reviewed = np.zeros(len(self.found), bool)
        self.has_thick = bool(self.found.thick.any())
        self.mark_at: dict[int, Mark] = {}  # the mark that speaks for each cell
        self.row_of: dict[str, int] = {}  # of every mark
        self.areas: tuple[Area, ...] = ()
        self._claims: dict[int, dict[str, tuple[float, Mark]]] = {}  # row -> the marks on that cell, by distance
        self._claimed: dict[str, int] = {}
        self._loose: dict[str, Mark] = {}  # the marks on no found cell
        self._grouped: set[str] = set()  # those of them that had another mark near by
        self._own_rows: dict[str, int] = {}
        self._doubles: dict[str, list[str]] = {}  # a speaking mark -> the others on its cell
        self.update(list(marks))
        if areas := tuple(areas):
            self.set_areas(areas)

    @property
    def machine_label(self) -> np.ndarray:
        """The machine's call for each row; 0 for a cell that the reader added."""
        return np.pad(self.found.label, (0, len(self.cells) - len(self.found)))

    @property
    def reader_label(self) -> np.ndarray:
        """The reader's call for each row; 0 where there is none."""
        return self.cells.label * self.reviewed

    @property
    def tally(self) -> Tally:
        """Of the thin film, like `machine_tally`, `ranking` and `queue`."""
        return Tally.of(self.cells.label[self.cells.counted & ~self.cells.thick])

    def diameter_in(self, image: int) -> float:
        """A folder's fields may differ in magnification."""
        return (self.analysis and self.analysis.diameters and self.analysis.diameters[image]) or self.diameter

    @cached_property
    def machine_tally(self) -> Tally:
        """The machine's calls, over the area that is counted."""
        return Tally.of(self.found.label[self._found_on(thick=False)])

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.found, np.flatnonzero(self._found_on(thick=False)))

    @cached_property
    def queue(self) -> Queue:
        return Queue(self.ranking, *self._decisions())

    @cached_property
    def thick_queue(self) -> Queue:
        return Queue(self._thick_ranking, *self._decisions(), most=THICK_DECISIONS)

    @cached_property
    def white_cell_sample(self) -> np.ndarray:
        white = self._found_on(thick=True) & (self.found.label == Label.WHITE_CELL)
        return at_random(self.found, np.flatnonzero(white), WHITE_CELLS_CHECKED)

    @property
    def white_cells_to_check(self) -> np.ndarray:
        """They matter once there is a parasite to count against them."""
        sample = self.white_cell_sample
        return sample[~self.reviewed[sample]] if (self._decisions()[2] & self.cells.thick).any() else sample[:0]

    def next(self, most: int | None = PAGE) -> np.ndarray:
        """The rows to decide next: a thick film's candidates, then its white cells, then a thin film's cells."""
        if self.has_thick and not self.thick_queue.can_stop:
            return self.thick_queue.next(most or self.thick_queue.left)
        if self.has_thick and len(white := self.white_cells_to_check):
            return white[:most]
        return self.queue.next(most or self.queue.left)

    def on_thick_film(self, image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """A place belongs to the film of the nearest cell that the machine found."""
        thick = self.found.thick if self.has_thick else None
        if thick is None or thick.all():
            return np.full(len(x), self.has_thick)
        return thick[self._places.query(np.column_stack([image * float(FARTHEST_PX), x, y]))[1]]

    @cached_property
    def _places(self) -> Any:
        from scipy.spatial import KDTree

        found = self.found
        return KDTree(np.column_stack([found.image * float(FARTHEST_PX), found.x, found.y]), balanced_tree=False)

    @cached_property
    def _thick_ranking(self) -> Ranking:
        return Ranking(self.found, np.flatnonzero(self._found_on(thick=True) & (self.found.label != Label.WHITE_CELL)))

    def _found_on(self, thick: bool) -> np.ndarray:
        return self.cells.counted[: len(self.found)] & (self.found.thick == thick)

    def _decisions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parasite = is_infected(self.cells.label) & self.reviewed
        return self.reviewed, parasite, parasite & (self.cells.label != Label.GAMETOCYTE)

    @cached_property
    def confirmed_parasites(self) -> Cells:
        rows = np.flatnonzero(self.reviewed)
        return self.cells[rows[is_infected(self.cells.label[rows])]]

    def as_analysis(self) -> Analysis:
        """The analysis, with the reader's calls in place of the machine's."""
        return replace(self.analysis or Analysis(self.found, tuple(self.anchors.names)), cells=self.cells)

    def update(self, put: Sequence[Mark], remove: Iterable[str] = ()) -> np.ndarray:
        """Follow changed marks, at a cost that hardly depends on the number of cells. Returns the rows that changed."""
        self._forget("queue", "thick_queue", "confirmed_parasites")
        contested: set[int] = set()
        loose_changed = False
        changed: set[int] = set()
        for mark_id in (*remove, *(mark.id for mark in put)):
            if (row := self._claimed.pop(mark_id, None)) is not None:
                del self._claims[row][mark_id]
                contested.add(row)
            loose_changed |= self._loose.pop(mark_id, None) is not None
            self._release(mark_id, changed)
        put = [mark for mark in put if self.anchors.number(mark) != GONE]
        added = []
        rows, distances = cells_under(self.found, *self.positions(put))
        for mark, row, distance in zip(put, rows.tolist(), distances.tolist(), strict=True):
            if row == NO_CELL:
                self._loose[mark.id], loose_changed = mark, True
            else:
                self._claims.setdefault(row, {})[mark.id] = distance, mark
                self._claimed[mark.id] = row
                contested.add(row)
        for row in sorted(contested):
            rivals = [mark for _, mark in sorted(self._claims[row].values(), key=lambda claim: (claim[0], claim[1].id))]
            for mark in rivals:
                self._release(mark.id, changed)
            cells = [rivals] if rivals else []
            if len(rivals) > 1:
                cells = by_cell(rivals, float(self.found[[row]].diameters[0]), self.diameter_in(self.found.image[row]))
                self._doubles |= {first.id: [mark.id for mark in others] for first, *others in cells}
            if cells:
                self._hold(row, cells[0][0], changed)
            added += [marks[0] for marks in cells[1:]]
        if loose_changed:
            added += self._regroup_loose(changed)
        self._add(added, changed)
        return np.array(sorted(changed), int)

    def marks_on(self, rows: Iterable[int]) -> list[str]:
        """The ids of all marks on those cells."""
        speaking = [self.mark_at[row].id for row in rows if row in self.mark_at]
        return speaking + [double for mark_id in speaking for double in self._doubles.get(mark_id, ())]

    def positions(self, marks: Sequence[Mark]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Picture number, x and y of each mark."""
        image = np.array([self.anchors.number(mark) for mark in marks], np.int32)
        return image, np.array([mark.x for mark in marks]), np.array([mark.y for mark in marks])

    def set_areas(self, areas: Iterable[Area]) -> None:
        self.areas = tuple(area for area in areas if self.anchors.number(area) != GONE)
        self._forget("machine_tally", "ranking", "queue", "_thick_ranking", "thick_queue", "white_cell_sample")
        self.cells.counted[:] = self._counted(np.arange(len(self.cells)))

    def _forget(self, *properties: str) -> None:
        for name in properties:
            vars(self).pop(name, None)

    def _regroup_loose(self, changed: set[int]) -> list[Mark]:
        """The marks on no found cell that now need a row. Several marks on one missed cell get one between them."""
        marks = list(self._loose.values())
        # Without an analysis the cells' size is a guess, and neighbours must not be taken for one cell.
        known = self.analysis and self.analysis.cell_diameter_px
        diameters = np.array(
            [self.diameter_in(at) if known else SMALLEST_DIAMETER_PX for at in range(len(self.anchors.names))]
        )
        image, x, y = self.positions(marks)
        # On a thick film no cell holds two parasites together.
        sizes = diameters[image] * np.where(self.on_thick_film(image, x, y), THICK_PARASITE, 1)
        near = _near(image, x / sizes, y / sizes, FARTHEST_IN_CELL)
        groups = [[marks[at] for at in group] for group in near]
        were_grouped, self._grouped = self._grouped, {mark.id for group in groups for mark in group}
        for mark_id in (were_grouped | self._grouped) & self._loose.keys():
            self._release(mark_id, changed)
        speaking = [mark for mark in marks if mark.id not in self.row_of and mark.id not in self._grouped]
        for group, diameter in zip(groups, (sizes[group[0]] for group in near), strict=True):
            for first, *others in by_cell(sorted(group, key=lambda mark: mark.id), None, diameter):
                self._doubles[first.id] = [mark.id for mark in others]
                speaking.append(first)
        return speaking

    def _hold(self, row: int, mark: Mark, changed: set[int]) -> None:
        self.mark_at[row] = mark
        self.row_of.update(dict.fromkeys(self.marks_on([row]), row))
        # Without an analysis, nothing says which film it is.
        label = on_film(mark.label, self.has_thick and self.cells.thick[row]) if len(self.found) else mark.label
        self.cells.label[row], self.reviewed[row] = label, True
        changed.add(row)

    def _release(self, mark_id: str, changed: set[int]) -> None:
        self._doubles.pop(mark_id, None)
        row = self.row_of.pop(mark_id, None)
        if row not in self.mark_at or self.mark_at[row].id != mark_id:
            return
        del self.mark_at[row]
        self.reviewed[row] = False
        if row < len(self.found):
            self.cells.label[row] = self.found.label[row]
        else:
            self.cells.label[row], self.cells.counted[row] = MARKED_BY_NOBODY, False
        changed.add(row)

    def _add(self, marks: list[Mark], changed: set[int]) -> None:
        if not marks:
            return
        for mark in marks:
            self._own_rows.setdefault(mark.id, len(self.found) + len(self._own_rows))
        if lacking := len(self.found) + len(self._own_rows) - len(self.cells):
            self.cells = Cells.joined([self.cells, Cells.at(np.zeros(lacking), 0, 0)])
            self.reviewed = np.pad(self.reviewed, (0, lacking))
        rows = np.array([self._own_rows[mark.id] for mark in marks])
        image, x, y = self.positions(marks)
        if (self.cells.x[rows] != x.astype(np.float32)).any() or (self.cells.y[rows] != y.astype(np.float32)).any():
            # New arrays, which is how a spatial index over the old ones knows that it is out of date.
            self.cells = replace(self.cells, x=self.cells.x.copy(), y=self.cells.y.copy())
        self.cells.image[rows], self.cells.x[rows], self.cells.y[rows] = image, x, y
        radii = [
            np.sqrt(geometry_of(mark.shape).area / np.pi) if mark.shape else self.diameter_in(number) / 2
            for mark, number in zip(marks, image.tolist(), strict=True)
        ]
        if self.has_thick:
            self.cells.thick[rows] = thick = self.on_thick_film(image, x, y)
            small = thick & [not mark.shape and mark.label is not Label.WHITE_CELL for mark in marks]
            radii = (np.where(small, THICK_PARASITE, 1) * radii).tolist()
        self.cells.radii[rows] = np.clip(radii, 1, 10_000)[:, None]
        for row, mark in zip(rows.tolist(), marks, strict=True):
            self._hold(row, mark, changed)
        self.cells.counted[rows] = self._counted(rows)

    def _counted(self, rows: np.ndarray) -> np.ndarray:
        """Counted by the analysis, inside an area to count if its picture has one, and in no area to leave out."""
        image, x, y = self.cells.image[rows], self.cells.x[rows], self.cells.y[rows]
        found = rows < len(self.found)
        counted = self.cells.label[rows] != MARKED_BY_NOBODY
        counted[found] = self.found.counted[rows[found]]
        counted[~found] &= self._analysed(image[~found], x[~found], y[~found])
        if narrowed := [self.anchors.number(area) for area in self.areas if area.purpose is Purpose.COUNT]:
            counted &= ~np.isin(image, narrowed) | self._inside(Purpose.COUNT, image, x, y)
        return counted & ~self._inside(Purpose.LEAVE_OUT, image, x, y)

    def _analysed(self, image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """A parasite added where no red cells were counted would raise the parasitaemia, so it is left out too."""
        analysed = np.ones(len(x), bool)
        for number in np.unique(image).tolist():
            analysed &= (image != number) | self.anchors.slide.pictures[number].box.grown(1).contains(x, y)
        return analysed if self.analysis is None else analysed & self.analysis.covers(image, x, y)

    def _inside(self, purpose: Purpose, image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        inside = np.zeros(len(x), bool)
        for area in self.areas:
            if area.purpose is purpose:
                import shapely

                polygon = geometry_of(area.shape)
                x0, y0, x1, y1 = polygon.bounds
                near = (x >= x0) & (x <= x1) & (y >= y0) & (y <= y1) & (image == self.anchors.number(area))
                inside[near] |= shapely.intersects_xy(polygon, x[near], y[near])
        return inside


def same_cells(old: Merged, rows: np.ndarray | list[int], new: Merged) -> np.ndarray:
    """Those cells' rows in another table, in the same order, without any that it lacks."""
    rows = np.asarray(rows, np.intp)
    if new is old:
        return rows
    found = cells_under(new.cells, old.cells.image[rows], old.cells.x[rows], old.cells.y[rows])[0]
    found = found[np.sort(np.unique(found, return_index=True)[1])]
    return found[found != NO_CELL]
