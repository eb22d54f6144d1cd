"""This account's folders, and writing files so that a crash, a power cut or a full disk leaves the old one whole."""

import errno
import os
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import platformdirs

from napari_malaria.errors import InputError

LARGEST_FILE_MB = 300
_NAME = "napari-malaria"
_IN_USE = (5, 32)  # Windows' "access is denied" and "sharing violation"
_PAUSES_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8)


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
def replacing(path: Path, *, sync: bool = True) -> Iterator[Path]:
    """A scratch file to write, which becomes `path` in one step if the writing succeeds. See `put_in_place`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with _failing_as(path, scratch):
            yield scratch
            put_in_place(scratch, path, sync=sync)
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
    # Not `mkdtemp`: on Windows, whatever is made inside its folders stays closed to colleagues.
    (scratch := path.absolute().with_name(f".{uuid.uuid4().hex}")).mkdir(parents=True)
    try:
        with _failing_as(path, scratch):
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def put_in_place(finished: Path, path: Path, *, sync: bool = True) -> None:
    """Rename a finished file or folder, once it is on the disk. Only what can be made again may skip the `sync`."""
    for part in (*finished.rglob("*"), finished) if sync else ():
        _sync(part)
    for pause in (*_PAUSES_S, None):
        try:
            finished.replace(path)
            break
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
            if pause is None:
                cause = "It is open in another program, or read-only; close it there and try again"
                raise PermissionError(errno.EACCES, cause, str(path)) from error
            time.sleep(pause)  # a virus scanner or another window holds a file only for a moment
    if sync:
        _sync(path.parent)


def _sync(path: Path) -> None:
    is_folder = path.is_dir()
    # Windows and some network disks can't sync a folder, and Windows syncs only a file that is open for writing.
    with suppress(OSError if is_folder else PermissionError):
        handle = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def is_writable(folder: Path) -> bool:
    if sys.platform != "win32":
        # The administrator may write anywhere, but a folder without a write bit was meant to be left alone.
        return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))
    # There `os.access` calls every folder writable, and "read-only" marks folders that have an icon, like Pictures.
    try:
        os.close(os.open(folder / f".{uuid.uuid4().hex}", os.O_CREAT | os.O_EXCL | os.O_WRONLY | os.O_TEMPORARY))
    except OSError:
        return False
    return True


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
