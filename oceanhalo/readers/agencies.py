"""How agencies and loggers mark gaps, units and flags in a dated table."""

import re

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.readers import tables
from oceanhalo.readers.sheets import Sheet

_FLAG = re.compile(
    r"(?i:.*(flag|qual|kwaliteit|_cd$|_code$|_id$|_no$|(?<![a-z])(qc|id|status|sigma)(?![a-z])|identificatie).*"
    r"|(station|site|record|cycle|index|lat|latitude|lon|longitude|epsg)\b.*)|[TOFRLIXY]|O or I.*"
)
_MARKERS = (
    *(9999, 99999, 999999, 9999999, 999999999, -32767, -32768),
    *(-99, -99.9, -99.99, -99.999, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999),
)
_NDBC_MARKERS = (99, 999)
_APART = 1.25
"""A marker is this many times the largest true value, or more. A river may really carry 9999 ft3/s."""
_USGS_UNITS = {"00060": "cfs", "72137": "cfs", "00065": "ft", "30208": "m3/s", "30207": "m"}
_UNIT_WORD = re.compile(r"units?|unit_of_measure|eenheid(_code)?|einheit|unit[eé]", re.IGNORECASE)


def is_flag(name: str) -> bool:
    """Or anything else that stands beside the values, such as a station's number."""
    return bool(_FLAG.fullmatch(name))


def has_numbers(cells: list[str]) -> bool:
    return any(tables.NUMBER.fullmatch(cell.rstrip("MNT")) for cell in cells)


def values_of(sheet: Sheet, at: int, beside: list[int]) -> NDArray[np.float64]:
    """A word, as NDBC's MM or USGS's Ice, is a gap. The columns `beside` may show which mark is the decimal one."""
    cells = [cell if re.search(r"\d", cell) else "" for cell in sheet.columns[at]]
    if "Cycle" in sheet.names:  # BODC's: N is null, M improbable and T interpolated
        cells = ["" if cell.endswith(("M", "N")) else cell.removesuffix("T") for cell in cells]
    try:
        values = np.array([cell or "nan" for cell in cells], float)
    except ValueError:
        marks = tables.decimal_marks(cells) or set().union(*(tables.decimal_marks(sheet.columns[n]) for n in beside))
        values = np.array(tables.numbers_of(sheet.path, cells, sheet.lines, marks))
    ndbc = bool(re.match(r"#?YY(YY)?\b.* MM\b.* DD\b", " ".join(sheet.names)))
    return np.where(markers(values, _NDBC_MARKERS if ndbc else ()), np.nan, values)


def markers(values: NDArray[np.float64], more: tuple[float, ...] = ()) -> NDArray[np.bool_]:
    """Where a number such as -9999 stands for a gap."""
    suspect = np.isin(values, (*_MARKERS, *more))
    others = values[~suspect & np.isfinite(values)]
    apart: NDArray[np.bool_] = (values > _APART * others.max(initial=0)) | (values < _APART * others.min(initial=0))
    return suspect & apart


def unit_of(sheet: Sheet, at: int) -> str | None:
    """From USGS's code for the parameter, or from a column of units."""
    if code := re.fullmatch(r"\d+_(\d{5})(_\d{5})?", sheet.names[at]):
        described = re.search(rf"^#.*\b{code[1]}\b.*, ([a-z][\w /]*?)(?: \(\w+\))?\s*$", sheet.comments, re.MULTILINE)
        return _USGS_UNITS.get(code[1]) or (described[1] if described else f"USGS parameter {code[1]}")
    for name, cells in zip(sheet.names, sheet.columns, strict=True):
        if _UNIT_WORD.fullmatch(name) and (found := sorted(set(cells) - {""})):
            if len(found) > 1:
                raise InputError(f"{sheet.path} has rows in {' and '.join(found[:3])}. Keep the rows of one quantity.")
            return found[0]
    return None


def unit_remarked(sheet: Sheet) -> str | None:
    """One that is not SI, anywhere above the table. It may be of something else, such as the station's height."""
    found = re.search(
        r"(?<![a-z])(ft|feet|cfs|cm|(centi|milli)met\w+|(?<=[(\[])mm(?=[)\]])|hPa|mbar)\b", sheet.comments
    )
    return found and found[0]
