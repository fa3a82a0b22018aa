"""Cyclones' best tracks: ATCF's b-decks, and IBTrACS as CSV or NetCDF."""

import contextlib
import datetime
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.errors import InputError, one_of, suggest, whole_number
from oceanhalo.grid.axis import Floats
from oceanhalo.grouping import grouped
from oceanhalo.notices import note_once
from oceanhalo.readers import dates, units, zones
from oceanhalo.readers.delimited import Row, cells_of, is_comment
from oceanhalo.readers.numerals import decimal_marks, numbers_of
from oceanhalo.readers.text import read_start, read_text

_MOST_BYTES = 2**29
_FORMS = "Give an ATCF b-deck, or version 4 of IBTrACS as CSV or NetCDF; unzip an archive first."
_SI = {"wind": 1852 / 3600, "pres": 100.0, "rmw": 1852.0}
"""The factors from knots, millibars and nautical miles, which both formats use."""
_ATCF_ROW = re.compile(r'[\s"]*[A-Z]{2}[\s"]*([,;\t|])[\s"]*\d+[\s"]*\1', re.IGNORECASE)
_ATCF_HINT = re.compile(r"(?=.*\b\d{10}\b).*\bBEST\b")
"""A line that has this is a row, however damaged, and no title or remark."""
_ATCF_COLUMNS = {"wind": 8, "pres": 9, "rmw": 19}
_ATCF_NAME = 27
_TECHNIQUE = re.compile(r"(?!\d+$)[A-Z0-9]{3,4}")
_ATCF_ANGLE = re.compile(r"(\d{1,4}) ?([NSEW])", re.IGNORECASE)
_IBTRACS_HEADER = re.compile(r'([,;\t|])[ "]*ISO_TIME', re.IGNORECASE)
_TEN_MINUTE = ("tokyo", "reunion", "bom", "nadi", "wellington", "hko", "kma")
_AGENCIES = ("usa", *_TEN_MINUTE[:5], "newdelhi", "cma", *_TEN_MINUTE[5:], "wmo", "ds824", "td9636", "neumann", "mlc")
_MOST_LISTED = 8


class BestTrack(NamedTuple):
    """In SI and degrees, with NaN for what is not known."""

    label: str
    dates: zones.Dates
    longitude: Floats
    latitude: Floats
    wind: Floats
    pressure: Floats
    radius: Floats
    is_ten_minute: bool


class _Storm(NamedTuple):
    """One of a file's storms."""

    names: list[str]
    """Its id, and then whatever else it is called, ending in its name."""
    season: int
    place: Any
    """Its rows, or its index."""
    is_main: bool = True
    """IBTrACS also has the spurs of a storm that split or merged, under the same name."""

    def __str__(self) -> str:
        return f"{self.names[-1]} of {self.season} ({self.names[0]})" if len(self.names) > 1 else self.names[0]


def read_best_track(path: Path, storm: str | None, season: int | None, agency: str | None) -> BestTrack:
    if not isinstance(storm, str | None):
        raise InputError(f'storm is a name or an id, as "Ike" or "AL092008"; got {storm!r}.')
    season = None if season is None else whole_number("season", season)
    agency = None if agency is None else one_of("agency", str(agency).lower(), _AGENCIES)

    def choose(storms: Sequence[_Storm]) -> _Storm:
        return _chosen(path, storms, storm, season)

    if read_start(path, 4).startswith((b"CDF", b"\x89HDF")):
        return _from_netcdf(path, choose, agency)
    rows = list(enumerate(read_text(path, _MOST_BYTES, _FORMS).split("\n"), 1))
    for at, (_, line) in enumerate(rows[:100]):
        if found := _IBTRACS_HEADER.search(line):
            return _from_csv(path, rows[at:], found[1], choose, agency)
        if found := _ATCF_ROW.match(line):
            if agency:
                raise InputError(f"{path} is an ATCF deck, which has one agency's track. Leave agency out.")
            return _from_atcf(path, rows, found[1], choose)
    raise InputError(f"{path} is no best track in a known form. {_FORMS}")


