"""One SQLite file of a reader's steps. Steps are only ever added, so the file is its own history."""

import sqlite3
from collections.abc import Container, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Literal

import orjson
from pydantic import TypeAdapter, ValidationError

from napari_malaria.errors import InputError, too_new
from napari_malaria.review.marks import Area, Item, Mark

VERSION = 1
APPLICATION_ID = int.from_bytes(b"MALM")
TABLES = (
    "CREATE TABLE about (reader TEXT NOT NULL, subject TEXT NOT NULL)",
    "CREATE TABLE steps (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, step TEXT NOT NULL)",
)
STEP_AS_BYTES = "SELECT CAST(step AS BLOB) FROM steps WHERE number = ?"
LOCK_WAIT_S = 5


@dataclass(frozen=True, slots=True)
class SavedAction:
    """One action of a reader. An undo is a further step, which puts back what was there."""

    id: str
    time: str
    reader: str
    action: str
    kind: Literal["do", "undo", "redo"] = "do"
    marks: tuple[Mark, ...] = ()
    areas: tuple[Area, ...] = ()
    removed: tuple[str, ...] = ()


_STEP = TypeAdapter(SavedAction)
_DEFAULTS = {kind: [(field.name, field.default) for field in fields(kind)] for kind in (SavedAction, Mark, Area)}


def row_of(step: SavedAction) -> tuple[str, str]:
    """Its id, and its JSON without the fields that have their defaults."""

    def filled(part: SavedAction | Item) -> dict[str, object]:
        return {name: value for name, usual in _DEFAULTS[type(part)] if (value := getattr(part, name)) != usual}

    return step.id, orjson.dumps(step, filled, orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY).decode()


class Damaged(InputError):
    """A marks file whose contents make no sense."""


class MarkDatabase:
    """Holds the file open only during a call, so that it can be copied, moved or shared at any other time."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.path = path
        self.ids: set[str] = set()  # the steps known to be in the file
        self._durable = durable
        self._last_read: tuple[int, str] = (0, "")

    def about(self) -> tuple[str, str] | None:
        """Whose marks these are and on what; None before the first step."""
        with self._reading() as db:
            return (
                db.execute("SELECT CAST(reader AS TEXT), CAST(subject AS TEXT) FROM about").fetchone() if db else None
            )

    def unread(self, known: Container[str] = ()) -> list[SavedAction]:
        """The steps added since the last call, without the `known` ones."""
        with self._reading() as db:
            number, last_id = self._last_read
            if not db or db.execute("SELECT id FROM steps WHERE number = ?", (number,)).fetchone() != (last_id,):
                self.ids, self._last_read = set(), (0, "")  # never read, or replaced since
            if not db:
                return []
            added = db.execute("SELECT number, id FROM steps WHERE number > ? ORDER BY 1", self._last_read[:1])
            rows = added.fetchall()
            steps = [
                _STEP.validate_json(db.execute(STEP_AS_BYTES, (number,)).fetchone()[0])
                for number, step_id in rows
                if step_id not in known
            ]
        if rows:
            self.ids.update(step_id for _, step_id in rows)
            self._last_read = rows[-1]
        return steps

    def append(self, rows: Sequence[tuple[str, str]], reader: str, subject: str) -> None:
        """All of the steps or none, each as `row_of` gives it. On return they are on the disk."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(self._connect("rwc")) as db:
            db.execute(f"PRAGMA synchronous = {'EXTRA' if self._durable else 'OFF'}")
            db.execute("PRAGMA fullfsync = ON")
            db.execute("BEGIN IMMEDIATE")
            if not self._is_begun(db):
                for table in TABLES:
                    db.execute(table)
                db.execute("INSERT INTO about VALUES (?, ?)", (reader, subject))
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {VERSION}")
            db.executemany("INSERT OR IGNORE INTO steps (id, step) VALUES (?, ?)", rows)
            db.execute("COMMIT")
        self.ids.update(step_id for step_id, _ in rows)

    def set_aside(self) -> Path:
        """Keep a damaged file under another name, for whoever may want to mend it."""
        self.ids, self._last_read = set(), (0, "")
        return self.path.rename(self.path.with_name(f"{self.path.name}.damaged-{datetime.now():%Y%m%d-%H%M%S-%f}"))

    def _connect(self, mode: str) -> sqlite3.Connection:
        # Nothing before the path's own slashes: SQLite refuses a host there, as a Windows share would give.
        address = self.path.absolute().as_uri().replace("file://", "file:////", self.path.drive.startswith("\\\\"))
        return sqlite3.connect(f"{address}?mode={mode}", timeout=LOCK_WAIT_S, isolation_level=None, uri=True)

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection | None]:
        if not self.path.exists():
            yield None
            return
        try:
            with closing(self._connect("rw")) as db:  # writable where it can be, to roll back an interrupted step
                db.execute("BEGIN")
                yield db if self._is_begun(db) else None
        except (sqlite3.DatabaseError, ValidationError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise Damaged(f"{self.path}: the marks file is damaged") from error
            raise InputError(f"{self.path}: the marks can't be read ({error})") from error

    def _is_begun(self, db: sqlite3.Connection) -> bool:
        application, version = (db.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version"))
        if version > VERSION:
            raise too_new(self.path)
        schema = tuple(sql for (sql,) in db.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"))
        if schema and (application != APPLICATION_ID or schema != TABLES):  # views and triggers would run code
            raise Damaged(f"{self.path}: not a marks file of napari-malaria")
        return bool(schema)
