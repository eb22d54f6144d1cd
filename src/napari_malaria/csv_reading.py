"""Reading CSV as spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from napari_malaria.errors import InputError
from napari_malaria.files import read_whole
from napari_malaria.spreadsheet import from_text

SEPARATORS = ",;\t|"
MOST_LINES_ABOVE_HEADER = 50
MOST_ROWS = 500_000
ROWS_SAMPLED = 1000
_THOUSANDS_OR_DECIMAL = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")
_NO_LETTERS = re.compile(r"\W+")
LONGEST_CELL = 1 << 24  # a region's outline is one cell


class Sheet:
    """A table's columns, by the header's names in lower case with `_` between words."""

    def __init__(self, name: str, columns: dict[str, Sequence[str]], lines: list[int], decimal_mark: str) -> None:
        self.headings: dict[str, str] = {}  # each name as the user typed it
        self.columns, self._name, self._lines, self._decimal_mark = columns, name, lines, decimal_mark

    def __len__(self) -> int:
        return len(self._lines)

    def places(self) -> list[str]:
        """Where each row is, for messages."""
        return [f"{self._name}, line {line}" for line in self._lines]

    def texts(self, *names: str) -> Sequence[str]:
        """For each row, the first of those columns that is filled, as it was before `write_csv` guarded it."""
        first, *others = [self.columns[name] for name in names if name in self.columns] or [[""] * len(self)]
        for other in others:
            first = [cell if cell.strip() else instead for cell, instead in zip(first, other, strict=True)]
        return list(map(from_text, first)) if "'" in "".join(first) else first

    def numbers(self, name: str) -> np.ndarray:
        """NaN for an empty cell."""
        cells = self.texts(name)
        if not any(cells):
            return np.full(len(self), np.nan)
        if self._decimal_mark == "." or not any(map(_THOUSANDS_OR_DECIMAL.search, cells)):
            with suppress(ValueError):
                return np.array([cell or "nan" for cell in cells], float)
        return np.array([self._number(cell.strip(), name, row) for row, cell in enumerate(cells)])

    def _number(self, text: str, name: str, row: int) -> float:
        """Whether 1,250 is a thousand or one is for the file's other numbers to say."""
        where = f"{self._name}, line {self._lines[row]}"
        plain = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", text)).replace("−", "-")
        if plain.lower() in ("", "na", "n/a", "#n/a", "nan", "null", "none", "-"):
            return np.nan
        if (doubtful := _THOUSANDS_OR_DECIMAL.fullmatch(plain)) and doubtful[1] not in self._decimal_mark:
            if self._decimal_mark.endswith("?"):
                raise InputError(
                    f"{where}: {text!r} could be thousands or a decimal. Save it without thousands separators."
                )
            plain = plain.replace(doubtful[1], "")
        if "," in plain and "." in plain:
            plain = plain.replace(min(",.", key=plain.rindex), "")
        try:
            return float(plain.replace(",", "."))
        except ValueError:
            raise InputError(f"{where}: {name} is {text[:40]!r}, which is not a number") from None


def read_csv(path: Path, *layouts: Collection[str]) -> Sheet:
    """The filled rows under the first line that holds all the column names of one of the `layouts`."""
    text = str(from_bytes(read_whole(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or "")
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    lines = io.StringIO(text, newline="")
    separator, headings, above = _header(path, lines, layouts)
    header = list(map(_name, headings))
    needed = {name for layout in layouts for name in layout}
    if twice := sorted(name for name in needed if header.count(name) > 1):
        raise InputError(f"{path}: two columns are named {twice[0]}")
    if len(rows := list(islice(_rows(path, lines, separator, header, above), MOST_ROWS + 1))) > MOST_ROWS:
        raise InputError(f"{path}: more than {MOST_ROWS:,} rows, the most that are read at once")
    cells = zip_longest(header, *(cells for _, cells in rows), fillvalue="")
    columns: dict[str, Sequence[str]] = {column[0]: column[1:] for column in islice(cells, len(header))}
    sample = [cell for name in needed for cell in columns.get(name, ())[:ROWS_SAMPLED]]
    sheet = Sheet(str(path), columns, [line for line, _ in rows], _decimal_mark(sample, separator))
    sheet.headings = {name: from_text(heading.strip()) for name, heading in zip(header, headings, strict=True)}
    return sheet


def _rows(
    path: Path, body: Iterator[str], separator: str, header: list[str], above: int
) -> Iterator[tuple[int, list[str]]]:
    # Strictly, or a quote that is never closed would swallow the rest of the file.
    lines = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    first_name = header[0][:1]
    try:
        for cells in lines:
            if len(cells) > len(header) and "".join(cells[len(header) :]).strip():
                cause = "more cells than the header has. Is a decimal comma or a note unquoted?"
                raise InputError(f"{path}, line {above + lines.line_num}: {cause}")
            if any(map(str.strip, cells)) and not (first_name in cells[0].lower() and _repeats(header, cells)):
                yield above + lines.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {above + lines.line_num}: not a table that can be read ({error})") from error


def _decimal_mark(cells: list[str], separator: str) -> str:
    """As the numbers show it. Where they don't, the one that is usual with the separator, followed by "?"."""
    telling = (cell.strip() for cell in cells if not _THOUSANDS_OR_DECIMAL.fullmatch(cell.strip()))
    marks = {found[1] for cell in telling if (found := re.fullmatch(r"-?[\d.,]{0,20}?\d([.,])\d+", cell))}
    return marks.pop() if len(marks) == 1 else ",?" if separator == ";" else ".?"


def _header(path: Path, lines: Iterator[str], layouts: Sequence[Collection[str]]) -> tuple[str, list[str], int]:
    """The separator, the columns' headings, and the number of their line."""
    for number, line in enumerate(islice(lines, MOST_LINES_ABOVE_HEADER), 1):
        for separator in SEPARATORS:
            headings = next(csv.reader([line[:LONGEST_CELL]], delimiter=separator), [])
            if any(set(layout) <= set(map(_name, headings)) for layout in layouts):
                return separator, headings, number
    raise InputError(f"{path}: no header line with the columns {', '.join(layouts[0])}")


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Tables that were pasted one under another each bring their header."""
    return all(_name(cell) == name for cell, name in zip(cells, header, strict=False))


@lru_cache(256)  # the first cell of every row is tried
def _name(heading: str) -> str:
    """Without its unit: "X (px)" is x."""
    return _NO_LETTERS.sub("_", heading.lower()).strip("_").removesuffix("_px")
