"""Gathers the commands, and turns bad input into a message and exit status 2."""

import io
import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import typer

from napari_malaria.cli import commands
from napari_malaria.cli.terminal import complain
from napari_malaria.errors import InputError

app = typer.Typer(
    help="Find, confirm and count malaria parasites on blood films. With no command, opens the window.",
    rich_markup_mode=None,  # rich's help takes longer to import than the rest takes to run
    pretty_exceptions_enable=False,
    add_completion=False,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(import_module(f"{commands.__name__}.{module.name}").app)


def main() -> None:
    if sys.stderr is None:  # started from Windows' start menu, with no console
        sys.stdout = sys.stderr = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the console can't show must not stop the command
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(sys.argv[1:] or ["view"], prog_name="napari-malaria")
    except (InputError, OSError) as error:
        complain(error)
        sys.exit(2)
    except MemoryError:
        complain("this computer has too little free memory for that")
        sys.exit(2)
