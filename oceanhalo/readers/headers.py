"""Where a table's data begin, and which of the lines above them names the columns."""

import re
from pathlib import Path
from typing import Any

from oceanhalo.errors import InputError
from oceanhalo.readers import units
from oceanhalo.readers.delimited import WORD, Row, cells_of, is_comment
from oceanhalo.readers.numerals import MISSING_VALUE, count_numbers

_TITLE = re.compile(r"[^\W\d_]\D*$|[^\W\d_]+.*\D$")
_AXIS_NAME_OR_UNIT = re.compile(r"^([txyzk]|time|lon|lat|longitude|latitude)(?![a-z])|[(\[]", re.IGNORECASE)
_NAME_WITH_ITS_UNIT = re.compile(r'"[^"]*"|[^\s,;(\[]+(?:\s*[(\[][^)\]]*[)\]])?')
_WIDE_SPACE = re.compile(r"\s{2,}|\t")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def first_data_row(path: Path, rows: list[Row], separator: str, width: int) -> int:
    """The index of the first row that may be data. A doubtful row counts, so that a typo in it is reported."""
    usual = len(cells_of(rows[len(rows) // 2][1], separator))
    for at, (_, line) in enumerate(rows):
        every = cells_of(line, separator)
        cells, count = [cell for cell in every if cell], count_numbers(every)
        count += sum(bool(MISSING_VALUE.fullmatch(cell)) for cell in cells) if count else 0
        if not count:
            continue
        words = sum(bool(WORD.search(cell)) and not MISSING_VALUE.fullmatch(cell) for cell in cells)
        titled = bool(_TITLE.match(cells[0])) and not MISSING_VALUE.fullmatch(cells[0])
        fits = len(every) == usual
        if (fits and count >= width) or (not titled and ((fits and count >= width - 1) or (count > 1 and not words))):
            return at
    raise text_among_numbers(path, rows[-1])


def text_among_numbers(path: Path, row: Row) -> InputError:
    return InputError(
        f"{path} has text among its numbers, as on line {row[0]}: {row[1].strip()[:60]!r}. "
        "Keep only columns of numbers."
    )


def column_names(above: list[str], separator: str, used: Any) -> list[str]:
    """The headings in the last of the lines that are most like a header, joined with any row of units below it."""
    found: list[tuple[bool, bool, int, list[str]]] = []
    for number, line in enumerate(above):
        names = headings(line.lstrip("#%!/ "), separator, used)
        if names and found and all(map(is_unit, filter(None, names))):
            found[-1] = (True, *found[-1][1:3], with_units(found[-1][3], names))
        elif names:
            found.append((any(map(_AXIS_NAME_OR_UNIT.search, names)), not is_comment(line.strip()), number, names))
    return max(found)[3] if found else []


def headings(line: str, separator: str, used: Any) -> list[str]:
    """A name for each column that the mask `used` selects, or none if the line cannot be split into that many."""
    for cells in (cells_of(line, separator), _WIDE_SPACE.split(line.strip()), _NAME_WITH_ITS_UNIT.findall(line)):
        names = [cell.strip('"') for cell in cells]
        names = [name for name, kept in zip(names, used, strict=True) if kept] if len(names) == len(used) else names
        bracketed = {name.startswith(("(", "[")) for name in names if name}
        if len(names) == used.sum() and len(bracketed) == 1 and _LETTER_OR_DIGIT.search("".join(names)):
            return names
    return []


def is_unit(cell: str) -> bool:
    kinds = ("length", "time", "flow", "stress", "speed")
    return cell.lower().startswith(("(", "[", "deg")) or bool(units.common_factor(cell, *kinds))


def with_units(names: list[str], below: list[str]) -> list[str]:
    return [f"{name} ({unit.strip('()[]')})" if unit else name for name, unit in zip(names, below, strict=True)]
