"""Tables of numbers, as people, programs and spreadsheets save them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.grid.axis import Floats
from oceanhalo.readers import delimited
from oceanhalo.readers.delimited import Page, Row, cells_of
from oceanhalo.readers.headers import column_names, first_data_row, text_among_numbers
from oceanhalo.readers.numerals import DIGIT, count_numbers, decimal_marks, numbers_of


class Table(NamedTuple):
    values: Floats
    """[row, column]. An empty cell is NaN."""
    names: list[str]
    """The columns' headings. The list is empty if there is no header."""
    comments: str
    """All the text above the data."""
    lines: NDArray[np.int64]
    columns: list[int]
    """Where each row and each column is in the file, from 1. Columns with no number are left out."""


def read_table(path: Path) -> Table:
    return table_of(delimited.read_page(path))


def table_of(page: Page) -> Table:
    path, lines, rows = page
    separator, width = delimited.dialect(path, rows)
    first = first_data_row(path, rows, separator, width)
    above = lines[: rows[first][0] - 1]
    values, numbers = _parse(path, rows[first:], separator, {line.strip() for line in above})
    values[np.isinf(values)] = np.nan
    used = ~np.isnan(values).all(axis=0)
    columns = (1 + np.flatnonzero(used)).tolist()
    return Table(values[:, used], column_names(above, separator, used), "\n".join(above), np.array(numbers), columns)


def _parse(path: Path, rows: list[Row], separator: str, titles: set[str]) -> tuple[Floats, list[int]]:
    """The values and their line numbers. `titles` are the lines above the data."""
    try:
        values = np.loadtxt([line for _, line in rows], delimiter=separator.strip(" ") or None, ndmin=2, comments=None)
        return values, [number for number, _ in rows]
    except ValueError:
        pass  # parse cell by cell, which is slower
    while not count_numbers(cells_of(rows[-1][1], separator)[:1]) and delimited.is_note(rows[-1][1], separator):
        if len(rows) == 1:
            raise text_among_numbers(path, rows[0])
        rows = rows[:-1]
    rows = [row for row in rows if row[1].strip() not in titles]  # a header may come again on each page
    numbers, split = [number for number, _ in rows], [cells_of(line, separator) for _, line in rows]
    width = delimited.usual_width(split)
    delimited.require_width(path, numbers, split, width)
    columns = delimited.columns_of(split, width)
    # Drop columns of words. Keep those of dates, to be refused, or the next column would be taken for the times.
    columns = [column if any(map(DIGIT.search, column)) else [""] * len(column) for column in columns]
    shown = [decimal_marks(column) for column in columns]
    parsed = [
        numbers_of(path, column, numbers, own or set().union(*shown))
        for column, own in zip(columns, shown, strict=True)
    ]
    return np.array(parsed).T, numbers
