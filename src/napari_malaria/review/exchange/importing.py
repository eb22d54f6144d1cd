"""Takes another file's annotations in among a reader's own marks."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from napari_malaria.cells import Cells, Label
from napari_malaria.cells.index import NO_CELL, WIDEST_REACH_PX, cells_under
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.decisions import Review
from napari_malaria.review.exchange.annotations import LABELS, PURPOSES, Turn, plain
from napari_malaria.review.exchange.formats import read_drawings
from napari_malaria.review.exchange.outlines import geometries_of
from napari_malaria.review.exchange.placing import place
from napari_malaria.review.marks import Anchors, Area, Item, Mark, Purpose, new_id
from napari_malaria.review.merged import analysed_diameter
from napari_malaria.review.store import MarkStore, in_bulk
from napari_malaria.slides import Slide
from napari_malaria.slides.identity import learn_likenesses

SMALLEST_CELL_PX = 30
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
ClassMap = Mapping[str, Label | Purpose]


class Incoming(NamedTuple):
    path: Path
    slide: Slide
    items: list[Item]
    warnings: list[str]


class Imported(NamedTuple):
    new: int
    changed: int
    unchanged: int
    warnings: list[str]

    def __str__(self) -> str:
        return f"Imported {self.new:,} new, {self.changed:,} changed, {self.unchanged:,} there already."


@in_bulk()
def read_marks(
    path: Path,
    slide: Slide,
    image: int | None = None,
    progress: Progress = unwatched,
    *,
    frame: Turn | None = None,
    reader: str = "",
) -> Incoming:
    """The half of an import that changes nothing. `image` is the field for a file that names none.

    Marks that may be meant for a turned or resized picture raise `FrameInDoubt`, unless their `frame` is given.
    Naming the `reader` who will take them in saves time.
    """
    progress(0, 2)
    annotations = read_drawings(path, slide)
    progress(1, 2)
    return Incoming(path, slide, *place(path, annotations, Anchors(slide), image, frame, reader))


@in_bulk()
def take_in(target: Review | MarkStore, incoming: Incoming, classes: ClassMap | None = None) -> Imported:
    """One step to undo. A mark on a cell that has one already takes its place, so nothing is ever doubled."""
    store = target if isinstance(target, MarkStore) else target.store
    store.refresh()
    wanted = _caseless(classes or {})
    items = list({_spot(item): _mapped(item, wanted) if wanted else item for item in incoming.items}.values())
    put: dict[str, Item] = {}
    new = unchanged = 0
    for item, old in zip(items, _replaced_by(items, store, incoming.slide), strict=True):
        if old is None:
            new += 1
            is_free = item.id not in put and store.item(item.id) is None
            item = item if is_free else replace(item, id=new_id())
        else:
            item = _updating(old, item)
            unchanged += item is old
        put[item.id] = item
    learn_likenesses(incoming.slide, {item.image for item in put.values()})
    store.change(f"Import {incoming.path.name}", put.values())
    warnings = list(incoming.warnings)
    if unknown := sorted({item.class_name for item in put.values() if item.class_name and item.unmapped}):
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


def _replaced_by(items: list[Item], store: MarkStore, slide: Slide) -> list[Item | None]:
    """For each item, the stored one with its id or, failing that, in its place. None is replaced twice."""
    if not store.marks and not store.areas:
        return [None] * len(items)
    areas = {_spot(area): area for area in store.areas.values()}
    # Only a UUID says that two things are one: another file's "1" is not this one's.
    pairs = [(at, old) for at, item in enumerate(items) if (old := store.item(item.id)) and UUID.fullmatch(item.id)]
    pairs += [(at, old) for at, item in enumerate(items) if isinstance(item, Area) and (old := areas.get(_spot(item)))]
    if store.marks and len(pairs) < len(items):
        pairs += _on_the_same_cell(items, list(store.marks.values()), slide)
    olds: list[Item | None] = [None] * len(items)
    taken = set()
    for at, old in pairs:
        if olds[at] is None and old.id not in taken and type(old) is type(items[at]):
            olds[at] = old
            taken.add(old.id)
    return olds


def _on_the_same_cell(items: list[Item], stored: list[Mark], slide: Slide) -> list[tuple[int, Item]]:
    """Each mark among the items with the stored mark that reaches it, the closest pairs first."""
    anchors = Anchors(slide)

    def positions(marks: list[Mark]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        image = np.array(list(map(anchors.number, marks)), np.int32)
        return image, np.array([mark.x for mark in marks]), np.array([mark.y for mark in marks])

    radii = np.sqrt(shapely.area(geometries_of(stored)) / np.pi)
    radii = np.where(radii > 0, radii.clip(1, WIDEST_REACH_PX), (analysed_diameter(slide) or SMALLEST_CELL_PX) / 2)
    image, x, y = positions(stored)
    marks = {at: item for at, item in enumerate(items) if isinstance(item, Mark)}
    rows, distances = cells_under(Cells.at(x, y, radii, image=image), *positions(list(marks.values())))
    order = np.argsort(distances, kind="stable")[: np.count_nonzero(rows != NO_CELL)]
    return [(at, stored[row]) for at, row in zip(np.array(list(marks), int)[order].tolist(), rows[order], strict=True)]


def _updating(old: Item, item: Item) -> Item:
    """`item` in the place of `old`, without losing what only `old` knows; `old` itself if that changes nothing."""
    if item.unmapped and not old.unmapped:
        return old
    if _said(item) == _said(old):  # a file that is imported again
        return old
    item = replace(item, id=old.id, note=item.note or old.note, shape=item.shape or _shape_if_unmoved(old, item))
    if isinstance(item, Mark) and isinstance(old, Mark) and item.score is None:
        item = replace(item, score=old.score)
    return old if replace(item, reader=old.reader, time=old.time) == old else item


def _said(item: Item) -> tuple[object, ...]:
    call = (item.x, item.y, item.label, item.score) if isinstance(item, Mark) else (item.purpose,)
    return item.picture, item.image, item.shape, item.note, item.class_name, *call


def _shape_if_unmoved(old: Item, item: Item) -> str:
    return old.shape if _spot(old) == _spot(item) else ""
