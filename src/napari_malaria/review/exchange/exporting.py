"""A reader's marks, or what all readers agree on, as a file."""

from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path

import numpy as np

from napari_malaria.cells import Cells, Label
from napari_malaria.errors import InputError
from napari_malaria.review.consensus import consensus_of, differ_on_stage
from napari_malaria.review.exchange.formats import write_items
from napari_malaria.review.marks import GONE, Anchors, Item, Mark
from napari_malaria.review.merged import USUAL_DIAMETER_PX, Merged, analysed_diameter
from napari_malaria.review.readers import open_marks, readers_of
from napari_malaria.review.store import in_bulk
from napari_malaria.slides import Slide


def cell_diameter_of(slide: Slide) -> float:
    from napari_malaria.analysis.plan import estimate_diameter

    return analysed_diameter(slide) or estimate_diameter(slide) or USUAL_DIAMETER_PX


@in_bulk()
def export_items(path: Path, slide: Slide, items: Iterable[Item], diameter: float, image: int | None = None) -> str:
    """The format follows from the suffix. `image` picks one field of a folder. Returns what was written, in words."""
    given = list(items)
    # In reading order: the marks field by field and from the top, and then the regions.
    marks = [item for item in given if isinstance(item, Mark)]
    areas = sorted([item for item in given if not isinstance(item, Mark)], key=attrgetter("shape"))
    given, is_area = [*marks, *areas], np.arange(len(given)) >= len(marks)
    numbers = np.array(list(map(Anchors(slide).number, given)), int) if slide.is_folder else np.zeros(len(given), int)
    x, y = np.rint(100 * np.array([[mark.x for mark in marks], [mark.y for mark in marks]])).astype(np.int64)
    order = np.concatenate([np.argsort((y << 32) + x), np.arange(len(marks), len(given))])
    order = order[np.lexsort([numbers[order], is_area[order]])]
    order = order[numbers[order] != GONE if image is None else numbers[order] == image]
    wanted = list(zip(numbers[order].tolist(), map(given.__getitem__, order.tolist()), strict=True))
    if not wanted and path.is_file() and path.stat().st_size:
        raise InputError(f"{path}: there are no marks to export, so this file is left as it is")
    write_items(path, slide, wanted, diameter)
    regions, gone = is_area[order].sum(), (numbers == GONE).sum()
    absent = f" {gone:,} more are on fields that have left the folder." if gone else ""
    is_turned = path.suffix.lower() == ".json" and any(slide.pictures[n].orientation != 1 for n in dict(wanted))
    upright = " The boxes fit the photographs turned upright, as COCO's tools show them." if is_turned else ""
    return f"Wrote {len(wanted) - regions:,} marks and {regions:,} regions to {path}.{absent}{upright}"


def export_consensus(path: Path, slide: Slide, diameter: float, image: int | None = None) -> str:
    marked: dict[str, Cells] = {
        reader: Merged(slide, None, open_marks(slide, reader).marks.values(), cell_diameter=diameter).cells
        for reader in readers_of(slide)
    }
    if len(marked) < 2:
        raise InputError(f"{slide.path or slide.name}: a consensus needs two readers' marks, and it has {len(marked)}")
    agreed = consensus_of(marked, diameter)
    anchors, cells = Anchors(slide), agreed.cells
    marks = [
        Mark(
            round(float(cells.x[row]), 2),
            round(float(cells.y[row]), 2),
            Label(cells.label[row]),
            reader="; ".join(reader for reader, vote in zip(agreed.readers, votes, strict=True) if vote),
            **anchors.anchor(int(cells.image[row])),
        )
        for row, votes in enumerate(agreed.votes)
    ]
    written = export_items(path, slide, marks, diameter, image)
    if on_stage := differ_on_stage(agreed.votes).sum():
        written += f" The readers differ on the stage of {on_stage:,}, written as infected."
    return f"{written} Left out: {agreed.disputed:,} in dispute, {agreed.read_once:,} read only once."
