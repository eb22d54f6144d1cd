"""From another file's drawings to marks and regions on this slide."""

from collections import Counter
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress
from napari_malaria.review.anchors import Anchor, Anchors
from napari_malaria.review.exchange.drawing import LABELS, PURPOSES, UNCLASSIFIED, Drawing, plain
from napari_malaria.review.marks import FARTHEST_PX, Area, Item, Mark, Purpose, shape_of

WIDEST_CELL_PX = 600  # three red cells at the highest magnification; a wider shape is a region


def place(
    path: Path, drawings: list[Drawing], anchors: Anchors, image: int | None, progress: Progress
) -> tuple[list[Item], list[str]]:
    """The items, and what the reader should know about those that were passed over or look misplaced."""
    numbers, warnings = _picture_numbers(path, Counter(drawing.image for drawing in drawings), anchors, image)
    items, lines, outside = [], 0, 0
    for done, drawing in enumerate(drawings):
        if done % 1000 == 0:
            progress(done, len(drawings))
        if (number := numbers.get(drawing.image)) is None:
            continue
        if (item := _item(drawing, anchors.anchor(number))) is None:
            lines += 1
            continue
        items.append(item)
        box = anchors.slide.pictures[number].box
        outside += isinstance(item, Mark) and not (0 <= item.x <= box.x1 and 0 <= item.y <= box.y1)
    if lines:
        warnings.append(f"Passed over {lines:,} lines, rulers or empty shapes.")
    if outside:
        warnings.append(f"{outside:,} marks lie outside the picture and are not counted. Is this their slide?")
    return items, warnings


def _picture_numbers(
    path: Path, named: Counter[str], anchors: Anchors, shown: int | None
) -> tuple[dict[str, int], list[str]]:
    """Which picture each name in the file means. Folders, letter case and the suffix may differ."""
    exact = {name: number for number, name in enumerate(anchors.names)}
    stems = Counter(_stem(name) for name in exact)
    loose = {_stem(name): number for name, number in exact.items() if stems[_stem(name)] == 1}

    def number_of(name: str) -> int | None:
        file = PureWindowsPath(name).name
        return exact.get(file, loose.get(_stem(file), loose.get(file.casefold())))

    numbers = {name: number for name in named if name and (number := number_of(name)) is not None}
    if "" in named:
        meant = [
            number for number in (0 if len(exact) == 1 else None, number_of(path.name), shown) if number is not None
        ]
        if not meant or (len(named) > 1 and len(exact) > 1):
            raise InputError(f"{path}: not every mark names its field. Fill an image column, or give --image.")
        numbers[""] = meant[0]
    strangers = [name for name in named if name not in numbers]
    if not strangers:
        return numbers, []
    if len(named) == 1 and not anchors.slide.is_folder:  # renamed or converted since
        return {strangers[0]: 0}, [f"The file names {strangers[0]}, and this slide is {anchors.names[0]}."]
    if not numbers:
        raise InputError(f"{path}: its marks are on other pictures than this slide's, such as {strangers[0]}")
    passed = sum(named[name] for name in strangers)
    return numbers, [f"Passed over {passed:,} marks on pictures that this slide lacks, such as {strangers[0]}."]


def _stem(name: str) -> str:
    return PureWindowsPath(name).stem.casefold()


def _item(drawing: Drawing, anchor: Anchor) -> Item | None:
    """None for what is neither a cell nor a region."""
    geometry = drawing.geometry
    points = np.vstack([shapely.get_coordinates(geometry), drawing.centre or (0, 0)])
    if not (np.abs(points) <= FARTHEST_PX).all():
        raise InputError(f"{drawing.where}: a coordinate is not a number, or is beyond {FARTHEST_PX:,} pixels")
    if geometry.is_empty or geometry.geom_type not in ("Point", "Polygon", "MultiPolygon"):
        return None
    try:
        shape = shape_of(geometry) if geometry.geom_type != "Point" else ""
    except InputError as error:
        raise InputError(f"{drawing.where}: {error}") from error
    x0, y0, x1, y1 = geometry.bounds
    name = drawing.class_name.strip() or UNCLASSIFIED
    shared: dict[str, Any] = {
        **anchor,
        "shape": shape,
        "note": drawing.note,
        "reader": drawing.reader,
        "time": drawing.time,
    }
    purpose, label = PURPOSES.get(plain(name)), LABELS.get(plain(name))
    if shape and (drawing.is_region or purpose or (max(x1 - x0, y1 - y0) > WIDEST_CELL_PX and not drawing.centre)):
        kept_name = drawing.original_class if purpose else name
        return Area(purpose=purpose or Purpose.NOTE, class_name=kept_name, id=drawing.id, **shared)
    x, y = drawing.centre or (np.nan, np.nan)
    if not (shape and x0 <= x <= x1 and y0 <= y <= y1):  # never given, or the shape was moved since
        x, y = geometry.centroid.coords[0][:2]
    kept_name = drawing.original_class if label else name
    return Mark(
        round(x, 2),
        round(y, 2),
        label or Label.UNSURE,
        class_name=kept_name,
        score=drawing.score,
        id=drawing.id,
        **shared,
    )
