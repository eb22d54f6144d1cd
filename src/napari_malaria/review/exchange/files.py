"""Reading a file within a limit, and writing one whole or not at all."""

import json
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TypeVar

from napari_malaria.errors import InputError
from napari_malaria.files import writing

LARGEST_FILE_MB = 300
MOST_MARKS = 500_000
Entry = TypeVar("Entry")


def read_whole(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > LARGEST_FILE_MB * 1e6:
        raise InputError(f"{path}: larger than {LARGEST_FILE_MB} MB, the most that is read")
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def within_limit(path: Path, annotations: Iterable[Entry]) -> list[Entry]:
    """Readers pass their raw entries through this too, so that a refusal need not wait for any geometry."""
    if len(taken := list(islice(annotations, MOST_MARKS + 1))) > MOST_MARKS:
        raise InputError(f"{path}: more than {MOST_MARKS:,} annotations, the most that are imported at once")
    return taken


def write_json(path: Path, document: object) -> None:
    with writing(path) as file:
        file.write(json.dumps(document, allow_nan=False))