def _chosen(path: Path, storms: Sequence[_Storm], wanted: str | None, season: int | None) -> _Storm:
    name = wanted and wanted.strip().upper()
    named = [each for each in storms if name is None or name in each.names]
    if storms and not named:
        names = sorted({each.names[-1] for each in storms})
        hint = suggest(name, names) if len(names) <= _MOST_LISTED else "Check its name, or give its id."
        raise InputError(f"{path} has no storm {wanted!r}. {hint}")
    found = [each for each in named if season in (None, each.season)]
    found = [each for each in found if each.is_main] or found
    if len(found) == 1:
        return found[0]
    if not named:
        raise InputError(f"{path} holds no storm. {_FORMS}")
    listed = ", ".join(map(str, (found or named)[-_MOST_LISTED:]))
    fault = f"{len(found)} storms that fit, among them" if found else f"no such storm in {season}, but has"
    raise InputError(f"{path} has {fault} {listed}. Choose one with storm=, a name or an id, and season=.")


def _from_atcf(path: Path, rows: list[Row], separator: str, choose: Callable[..., _Storm]) -> BestTrack:
    """A time has a row for each of its wind radii. Rows may be cut short, and 0 stands for what is not known."""
    kept = {n: line for n, line in rows if _ATCF_ROW.match(line) or _ATCF_HINT.match(line)}
    split = [(n, cells_of(line.upper(), separator)) for n, line in kept.items() if not is_comment(line.lstrip(' "'))]
    for number, cells in split:
        if not _ATCF_ROW.match(kept[number]):
            raise InputError(f"{path}, line {number}, does not start with a basin and a number, as AL, 09. Mend it.")
        if len(cells) < 9:
            raise InputError(f"{path}, line {number}, ends before its wind. Mend the line, or download it again.")
        if not _TECHNIQUE.fullmatch(cells[4]):
            raise InputError(f"{path}, line {number}, has {cells[4]!r} where BEST belongs. Mend the line.")
        if any(cell.isdecimal() for cell in cells[10:11]):
            raise InputError(f"{path}, line {number}, has a number where the storm's type belongs. Mend its columns.")
    best = [(n, _atcf_date(path, n, cells), cells + [""] * _ATCF_NAME) for n, cells in split if cells[4] == "BEST"]
    if not best:
        raise InputError(f"{path} has no rows marked BEST, and may hold forecasts. Give the storm's b-deck.")
    storm = choose(_atcf_storms(best))
    lines, when, cells = (list(each) for each in zip(*storm.place, strict=True))
    places = [
        np.array([_atcf_angle(path, n, row[at], signs) for n, _, row in storm.place])
        for at, signs in ((7, "EW"), (6, "NS"))
    ]
    sizes = [_numbers(path, [row[at] for row in cells], lines) * _SI[name] for name, at in _ATCF_COLUMNS.items()]
    return _one_row_a_time(f"{storm} in {path}", np.array(when), places, sizes, is_ten_minute=False)


def _atcf_storms(rows: list[tuple[int, np.datetime64, list[str]]]) -> list[_Storm]:
    """Numbers are used again each year, so a month's pause parts two storms."""
    storms = []
    for code, same in grouped((f"{row[2][0]}{int(row[2][1]):02}", row) for row in rows).items():
        same = sorted(same, key=lambda row: row[1])
        cuts = 1 + np.flatnonzero(np.diff([row[1] for row in same]) > np.timedelta64(30, "D"))
        for start, stop in zip([0, *cuts], [*cuts, len(same)], strict=True):
            year, names = int(same[start][2][2][:4]), filter(None, (row[2][_ATCF_NAME] for row in same[start:stop]))
            storms.append(_Storm([f"{code}{year}", *dict.fromkeys(names)], year, same[start:stop]))
    return storms


