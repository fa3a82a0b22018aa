"""Tables of subfaults: any with headings, as GeoClaw's and NOAA SIFT's, and the USGS's .param and SRCMOD's .fsp."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError, one_of
from oceanhalo.grid.axis import Floats
from oceanhalo.notices import note_once, warn_once
from oceanhalo.readers import delimited, headers, units
from oceanhalo.readers.delimited import Page, Row, cells_of
from oceanhalo.readers.numerals import count_numbers, decimal_marks, numbers_of

MOST_SUBFAULTS = 10_000
_HEADINGS = {
    "longitude": "lon|long|longitude",
    "latitude": "lat|latitude",
    "x": "x|east|easting",
    "y": "y|north|northing",
    "depth": "depth|dep|z",
    "length": "length|len",
    "width": "width|wid",
    "strike": "strike|strk",
    "dip": "dip",
    "rake": "rake",
    "slip": "slip|totalslip",
    "rupture_time": "rupturetime|rupttime|trup|trupt|tinit|onset|onsettime",
    "rise_time": "risetime|rise|tris|trise",
    "fall_time": "falltime|tfal|tfall",
    "rigidity": "mu|rigidity|shearmodulus",
    "moment": "mo|m0|moment|sfmoment",
}
"""What each column may be called, in small letters, without its unit and punctuation."""
_PLACES = ("longitude", "latitude", "x", "y")
_SIZES = ("depth", "length", "width")
_ANGLES = ("longitude", "latitude", "strike", "dip", "rake")
_KINDS = dict.fromkeys(("x", "y", "slip", *_SIZES), "length") | {"rigidity": "stress"}
_KINDS |= dict.fromkeys(("rupture_time", "rise_time", "fall_time"), "time")
_OTHER_UNITS = {"moment": {"nm": 1.0, "dynecm": 1e-7, "dyncm": 1e-7}}
_OTHER_UNITS |= {name: {"deg": 1.0, "degree": 1.0, "degrees": 1.0, "": 1.0, "rad": 180 / np.pi} for name in _ANGLES}
_PUNCTUATION = re.compile(r"[\W_]+")
_HEMISPHERE = re.compile(r"(deg(rees?)?)?(e|east|n|north)$")
_LAST_WORD = re.compile(r"(.+?)[\s_/,]+(?:in )?([^\s_/,]+)")
_SETTING = re.compile(r"(\w+)(?:\([\w-]+\))?\s*=\s*((?>[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?))(?!\s*s\b)")
"""As "Dx = 25 km". None in seconds, for LEN is also a time window's length."""
_STATED_POSITION = re.compile(r"coordinates are given for (top.)?cent(?:er|re)", re.IGNORECASE)
_LARGEST_SLIP = 100.0
_LARGEST_SIZE = 2e6
_UNKNOWN = 999.0
"""SRCMOD's mark for a value that is not known."""

Units = str | Mapping[str, str] | None


class FaultTable(NamedTuple):
    path: Path
    values: dict[str, Floats]
    """By column, in SI and degrees. The place is under "x" and "y", whatever its coordinates."""
    lines: NDArray[Any]
    in_degrees: bool
    position: str | None
    """The point of a subfault that is placed, if the file says."""

    def require(self, holds: NDArray[Any], fault: str) -> None:
        if not holds.all():
            raise InputError(f"{self.path}, line {self.lines[~holds][0]}: {fault}.")


class _Segment(NamedTuple):
    values: dict[str, Floats]
    """In the file's units."""
    units: dict[str, str]
    lines: list[int]


def read_fault_table(path: Path, given: Units, columns: Sequence[str] | None) -> FaultTable:
    page = delimited.read_page(path)
    if len(page.rows) > MOST_SUBFAULTS:
        raise InputError(f"{path} has over {MOST_SUBFAULTS:,} rows. Merge its subfaults, or give its uplift as a map.")
    text = "\n".join(page.lines)
    is_param, is_fsp = "Fault_segment" in text, "X==EW" in text
    segments = _published_segments(page, is_param) if is_param or is_fsp else [_plain_table(page, columns)]
    names = [name for name in segments[0].values if all(name in each.values for each in segments)]
    values = {name: np.concatenate([each.values[name] for each in segments]) for name in names}
    place = _place_columns(path, values)
    values = {name: column for name, column in values.items() if name in place or name not in _PLACES}
    chosen = _with_defaults(path, names, segments[0].units | _by_column(given))
    values = {name: column * _factor(path, name, chosen.get(name)) for name, column in values.items()}
    values["x"], values["y"] = (values.pop(name) for name in place)
    if "fall_time" in values:
        values["rise_time"] = values.get("rise_time", 0.0) + values.pop("fall_time")
    stated = _STATED_POSITION.search(text)
    position = stated and ("top centre" if stated[1] else "centroid")
    lines = np.concatenate([each.lines for each in segments])
    return _checked(FaultTable(path, values, lines, place[0] == "longitude", position))


