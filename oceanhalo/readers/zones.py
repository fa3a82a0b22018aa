"""Time zones: finding them in a table, and converting local times to UTC."""

import datetime
import re
import zoneinfo
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.notices import warn_once

Dates = NDArray[np.datetime64]
Where = Callable[[int], str]
"""Gives the file and line of a row, to start a message with."""

_HOURS_AHEAD = {
    **dict.fromkeys(("UTC", "UT", "GMT", "Z", "WET"), 0),
    **dict.fromkeys(("CET", "MET", "MEZ", "MET/CET", "WEST"), 1),
    **dict.fromkeys(("CEST", "MESZ", "EET"), 2),
}
_HOURS_AHEAD |= {"EEST": 3, "AWST": 8, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_HOURS_AHEAD |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_HOURS_AHEAD |= {"AKDT": -8, "AKST": -9, "HST": -10}
"""Zones' abbreviations, which no library lists. Ambiguous ones, such as CST, IST and BST, are left out."""
IN_THE_USA = {"CST": "-06:00", "AST": "-04:00", "SST": "-11:00", "GST": "+10:00", "ChST": "+10:00"}
_UTC_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([+-])\s*(0?\d|1[0-4])(?:[:.]?([0-5]\d)|(\.5|\.75))?", re.IGNORECASE)
ZONE_NAME = re.compile(
    r"""(?<![A-Za-z])(?:
      (?i:UTC|GMT)(?:\s*[+-]\s*[\d:]+(?:\.\d+)?)? | (?<=[(\[\ ])[+-]\d\d:?\d\d | Etc/[\w+-]+
    | (?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US)/[\w/]+
    | MET/CET | LST/LDT | (?i:local|lokal\w*|ortszeit|NL.tijd) | [A-Z]{1,3}[SD]T | [CEMW]ET | MES?Z
    | (?<=[_(\[])(?:[a-z]{1,2}[sd]t|cet)(?<!last)(?<!list)
    | (?<=[(\[])(?![YMDHS]+\b|ISO|DOY)[A-Z]{3,4}(?=[)\]])
    )(?![A-Za-z])""",
    re.VERBOSE,
)
"""What in a heading names a zone, known or not."""
_ZONE_LABEL = r"time.?zone|zeitzone|fuseau horaire|\btz\b|utc.?offset"
_REMARK_ON_ZONE = re.compile(rf"(?:{_ZONE_LABEL}|\b(?:times?|dates) (?:are|is|in)\b)(.*)", re.IGNORECASE)
_LABELLED_ZONE = re.compile(rf"(?:{_ZONE_LABEL}) *[:=] *([^\s,;]+)", re.IGNORECASE)
_ZONE_LIKE_ABBREVIATION = re.compile(r"(?<![A-Za-z])([A-Z]{1,3}T|WIB|WITA)(?![A-Za-z])")
_ZONE_LIKE_PHRASE = re.compile(
    rf"""(?i:{_ZONE_LABEL} | (standard|daylight|summer|local)\ time | \((eastern|central|mountain|pacific)\)
    | (UTC|GMT)\s*[+-]\s*0*[1-9] | \([+-]\d\d?\))""",
    re.VERBOSE,
)
_REMEDY = 'Give read_series the zone, as time_zone="Europe/Paris" or time_zone="+01:00".'


def zone(name: str) -> datetime.tzinfo | None:
    if name.upper() in _HOURS_AHEAD:
        return datetime.timezone(datetime.timedelta(hours=_HOURS_AHEAD[name.upper()]))
    if offset := _UTC_OFFSET.fullmatch(name):
        ahead = datetime.timedelta(hours=int(offset[2]) + float(offset[4] or 0), minutes=int(offset[3] or 0))
        return datetime.timezone(ahead if offset[1] == "+" else -ahead)
    try:
        return zoneinfo.ZoneInfo(name) if "/" in name else None
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return None


def completed(path: Path, names: list[str], headings: str, comments: str, option: str | None) -> list[str]:
    """Each row's zone. Rows with none get the one in the dates' headings or the comments, unless the user gave one."""
    if option:
        if all(map(zone, set(names))):
            warn_once(f"{path}: the dates have zones of their own, so time_zone={option!r} is not used.")
        return names
    named = next(filter(None, map(ZONE_NAME.search, [headings, *_REMARK_ON_ZONE.findall(comments)])), None)
    unknown = _LABELLED_ZONE.search(comments)
    stated = named[0] if named else unknown[1] if unknown else ""
    hint = _ZONE_LIKE_ABBREVIATION.search(headings) or _ZONE_LIKE_PHRASE.search(comments)
    if hint and not stated and not any(names):
        warn_once(
            f"{path}: the dates are taken as UTC, though the text above them has {hint[0]!r}. "
            "Say which zone they are in with time_zone=."
        )
    return [name or stated for name in names]


def to_utc(local: Dates, names: Sequence[str], otherwise: str | None, where: Where) -> Dates:
    """Local times in UTC. `names` has each row's zone. `otherwise` stands in for one that is absent or unknown."""
    dates, named = local.copy(), np.array(names)
    for name in dict.fromkeys(names):
        rows = np.flatnonzero(named == name)
        if not name and not otherwise and any(zone(each) != datetime.UTC for each in set(names) - {""}):
            raise InputError(f"{where(rows[0])}: this date has no time zone, and others have. {_REMEDY}")
        found = zone(name) or zone(otherwise or name or "UTC")
        if found is None:
            raise InputError(f"{where(rows[0])}: the dates' time zone {name!r} is unknown or ambiguous. {_REMEDY}")
        dates[rows] = _localized(local[rows], found)
    if np.isnat(dates).any():
        row = int(np.isnat(dates).argmax())
        raise InputError(
            f"{where(row)}: the clocks changed, so the date {np.datetime_as_string(local[row], 'm')} came twice or "
            'never. Give the dates their offsets, or if the clock did not change, give one as time_zone="+01:00".'
        )
    return dates


def _localized(local: Dates, found: datetime.tzinfo) -> Dates:
    """To UTC. The rows' order resolves the hour that repeats when clocks go back; NaT where it cannot."""
    import pandas  # slow to import

    order = -1 if local[0] > local[-1] else 1
    index = pandas.DatetimeIndex(local[::order])
    try:
        zoned = index.tz_localize(found, ambiguous="infer", nonexistent="NaT")
    except Exception:  # its class depends on pandas's version
        zoned = index.tz_localize(found, ambiguous="NaT", nonexistent="NaT")
    return np.asarray(zoned.tz_convert(None), "datetime64[us]")[::order]
