"""A panel's results as files: the dataset, and the table of disagreements."""

from pathlib import Path

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.panels.outcome import Outcome
from napari_malaria.review.panels.packet import picture_archive
from napari_malaria.review.panels.panel import PICTURES, Panel
from napari_malaria.spreadsheet import write_csv

MANIFEST = "manifest.csv"
ORIGIN = ("slide", "patient", "image", "x", "y")


def export_dataset(panel: Panel, folder: Path, *, adjudicated: bool = True, progress: Progress = unwatched) -> str:
    """A folder of cut-outs for each label, and a manifest. It may replace this panel's own earlier export only."""
    outcome = panel.outcome()
    labels = outcome.labels if adjudicated else outcome.agreed
    if not labels.any():
        raise InputError(f"{panel.folder}: the readers agree on no cell yet. {outcome.summary()}")
    prefix = panel.plan.id[:8]
    earlier = {path for label in Label for path in folder.glob(f"{label.key}/{prefix}-*.png")}
    own = earlier | {folder / MANIFEST} if earlier else set()
    if any(path.is_file() and path not in own for path in folder.rglob("[!.]*")):
        raise InputError(f"{folder}: it holds other files. Export to a new or empty folder.")

    files = {cell: f"{Label(labels[cell]).key}/{prefix}-{cell:05}.png" for cell in np.flatnonzero(labels).tolist()}
    for stale in earlier - {folder / file for file in files.values()}:
        stale.unlink()
    with picture_archive(panel.folder / PICTURES) as pictures:
        for done, (cell, file) in enumerate(files.items()):
            progress(done, len(files))
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(pictures.read(f"{cell}.png"))
    rows = [
        (file, Label(labels[cell]).key, *_described(outcome, cell), int(outcome.adjudicated[cell] > 0))
        for cell, file in files.items()
    ]
    write_csv(folder / MANIFEST, ("file", "label", *ORIGIN, "votes", "adjudicated"), rows)
    settled = sum(row[-1] == 1 for row in rows)
    written = f"Wrote {len(rows):,} of {len(labels):,} cells to {folder}"
    return f"{written}; {settled:,} of them were adjudicated."


def write_disagreements(outcome: Outcome, path: Path) -> None:
    rows = [
        (cell, *_described(outcome, cell), Label(label).key if (label := outcome.adjudicated[cell]) else "")
        for cell in np.flatnonzero(outcome.disputed).tolist()
    ]
    write_csv(path, ("cell", *ORIGIN, "votes", "adjudicated_as"), rows)


def _described(outcome: Outcome, cell: int) -> tuple[object, ...]:
    origin = outcome.plan.cells[cell]
    votes = "; ".join(f"{reader}: {label.key}" for reader, label in outcome.votes_on(cell))
    return *(getattr(origin, column) for column in ORIGIN), votes
