"""What goes wrong with files, in the user's words."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_malaria.errors import InputError


def gone(path: Path) -> InputError:
    return InputError(f"{path}: the slide has gone: it was moved, changed or deleted, or its disk was disconnected")


def damaged(path: Path, error: Exception) -> InputError:
    """Whatever a library raises while parsing a file is that file's fault."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, OSError) and error.strerror:
        return InputError(f"{path}: {error.strerror[0].lower()}{error.strerror[1:]}")
    cause = " ".join(str(error).split())[:200] or type(error).__name__
    return InputError(f"{path}: the file is damaged or cut off ({cause})")


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise damaged(path, error) from error
