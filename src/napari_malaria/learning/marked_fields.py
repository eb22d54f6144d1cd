"""A reader's marks as the truth: for any analysis of their slide, and field by field for training."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely

from napari_malaria.analysis.plan import usual_scale
from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.run import analyze
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Cells, Label
from napari_malaria.errors import InputError
from napari_malaria.geometry import Box, Region
from napari_malaria.methods.method import Method, method_named
from napari_malaria.review.marks import GONE, Anchors, Area, Item, Mark, Purpose, geometry_of, shape_of
from napari_malaria.review.merged import Merged
from napari_malaria.review.readers import open_marks, readers_of
from napari_malaria.slides import Slide

FULLY_MARKED = "Fully marked"  # the note on an area in which every infected cell has a mark
UNKNOWN = 0  # in place of a label
FIELD_CELLS = 24  # a larger picture is cut into fields of about this many diameters square
FEWEST_FIELDS = 9  # a slide with fewer pictures has each cut at least three ways, so that some part can be held out
MOST_UNMARKED_FIELDS = 200  # of one slide


def fully_marked_area(slide: Slide, region: Region) -> Area:
    shape = shape_of(shapely.Polygon(region.vertices))
    return Area(shape, Purpose.NOTE, note=FULLY_MARKED, **Anchors(slide).anchor(region.image))


def is_fully_marked(item: Item) -> bool:
    return isinstance(item, Area) and item.purpose is Purpose.NOTE and item.note == FULLY_MARKED


def items_of(slide: Slide, reader: str | None, fully_marked: bool = False) -> list[Item]:
    """That reader's marks and areas, or the only reader's. A `fully_marked` slide with none is one of healthy blood."""
    readers = [reader] if reader else readers_of(slide)
    if len(readers) > 1:
        raise InputError(f"{slide.name}: was marked by {', '.join(readers)}: name one reader")
    items = open_marks(slide, readers[0]).items if readers else []
    if fully_marked:
        if not items and (others := readers_of(slide)) and reader not in others:  # a mistyped name, not healthy blood
            raise InputError(f"{slide.name}: {reader} has marked no cells on it, but {', '.join(others)} did")
        regions = (Region.box(*picture.box, image) for image, picture in enumerate(slide.pictures))
        items += [fully_marked_area(slide, region) for region in regions]
    if not any(isinstance(item, Mark) or is_fully_marked(item) for item in items):
        cause = f"{readers[0]} has marked no cells on it" if readers else "has no marks"
        classes = ", and no class folders such as infected/ and uninfected/" * (slide.is_folder and not readers)
        raise InputError(f"{slide.name}: {cause}{classes}")
    return items


class Checked(NamedTuple):
    """An analysis's cells with the machine's calls, then the marked cells that it did not find."""

    cells: Cells
    truth: np.ndarray  # the reader's label; in a fully marked area, else `RED_CELL`; `UNKNOWN` for the rest
    marked: np.ndarray
    places: np.ndarray  # x + iy. A marked cell's is its mark's, whichever model finds it


def checked(slide: Slide, analysis: Analysis | None, items: Iterable[Item], diameter: float | None = None) -> Checked:
    """Cells of which the reader is unsure are left out."""
    items = list(items)
    merged = Merged(slide, analysis, [item for item in items if isinstance(item, Mark)], cell_diameter=diameter)
    cells, truth = merged.cells, merged.reader_label.copy()
    shapes = defaultdict(list)
    for area in filter(is_fully_marked, items):
        shapes[merged.anchors.number(area)].append(geometry_of(area.shape))
    for image, parts in shapes.items():
        rows = np.flatnonzero((cells.image == image) & ~merged.reviewed)
        truth[rows[shapely.intersects_xy(shapely.union_all(parts), cells.x[rows], cells.y[rows])]] = Label.RED_CELL
    truth[cells.thick] = Label.UNSURE  # the models that users train are for thin films
    x, y = cells.x.copy(), cells.y.copy()
    for row, mark in merged.mark_at.items():
        x[row], y[row] = mark.x, mark.y
    score = np.pad(np.nan_to_num(merged.found.score), (0, len(cells) - len(merged.found)))
    kept = (cells.label > 0) & (truth != Label.UNSURE)
    called = replace(cells, label=merged.machine_label, score=score)
    return Checked(called[kept], truth[kept], merged.reviewed[kept], (x + 1j * y)[kept])


@dataclass(frozen=True, eq=False)
class MarkedField:
    """A photograph, or a square of a slide, that is learned from or held out as a whole."""

    slide: Slide
    image: int
    box: Box
    diameter: float
    items: Sequence[Item]  # those near it

    def checked(self, method: Method) -> Checked:
        """By a real analysis, so that every look-alike is met as it would be on another day."""
        around = self.box.grown(round(self.diameter)).clipped(self.slide.pictures[self.image].box)
        region = Region.box(*around, self.image)
        found = checked(
            self.slide,
            analyze(self.slide, method=method, cell_diameter=self.diameter, region=region),
            self.items,
            self.diameter,
        )
        inside = self.box.contains(found.places.real, found.places.imag)
        return Checked(found.cells[inside], found.truth[inside], found.marked[inside], found.places[inside])


def marked_fields(slide: Slide, items: Iterable[Item]) -> list[MarkedField]:
    """The fields that hold a mark, and some of those that are fully marked and hold none."""
    anchors, by_image = Anchors(slide), defaultdict(list)
    for item in items:
        if (image := anchors.number(item)) != GONE and (isinstance(item, Mark) or is_fully_marked(item)):
            by_image[image].append(item)
    analysis = load_analysis(slide)
    fields: list[MarkedField] = []
    for image, own in sorted(by_image.items()):
        if diameter := _diameter_of(slide, image, analysis):
            fields += _fields_of(slide, image, own, diameter)
    bare = [field for field in fields if all(isinstance(item, Area) for item in field.items)]
    spare = set(bare) - set(bare[:: len(bare) // MOST_UNMARKED_FIELDS + 1])
    return [field for field in fields if field not in spare]


def _diameter_of(slide: Slide, image: int, analysis: Analysis | None) -> float | None:
    """None for a picture that can't be judged."""
    if analysis and analysis.diameters and analysis.diameters[image]:
        return analysis.diameters[image]
    scale = usual_scale(slide)
    if len(slide.pictures) > 1:
        scale = method_named("default").measure_field(slide.pictures[image], scale)
    return None if scale.refusal else scale.diameter


