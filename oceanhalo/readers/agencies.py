"""How agencies and loggers mark gaps, units and flags in a dated table."""

import re

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats
from oceanhalo.readers import numerals
from oceanhalo.readers.sheets import Sheet
from oceanhalo.readers.stored import BLANK

_FLAG_HEADING = re.compile(
    r".*(flag|(?<![a-z])(qual|kwaliteit|identificatie)|_(cd|code|id|no)$|(?<![a-z])(qc|id|status|sigma)(?![a-z])).*"
    r"|(station|site|record|cycle|index|lat|latitude|lon|longitude|epsg)([ _.]*(no|number|name|code)\.?)?( *[(\[].*)?"
    r"|O or I.*",
    re.IGNORECASE,
)
_FLAG_CELL = re.compile(r"\d?")
_GAP_MARKERS = (
    *(9999, 99999, 999999, 9999999, 999999999, -32767, -32768),
    *(-999, -999.9, -999.99, -9999, -9999.9, -99999, -999999),
)
_NDBC_MARKERS = (99, 999)
_NDBC_HEADER = re.compile(r"#?YY(YY)?\b.* MM\b.* DD\b")
_NINES = re.compile(r"-99+(\.9+)?|999+(\.9+)?|99\.99+")
_MARKER_MARGIN, _NINES_MARGIN = 1.25, 5.0
"""The factors by which a usual marker, and any other row of nines, must exceed all true values to count as a gap.
A river may really carry 9999 ft3/s, and a tide fall to -99 cm."""
_USGS_UNITS = {"00060": "cfs", "72137": "cfs", "00065": "ft", "30208": "m3/s", "30207": "m"}
_USGS_HEADING = re.compile(r"\d+_(\d{5})(_\d{5})?")
_USGS_UNIT_COMMENT = r"(?m)^#.*\b{code}\b.*, ([a-z][\w /]*?)(?: \(\w+\))?\s*$"
_UNIT_HEADING = re.compile(r"units?|unit_of_measure|eenheid(_code)?|einheit|unit[eé]", re.IGNORECASE)


def is_flag(name: str, cells: list[str]) -> bool:
    """Whether a column holds quality flags or other metadata, such as a station's number."""
    if name in tuple("TOFRLI"):  # DART's and NOAA's
        return all(map(_FLAG_CELL.fullmatch, cells))
    return len(set(cells)) == 1 if name in ("X", "Y") else bool(_FLAG_HEADING.fullmatch(name))


def has_numbers(cells: list[str]) -> bool:
    return any(numerals.NUMBER.fullmatch(cell.rstrip("MNT")) for cell in cells)


def values_of(sheet: Sheet, at: int, beside: list[int]) -> Floats:
    """A column, with NaN for -9999 and words such as NDBC's MM. The columns `beside` may show the decimal mark."""
    cells = [cell if numerals.DIGIT.search(cell) else "" for cell in sheet.columns[at]]
    if "Cycle" in sheet.names:  # BODC's: N is null, M improbable and T interpolated
        cells = ["" if cell.endswith(("M", "N")) else cell.removesuffix("T") for cell in cells]
    try:
        values = np.array([cell or "nan" for cell in cells], float)
    except ValueError:
        marks = numerals.decimal_marks(cells) or numerals.decimal_marks([c for n in beside for c in sheet.columns[n]])
        values = np.array(numerals.numbers_of(sheet.path, cells, sheet.lines, marks))
    ndbc = _NDBC_HEADER.match(" ".join(sheet.names))
    usual = np.isin(values, _GAP_MARKERS + (_NDBC_MARKERS if ndbc else ())) | (abs(values) > BLANK)
    gaps = (usual & _beyond(values, usual, _MARKER_MARGIN)) | suspected_gaps(values, _NINES_MARGIN)
    return np.where(gaps, np.nan, values)


def suspected_gaps(values: Floats, margin: float = _MARKER_MARGIN) -> NDArray[np.bool_]:
    """Where a number looks like a gap marker, and is beyond `margin` times all the other values."""
    large = np.unique(values[np.floor(abs(np.nan_to_num(values))) % 100 == 99]).tolist()
    alike = np.isin(values, [*_GAP_MARKERS, *(each for each in large if _NINES.fullmatch(f"{each:.10g}"))])
    alike |= abs(values) > BLANK
    return alike & _beyond(values, alike, margin)


def _beyond(values: Floats, suspect: NDArray[np.bool_], margin: float) -> NDArray[np.bool_]:
    others = values[~suspect & np.isfinite(values)]
    return np.asarray((values > margin * others.max(initial=0)) | (values < margin * others.min(initial=0)))


def unit_of(sheet: Sheet, at: int) -> str | None:
    """A column's unit, from USGS's code for the parameter or from a column of units."""
    if code := _USGS_HEADING.fullmatch(sheet.names[at]):
        described = re.search(_USGS_UNIT_COMMENT.format(code=code[1]), sheet.comments)
        return _USGS_UNITS.get(code[1]) or (described[1] if described else f"USGS parameter {code[1]}")
    for name, cells in zip(sheet.names, sheet.columns, strict=True):
        if _UNIT_HEADING.fullmatch(name) and (found := sorted(set(cells) - {""})):
            if len(found) > 1:
                raise InputError(f"{sheet.path} has rows in {' and '.join(found[:3])}. Keep the rows of one quantity.")
            return found[0]
    return None
