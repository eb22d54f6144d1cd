"""What commands show on standard error: messages and progress."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from napari_malaria.progress import Progress, unwatched


def warn(*warnings: str) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


def complain(error: Exception | str) -> None:
    if isinstance(error, OSError) and error.filename:
        error = f"{error.filename}: {error.strerror}"
    typer.echo(f"Error: {error}", err=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """A bar with the time left, on standard error where that is a terminal."""
    if not sys.stderr.isatty():
        yield unwatched
        return
    import rich.console
    import rich.markup
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(rich.markup.escape(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