def _place_columns(path: Path, values: Mapping[str, Floats]) -> tuple[str, str]:
    place = ("x", "y") if {"x", "y"} <= values.keys() and "latitude" not in values else ("longitude", "latitude")
    if missing := [name for name in (*place, *_SIZES, "strike", "dip", "rake", "slip") if name not in values]:
        raise InputError(
            f"{path} has no column for {', '.join(missing)}. Add that, or name all the table's columns with columns=."
        )
    return place


def _column_of(heading: str) -> tuple[str, str | None] | None:
    """The column that a heading names, and its unit, as in "Depth(km)" or "depth_km"."""
    bare = units.FROM_BRACKET_ON.sub("", heading).strip()
    readings = [(bare, heading[len(bare) :].strip(" ()[]") or None)]
    if split := _LAST_WORD.fullmatch(bare):
        readings.append((split[1], split[2]))
    for at, (words, unit) in enumerate(readings):
        spelled = _PUNCTUATION.sub("", words.lower())
        for name in (name for name, pattern in _HEADINGS.items() if re.fullmatch(pattern, spelled)):
            if at == 0 or _known_factor(name, str(unit)):
                return name, unit
    return None


def _is_header(cells: Sequence[str]) -> bool:
    return len({found[0] for found in map(_column_of, cells) if found}) >= 4


def _plain_table(page: Page, columns: Sequence[str] | None) -> _Segment:
    path, lines, rows = page
    separator, _ = delimited.dialect(path, rows)
    if not (rows := list(itertools.dropwhile(lambda row: not _has_numbers(row, separator), rows))):
        raise InputError(f"{path} has no rows of subfaults. Save it as a table with one row for each.")
    above = lines[: rows[0][0] - 1]
    rows = [row for row in rows if row[1].strip() not in map(str.strip, above)]  # a header may come again
    while len(rows) > 1 and delimited.is_note(rows[-1][1], separator) and not _has_numbers(rows[-1], separator):
        rows.pop()
    width = delimited.usual_width([cells_of(line, separator) for _, line in rows])
    if columns is not None and (isinstance(columns, str) or len(columns) != width):
        raise InputError(f"{path} has {width} columns, so columns= must be a list of as many headings.")
    return _segment(
        path, list(map(str, columns)) if columns else _headings(path, above, separator, width), rows, separator
    )


def _has_numbers(row: Row, separator: str) -> bool:
    return count_numbers(cells_of(row[1], separator)) >= 5


def _headings(path: Path, above: list[str], separator: str, width: int) -> list[str]:
    """Those of the last line that names columns, with any row of units below it."""
    found: list[str] = []
    for line in above:
        names = headers.headings(line.lstrip("#%!/ "), separator, np.ones(width, bool))
        if _is_header(names):
            found = names
        elif found and names and all(map(headers.is_unit, filter(None, names))):
            found = headers.with_units(found, names)
    if not found:
        raise InputError(
            f"{path} has no line with a heading for each of its {width} columns. Add one, or give columns=, as "
            '["longitude", "latitude", "depth (km)", "length (km)", "width (km)", "strike", "dip", "rake", "slip (m)"].'
        )
    return found


def _segment(path: Path, headings: list[str], rows: list[Row], separator: str) -> _Segment:
    """The columns that are known. The others, such as a subfault's name, may hold anything."""
    lines, split = [number for number, _ in rows], [cells_of(line, separator) for _, line in rows]
    delimited.require_width(path, lines, split, len(headings))
    cells: dict[str, list[str]] = {}
    stated: dict[str, str] = {}
    for heading, column in zip(headings, delimited.columns_of(split, len(headings)), strict=True):
        if found := _column_of(heading):
            if found[0] in cells:
                raise InputError(f"{path} has two columns for {found[0]}. Rename one, in the file or with columns=.")
            cells[found[0]] = column
            stated |= {found[0]: found[1]} if found[1] else {}
    marks = set().union(*map(decimal_marks, cells.values()))
    values = {
        name: np.array(numbers_of(path, each, lines, decimal_marks(each) or marks)) for name, each in cells.items()
    }
    return _Segment(values, stated, lines)


def _published_segments(page: Page, is_param: bool) -> list[_Segment]:
    """A .param or .fsp file has a table for each plane, under comments such as "Dx = 25 km" that give the rest."""
    tables: list[tuple[list[str], dict[str, float], list[Row]]] = []
    settings: dict[str, float] = {}
    rows: list[Row] = []  # those before the first table, and those of a plane's outline, go into a list that is dropped
    for number, line in enumerate(page.lines, 1):
        if not line.strip().startswith(("#", "%")):
            rows += [(number, line)] if line.strip() else []
        elif (headings := line.lstrip("#% \t").split())[:1] in (["LAT"], ["Lat."]) and "=" not in headings:
            tables.append((headings, dict(settings), rows := []))
        elif found := _SETTING.findall(line):
            settings |= {key.lower().replace("strk", "strike"): float(value) for key, value in found}
            rows = []
    planes = re.search(r"(?:fault_segments|Nsg)\s*=\s*(\d+)", "\n".join(page.lines))
    if not tables or (planes and len(tables) < int(planes[1])):
        raise InputError(f"{page.path} has only {len(tables)} table(s) of subfaults. Check that the file is whole.")
    return [_plane(page.path, *table, is_param) for table in tables]


