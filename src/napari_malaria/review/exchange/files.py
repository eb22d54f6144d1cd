"""Reading a file within a limit, and writing one whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_malaria.errors import InputError

LARGEST_FILE_MB = 300


def read_whole(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > LARGEST_FILE_MB * 1e6:
        raise InputError(f"{path}: larger than {LARGEST_FILE_MB} MB, the most that is read")
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only once it is complete."""
    draft = path.with_name(f".{os.urandom(4).hex()}.draft{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: can't be written ({error.strerror})") from error
    finally:
        if draft.exists():
            draft.unlink()


def write_json(path: Path, document: object) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(document, allow_nan=False), encoding="ascii")
