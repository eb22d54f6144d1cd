"""From another file's annotations to marks and regions on this slide."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path, PureWindowsPath

import numpy as np
import shapely
from shapely import GeometryType

from napari_malaria.cells import RED, Label
from napari_malaria.errors import InputError
from napari_malaria.review.exchange.annotations import (
    LABELS,
    PURPOSES,
    UNCLASSIFIED,
    Annotation,
    Turn,
    plain,
    within_limit,
)
from napari_malaria.review.exchange.fit import MarkPoints
from napari_malaria.review.exchange.frames import Marked, settle_frames
from napari_malaria.review.exchange.outlines import NO_NUMBER, shapes_of
from napari_malaria.review.marks import FARTHEST_PX, Anchors, Area, Item, Mark, Purpose, now

WIDEST_CELL_PX = 600  # three red cells at the highest magnification; a wider shape is a region
MARKS_TRIED = 400  # of a picture, against its cells
COMPOUNDS = GeometryType.MULTIPOINT, GeometryType.MULTIPOLYGON, GeometryType.GEOMETRYCOLLECTION
DRAWN = GeometryType.POINT, GeometryType.POLYGON, GeometryType.MULTIPOLYGON


def place(
    path: Path, annotations: list[Annotation], anchors: Anchors, image: int | None, turn: Turn | None, reader: str
) -> tuple[list[Item], list[str]]:
    """The items, and what the reader should know about those that were moved, passed over or look misplaced."""
    numbers, warnings = _picture_numbers(path, Counter(each.image for each in annotations), anchors, image)
    annotations = [each for each in annotations if each.image in numbers]
    _check_coordinates(annotations)
    annotations = within_limit(path, _single(annotations))
    geometries = _geometries(annotations)
    is_drawn = np.isin(shapely.get_type_id(geometries), DRAWN) & ~shapely.is_empty(geometries)
    if not is_drawn.all():
        warnings.append(f"Passed over {np.count_nonzero(~is_drawn):,} lines, rulers or empty shapes.")
        annotations, geometries = [annotations[at] for at in np.flatnonzero(is_drawn)], geometries[is_drawn]
    if not annotations:
        return [], warnings

    groups: dict[tuple, list[int]] = {}
    for at, each in enumerate(annotations):
        groups.setdefault((numbers[each.image], each.size, each.turn), []).append(at)
    rows = {Marked(*key): np.array(group) for key, group in groups.items()}
    centres = _centres(annotations, geometries)
    spots = {marked: _spots(annotations, centres, group) for marked, group in rows.items()}
    frames, notes = settle_frames(path, anchors.slide, spots, turn)
    is_outside = np.zeros(len(annotations), bool)
    for marked, group in rows.items():
        box, to_stored = anchors.slide.pictures[marked.image].box, frames[marked].to_stored
        if frames[marked] != (1, box.width, box.height):
            geometries[group] = shapely.transform(geometries[group], partial(to_stored, box=box))
            centres[group] = to_stored(centres[group], box)
        is_outside[group] = ((centres[group] < 0) | (centres[group] > box[2:])).any(axis=1)
    _check_coordinates(annotations, geometries)

    fields = {name: tuple(anchors.anchor(number).values()) for name, number in numbers.items()}
    items = list(_items(annotations, geometries, centres, fields, reader))
    if outside := sum(isinstance(items[at], Mark) for at in np.flatnonzero(is_outside)):
        warnings.append(f"{outside:,} marks lie outside the picture and are not counted. Is this their slide?")
    return items, [*warnings, *notes]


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
    unknown = [name for name in named if name not in numbers]
    if not unknown:
        return numbers, []
    if len(named) == 1 and not anchors.slide.is_folder:  # renamed or converted since
        return {unknown[0]: 0}, [f"The file names {unknown[0]}, and this slide is {anchors.names[0]}."]
    if not numbers:
        raise InputError(f"{path}: its marks are on other pictures than this slide's, such as {unknown[0]}")
    passed = sum(named[name] for name in unknown)
    return numbers, [f"Passed over {passed:,} marks on pictures that this slide lacks, such as {unknown[0]}."]


def _stem(name: str) -> str:
    return PureWindowsPath(name).stem.casefold()


def _geometries(annotations: list[Annotation]) -> np.ndarray:
    return np.fromiter((each.geometry for each in annotations), object, len(annotations))


def _check_coordinates(annotations: list[Annotation], geometries: np.ndarray | None = None) -> None:
    points, owners = shapely.get_coordinates(
        _geometries(annotations) if geometries is None else geometries, return_index=True
    )
    if len(faulty := owners[~(np.abs(points) <= FARTHEST_PX).all(axis=1)]):
        raise InputError(f"{annotations[faulty[0]].where}: {NO_NUMBER}")


@lru_cache(4096)
def _meaning(class_name: str) -> tuple[str, Label | None, Purpose | None]:
    name = class_name.strip() or UNCLASSIFIED
    return name, LABELS.get(plain(name)), PURPOSES.get(plain(name))


def _is_region(annotation: Annotation, width: float) -> bool:
    is_wide = width > WIDEST_CELL_PX and not annotation.centre
    return annotation.is_region or is_wide or _meaning(annotation.class_name)[2] is not None


def _widths(geometries: np.ndarray) -> np.ndarray:
    bounds = shapely.bounds(geometries)
    return (bounds[:, 2:] - bounds[:, :2]).max(axis=1)


def _single(annotations: list[Annotation]) -> Iterator[Annotation]:
    """Several cells that were merged into one object, each on its own. A region or our own mark stays whole."""
    is_compound = np.isin(shapely.get_type_id(_geometries(annotations)), COMPOUNDS)
    for annotation, has_parts in zip(annotations, is_compound.tolist(), strict=True):
        if not has_parts or annotation.centre or annotation.geometry.is_empty:
            yield annotation
            continue
        parts = shapely.get_parts(annotation.geometry)
        if annotation.geometry.geom_type == "MultiPolygon" and _is_region(annotation, np.nanmax(_widths(parts))):
            yield annotation._replace(is_region=True)
        else:
            yield from _single([annotation._replace(geometry=part, id="") for part in parts])


def _centres(annotations: list[Annotation], geometries: np.ndarray) -> np.ndarray:
    centres, bounds = np.array([each.centre or (np.nan, np.nan) for each in annotations]), shapely.bounds(geometries)
    lost = ~((centres >= bounds[:, :2]) & (centres <= bounds[:, 2:])).all(axis=1)  # never given, or moved since
    centres[lost] = shapely.get_coordinates(shapely.centroid(geometries[lost]))
    return centres


def _spots(annotations: list[Annotation], centres: np.ndarray, rows: np.ndarray) -> MarkPoints:
    """A sample of the marks that ought to lie on cells that the machine finds. An unknown class has the label 0."""
    tried, labels = [], []
    for at in rows[:: -(-len(rows) // MARKS_TRIED)].tolist():
        each = annotations[at]
        label, (x0, y0, x1, y1) = _meaning(each.class_name)[1], each.geometry.bounds
        was_added = each.reader and each.time and each.score is None and x0 == x1  # by our reader, where it found none
        if (
            label in (None, *RED, Label.WHITE_CELL, Label.PARASITE)
            and not was_added
            and not _is_region(each, max(x1 - x0, y1 - y0))
        ):
            tried.append(at)
            labels.append(label or 0)
    return MarkPoints(centres[tried], np.array(labels, int))


def _items(
    annotations: list[Annotation], geometries: np.ndarray, centres: np.ndarray, fields: dict[str, tuple], reader: str
) -> Iterator[Item]:
    """Those that lack them get an id and, with a `reader`, a signature: copying each for that later would cost more."""
    shapes = shapes_of(geometries, lambda at: annotations[at].where)
    columns = shapes, _widths(geometries).tolist(), *centres.round(2).T.tolist(), _new_ids(len(annotations))
    time = now() if reader else ""
    for each, shape, width, x, y, new_id in zip(annotations, *columns, strict=True):
        (name, label, purpose), (image, picture) = _meaning(each.class_name), fields[each.image]
        signed = each.reader or reader, (each.reader and each.time) or time or each.time, each.id or new_id
        if shape and _is_region(each, width):
            kept_name = each.original_class if purpose else name
            yield Area(shape, purpose or Purpose.NOTE, image, picture, each.note, kept_name, *signed)
        else:
            kept_name = each.original_class if label else name
            yield Mark(x, y, label or Label.UNSURE, image, picture, shape, each.note, kept_name, each.score, *signed)


def _new_ids(count: int) -> list[str]:
    """Random UUIDs, in a tenth of the time that `uuid4` takes."""
    digits = np.frombuffer(os.urandom(18 * count).hex().encode(), "S1").reshape(count, 36).copy()
    digits[:, [8, 13, 18, 23]], digits[:, 14], digits[:, 19] = b"-", b"4", b"8"
    return digits.view("S36").ravel().astype(str).tolist()