def _atcf_date(path: Path, line: int, cells: list[str]) -> np.datetime64:
    hour, minutes = cells[2], cells[3] or "0"
    with contextlib.suppress(ValueError):
        if len(hour) == 10:
            return np.datetime64(datetime.datetime.strptime(f"{hour} {minutes}", "%Y%m%d%H %M"), "us")
    raise InputError(f"{path}, line {line}: {hour!r} and {cells[3]!r} are no time as YYYYMMDDHH and minutes. Mend it.")


def _atcf_angle(path: Path, line: int, cell: str, signs: str) -> float:
    found = _ATCF_ANGLE.fullmatch(cell)
    if not found or found[2] not in signs:
        raise InputError(f"{path}, line {line}: {cell!r} is not in tenths of a degree, as 172{signs[0]} is. Mend it.")
    return int(found[1]) / (10 if found[2] == signs[0] else -10)


def _numbers(path: Path, cells: list[str], lines: list[int]) -> Floats:
    return np.array(numbers_of(path, cells, lines, decimal_marks(cells)))


def _from_csv(
    path: Path, rows: list[Row], separator: str, choose: Callable[..., _Storm], agency: str | None
) -> BestTrack:
    """Under the names there is a row of units, which has no id. Only the chosen storm's rows are split whole."""
    header = [name.lower() for name in cells_of(rows[0][1], separator)]
    _require_columns(path, header)
    naming: dict[str, int] = {
        name: header.index(name) for name in ("sid", "season", "name", "usa_atcf_id", "track_type") if name in header
    }
    width, by_id, stated = max(naming.values()) + 1, dict[str, _Storm](), dict[str, str]()
    for row in rows[1:]:
        cells = cells_of(row[1], separator) if '"' in row[1] else row[1].split(separator, width)
        if len(cells) < min(width, 3):  # a blank line or a remark
            continue
        facts = {name: cells[at].strip().upper() if at < len(cells) else "" for name, at in naming.items()}
        if facts["sid"] not in ("", "SID") and not facts["sid"].startswith("#"):
            storm = by_id.get(facts["sid"]) or by_id.setdefault(facts["sid"], _ibtracs_storm(facts, []))
            storm.place.append(row)
            if (code := facts.get("usa_atcf_id")) and code not in storm.names:
                storm.names.insert(1, code)
        elif not by_id and not stated:
            stated = dict(zip(header, cells_of(row[1], separator), strict=False))
    storm = choose(list(by_id.values()))
    lines, split = [n for n, _ in storm.place], [cells_of(line, separator) for _, line in storm.place]
    for line, cells in zip(lines, split, strict=True):
        if any(cells[len(header) :]) or len(cells) <= max(map(header.index, ("lat", "lon", "iso_time"))):
            raise InputError(f"{path}, line {line}, has {len(cells)} cells under {len(header)} names. Mend the line.")
    columns = {name: [row[at] if at < len(row) else "" for row in split] for at, name in enumerate(header)}

    def where(row: int) -> str:
        return f"{path}, line {lines[row]}"

    when = zones.to_utc(*dates.parse_dates(columns["iso_time"], where, None), None, where)
    numbers = {name: _numbers(path, columns[name], lines) for name in _numeric(header)}
    return _from_ibtracs(f"{storm} in {path}", when, numbers, stated, columns.get("wmo_agency", []), agency)


def _from_netcdf(path: Path, choose: Callable[..., _Storm], agency: str | None) -> BestTrack:
    from oceanhalo.readers import netcdf  # xarray is slow to import

    with netcdf.dataset(path) as data:
        _require_columns(path, list(data.variables))
        data = data if data["sid"].ndim else data.expand_dims("storm")
        facts = {name: _texts(data[name].values) for name in ("sid", "season", "name", "track_type") if name in data}
        storms = [
            _ibtracs_storm({name: each[at] for name, each in facts.items()}, at) for at in range(len(facts["sid"]))
        ]
        for each, codes in zip(storms, data["usa_atcf_id"].values if "usa_atcf_id" in data else (), strict=False):
            each.names[1:1] = filter(None, _texts(np.unique(codes)))
        storm = choose(storms)
        own = data.isel({data["sid"].dims[0]: storm.place})
        texts = np.array(_texts(own["iso_time"].values))
        numbers = {name: np.asarray(own[name].values, float)[texts != ""] for name in _numeric(list(data.variables))}
        stated = {name: str(own[name].attrs.get("units", "")) for name in numbers}
        official = _texts(own["wmo_agency"].values) if "wmo_agency" in own else []
    label = f"{storm} in {path}"
    when = dates.parse_dates(texts[texts != ""].tolist(), lambda _: label, None)[0]
    return _from_ibtracs(label, when, numbers, stated, official, agency)


