"""Marks as CSV: our own table, and the points and shapes that napari saves."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, groupby
from pathlib import Path

import numpy as np
import shapely

from napari_malaria.cells import Label
from napari_malaria.csv_reading import Sheet, read_csv
from napari_malaria.errors import InputError
from napari_malaria.review.exchange.annotations import (
    Annotation,
    class_of,
    original_class_of,
    polygon_through,
    score_of,
)
from napari_malaria.review.marks import Area, Item, Mark, geometry_of
from napari_malaria.slides import Slide
from napari_malaria.spreadsheet import BATCH, write_columns

COLUMNS = ("image", "x", "y", "label", "note", "score", "reader", "time", "id", "kind", "original_class", "shape")
BOX = ("x0", "y0", "x1", "y1")
LAYOUTS = [(*place, label) for label in ("label", "class") for place in (("x", "y"), BOX)]
NAPARI_AXES = ("axis_0", "axis_1")
_POLYGON = re.compile(r" *(MULTI)?POLYGON *\(", re.IGNORECASE)


def read_table(path: Path) -> Iterable[Annotation]:
    sheet = read_csv(path, *LAYOUTS, NAPARI_AXES)
    is_naparis = not any(set(layout) <= set(sheet.columns) for layout in LAYOUTS)
    # napari's last two axes are rows and columns, and those before them planes.
    down, across = sorted(name for name in sheet.columns if name.startswith("axis_"))[-2:] if is_naparis else "yx"
    x, y = sheet.numbers(across), sheet.numbers(down)
    if is_naparis and "shape_type" in sheet.columns:
        return _napari_shapes(sheet, np.stack([x, y], axis=1))
    has_centre = ~(np.isnan(x) | np.isnan(y))
    return map(
        Annotation,
        sheet.places(),
        _geometries(sheet, x, y, has_centre),
        sheet.texts("label", "class"),
        map(str.strip, sheet.texts("image", "file", "filename")),
        sheet.texts("note", "notes", "comment"),
        map(str.strip, sheet.texts("id")),
        map(score_of, sheet.numbers("score").tolist()),
        sheet.texts("reader"),
        sheet.texts("time"),
        ((x, y) if given else None for x, y, given in zip(x.tolist(), y.tolist(), has_centre.tolist(), strict=True)),
        (kind.strip().lower() == "region" for kind in sheet.texts("kind")),
        sheet.texts("original_class"),
        strict=False,
    )


def _geometries(sheet: Sheet, x: np.ndarray, y: np.ndarray, has_centre: np.ndarray) -> np.ndarray:
    """A row's outline, or else its box, or else its centre."""
    # Polygons alone: nested collections could exhaust the stack of the library that parses them.
    outlines = np.array([shape if _POLYGON.match(shape) else None for shape in sheet.texts("shape")], object)
    geometries = shapely.from_wkt(outlines, on_invalid="ignore")
    lacking = shapely.is_missing(geometries) | shapely.is_empty(geometries)
    boxes = np.array([sheet.numbers(edge) for edge in BOX])
    boxed = lacking & ~np.isnan(boxes).any(axis=0)
    geometries[boxed] = shapely.box(*boxes[:, boxed])
    bare = lacking & ~boxed
    if (unplaced := bare & ~has_centre).any():
        raise InputError(f"{sheet.places()[unplaced.argmax()]}: x or y is missing")
    geometries[bare] = shapely.points(x[bare], y[bare])
    return geometries


def _napari_shapes(sheet: Sheet, points: np.ndarray) -> Iterator[Annotation]:
    """One row for each vertex. An ellipse is given by the corners of its box."""
    places, kinds, classes = sheet.places(), sheet.texts("shape_type"), sheet.texts("label", "class")
    for _, vertices in groupby(range(len(sheet)), sheet.texts("index").__getitem__):
        first, *others = vertices
        is_line = kinds[first] in ("line", "path")
        outline = shapely.LineString() if is_line else polygon_through(points[[first, *others]].tolist())
        yield Annotation(places[first], outline, classes[first])


def write_table(path: Path, slide: Slide, items: Sequence[tuple[int, Item]], diameter: float) -> None:
    names = slide.names

    def columns(batch: Sequence[tuple[int, Item]]) -> list[Sequence[object]]:
        some = [item for _, item in batch]
        places = [item if isinstance(item, Mark) else _middle(item) for item in some]
        return [
            [names[image] for image, _ in batch],
            [place.x for place in places],
            [place.y for place in places],
            [class_of(item) for item in some],
            [item.note for item in some],
            [place.score for place in places],
            [item.reader for item in some],
            [item.time for item in some],
            [item.id for item in some],
            ["cell" if isinstance(item, Mark) else "region" for item in some],
            [item.class_name and original_class_of(item) for item in some],
            [item.shape for item in some],
        ]

    write_columns(path, COLUMNS, map(columns, batched(items, BATCH, strict=False)))


def _middle(area: Area) -> Mark:
    centre = geometry_of(area.shape).centroid
    return Mark(round(centre.x, 2), round(centre.y, 2), Label.UNSURE)
