import csv
import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_malaria.spreadsheet import BATCH, as_text, write_csv

TEXT = st.text("a1 ,\"'=+-@\t\r\né", max_size=4)
NUMBER = st.floats() | st.none()


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_any_table_comes_back_through_pythons_reader(tmp_path):
    @settings(max_examples=200, derandomize=True, deadline=None)
    @given(st.lists(st.tuples(TEXT, NUMBER, TEXT | st.integers() | st.none()), max_size=4))
    def check(rows):
        write_csv(path := tmp_path / "table.csv", ("=a", "b,c", "d"), rows)
        header, *lines = read(path)
        assert header == ["'=a", "b,c", "d"]
        for (text, number, either), line in zip(rows, lines, strict=True):
            assert line[0] == as_text(text)
            assert line[1] == "" if number is None or math.isnan(number) else float(line[1]) == number
            assert line[2] == (as_text(either) if isinstance(either, str) else "" if either is None else str(either))

    check()


def test_a_long_table_keeps_its_order_and_numpys_numbers(tmp_path):
    rows = [(at, np.float64(at / 4)) for at in range(2 * BATCH + 1)]
    write_csv(tmp_path / "table.csv", "ab", rows)
    assert read(tmp_path / "table.csv")[1:] == [[str(at), str(at / 4)] for at, _ in rows]