def _fields_of(slide: Slide, image: int, items: Sequence[Item], diameter: float) -> Iterator[MarkedField]:
    whole, fewest = slide.pictures[image].box, 3 if len(slide.pictures) < FEWEST_FIELDS else 1
    xs, ys = (
        np.linspace(0, side, max(round(side / (FIELD_CELLS * diameter)), fewest) + 1).round().astype(int).tolist()
        for side in (whole.width, whole.height)
    )
    near: dict[tuple[int, int], list[Item]] = defaultdict(list)
    wanted: set[tuple[int, int]] = set()
    for item in items:
        is_mark = isinstance(item, Mark)
        bounds = (item.x, item.y) * 2 if isinstance(item, Mark) else geometry_of(item.shape).bounds
        for square in _squares_under(bounds, diameter * is_mark, xs, ys):
            near[square].append(item)
        wanted.update(_squares_under(bounds, 0, xs, ys))
    for column, row in sorted(wanted):
        box = Box(xs[column], ys[row], xs[column + 1], ys[row + 1])
        yield MarkedField(slide, image, box, diameter, near[column, row])


def _squares_under(bounds: Sequence[float], margin: float, xs: list[int], ys: list[int]) -> Iterator[tuple[int, int]]:
    columns, rows = (
        range(max(bisect(edges, low - margin) - 1, 0), min(bisect(edges, high + margin), len(edges) - 1))
        for edges, low, high in zip((xs, ys), bounds[:2], bounds[2:], strict=True)
    )
    return product(columns, rows)
