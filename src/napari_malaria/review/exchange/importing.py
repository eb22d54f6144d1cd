"""Places another file's annotations on this slide, and takes them in among a reader's own marks."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import shapely

from napari_malaria.cells import Label
from napari_malaria.cells.index import NO_CELL, cells_under
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.decisions import Review
from napari_malaria.review.exchange.annotations import LABELS, PURPOSES, UNCLASSIFIED, Annotation, plain
from napari_malaria.review.exchange.formats import read_drawings
from napari_malaria.review.marks import FARTHEST_PX, Anchor, Anchors, Area, Item, Mark, Purpose, new_id, shape_of
from napari_malaria.review.merged import Merged, analysed_diameter
from napari_malaria.slides import Slide

WIDEST_CELL_PX = 600  # three red cells at the highest magnification; a wider shape is a region
SMALLEST_CELL_PX = 30
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
ClassMap = Mapping[str, Label | Purpose]


def place(
    path: Path, drawings: list[Annotation], anchors: Anchors, image: int | None, progress: Progress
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
    not_blood = [name for name in named if name not in numbers]
    if not not_blood:
        return numbers, []
    if len(named) == 1 and not anchors.slide.is_folder:  # renamed or converted since
        return {not_blood[0]: 0}, [f"The file names {not_blood[0]}, and this slide is {anchors.names[0]}."]
    if not numbers:
        raise InputError(f"{path}: its marks are on other pictures than this slide's, such as {not_blood[0]}")
    passed = sum(named[name] for name in not_blood)
    return numbers, [f"Passed over {passed:,} marks on pictures that this slide lacks, such as {not_blood[0]}."]


def _stem(name: str) -> str:
    return PureWindowsPath(name).stem.casefold()


def _item(drawing: Annotation, anchor: Anchor) -> Item | None:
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


class Incoming(NamedTuple):
    path: Path
    items: list[Item]
    warnings: list[str]


class Imported(NamedTuple):
    new: int
    changed: int
    unchanged: int
    warnings: list[str]

    def __str__(self) -> str:
        return f"Imported {self.new:,} new, {self.changed:,} changed, {self.unchanged:,} there already."


def read_marks(path: Path, slide: Slide, image: int | None = None, progress: Progress = unwatched) -> Incoming:
    """The slow half of an import, which changes nothing. `image` is the field for a file that names none."""
    return Incoming(path, *place(path, read_drawings(path, slide), Anchors(slide), image, progress))


def take_in(review: Review, incoming: Incoming, classes: ClassMap | None = None) -> Imported:
    """One step to undo. A mark on a cell that has one already takes its place, so nothing is ever doubled."""
    store = review.store
    store.refresh()
    wanted = _caseless(classes or {})
    items = list({_spot(item): _mapped(item, wanted) for item in incoming.items}.values())
    put: dict[str, Item] = {}
    new = unchanged = 0
    for item, old in zip(items, _replaced_by(items, review), strict=True):
        if old is None:
            new += 1
            is_free = item.id and item.id not in put and store.item(item.id) is None
            item = item if is_free else replace(item, id=new_id())
        else:
            item = _updating(old, item)
            unchanged += item is old
        put[item.id] = item
    store.change(f"Import {incoming.path.name}", put.values())
    warnings = list(incoming.warnings)
    if unknown := sorted({item.class_name for item in put.values() if item.unmapped}):
        names = ", ".join(unknown[:8]) + (" and more" if len(unknown) > 8 else "")
        warnings.append(f"Unknown classes are kept under their own names, as unsure until you map them: {names}.")
    return Imported(new, len(put) - new - unchanged, unchanged, warnings)


def unmapped_classes(review: Review) -> Counter[tuple[str, bool]]:
    """How often each unknown class occurs, by its name and whether it names regions."""
    return Counter((item.class_name, isinstance(item, Area)) for item in review.store.items if item.unmapped)


def map_classes(review: Review, classes: ClassMap) -> None:
    wanted = _caseless(classes)
    review.store.change("Map classes", [_mapped(item, wanted) for item in review.store.items if item.unmapped])


def class_named(name: str) -> Label | Purpose:
    if known := LABELS.get(plain(name)) or PURPOSES.get(plain(name)):
        return known
    raise InputError(f"There is no class {name!r}. Choose from {', '.join(label.key for label in Label)}.")


def _caseless(classes: ClassMap) -> ClassMap:
    return {name.strip().casefold(): meaning for name, meaning in classes.items()}


def _mapped(item: Item, classes: ClassMap) -> Item:
    meaning = classes.get(item.class_name.casefold()) if item.unmapped else None
    if isinstance(item, Mark) and isinstance(meaning, Label):
        return replace(item, label=meaning, class_name="" if meaning is Label.UNSURE else item.class_name)
    if isinstance(item, Area) and isinstance(meaning, Purpose):
        return replace(item, purpose=meaning)
    return item


def _spot(item: Item) -> tuple[object, ...]:
    """Equal for two lines of a file that say the same thing."""
    return (item.image, item.x, item.y) if isinstance(item, Mark) else (item.image, item.shape, item.class_name)


def _replaced_by(items: list[Item], review: Review) -> list[Item | None]:
    """For each item, the stored one with its id or, failing that, in its place. None is replaced twice."""
    store = review.store
    areas = {_spot(area): area for area in store.areas.values()}
    diameter = analysed_diameter(review.slide) or SMALLEST_CELL_PX
    marked = Merged(review.slide, None, store.marks.values(), cell_diameter=diameter)
    marks = {at: item for at, item in enumerate(items) if isinstance(item, Mark)}
    rows, distances = cells_under(marked.cells, *marked.positions(list(marks.values())))

    # Only a UUID says that two things are one: another file's "1" is not this one's.
    pairs = [(at, store.item(item.id)) for at, item in enumerate(items) if UUID.fullmatch(item.id)]
    pairs += [(at, areas.get(_spot(item))) for at, item in enumerate(items) if isinstance(item, Area)]
    places = np.array(list(marks), int)
    pairs += [(int(places[n]), marked.mark_at[rows[n]]) for n in np.argsort(distances) if rows[n] != NO_CELL]
    olds: list[Item | None] = [None] * len(items)
    taken = set()
    for at, old in pairs:
        if old and olds[at] is None and old.id not in taken and type(old) is type(items[at]):
            olds[at] = old
            taken.add(old.id)
    return olds


def _updating(old: Item, item: Item) -> Item:
    """`item` in the place of `old`, without losing what only `old` knows; `old` itself if that changes nothing."""
    if item.unmapped and not old.unmapped:
        return old
    item = replace(item, id=old.id, note=item.note or old.note, shape=item.shape or _shape_if_unmoved(old, item))
    if isinstance(item, Mark) and isinstance(old, Mark) and item.score is None:
        item = replace(item, score=old.score)
    return old if replace(item, reader=old.reader, time=old.time) == old else item


def _shape_if_unmoved(old: Item, item: Item) -> str:
    return old.shape if _spot(old) == _spot(item) else ""
