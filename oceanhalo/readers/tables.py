"""Tables of numbers, as people, programs and spreadsheets save them."""

import collections
import csv
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.readers import units
from oceanhalo.readers.text import read_text

MOST_BYTES = 2**28
_REMEDY = "Save a table as CSV text, and a large grid as NetCDF or GeoTIFF."
_SEPARATORS = (";", "\t", "|", " ", ",")
_COMMENT = ("#", "%", "!", "//", "```")
_SAMPLE = 500
NUMBER = re.compile(r"[+-]?(\d+([.,' ]\d{3})*(\.\d*|,\d+)?|[.,]\d+)([eEdD][+-]?\d+)?")
_HEADING = re.compile(r"^([txyzk]|time|lon|lat|longitude|latitude)(?![a-z])|[(\[]", re.IGNORECASE)
_MISSING = re.compile(r"|[+-]?(nan|inf|infinity)|#?n/?a|null|none|-+", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}
_PLAIN = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'", "\u200b": None})
_PLAIN |= str.maketrans({"\uff08": "(", "\uff09": ")", "\uff3b": "[", "\uff3d": "]"})

Row = tuple[int, str]
"""A line's number and its text."""


class Table(NamedTuple):
    values: NDArray[np.float64]
    """[row, column]. An empty cell is NaN."""
    names: list[str]
    """From the header, or none."""
    comments: str
    """All the text above the data."""
    lines: NDArray[np.int64]
    columns: list[int]
    """Where each row and each column is in the file, from 1. Columns with no number are left out."""


class Page(NamedTuple):
    path: Path
    lines: list[str]
    rows: list[Row]
    """The lines that are neither blank nor comments."""


def read_page(path: Path) -> Page:
    lines = read_text(path, MOST_BYTES, _REMEDY).translate(_PLAIN).split("\n")
    rows = [(n, line) for n, line in enumerate(lines, 1) if (bare := line.strip(' \t;,|"')) and not is_comment(bare)]
    return Page(path, lines, rows)


def read_table(path: Path) -> Table:
    return table_of(read_page(path))


def table_of(page: Page) -> Table:
    path, lines, rows = page
    separator, width = dialect(path, rows)
    first = _first_data(path, rows, separator, width)
    above = lines[: rows[first][0] - 1]
    values, numbers = _parse(path, rows[first:], separator, {line.strip() for line in above})
    values[np.isinf(values)] = np.nan
    used = ~np.isnan(values).all(axis=0)
    columns = (1 + np.flatnonzero(used)).tolist()
    return Table(values[:, used], _names(above, separator, used), "\n".join(above), np.array(numbers), columns)


def is_comment(line: str) -> bool:
    return line.startswith(_COMMENT) and not re.match(r"#(N/A|NAME\?|[A-Z/0]+!)", line)  # a spreadsheet's errors


