"""One reader's marks, kept on disk from the moment they are made, with history, undo and redo."""

import gc
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from psygnal import Signal

from napari_malaria.errors import InputError
from napari_malaria.review.database import Damaged, MarkDatabase, SavedAction, row_of
from napari_malaria.review.marks import Area, Item, Mark, new_id, now

SPARE = ".spare"
MANY_OBJECTS = 50_000
Changes = dict[str, Item | None]  # by id; None where there is no such item


@contextmanager
def in_bulk() -> Iterator[None]:
    """Python's search for cycles would otherwise take half the time of making 100,000 marks, and they have none."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()  # and back, which files them as old without looking at each
            gc.unfreeze()
        if was_on:
            gc.enable()


class MarkStore:
    """Steps go to the file at `home`, and to a spare copy beside it. Steps found only in `copies` are taken in.

    A change is on the disk before it is in `marks` or `areas`. One that can't be saved raises `InputError` and changes
    nothing. `subject` says what is marked, such as a slide's fingerprint: a file on another subject is refused.
    A `home` that may move is a function, which is told whether the place is wanted for writing.
    """

    changed = Signal(object)  # the `Changes` that would put things back: each changed id, with what it was before
    noticed = Signal(str)

    def __init__(
        self,
        home: Path | Callable[[bool], Path],
        reader: str,
        subject: str = "",
        *,
        copies: Iterable[Path] = (),
        same_subject: Callable[[str], bool] | None = None,
    ) -> None:
        self.reader, self.subject = reader, subject
        self._home = home if callable(home) else lambda _: home
        self._same_subject = same_subject or subject.__eq__
        self.path = self._home(False)
        self.marks: dict[str, Mark] = {}
        self.areas: dict[str, Area] = {}
        self.notices: list[str] = []  # what the reader should be told about their files
        self._steps: dict[str, SavedAction] = {}
        self._undoable: list[tuple[str, Changes]] = []
        self._redoable: list[tuple[str, Changes]] = []
        self._books = {path: _with_spare(path) for path in (self.path, *copies)}
        with in_bulk():
            self._read_new()
        book, spare = self._books[self.path]
        if spare.ids - book.ids:
            self._notice(f"Your marks were restored from their spare copy: {len(self.marks):,} marks.")
        if len(book.ids) < len(self._steps):
            with suppress(InputError):  # they are still where they were read from
                self._save([])

    @property
    def items(self) -> list[Item]:
        return [*self.marks.values(), *self.areas.values()]

    @property
    def history(self) -> list[SavedAction]:
        return list(self._steps.values())

    @property
    def next_undo(self) -> str | None:
        """The action that `undo` would take back."""
        return self._undoable[-1][0] if self._undoable else None

    @property
    def next_redo(self) -> str | None:
        return self._redoable[-1][0] if self._redoable else None

    def item(self, item_id: str) -> Item | None:
        return self.marks.get(item_id) or self.areas.get(item_id)

    def change(self, action: str, put: Iterable[Item] = (), remove: Iterable[str] = ()) -> None:
        """One step to undo. An item replaces the one with its id, and is signed and dated unless it is already."""
        self.refresh()
        time = now()
        changes: Changes = dict.fromkeys(remove)
        for item in put:
            signed = item.reader and item.time
            changes[item.id] = item if signed else replace(item, reader=item.reader or self.reader, time=time)
        marks, areas = self.marks, self.areas
        real = {key: item for key, item in changes.items() if (marks.get(key) or areas.get(key)) != item}
        self._commit(action, "do", real)

    def undo(self) -> Changes:
        """Take back the last step. Returns what stood before this call under each id that it changed."""
        return self._revert("undo", self._undoable)

    def redo(self) -> Changes:
        return self._revert("redo", self._redoable)

    def refresh(self) -> None:
        """Take in what another window or a command has added."""
        if self._read_new():
            self._notice("Another window or command also marks under your name here. Its marks are shown too.")

    @in_bulk()
    def _revert(self, kind: Literal["undo", "redo"], stack: list[tuple[str, Changes]]) -> Changes:
        self.refresh()
        return self._commit(stack[-1][0], kind, stack[-1][1]) if stack else {}

    def _commit(self, action: str, kind: Literal["do", "undo", "redo"], changes: Changes) -> Changes:
        if not changes:
            return {}
        marks = tuple(item for item in changes.values() if isinstance(item, Mark))
        areas = tuple(item for item in changes.values() if isinstance(item, Area))
        removed = tuple(key for key, item in changes.items() if item is None)
        step = SavedAction(new_id(), now(), self.reader, action, kind, marks, areas, removed)
        self._save([step])
        return self._apply(step)

    def _apply(self, step: SavedAction) -> Changes:
        marks, areas = {mark.id: mark for mark in step.marks}, {area.id: area for area in step.areas}
        ids = dict.fromkeys([*step.removed, *marks, *areas])
        before: Changes = {key: self.marks.pop(key, None) or self.areas.pop(key, None) for key in ids}
        self.marks.update(marks)
        self.areas.update(areas)
        self._steps[step.id] = step
        if step.kind == "undo":
            del self._undoable[-1:]
            self._redoable.append((step.action, before))
        else:
            del self._redoable[-1 if step.kind == "redo" else 0 :]
            self._undoable.append((step.action, before))
        self.changed.emit(before)
        return before

    def _read_new(self) -> bool:
        count = len(self._steps)
        for book, spare in self._books.values():
            for source in (book, spare):
                try:
                    if not source.ids and (about := source.about()) and not self._same_subject(about[1]):
                        raise InputError(f"{source.path}: these marks were made on another slide")
                    steps = source.unread(self._steps)
                except Damaged as damage:
                    self._set_aside(source, damage, tell=source is book)
                else:
                    for step in steps:
                        self._apply(step)
        return len(self._steps) > count

    def _set_aside(self, book: MarkDatabase, damage: Damaged, *, tell: bool) -> None:
        kept = book.path
        if kept.name in (self.path.name, self.path.name + SPARE) and kept.parent == self.path.parent:
            with suppress(OSError):  # in a read-only folder it stays where it is
                kept = book.set_aside()
        if tell:
            self._notice(f"{damage}. It is kept as {kept.name}.")

    def _save(self, new: list[SavedAction]) -> None:
        rows = list(map(row_of, new))
        try:
            path = self._home(True)
            book, spare = self._books.setdefault(path, _with_spare(path))
            self._append(book, rows)
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Not saved: {self.path} can't be written ({cause}). Earlier marks are safe.") from error
        with suppress(OSError, sqlite3.Error, Damaged):  # the spare catches up with the next step
            self._append(spare, rows)
        if path != self.path:
            self._notice(f"{self.path.parent} is read-only or gone. Your marks are now kept in {path.parent}.")
            self.path = path

    def _append(self, book: MarkDatabase, rows: list[tuple[str, str]]) -> None:
        behind = len(book.ids) < len(self._steps)
        missing = [step for step in self._steps.values() if step.id not in book.ids] if behind else []
        book.append([*map(row_of, missing), *rows], self.reader, self.subject)

    def _notice(self, message: str) -> None:
        if message not in self.notices:
            self.notices.append(message)
            self.noticed.emit(message)


def _with_spare(path: Path) -> tuple[MarkDatabase, MarkDatabase]:
    return MarkDatabase(path), MarkDatabase(path.with_name(path.name + SPARE), durable=False)
