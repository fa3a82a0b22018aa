"""A table that may hold dates, cut into cells of text under their headings."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oceanhalo.grid.axis import Floats
from oceanhalo.readers import delimited, headers, units
from oceanhalo.readers.dates import DAY, PACKED_DAY
from oceanhalo.readers.delimited import END_OF_LINE_COMMENT, WORD, Page, sample_of
from oceanhalo.readers.numerals import DIGIT, NUMBER, floats

_SAMPLE = 25
DATE_WORD = re.compile(r"date|time|stamp|datum|zeit|tijd|fecha|hora|heure|yyyy", re.IGNORECASE)
YEAR_WORD = re.compile(r"(?<![a-z])(years?|yr|yy|yyyy|jahr|jaar|ann[eé]e|año)(?![a-z])", re.IGNORECASE)
TIME_WORD = re.compile(
    r"(t|time|elapsed|seconds?|minutes?|hours?|days?|months?|years?|zeit|temps|tiempo)(?![a-z])", re.IGNORECASE
)
_DATE_OR_TIME_HEADING = re.compile(r"date|time|datum", re.IGNORECASE)
_INDEX_HEADING = re.compile(r"|unnamed.*|index|cycle|#", re.IGNORECASE)
_LONG_WHOLE_NUMBER = re.compile(r"(?<![\d.])(?:\d\.\d+[eE]\+\d\d|\d{4,14}(?:\.0*)?)(?![\d.])")
_YEAR_OR_PACKED_DATE = re.compile(r"(1[89]|2[01])\d\d(\d{4}(\d\d){0,3})?")
_PACKED_DAY_AND_DIGITS = re.compile(rf"{PACKED_DAY}\d*")
_QUOTED_TEXT = re.compile(r'"[^"]*"')
_LEADING_ZERO = re.compile(r"[+-]?0\d")
_GAP_INSIDE_DAY = re.compile(r"[ ,.]+")
CLOCK_CELL = re.compile(r"\d\d?:\d\d")
_SPACE_INSIDE_CLOCK = re.compile(r"(?<=:\d\d) +(?=[ap]\.?m\b|[+-]\d\d:\d\d|[+-][01]\d[034][05] +\S)", re.IGNORECASE)
_PACKED_DAY_BEFORE_CLOCK = re.compile(rf"\b({PACKED_DAY}) (?=\d{{4}})")
_RULE_CELL = re.compile(r"\d+[sdn]|[-=:+]*")
"""A cell of a line under the header, or of USGS's row of formats."""


class Sheet(NamedTuple):
    path: Path
    rows: list[list[str]]
    columns: list[list[str]]
    names: list[str]
    """The headings, with "" for a column that has none."""
    comments: str
    lines: list[int]

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def numbers(self, at: int) -> Floats:
        return floats(self.columns[at])

    def integer_texts(self, at: int) -> list[str]:
        """A column with its whole numbers respelled as integers: 2030 for 2030.0 or 2.03e3."""
        pairs = zip(self.columns[at], self.numbers(at).tolist(), strict=True)
        return [f"{number:.0f}" if number.is_integer() else cell for cell, number in pairs]

    def time_unit(self, at: int) -> float | None:
        """The length in seconds of the unit of time that a column's heading states."""
        return units.common_factor(units.in_heading(self.names[at], "time") or "", "time")

    def is_index(self, at: int) -> bool:
        """Whether a column holds pandas's or a spreadsheet's row numbers."""
        counts = _INDEX_HEADING.fullmatch(self.names[at]) and all(map(str.isdecimal, self.columns[at]))
        return bool(counts and (np.diff(self.numbers(at)) > 0).all())

    def is_elapsed_time(self, at: int) -> bool:
        """Whether a column holds elapsed time, which a run's own gauges have beside their dates."""
        stated = TIME_WORD.match(self.names[at]) and (at == 0 or self.time_unit(at))
        return bool((stated or self.names[at].lower() == "elapsed") and (np.diff(self.numbers(at)) > 0).all())


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """Whether most of the cells that are not empty pass the test, judged by a sample."""
    sample = sample_of(list(filter(None, cells)), _SAMPLE)
    return 2 * sum(bool(test(cell)) for cell in sample) > len(sample)


