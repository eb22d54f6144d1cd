"""This account's folders, and writing files so that a crash or a full disk leaves the old one whole."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import platformdirs

from napari_malaria.errors import InputError

_NAME = "napari-malaria"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file to write, which becomes `path` in one step if the writing succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with _failing_as(path, scratch):
            yield scratch
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[TextIO]:
    """The same for text that a user asked for: a failure is theirs to read."""
    try:
        with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: can't be written ({error.strerror})") from error


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """An empty folder on the disk of `path`, from which finished work can be renamed into place. The rest is lost."""
    (parent := path.absolute().parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=parent) as private:
        (scratch := Path(private, "draft")).mkdir()  # with the usual permissions, which `private` lacks
        with _failing_as(path, scratch):
            yield scratch


@contextmanager
def _failing_as(path: Path, scratch: Path) -> Iterator[None]:
    """A full disk names no file, and a scratch file's name would tell the user nothing."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or Path(str(error.filename)).is_relative_to(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def data_folder() -> Path:
    return platformdirs.user_data_path(_NAME, appauthor=False)


def config_folder() -> Path:
    return platformdirs.user_config_path(_NAME, appauthor=False)


def cache_folder() -> Path:
    return platformdirs.user_cache_path(_NAME, appauthor=False)
