"""Marks as CSV."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import shapely

from napari_malaria.errors import InputError
from napari_malaria.review.exchange.annotations import Annotation, class_of, original_class_of, score_of, within_limit
from napari_malaria.review.exchange.spreadsheet import Row, read_csv
from napari_malaria.review.marks import SHAPE_PATTERN, Area, Item, geometry_of
from napari_malaria.slides import Slide
from napari_malaria.spreadsheet import write_csv

COLUMNS = ("image", "x", "y", "label", "note", "score", "reader", "time", "id", "kind", "original_class", "shape")
BOX = ("x0", "y0", "x1", "y1")
LAYOUTS = [(*place, label) for label in ("label", "class") for place in (("x", "y"), BOX)]


def read_table(path: Path) -> Iterator[Annotation]:
    for row in within_limit(path, read_csv(path, *LAYOUTS)):
        x, y = row.number("x"), row.number("y")
        centre = None if x is None or y is None else (x, y)
        yield Annotation(
            row.where,
            _geometry(row, centre),
            row.text("label", "class").strip(),
            image=row.text("image", "file", "filename").strip(),
            note=row.text("note", "notes", "comment"),
            id=row.text("id").strip(),
            score=score_of(row.number("score")),
            reader=row.text("reader"),
            time=row.text("time"),
            centre=centre,
            is_region=row.text("kind").strip().lower() == "region",
            original_class=row.text("original_class"),
        )


def _geometry(row: Row, centre: tuple[float, float] | None) -> shapely.Geometry:
    shape = row.text("shape").strip().upper()
    if shape and re.fullmatch(SHAPE_PATTERN, shape) and (geometry := geometry_of(shape)):
        return geometry
    box = [row.number(edge) for edge in BOX]
    if None not in box:
        return shapely.box(*box)
    if centre is None:
        raise InputError(f"{row.where}: x or y is missing")
    return shapely.Point(centre)


def write_table(path: Path, slide: Slide, items: Sequence[tuple[int, Item]], diameter: float) -> None:
    names = slide.names

    def cells(image: int, item: Item) -> tuple[object, ...]:
        if isinstance(item, Area):
            centre = geometry_of(item.shape).centroid
            x, y, score, kind = round(centre.x, 2), round(centre.y, 2), None, "region"
        else:
            x, y, score, kind = item.x, item.y, item.score, "cell"
        history = item.reader, item.time, item.id
        return names[image], x, y, class_of(item), item.note, score, *history, kind, original_class_of(item), item.shape

    write_csv(path, COLUMNS, (cells(image, item) for image, item in items))
