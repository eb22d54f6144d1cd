"""CSV in which users' text stays text when a spreadsheet opens it."""

import math
from collections.abc import Iterable, Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any

import orjson

from napari_malaria.files import writing

BATCH = 250  # rows that fit the processor's cache
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Whole or not at all. Strings are kept as text; numbers go as they are; None and NaN leave the cell empty."""
    write_columns(path, header, (zip(*some, strict=True) for some in batched(rows, BATCH, strict=False)))


def write_columns(path: Path, header: Sequence[str], batches: Iterable[Iterable[Sequence[object]]]) -> None:
    """The same from the columns of a few rows at a time. The `csv` module, which goes by characters, is far slower."""
    with writing(path) as file:
        for columns in chain([zip(header)], batches):
            file.write("\r\n".join([*map(",".join, zip(*map(_fields, columns), strict=True)), ""]))


def _fields(column: Sequence[Any]) -> Sequence[str]:
    """A column of plain numbers or plain text needs no look at each value."""
    try:
        text = "".join(column)
    except TypeError:
        if set(map(type, column)) <= {float, type(None)} and math.isfinite(sum(filter(None, column))):
            return orjson.dumps(column).decode()[1:-1].replace("null", "").split(",")
        return list(map(field, column))
    if not text:
        return column
    may_be_formula = "=" in text or "@" in text or min(filter(None, column)) < "."  # its other starts sort below this
    if may_be_formula or '"' in text or "\r" in text or "\n" in text:
        return list(map(field, column))
    return [f'"{value}"' if "," in value else value for value in column] if "," in text else column


def field(value: object) -> str:
    """One value as it stands in a file."""
    if not isinstance(value, str):
        return "" if value is None or (isinstance(value, float) and math.isnan(value)) else _quoted(str(value))
    return _quoted(as_text(value))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',"\r\n') else text


def as_text(value: str) -> str:
    """With a leading apostrophe where a spreadsheet would run it as a formula."""
    return f"'{value}" if value.lstrip("'").startswith(_FORMULA_STARTS) else value


def from_text(value: str) -> str:
    """The inverse of `as_text`."""
    return value[1:] if value.startswith("'") and as_text(value[1:]) == value else value
