"""Delimited text: its rows, the separator that they use, and their cells."""

import collections
import csv
import re
from pathlib import Path
from typing import NamedTuple, TypeVar

from oceanhalo.errors import InputError
from oceanhalo.readers.numerals import count_numbers
from oceanhalo.readers.text import read_text

MOST_BYTES = 2**28
_REMEDY = "Save a table as CSV text, and a large grid as NetCDF or GeoTIFF."
_SEPARATORS = (";", "\t", "|", " ", ",")
_COMMENT_MARKS = ("#", "%", "!", "//", "```")
WORD = re.compile(r"[^\W\d_]{3}")
END_OF_LINE_COMMENT = re.compile(r"\s+#\s.*")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)")
_SPACED_DECIMALS = re.compile(r"\d +[-+.\d]\S*[.,]\d+ |[.,]\d+ +[-+.\d]")
_TO_ASCII = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'", "\u200b": None})
_TO_ASCII |= str.maketrans({"\uff08": "(", "\uff09": ")", "\uff3b": "[", "\uff3d": "]"})

Item = TypeVar("Item")
Row = tuple[int, str]
"""A line's number and its text."""


class Page(NamedTuple):
    """A text file, split into lines."""

    path: Path
    lines: list[str]
    rows: list[Row]
    """The lines that are neither blank nor comments."""


def read_page(path: Path) -> Page:
    lines = read_text(path, MOST_BYTES, _REMEDY).translate(_TO_ASCII).split("\n")
    rows = [(n, line) for n, line in enumerate(lines, 1) if (bare := line.strip(' \t;,|"')) and not is_comment(bare)]
    return Page(path, lines, rows)


def is_comment(line: str) -> bool:
    return line.startswith(_COMMENT_MARKS) and not _SPREADSHEET_ERROR.match(line)


def is_note(line: str, separator: str) -> bool:
    """Whether a line below the table is prose, such as its source."""
    cells = [cell for cell in cells_of(line, separator) if cell]
    return bool(WORD.match(cells[0])) and (separator == " " or len(cells) == 1)


def cells_of(line: str, separator: str) -> list[str]:
    line = END_OF_LINE_COMMENT.sub("", line) if "#" in line else line
    if separator == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else None
    return [cell.strip() for cell in cells or line.split(separator)]


def sample_of(items: list[Item], count: int) -> list[Item]:
    """About this many items, evenly spaced."""
    return items[:: max(1, len(items) // count)]


def dialect(path: Path, rows: list[Row]) -> tuple[str, int]:
    """The separator that yields the most numbers and the fewest other cells, and a usual row's count of numbers."""
    sample = [line for _, line in sample_of(rows, 500)]

    def score(separator: str) -> int:
        split = [[cell for cell in cells_of(line, separator) if cell] for line in sample]
        # Between commas a space does not mark thousands: "1,5 100,5" is two numbers.
        split = [[cell.replace(" ", "?") for cell in cells] for cells in split] if separator == "," else split
        return sum(2 * count - len(cells) for cells in split if (count := count_numbers(cells)))

    def separates(mark: str) -> bool:
        return sum(count_numbers(cells_of(line, mark)) > 1 for line in sample) > len(sample) / 2

    separator = next(filter(separates, ";|"), None) or max(_SEPARATORS, key=score)
    if separates("\t") and not any(map(_SPACED_DECIMALS.search, sample)):
        separator = "\t"
    if score(separator) <= 0:  # text in every row, which is then reported by its line
        separator = max(_SEPARATORS, key=lambda mark: sum(count_numbers(cells_of(line, mark)) for line in sample))
    widths = collections.Counter(count for line in sample if (count := count_numbers(cells_of(line, separator))))
    if not widths:
        raise InputError(f"{path} has no rows of numbers. {_REMEDY}")
    return separator, max(widths, key=lambda width: widths[width] * width)


def usual_width(split: list[list[str]]) -> int:
    return collections.Counter(map(len, split)).most_common(1)[0][0]


def require_width(path: Path, numbers: list[int], split: list[list[str]], width: int) -> None:
    """Refuse a row with too many or too few cells. It may omit only those that are empty in every row."""
    filled = max((at + 1 for at in range(width) if any(any(cells[at : at + 1]) for cells in split)), default=0)
    for number, cells in zip(numbers, split, strict=True):
        if any(cells[width:]) or len(cells) < filled:
            raise InputError(f"{path}, line {number}, has {len(cells)} cells where most have {width}. Mend the line.")


def columns_of(split: list[list[str]], width: int) -> list[list[str]]:
    return [[cells[at] if at < len(cells) else "" for cells in split] for at in range(width)]