def _plane(path: Path, headings: list[str], settings: dict[str, float], rows: list[Row], is_param: bool) -> _Segment:
    promised = settings.get("nx", 0) * settings.get("ny", 0) if is_param else settings.get("nsbfs", 0)
    if not rows or (promised and len(rows) != promised):
        raise InputError(f"{path} has {len(rows)} subfaults in a plane of {promised:g}. Check that the file is whole.")
    values, stated, lines = _segment(path, headings, rows, " ")
    values = {name: each for name, each in values.items() if not (each == _UNKNOWN).all()}
    keys = {"length": "dx", "width": "dy" if is_param else "dz", "strike": "strike", "dip": "dip", "rake": "rake"}
    for name, key in keys.items():
        if name not in values and settings.get(key, _UNKNOWN) != _UNKNOWN:
            values[name] = np.full(len(rows), settings[key])
    area, whole = (
        np.sum(values.get("length", 0) * values.get("width", 0)),
        settings.get("len", 0) * settings.get("wid", 0),
    )
    if area and whole and not 0.8 < area / whole < 1.25:
        warn_once(f"{path}, line {lines[0]}: the subfaults cover {area:g} km2 of a plane of {whole:g}. Check Dx and Dz")
    usual = {"slip": "cm", "moment": "dyne cm"} if is_param else {"slip": "m"}
    return _Segment(values, dict.fromkeys(_SIZES, "km") | usual | stated, lines)


def _by_column(given: Units) -> dict[str, str]:
    if given is None or isinstance(given, str):
        return dict.fromkeys(_SIZES, given) if given else {}
    if not isinstance(given, Mapping):
        raise InputError(f'units must be one unit, as "km", or units by column, as {{"slip": "cm"}}; got {given!r}.')
    return {one_of("A column in units", name, _HEADINGS): str(unit) for name, unit in given.items()}


def _with_defaults(path: Path, names: list[str], stated: dict[str, str]) -> dict[str, str]:
    """A size with no unit takes that of the others, as in GeoClaw's tables. Nothing tells metres from kilometres."""
    if bare := [name for name in _SIZES if name not in stated]:
        others = {_factor(path, name, stated[name]): stated[name] for name in _SIZES if name in stated}
        if len(others) != 1:
            raise InputError(
                f'{path} states no unit for {", ".join(bare)}. Put it in the heading, as "{bare[0]} (km)", or give '
                'units="km" or "m".'
            )
        stated = stated | dict.fromkeys(bare, *others.values())
    if "latitude" not in names and not {"x", "y"} <= stated.keys():
        raise InputError(
            f'{path} states no unit for x and y. Head them "longitude" and "latitude", or "x (m)" and "y (m)".'
        )
    if "slip" not in stated:
        stated, bare = stated | {"slip": "m"}, [*bare, "slip"]
    if bare:
        taken = ", ".join(f"{name} in {stated[name]}" for name in bare)
        note_once(f"{path} states no unit for some columns, and is read with {taken}. If that is wrong, give units=")
    return stated


def _known_factor(name: str, unit: str) -> float | None:
    if name in _KINDS:
        return units.factor(unit, _KINDS[name])
    spelled = _PUNCTUATION.sub("", unit.lower()).replace("º", "")
    return _OTHER_UNITS[name].get(_HEMISPHERE.sub("", spelled) if name in _ANGLES else spelled)


def _factor(path: Path, name: str, unit: str | None) -> float:
    if (factor := 1.0 if unit is None else _known_factor(name, unit)) is None:
        raise InputError(
            f"{path} has {name} in {unit!r}, which is no unit of it. Mend the heading, or give units={{{name!r}: ...}}."
        )
    return factor


def _checked(table: FaultTable) -> FaultTable:
    values = table.values
    for name, column in values.items():
        table.require(np.isfinite(column), f"the subfault has no {'place' if name in _PLACES else name}. Mend the line")
    for name in ("length", "width"):
        sound = (values[name] > 0) & (values[name] < _LARGEST_SIZE)
        table.require(sound, f"a subfault's {name} lies between 0 and {_LARGEST_SIZE / 1e3:g} km. Check its units")
    for name in (name for name in ("depth", "rupture_time", "rise_time", "moment") if name in values):
        table.require(values[name] >= 0, f"a subfault's {name} cannot be negative. Mend the line")
    table.require(values.get("rigidity", np.ones(1)) > 0, "a subfault's rigidity must be positive. Mend the line")
    table.require((values["dip"] > 0) & (values["dip"] <= 90), "a dip lies above 0 and up to 90. Turn the strike round")
    if table.in_degrees:
        on_earth = (abs(values["x"]) <= 360) & (abs(values["y"]) <= 90)
        table.require(on_earth, "this is no longitude and latitude. Check the order of the columns")
    if not (most := abs(values["slip"]).max()):
        raise InputError(f"No subfault in {table.path} slips. Give each its slip.")
    if most > _LARGEST_SLIP:
        warn_once(f'{table.path} has a slip of {most:.4g} m. If it is in centimetres, give units={{"slip": "cm"}}')
    return table
