"""Numbers in a table's cells, with a decimal point or comma, and with or without marks for thousands."""

import re
from pathlib import Path

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats

DIGIT = re.compile(r"\d")
NUMBER = re.compile(r"[+-]?(\d+([.,' ]\d{3})*(\.\d*|,\d+)?|[.,]\d+)([eEdD][+-]?\d+)?")
MISSING_VALUE = re.compile(r"|[+-]?(nan|inf|infinity)|#?n/?a|null|none|-+", re.IGNORECASE)
_THOUSANDS_MARKED_BY = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}
_THOUSANDS_MARK_BESIDE = {",": re.compile(r"[' .]"), ".": re.compile(r"[' ,]")}
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d*)?")


def count_numbers(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def floats(cells: list[str]) -> Floats:
    """The cells as numbers, with NaN for any that is not a plain number."""
    try:
        return np.array(cells, float)
    except ValueError:
        plain = (cell.replace(",", ".") for cell in cells)
        return np.array([float(cell) if _PLAIN_NUMBER.fullmatch(cell) else np.nan for cell in plain])


def decimal_marks(column: list[str]) -> set[str]:
    """The points and commas in a column that must be decimal marks, since they cannot mark thousands."""
    found = set()
    for cell in column:
        last = max(".,", key=cell.rfind)
        if last in cell and NUMBER.fullmatch(cell) and not _THOUSANDS_MARKED_BY[last].fullmatch(cell):
            found.add(last)
    return found


def numbers_of(path: Path, column: list[str], lines: list[int], marks: set[str]) -> list[float]:
    """A column's values, with NaN for a missing one. `marks` are the decimal marks in use, which settle 1,234."""
    values = []
    for line, cell in zip(lines, column, strict=True):
        grouping = next((mark for mark in ".," if _THOUSANDS_MARKED_BY[mark].fullmatch(cell)), None)
        if grouping and len(marks) != 1 and (marks or grouping == ","):
            raise InputError(
                f"{path}, line {line}: the {grouping!r} in {cell!r} may mark decimals or thousands. "
                "Save the table with decimal points, and no marks for thousands."
            )
        decimal = next(iter(marks), ".") if grouping else max(".,", key=cell.rfind)
        digits = _THOUSANDS_MARK_BESIDE[decimal].sub("", cell).replace(",", ".") if NUMBER.fullmatch(cell) else ""
        try:
            values.append(np.nan if MISSING_VALUE.fullmatch(cell) else float(digits.lower().replace("d", "e")))
        except ValueError:
            raise InputError(f"{path}, line {line}: {cell!r} is not a number. Keep only plain numbers there.") from None
    return values
