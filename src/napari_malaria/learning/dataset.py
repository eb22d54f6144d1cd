"""Labelled cells to learn from: class folders, a panel's dataset, or a reader's marks on slides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from napari_malaria.analysis.plan import estimate_diameter
from napari_malaria.analysis.store import load_analysis
from napari_malaria.cells import Label, is_infected
from napari_malaria.errors import InputError
from napari_malaria.learning.cutouts import CLASS_FOLDERS, class_folders
from napari_malaria.methods.papers.crops import crops_of_cutouts
from napari_malaria.methods.thin.cutouts import all_on_glass, cut_outs, in_context
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.merged import Merged
from napari_malaria.review.readers import open_marks, readers_of
from napari_malaria.slides import Slide, open_slide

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

    def __getitem__(self, rows: np.ndarray) -> "LabelledCells":
        return LabelledCells(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def infected(self) -> np.ndarray:
        return is_infected(self.labels)


def load_cells(
    sources: Sequence[Source], reader: str | None = None, *, detailed: bool = False, progress: Progress = unwatched
) -> LabelledCells:
    """Each source is a folder of class folders, or a slide that `reader` marked (by default, its only reader)."""
    if not sources:
        raise InputError("There are no cells to learn from: add a slide that you have marked, or class folders.")
    parts: list[LabelledCells] = []
    for source in {_identity(source): source for source in sources}.values():
        if isinstance(source, Path) and holds_classes(source):
            parts += _from_folders(source, detailed, progress)
        else:
            parts += _from_marks(open_slide(source) if isinstance(source, Path) else source, reader, detailed, progress)
    columns = ([getattr(part, column.name) for part in parts] for column in fields(LabelledCells))
    return LabelledCells(*map(np.concatenate, columns))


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


def _from_marks(slide: Slide, reader: str | None, detailed: bool, progress: Progress) -> Iterator[LabelledCells]:
    if reader is None:
        readers = readers_of(slide)
        if len(readers) != 1:
            cause = f"was marked by {', '.join(readers)}: name one reader" if readers else "has no marks"
            if not readers and slide.is_folder:
                cause += ", and no class folders such as infected/ and uninfected/"
            raise InputError(f"{slide.name}: {cause}")
        (reader,) = readers
    marks, analysis = open_marks(slide, reader).marks.values(), load_analysis(slide)
    diameter = (analysis and analysis.cell_diameter_px) or (estimate_diameter(slide) if marks else None)
    merged = Merged(slide, analysis, marks, cell_diameter=diameter)
    marked = merged.cells[merged.reviewed & (merged.cells.label != Label.UNSURE)]
    if not len(marked):
        raise InputError(f"{slide.name}: {reader} has marked no cells on it")
    done = 0
    for image in np.unique(marked.image).tolist():
        picture, here = slide.pictures[image], marked[marked.image == image]
        for start in range(0, len(here), _BATCH):
            progress(done, len(marked))
            cells = here[start : start + _BATCH]
            done += len(cells)
            yield LabelledCells(
                *(
                    in_context(picture, cells.x, cells.y, merged.diameter)
                    if detailed
                    else _crops(cut_outs(picture, cells))
                ),
                np.zeros(len(cells), bool),
                cells.label,
                np.full(len(cells), str(_identity(slide))),
                np.array([f"{picture.name} at {x:.0f}, {y:.0f}" for x, y in zip(cells.x, cells.y, strict=True)]),
            )


def _crops(cutouts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return crops_of_cutouts(cutouts), np.zeros((len(cutouts), 2, 3), np.float32)
