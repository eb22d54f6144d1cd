"""CSV as spreadsheets save it, and CSV in which a user's text stays text when a spreadsheet opens it."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from napari_malaria.errors import InputError
from napari_malaria.review.exchange.files import read_whole, writing
from napari_malaria.spreadsheet import as_text, from_text

SEPARATORS = ",;\t|"
MOST_LINES_ABOVE_HEADER = 50
LONGEST_CELL = 1 << 24  # a region's outline is one cell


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


class Row:
    """One line's cells, by the header's names in lower case with `_` between words."""

    def __init__(self, cells: dict[str, str], where: str, separator: str) -> None:
        self._cells, self.where, self._separator = cells, where, separator

    def text(self, *names: str) -> str:
        """The first of those columns that is filled, as it was before `write_csv` guarded it."""
        return from_text(next((self._cells[name] for name in names if self._cells.get(name, "").strip()), ""))

    def number(self, *names: str) -> float | None:
        """None for an empty cell or NaN. Takes a decimal comma, and refuses one that could be parting thousands."""
        text = self.text(*names).strip()
        plain = re.sub(r"[\s'’]", "", text).replace("−", "-")
        if plain.lower() in ("", "na", "n/a", "#n/a", "nan", "null", "none", "-"):
            return None
        if self._separator != ";" and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", plain):
            raise InputError(f"{self.where}: {text!r} could be thousands or a decimal. Save it without separators.")
        if "," in plain and "." in plain:
            plain = plain.replace(min(",.", key=plain.rindex), "")
        try:
            return float(plain.replace(",", "."))
        except ValueError:
            raise InputError(f"{self.where}: {names[0]} is {text[:40]!r}, which is not a number") from None


def read_csv(path: Path, *layouts: Collection[str]) -> Iterator[Row]:
    """The filled rows under the first line that holds all the column names of one of the `layouts`."""
    text = str(from_bytes(read_whole(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or "")
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    separator, header, line_number = _header(path, text, layouts)
    if twice := [name for layout in layouts for name in layout if header.count(name) > 1]:
        raise InputError(f"{path}: two columns are named {twice[0]}")
    # Strictly, or a quote that is never closed would swallow the rest of the file.
    lines = csv.reader(
        islice(io.StringIO(text, newline=""), line_number, None),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for cells in lines:
            where = f"{path}, line {line_number + lines.line_num}"
            if "".join(cells[len(header) :]).strip():
                raise InputError(f"{where}: more cells than the header has. Is a decimal comma or a note unquoted?")
            if "".join(cells).strip() and not _repeats(header, cells):
                yield Row(dict(zip(header, cells, strict=False)), where, separator)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line_number + lines.line_num}: not a table that can be read ({error})"
        ) from error


def _header(path: Path, text: str, layouts: Sequence[Collection[str]]) -> tuple[str, list[str], int]:
    """The separator, the columns' names, and the number of their line."""
    for number, line in enumerate(islice(io.StringIO(text, newline=""), MOST_LINES_ABOVE_HEADER), 1):
        for separator in SEPARATORS:
            header = [_name(name) for name in next(csv.reader([line[:LONGEST_CELL]], delimiter=separator), [])]
            if any(set(layout) <= set(header) for layout in layouts):
                return separator, header, number
    raise InputError(f"{path}: no header line with the columns {', '.join(layouts[0])}")


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Tables that were pasted one under another each bring their header."""
    return all(_name(cell) == name for cell, name in zip(cells, header, strict=False))


def _name(heading: str) -> str:
    """Without its unit: "X (px)" is x."""
    return re.sub(r"\W+", "_", heading.lower()).strip("_").removesuffix("_px")
