"""Taking a file's marks in among a reader's own."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.anchors import Anchors
from napari_malaria.review.exchange.drawing import LABELS, PURPOSES, plain
from napari_malaria.review.exchange.formats import read_drawings
from napari_malaria.review.exchange.placing import place
from napari_malaria.review.marks import Area, Item, Mark, Purpose, new_id
from napari_malaria.review.matching import NO_CELL, cells_under
from napari_malaria.review.merged import Merged, analysed_diameter
from napari_malaria.review.reading import Reading
from napari_malaria.slides import Slide

SMALLEST_CELL_PX = 30
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
ClassMap = Mapping[str, Label | Purpose]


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


def take_in(reading: Reading, incoming: Incoming, classes: ClassMap | None = None) -> Imported:
    """One step to undo. A mark on a cell that has one already takes its place, so nothing is ever doubled."""
    store = reading.store
    store.refresh()
    wanted = _caseless(classes or {})
    items = list({_spot(item): _mapped(item, wanted) for item in incoming.items}.values())
    put: dict[str, Item] = {}
    new = unchanged = 0
    for item, old in zip(items, _replaced_by(items, reading), strict=True):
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


def unmapped_classes(reading: Reading) -> Counter[tuple[str, bool]]:
    """How often each unknown class occurs, by its name and whether it names regions."""
    return Counter((item.class_name, isinstance(item, Area)) for item in reading.store.items if item.unmapped)


def map_classes(reading: Reading, classes: ClassMap) -> None:
    wanted = _caseless(classes)
    reading.store.change("Map classes", [_mapped(item, wanted) for item in reading.store.items if item.unmapped])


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


def _replaced_by(items: list[Item], reading: Reading) -> list[Item | None]:
    """For each item, the stored one with its id or, failing that, in its place. None is replaced twice."""
    store = reading.store
    areas = {_spot(area): area for area in store.areas.values()}
    diameter = analysed_diameter(reading.slide) or SMALLEST_CELL_PX
    marked = Merged(reading.slide, None, store.marks.values(), cell_diameter=diameter)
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
