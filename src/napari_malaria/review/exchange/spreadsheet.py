"""Reading CSV as spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from charset_normalizer import from_bytes

from napari_malaria.errors import InputError
from napari_malaria.review.exchange.annotations import read_whole
from napari_malaria.spreadsheet import from_text

SEPARATORS = ",;\t|"
MOST_LINES_ABOVE_HEADER = 50
ROWS_SAMPLED = 1000
_THOUSANDS_OR_DECIMAL = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")
LONGEST_CELL = 1 << 24  # a region's outline is one cell


class Row:
    """One line's cells, by the header's names in lower case with `_` between words."""

    def __init__(self, cells: dict[str, str], where: str, decimal_mark: str) -> None:
        self._cells, self.where, self._decimal_mark = cells, where, decimal_mark

    def text(self, *names: str) -> str:
        """The first of those columns that is filled, as it was before `write_csv` guarded it."""
        return from_text(next((self._cells[name] for name in names if self._cells.get(name, "").strip()), ""))

    def number(self, *names: str) -> float | None:
        """None for an empty cell or NaN. Whether 1,250 is a thousand or one is for the file's other numbers to say."""
        text = self.text(*names).strip()
        plain = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", text)).replace("−", "-")
        if plain.lower() in ("", "na", "n/a", "#n/a", "nan", "null", "none", "-"):
            return None
        if (doubtful := _THOUSANDS_OR_DECIMAL.fullmatch(plain)) and doubtful[1] not in self._decimal_mark:
            if self._decimal_mark.endswith("?"):
                raise InputError(
                    f"{self.where}: {text!r} could be thousands or a decimal. Save it without thousands separators."
                )
            plain = plain.replace(doubtful[1], "")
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
    separator, header, above = _header(path, text, layouts)
    needed = {name for layout in layouts for name in layout}
    if twice := sorted(name for name in needed if header.count(name) > 1):
        raise InputError(f"{path}: two columns are named {twice[0]}")
    rows = _rows(path, text, separator, header, above)
    first = list(islice(rows, ROWS_SAMPLED))
    decimal_mark = _decimal_mark([cells.get(name, "") for _, cells in first for name in needed], separator)
    return (Row(cells, where, decimal_mark) for where, cells in chain(first, rows))


def _rows(path: Path, text: str, separator: str, header: list[str], above: int) -> Iterator[tuple[str, dict[str, str]]]:
    body = islice(io.StringIO(text, newline=""), above, None)
    # Strictly, or a quote that is never closed would swallow the rest of the file.
    lines = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in lines:
            where = f"{path}, line {above + lines.line_num}"
            if "".join(cells[len(header) :]).strip():
                raise InputError(f"{where}: more cells than the header has. Is a decimal comma or a note unquoted?")
            if "".join(cells).strip() and not _repeats(header, cells):
                yield where, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(f"{path}, line {above + lines.line_num}: not a table that can be read ({error})") from error


def _decimal_mark(cells: list[str], separator: str) -> str:
    """As the numbers show it. Where they don't, the one that is usual with the separator, followed by "?"."""
    telling = (cell.strip() for cell in cells if not _THOUSANDS_OR_DECIMAL.fullmatch(cell.strip()))
    marks = {found[1] for cell in telling if (found := re.fullmatch(r"-?[\d.,]{0,20}?\d([.,])\d+", cell))}
    return marks.pop() if len(marks) == 1 else ",?" if separator == ";" else ".?"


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