def cells_of(line: str, separator: str) -> list[str]:
    line = re.sub(r"\s+#\s.*", "", line) if "#" in line else line
    if separator == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else None
    return [cell.strip() for cell in cells or line.split(separator)]


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def dialect(path: Path, rows: list[Row]) -> tuple[str, int]:
    """The separator that leaves the most numbers and the least else in a sample, and the numbers in a usual row."""
    sample = [line for _, line in rows[:: max(1, len(rows) // _SAMPLE)]]

    def score(separator: str) -> int:
        split = [[cell for cell in cells_of(line, separator) if cell] for line in sample]
        # Between commas a space does not mark thousands: "1,5 100,5" is two numbers.
        split = [[cell.replace(" ", "?") for cell in cells] for cells in split] if separator == "," else split
        return sum(2 * count - len(cells) for cells in split if (count := _count_numbers(cells)))

    def separates(mark: str) -> bool:
        return sum(_count_numbers(cells_of(line, mark)) > 1 for line in sample) > len(sample) / 2

    separator = next(filter(separates, ";|"), None) or max(_SEPARATORS, key=score)
    if separates("\t") and not any(re.search(r"\d +[-+.\d]\S*[.,]\d+ |[.,]\d+ +[-+.\d]", line) for line in sample):
        separator = "\t"
    if score(separator) <= 0:  # text in every row, which is then reported by its line
        separator = max(_SEPARATORS, key=lambda mark: sum(_count_numbers(cells_of(line, mark)) for line in sample))
    widths = collections.Counter(count for line in sample if (count := _count_numbers(cells_of(line, separator))))
    if not widths:
        raise InputError(f"{path} has no rows of numbers. {_REMEDY}")
    return separator, max(widths, key=lambda width: widths[width] * width)


def _first_data(path: Path, rows: list[Row], separator: str, width: int) -> int:
    """Above it are titles and a header. A row that may be data counts as data, so that a slip in it shows."""
    usual = len(cells_of(rows[len(rows) // 2][1], separator))
    for at, (_, line) in enumerate(rows):
        every = cells_of(line, separator)
        cells, count = [cell for cell in every if cell], _count_numbers(every)
        count += sum(bool(_MISSING.fullmatch(cell)) for cell in cells) if count else 0
        if not count:
            continue
        words = sum(bool(re.search(r"[^\W\d_]{3}", cell)) and not _MISSING.fullmatch(cell) for cell in cells)
        titled = bool(re.match(r"[^\W\d_]\D*$|[^\W\d_]+.*\D$", cells[0])) and not _MISSING.fullmatch(cells[0])
        fits = len(every) == usual
        if (fits and count >= width) or (not titled and ((fits and count >= width - 1) or (count > 1 and not words))):
            return at
    raise InputError(
        f"{path} has text among its numbers, as on line {rows[-1][0]}: {rows[-1][1].strip()[:60]!r}. "
        "Keep only columns of numbers."
    )


def _names(above: list[str], separator: str, used: Any) -> list[str]:
    """The line that is most like a header, and of such the last. A row of units below it joins it."""
    found: list[tuple[bool, bool, int, list[str]]] = []
    for number, line in enumerate(above):
        names = headings(line.lstrip("#%!/ "), separator, used)
        if names and found and all(map(is_unit, filter(None, names))):
            joined = [
                f"{name} ({unit.strip('()[]')})" if unit else name
                for name, unit in zip(found[-1][3], names, strict=True)
            ]
            found[-1] = (True, *found[-1][1:3], joined)
        elif names:
            found.append((any(map(_HEADING.search, names)), not is_comment(line.strip()), number, names))
    return max(found)[3] if found else []


def headings(line: str, separator: str, used: Any) -> list[str]:
    # In "depth (m)" the unit belongs to the word before it.
    words = re.findall(r'"[^"]*"|[^\s,;(\[]+(?:\s*[(\[][^)\]]*[)\]])?', line)
    for cells in (cells_of(line, separator), re.split(r"\s{2,}|\t", line.strip()), words):
        names = [cell.strip('"') for cell in cells]
        names = [name for name, kept in zip(names, used, strict=True) if kept] if len(names) == len(used) else names
        bracketed = {name.startswith(("(", "[")) for name in names if name}
        if len(names) == used.sum() and len(bracketed) == 1 and re.search(r"[^\W_]", "".join(names)):
            return names
    return []


def is_unit(cell: str) -> bool:
    kinds = ("length", "time", "flow", "stress", "speed")
    return cell.lower().startswith(("(", "[", "deg")) or bool(units.usual(cell, *kinds))


def _parse(path: Path, rows: list[Row], separator: str, titles: set[str]) -> tuple[NDArray[np.float64], list[int]]:
    try:
        values = np.loadtxt([line for _, line in rows], delimiter=separator.strip(" ") or None, ndmin=2, comments=None)
        return values, [number for number, _ in rows]
    except ValueError:
        pass  # so go cell by cell, which is slower
    while not _count_numbers(cells_of(rows[-1][1], separator)[:1]) and is_note(rows[-1][1], separator):
        rows = rows[:-1]
    rows = [row for row in rows if row[1].strip() not in titles]  # a header may come again on each page
    numbers, split = [number for number, _ in rows], [cells_of(line, separator) for _, line in rows]
    width = usual_width(split)
    require_width(path, numbers, split, width)
    columns = columns_of(split, width)
    # A column of words is left out. One of dates is not, or the next would be taken for the times.
    columns = [column if any(re.search(r"\d", cell) for cell in column) else [""] * len(column) for column in columns]
    shown = [decimal_marks(column) for column in columns]
    parsed = [
        numbers_of(path, column, numbers, own or set().union(*shown))
        for column, own in zip(columns, shown, strict=True)
    ]
    return np.array(parsed).T, numbers


def usual_width(split: list[list[str]]) -> int:
    return collections.Counter(map(len, split)).most_common(1)[0][0]


def require_width(path: Path, numbers: list[int], split: list[list[str]], width: int) -> None:
    """A row may lack only cells that are empty in every row."""
    filled = max((at + 1 for at in range(width) if any(any(cells[at : at + 1]) for cells in split)), default=0)
    for number, cells in zip(numbers, split, strict=True):
        if any(cells[width:]) or len(cells) < filled:
            raise InputError(f"{path}, line {number}, has {len(cells)} cells where most have {width}. Mend the line.")


def columns_of(split: list[list[str]], width: int) -> list[list[str]]:
    return [[cells[at] if at < len(cells) else "" for cells in split] for at in range(width)]


def is_note(line: str, separator: str) -> bool:
    """Words below the table, such as its source."""
    cells = [cell for cell in cells_of(line, separator) if cell]
    return bool(re.match(r"[^\W\d_]{3}", cells[0])) and (separator == " " or len(cells) == 1)


def decimal_marks(column: list[str]) -> set[str]:
    """Those that cannot be marks for thousands."""
    found = set()
    for cell in column:
        last = max(".,", key=cell.rfind)
        if last in cell and NUMBER.fullmatch(cell) and not _GROUPED[last].fullmatch(cell):
            found.add(last)
    return found


def numbers_of(path: Path, column: list[str], lines: list[int], marks: set[str]) -> list[float]:
    values = []
    for line, cell in zip(lines, column, strict=True):
        if not NUMBER.fullmatch(cell):
            if not _MISSING.fullmatch(cell):
                raise InputError(f"{path}, line {line}: {cell!r} is not a number. Keep only plain numbers there.")
            values.append(np.nan)
            continue
        grouping = next((mark for mark in ".," if _GROUPED[mark].fullmatch(cell)), None)
        if grouping and len(marks) != 1 and (marks or grouping == ","):
            raise InputError(
                f"{path}, line {line}: the {grouping!r} in {cell!r} may mark decimals or thousands. "
                "Save the table with decimal points, and no marks for thousands."
            )
        decimal = next(iter(marks), ".") if grouping else max(".,", key=cell.rfind)
        digits = re.sub(r"[' .]" if decimal == "," else r"[' ,]", "", cell).replace(",", ".")
        try:
            values.append(float(digits.lower().replace("d", "e")))
        except ValueError:
            raise InputError(f"{path}, line {line}: {cell!r} is not a number. Keep only plain numbers there.") from None
    return values
