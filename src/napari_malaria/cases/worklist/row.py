"""A case as the worklist shows it. Nothing heavy is imported, so that a list which is up to date comes at once."""

import unicodedata
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class CaseState(StrEnum):
    WAITING = "waiting"
    TO_REVIEW = "to review"
    SECOND_READING = "second reading wanted"
    SIGNED = "signed"


class CaseRow(NamedTuple):
    folder: str  # the work folder; empty for a result whose work folder is not at hand
    source: str  # what opens the slide; empty where that is not known
    slide: str
    fingerprint: str
    date: str
    state: CaseState
    patient: str = ""
    name: str = ""
    specimen: str = ""
    figure: str = ""
    species: str = ""
    urgent: bool = False  # the signed result needs action
    note: str = ""  # for the second reader, or why the case can't be read
    readers: tuple[str, ...] = ()  # those who have signed or flagged it, and so are not blind
    words: str = ""  # all that a search looks at
    record: str = ""  # the file of the latest signed record
    signed_for: str = ""  # the patient on that record, as `key_of` gives it
    reports: tuple[str, ...] = ()  # a key for each signed one

    @property
    def key(self) -> str:
        return self.folder or self.record

    def summary(self) -> dict[str, str]:
        shown = ("date", "patient", "name", "specimen", "state", "figure", "species", "note", "slide", "source")
        return {name: str(getattr(self, name)) for name in shown} | {"work_folder": self.folder}


def searchable(text: str) -> str:
    """Without letter case and accents."""
    return "".join(each for each in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(each))


def search(rows: Iterable[CaseRow], text: str = "", state: CaseState | None = None) -> list[CaseRow]:
    """The rows that hold every word of the text."""
    found = [row for row in rows if state in (None, row.state)]
    for word in searchable(text).split():
        found = [row for row in found if word in row.words]
    return found