def _texts(values: Any) -> list[str]:
    return [(each.decode("latin-1") if isinstance(each, bytes) else str(each)).strip().upper() for each in values]


def _require_columns(path: Path, names: list[str]) -> None:
    if missing := [name.upper() for name in ("sid", "iso_time", "lat", "lon") if name not in names]:
        raise InputError(f"{path} lacks IBTrACS's {', '.join(missing)}. {_FORMS}")


def _numeric(names: list[str]) -> list[str]:
    known = ["lat", "lon", *(f"{agency}_{size}" for agency in _AGENCIES for size in ("lat", "lon", *_SI))]
    return [name for name in known if name in names]


def _ibtracs_storm(facts: Mapping[str, str], place: Any) -> _Storm:
    year = re.match(r"\d{4}", facts.get("season", "")) or re.match(r"\d{4}", facts["sid"])
    names = [facts["sid"], *filter(None, facts.get("name", "").split(":"))]
    return _Storm(names, int(year[0]) if year else 0, place, "SPUR" not in facts.get("track_type", ""))


def _from_ibtracs(
    label: str,
    when: zones.Dates,
    numbers: Mapping[str, Floats],
    stated: Mapping[str, str],
    official: Sequence[str],
    agency: str | None,
) -> BestTrack:
    """Agencies differ, so the wind and the pressure are one's. Few give a radius, so that may be another's."""
    blank = np.full(len(when), np.nan)

    def having(*sizes: str) -> list[str]:
        return [a for a in _AGENCIES if any((numbers.get(f"{a}_{size}", blank) > 0).sum() > 1 for size in sizes)]

    def in_si(agency: str, size: str) -> Floats:
        unit = stated.get(name := f"{agency}_{size}", "")
        other = units.common_factor(unit, {"wind": "speed", "pres": "stress", "rmw": "length"}[size])
        return numbers.get(name, blank) * (other or _SI[size])

    if not (offered := having("wind", "pres")) or agency not in (None, *offered):
        remedy = f"Choose among {', '.join(offered)}" if offered else "Choose another storm, or keep those columns"
        raise InputError(f"{label} has no winds and no pressures from {agency or 'any agency'}. {remedy}.")
    if agency is None:
        note_once(f"the winds and pressures of {label} are those of the agency {(agency := offered[0])!r}")
    own = [numbers.get(f"{agency}_{axis}", blank) for axis in ("lon", "lat")]
    places = [np.where(np.isnan(own[0] + own[1]), numbers[axis], own[n]) for n, axis in enumerate(("lon", "lat"))]
    sized = agency if agency in having("rmw") else next(iter(having("rmw")), agency)
    sources = [each.lower() for each in official] if agency == "wmo" else [agency]
    sizes = [in_si(agency, "wind"), in_si(agency, "pres"), in_si(sized, "rmw")]
    return _one_row_a_time(label, when, places, sizes, is_ten_minute=any(each in _TEN_MINUTE for each in sources))


def _one_row_a_time(
    label: str, when: zones.Dates, places: list[Floats], sizes: list[Floats], *, is_ten_minute: bool
) -> BestTrack:
    """Each value is the first that a row of its time has. A size that is not positive is not known."""
    import pandas  # slow to import

    table = pandas.DataFrame(np.transpose([*places, *(np.where(each > 0, each, np.nan) for each in sizes)]))
    table = table.groupby(when).first().dropna(subset=[0, 1])
    return BestTrack._make([label, table.index.to_numpy(), *table.to_numpy().T, is_ten_minute])
