"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_malaria.files import writing


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Whole or not at all. Strings are kept as text; numbers go as they are; None and NaN leave the cell empty."""
    with writing(path) as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows([_written(value) for value in row] for row in rows)


def _written(value: object) -> object:
    if isinstance(value, str):
        return as_text(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def as_text(value: str) -> str:
    """With a leading apostrophe where a spreadsheet would run it as a formula."""
    return f"'{value}" if value.lstrip("'").startswith(("=", "+", "-", "@", "\t", "\r")) else value


def from_text(value: str) -> str:
    """The inverse of `as_text`."""
    return value[1:] if value.startswith("'") and as_text(value[1:]) == value else value
