"""A panel's folder, as its organiser sees it, and the dataset that comes of it."""

from pathlib import Path

import numpy as np

from napari_malaria.cells import Label
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.database import MarkDatabase, row_of
from napari_malaria.review.panels.packet import (
    ANSWERS_SUFFIX,
    CELLS_SUFFIX,
    PLAN,
    READERS,
    Cover,
    decoded,
    labels_in,
    picture_archive,
    write_packet,
)
from napari_malaria.review.panels.plan import Assignment, PanelPlan, shuffled
from napari_malaria.review.panels.votes import Votes
from napari_malaria.review.readers import file_stem, reader_name
from napari_malaria.review.store import MarkStore
from napari_malaria.spreadsheet import write_csv

PICTURES = "pictures.zip"  # for each cell, N.jpg as the readers see it and N.png as the dataset gets it
MANIFEST = "manifest.csv"
ORIGIN = ("slide", "patient", "image", "x", "y")


class Panel:
    """It holds every picture that it needs, so the slides may move or go once it is drawn."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.plan = self._read_plan()

    def cells_file(self, number: int) -> Path:
        """What the reader of that assignment opens, here or on a computer without the slides."""
        assignment = self.plan.assignments[number]
        kind = f"-adjudication-{number}" if assignment.adjudicates else ""
        return self.folder / READERS / f"{file_stem(assignment.reader)}{kind}{CELLS_SUFFIX}"

    def hand_out(self, number: int) -> Path:
        """That file, written anew if it is not there."""
        path, assignment = self.cells_file(number), self.plan.assignments[number]
        if not path.exists():
            cover = Cover(subject=self._subject(number), reader=assignment.reader, cells=len(assignment.cells))
            with picture_archive(self.folder / PICTURES) as pictures:
                write_packet(path, cover, (pictures.read(f"{cell}.jpg") for cell in assignment.cells))
        return path

    def pictures(self, cells: list[int]) -> list[np.ndarray]:
        with picture_archive(self.folder / PICTURES) as pictures:
            return [decoded(pictures.read(f"{cell}.jpg"), self.folder / PICTURES) for cell in cells]

    def collect(self, returned: Path) -> int:
        """Take in a reader's answers, and return their assignment's number. Doing it twice doubles nothing."""
        self.plan = self._read_plan()
        if returned.suffix.lower() == CELLS_SUFFIX:
            raise InputError(f"{returned}: these are the cells. Ask for the answers, which end in {ANSWERS_SUFFIX}")
        answers = MarkDatabase(returned)
        if not (about := answers.about()):
            raise InputError(f"{returned}: {'it holds no answers' if returned.exists() else 'there is no such file'}")
        subjects = [self._subject(number) for number in range(len(self.plan.assignments))]
        if about[1] not in subjects:
            raise InputError(f"{returned}: these answers belong to another panel")
        number = subjects.index(about[1])
        store = self._store(number)
        MarkDatabase(store.path).append([*map(row_of, answers.unread())], store.reader, store.subject)
        return number

    def outcome(self) -> Votes:
        """From the answers as they are now."""
        self.plan = self._read_plan()
        votes = np.zeros((len(self.plan.cells), len(self.plan.assignments)), np.uint8)
        notices = []
        for number, assignment in enumerate(self.plan.assignments):
            store = self._store(number)
            votes[list(assignment.cells), number] = labels_in(store, len(assignment.cells))
            notices += [f"{assignment.reader}: {notice}" for notice in store.notices]
        return Votes(self.plan, votes, tuple(notices))

    def adjudicate(self, reader: str) -> int:
        """Give a third reader the disputed cells that they have never been given. Returns the assignment's number."""
        reader, queue = reader_name(reader), np.flatnonzero(self.outcome().queued)
        theirs = [each for each in self.plan.assignments if file_stem(each.reader) == file_stem(reader)]
        fresh = np.setdiff1d(queue, [cell for assignment in theirs for cell in assignment.cells])
        if not len(fresh):
            cause = f"{reader} has been given every disputed cell already" if len(queue) else "no cell is in dispute"
            raise InputError(f"{self.folder}: {cause}")
        third = Assignment(reader=reader, cells=shuffled([fresh], np.random.default_rng()), adjudicates=True)
        plan = self.plan.changed(assignments=(*self.plan.assignments, third))
        plan.save(self.folder / PLAN)
        self.plan = plan
        self.hand_out(number := len(plan.assignments) - 1)
        return number

    def _read_plan(self) -> PanelPlan:
        if not (path := self.folder / PLAN).is_file():
            raise InputError(f"{self.folder}: not a panel's folder (it has no {PLAN})")
        return PanelPlan.parse(path.read_bytes(), path)

    def _subject(self, number: int) -> str:
        return f"{self.plan.id}-{number}"

    def _store(self, number: int) -> MarkStore:
        path = self.cells_file(number).with_suffix(ANSWERS_SUFFIX)
        return MarkStore(path, self.plan.assignments[number].reader, self._subject(number))


def export_dataset(panel: Panel, folder: Path, *, adjudicated: bool = True, progress: Progress = unwatched) -> str:
    """A folder of cut-outs for each label, and a manifest. It may replace this panel's own earlier export only."""
    outcome = panel.outcome()
    labels = outcome.labels if adjudicated else outcome.unanimous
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
        (file, Label(labels[cell]).key, *_described(outcome, cell), int(adjudicated and outcome.adjudicated[cell] > 0))
        for cell, file in files.items()
    ]
    write_csv(folder / MANIFEST, ("file", "label", *ORIGIN, "votes", "adjudicated"), rows)
    settled = sum(row[-1] == 1 for row in rows)
    written = f"Wrote {len(rows):,} of {len(labels):,} cells to {folder}"
    return f"{written}; {settled:,} of them were adjudicated."


def write_disagreements(outcome: Votes, path: Path) -> None:
    rows = [
        (cell, *_described(outcome, cell), Label(label).key if (label := outcome.adjudicated[cell]) else "")
        for cell in np.flatnonzero(outcome.disputed).tolist()
    ]
    write_csv(path, ("cell", *ORIGIN, "votes", "adjudicated_as"), rows)


def _described(outcome: Votes, cell: int) -> tuple[object, ...]:
    origin = outcome.plan.cells[cell]
    votes = "; ".join(f"{reader}: {label.key}" for reader, label in outcome.votes_on(cell))
    return *(getattr(origin, column) for column in ORIGIN), votes
