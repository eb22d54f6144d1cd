"""Labelled cells to learn from: class folders, a panel's dataset, or a reader's marks on slides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from napari_malaria.analysis.plan import estimate_diameter
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Cells, is_infected
from napari_malaria.errors import InputError
from napari_malaria.learning.cutouts import CLASS_FOLDERS, class_folders
from napari_malaria.learning.marked_fields import UNKNOWN, checked, items_of
from napari_malaria.methods.papers.crops import crops_of_cutouts
from napari_malaria.methods.thin.cutouts import all_on_glass, cut_outs, in_context
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.merged import USUAL_DIAMETER_PX
from napari_malaria.slides import Slide, open_slide

MOST_UNMARKED = 2000  # of a slide's fully marked fields, the most suspicious
_BATCH = 64
Source = Path | Slide


@dataclass(frozen=True, eq=False)
class LabelledCells:
    """One row a cell."""

    pictures: np.ndarray  # RGB uint8: LeNet-5's crops, or the default classifier's where `detailed` was asked for
    colours: np.ndarray  # for the default classifier, each cell's (glass, typical cell) pair
    cut_out: np.ndarray  # False for a cell that was read from its slide
    labels: np.ndarray
    patients: np.ndarray  # or slides; "" where unknown
    names: np.ndarray  # a file's name, or a place on a slide

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> LabelledCells:
        return LabelledCells(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[LabelledCells]) -> LabelledCells:
        parts = [part for part in parts if len(part)] or [cls(*np.zeros((len(fields(cls)), 0), np.uint8))]
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    @property
    def infected(self) -> np.ndarray:
        return is_infected(self.labels)


def load_cells(
    sources: Sequence[Source],
    reader: str | None = None,
    *,
    detailed: bool = False,
    fully_marked: bool = False,
    progress: Progress = unwatched,
) -> LabelledCells:
    """Each source is a folder of class folders, or a slide that `reader` marked (by default, its only reader).

    In a fully marked field, the other cells that the slide's analysis found are uninfected.
    """
    folders, slides = parted(sources)
    parts = [part for folder in folders for part in _from_folders(folder, detailed, progress)]
    for slide in slides:
        analysis = load_analysis(slide)
        items, diameter = (
            items_of(slide, reader, fully_marked),
            (analysis and analysis.cell_diameter_px) or estimate_diameter(slide),
        )
        cells, truth, marked, _ = checked(slide, analysis, items, diameter)
        others = np.flatnonzero(~marked & (truth != UNKNOWN))
        rows = np.append(
            np.flatnonzero(marked), others[np.argsort(-cells.score[others], kind="stable")[:MOST_UNMARKED]]
        )
        parts.append(
            cells_on(
                slide,
                replace(cells, label=truth)[rows],
                diameter or USUAL_DIAMETER_PX,
                detailed=detailed,
                progress=progress,
            )
        )
    return LabelledCells.joined(parts)


def parted(sources: Sequence[Source]) -> tuple[list[Path], list[Slide]]:
    """The class folders and the slides, each once."""
    if not sources:
        raise InputError("There are no cells to learn from: add a slide that you have marked, or class folders.")
    distinct = {_identity(source): source for source in sources}.values()
    folders = [source for source in distinct if isinstance(source, Path) and holds_classes(source)]
    return folders, [open_slide(one) if isinstance(one, Path) else one for one in distinct if one not in folders]


def holds_classes(path: Path) -> bool:
    return any(folder.name.lower().replace(" ", "_") in CLASS_FOLDERS for folder in path.glob("**/"))


def _identity(source: Source) -> object:
    path = source if isinstance(source, Path) else source.path
    return path.resolve() if path else id(source)


def _from_folders(folder: Path, detailed: bool, progress: Progress) -> Iterator[LabelledCells]:
    # One download of NIH's collection holds every cell twice, in cell_images/ and cell_images/cell_images/.
    cutouts = list({(one.path.name, one.label, one.path.stat().st_size): one for one in class_folders(folder)}.values())
    for start in range(0, len(cutouts), _BATCH):
        progress(start, len(cutouts))
        batch = cutouts[start : start + _BATCH]
        pixels = [one.pixels() for one in batch]
        yield LabelledCells(
            *(all_on_glass(pixels) if detailed else _crops(pixels)),
            np.ones(len(batch), bool),
            np.array([one.label for one in batch], np.uint8),
            np.array([one.patient for one in batch]),
            np.array([one.path.name for one in batch]),
        )


def cells_on(
    slide: Slide, cells: Cells, diameter: float, *, detailed: bool, progress: Progress = unwatched
) -> LabelledCells:
    """In the order of their pictures."""
    parts: list[LabelledCells] = []
    for image in np.unique(cells.image).tolist():
        picture, here = slide.pictures[image], cells[cells.image == image]
        for start in range(0, len(here), _BATCH):
            progress(sum(map(len, parts)), len(cells))
            some = here[start : start + _BATCH]
            parts.append(
                LabelledCells(
                    *(in_context(picture, some.x, some.y, diameter) if detailed else _crops(cut_outs(picture, some))),
                    np.zeros(len(some), bool),
                    some.label,
                    np.full(len(some), str(_identity(slide))),
                    np.array([f"{picture.name} at {x:.0f}, {y:.0f}" for x, y in zip(some.x, some.y, strict=True)]),
                )
            )
    return LabelledCells.joined(parts)


def _crops(cutouts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return crops_of_cutouts(cutouts), np.zeros((len(cutouts), 2, 3), np.float32)