def sheet_of(page: Page) -> Sheet | None:
    """The page as cells, or None if a sample of its rows has no dates."""
    numbered = [row for row in sample_of(page.rows, 2 * _SAMPLE) if DIGIT.search(row[1])]
    sample = [END_OF_LINE_COMMENT.sub("", line) for _, line in numbered[len(numbered) // 2 :]]
    if mostly(DAY.search, sample):
        separator, key = _separator(sample), DAY.search
    elif mostly(_has_year, sample) or (sample and YEAR_WORD.search("\n".join(page.lines[: numbered[0][0] + 99]))):
        separator, key = delimited.dialect(page.path, page.rows)[0], NUMBER.fullmatch
    else:
        return None
    usual = [_cells(line, separator) for line in sample]
    width = delimited.usual_width(usual)
    anchor = next((at for at, cells in enumerate(delimited.columns_of(usual, width)) if mostly(key, cells)), None)
    return None if anchor is None else _split_page(page, separator, width, anchor)


def _has_year(line: str) -> bool:
    """Whether the line has a whole number that is a year, or begins with one."""
    return any(_YEAR_OR_PACKED_DATE.fullmatch(f"{float(each):.0f}") for each in _LONG_WHOLE_NUMBER.findall(line))


def _separator(sample: list[str]) -> str:
    bare = [DAY.sub("day", _QUOTED_TEXT.sub("text", line)).strip(" ") for line in sample]
    for mark in ";|\t":
        if 2 * sum(mark in line for line in bare) > len(bare):
            return mark
    # Between spaces a comma may be a decimal one, though not that of the hour and the value in "06,15".
    words = [word for line in bare for word in line.split() if "," in word]
    decimal = all(NUMBER.fullmatch(word) and not _LEADING_ZERO.match(word) for word in words)
    decimal = decimal and not mostly(_PACKED_DAY_BEFORE_CLOCK.search, sample)
    return " " if 2 * len(words) <= len(bare) or decimal else ","


def _cells(line: str, separator: str) -> list[str]:
    """The line's cells, keeping a day whole despite its spaces or comma, and likewise a time of day."""
    if " " in line and (day := DAY.search(line)):
        line = line.replace(day[0], _GAP_INSIDE_DAY.sub("-", day[0])) if " " in day[0] else line
        line = _SPACE_INSIDE_CLOCK.sub("", line) if separator == " " else _PACKED_DAY_BEFORE_CLOCK.sub(r"\1T", line)
    return delimited.cells_of(line, separator)


def _split_page(page: Page, separator: str, width: int, anchor: int) -> Sheet | None:
    """`anchor` is the index of a column of days, or else of numbers, which tells data from titles and notes."""
    rows = page.rows
    first = next((n for n, row in enumerate(rows) if _is_data(_cells(row[1], separator), width, anchor)), None)
    if first is None:
        return None
    above = page.lines[: rows[first][0] - 1]
    titles = {line.strip() for line in above}  # a header may come again on each page
    rows = [row for row in rows[first:] if row[1].strip() not in titles]
    while len(rows) > 1 and _is_note(rows[-1][1], separator, width, anchor):
        rows.pop()
    split = [_cells(line, separator) for _, line in rows]
    width = delimited.usual_width(split)
    if separator != " " and _is_ragged(split, width):
        width = max(map(len, split))
        split = [cells + [""] * (width - len(cells)) for cells in split]
    columns = delimited.columns_of(split, width)
    names = _column_names(above, separator, columns, min(anchor, width - 1))
    return Sheet(page.path, split, columns, names, "\n".join(above), [number for number, _ in rows])


def _is_ragged(split: list[list[str]], width: int) -> bool:
    """Whether many rows of a wide table omit their last cells, as in a storm's track. In a few, that is an error."""
    return min(map(len, split)) >= 8 and sum(len(cells) != width for cells in split) > max(2, len(split) / 50)


def _is_data(cells: list[str], width: int, anchor: int) -> bool:
    """Whether a row is data, and not a title or a note. A doubtful one is, so that a typo in it is reported."""
    if len(cells) <= anchor:
        return False
    own, others = cells[anchor], cells[:anchor] + cells[anchor + 1 :]
    numbers, fits = any(map(NUMBER.fullmatch, others)), len(cells) == width
    if DAY.match(own) or (fits and numbers and DAY.search(own)):
        return fits or (numbers and not WORD.search("".join(others)))
    if fits and _PACKED_DAY_AND_DIGITS.match(own):
        return True
    fits = fits or any(map(_PACKED_DAY_AND_DIGITS.fullmatch, cells))
    return own[:1].isdecimal() and numbers and (fits or all(map(NUMBER.fullmatch, filter(None, others))))


def _is_note(line: str, separator: str, width: int, anchor: int) -> bool:
    cells = _cells(line, separator)
    words = not DIGIT.search(line) or (any(cells) and delimited.is_note(line, separator))
    return bool(words) and not _is_data(cells, width, anchor)


def _column_names(above: list[str], separator: str, columns: list[list[str]], anchor: int) -> list[str]:
    """As `headers.column_names`, for a dated table, whose headings need not match its columns one to one."""
    found = [(names, line) for line in above if (names := _headings(line, separator, columns, anchor))]

    def likeness(at: int) -> tuple[bool, ...]:
        names, line = found[at]
        values = any(names[:anchor] + names[anchor + 1 :]) and not (at and _are_units(names))
        dated = any(DATE_WORD.search(name) or YEAR_WORD.search(name) for name in names)
        measured = any(units.in_heading(name, "length", "flow", "stress") for name in names)
        return values, dated or measured, all(names[anchor + 1 :]), not delimited.is_comment(line.strip())

    if not found:
        return [""] * len(columns)
    best = max(reversed(range(len(found))), key=likeness)
    names, below = found[best][0], next((names for names, _ in found[best + 1 : best + 2]), [])
    if not below or (below[anchor] and not _are_units(below)):
        return names
    return headers.with_units(names, [unit if unit.strip("-") else "" for unit in below])


def _are_units(cells: list[str]) -> bool:
    measures = any(headers.is_unit(cell) and not units.common_factor(cell, "time") for cell in cells)
    clocks = any(cell == "UTC" or "hh:mm" in cell.lower() for cell in cells)
    return (measures or clocks) and not any(map(_DATE_OR_TIME_HEADING.match, cells))


def _headings(line: str, separator: str, columns: list[list[str]], anchor: int) -> list[str]:
    """A name for each column, or none. Between spaces, a day and its time may share a heading or have none."""
    line, width = line.lstrip("#%!/ "), len(columns)
    cells = delimited.cells_of(line, separator)
    if all(map(_RULE_CELL.fullmatch, cells)) or DAY.match(" ".join(cells[anchor : anchor + 1])):
        return []
    if separator != " " and len(cells) > 1:
        filled = max(at + 1 for at, column in enumerate(columns) if any(column))
        return (cells + [""] * width)[:width] if len(cells) >= filled and not any(cells[width:]) else []
    if names := headers.headings(line, separator, np.ones(width, bool)):
        return names
    clock = anchor + 1 < width and mostly(CLOCK_CELL.match, columns[anchor + 1])
    if clock and (names := headers.headings(line, separator, np.ones(width - 1, bool))):
        return [*names[: anchor + 1], "", *names[anchor + 1 :]]
    if anchor == 0 and mostly(DAY.match, columns[0]) and not DATE_WORD.match(line):
        names = headers.headings(line, separator, np.ones(width - 1 - clock, bool))
        return names and [""] * (1 + clock) + names
    lone_value = anchor == 0 and width == 2 + clock and len(cells) > width and DATE_WORD.match(line)
    return [*cells[: width - 1], " ".join(cells[width - 1 :])] if lone_value else []
