"""Dates and times of day, as they are written. pandas reads them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError

Dates = NDArray[np.datetime64]
Where = Callable[[int], str]
"""From a row's index to the start of a message about it."""

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR, _NTH = r"(?:\d{4}|\d\d(?!:))", r"\d\d?(?:st|nd|rd|th)?"
_END = r"(?![^\W_TZ])"
PACKED_DAY = r"(?:1[89]|2[01])\d\d(?:0[1-9]|1[012])(?:0[1-9]|[12]\d|3[01])"
DAY = re.compile(
    rf"""(?<![\w.+/-])(?:
      \d{{4}}(?:-\d\d?-|/\d\d?/|\.\d\d?\.|[-/ ]{_MONTH}[-/ ])\d\d?{_END}
    | (?:1[89]|2[01])\d\d-(?:0[1-9]|1[012])(?![\w/.:-])
    | \d\d?(?:-\d\d?-|/\d\d?/|\.\d\d?\.){_YEAR}{_END}
    | {_NTH}[-/. ]*{_MONTH}[-/., ]*{_YEAR}{_END}
    | {_MONTH}[-/. ]+{_NTH}[-/, ]+{_YEAR}{_END}
    | {PACKED_DAY}(?=[T_:-]\d\d|\ \d\d?:|\ [012]\d[0-5]\d(?:\d\d)?(?:Z|"?[,;|\t]))
    )""",
    re.IGNORECASE | re.VERBOSE,
)
"""A day that cannot be a plain number."""
CLOCK = re.compile(
    r"(?:(\d\d?)(?:[:.h]?([0-5]\d)(?:[:.]?((?:[0-5]\d|60)(?:[.,]\d+)?))?)?(?![\d:.])\s*(?:([ap])\.?m\b\.?)?)?"
    r"\s*\(?((?:[a-z][a-z/_]*)?\s*(?:[+-]\d\d?(?::?\d\d)?)?)\)?",
    re.IGNORECASE,
)
"""Hours, minutes, seconds, AM or PM, and the zone. Any may be absent."""
_PACKED = re.compile(r"^\d{8}")
_AROUND = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(?:at|uhr)\b|^T(?=\d)", re.IGNORECASE)
_SPELLING = "Write dates as in 2030-01-31 06:00."


def parse(texts: Sequence[str], where: Where, day_first: bool | None) -> tuple[Dates, list[str]]:
    """What the clocks read, and the zone that each text names, or ""."""
    days: dict[str, int] = {}
    clocks: dict[str, tuple[float, str]] = {}
    day_of, seconds, zones = [], [], []
    for row, text in enumerate(texts):
        day = DAY.search(text) or _PACKED.search(text)
        rest = text[: day.start()] + text[day.end() :] if day else ""
        if not day or (clock := clocks.get(rest) or _clock(rest)) is None:
            raise InputError(f"{where(row)}: {text!r} is not a date. {_SPELLING}")
        clocks[rest] = clock
        day_of.append(days.setdefault(day[0], len(days)))
        seconds.append(clock[0])
        zones.append(clock[1])
    midnights = _days(list(days), lambda at: where(day_of.index(at)), day_first)
    return midnights[day_of] + duration(seconds), zones


def duration(seconds: Any) -> NDArray[np.timedelta64]:
    return np.asarray(np.round(np.asarray(seconds, float) * 1e6), "timedelta64[us]")


def _clock(text: str) -> tuple[float, str] | None:
    """The seconds after midnight, up to 24:00, and the zone."""
    found = CLOCK.fullmatch(_AROUND.sub("", text.strip()).lstrip(" ,_:-").strip(" ,"))
    if not found:
        return None
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.groups()[:3])
    if found[4] and hours <= 12:
        hours = hours % 12 + 12 * (found[4].lower() == "p")
    total = 3600 * hours + 60 * minutes + seconds
    return (total, found[5].strip()) if total <= 86400 else None


def _days(days: list[str], where: Where, day_first: bool | None) -> Dates:
    import pandas  # slow to import

    def read(form: str, chosen: Any) -> Dates:
        return np.asarray(pandas.to_datetime(chosen, format=form, errors="coerce"), "datetime64[us]")

    written = pandas.Series(days, dtype=object)
    dashed = written.str.replace(r"(?<=\d)(?:st|nd|rd|th)", "", regex=True).str.findall(r"\d+|[^\W\d]{3}(?<!\w{4})")
    dashed = dashed.str.join("-")

    def by(*forms: str) -> Dates:
        dates = np.full(len(days), "NaT", "datetime64[us]")
        for form in forms:
            dates = np.where(np.isnat(dates), read(form, dashed), dates)
        return dates

    plain = by("%Y-%m-%d", "%Y%m%d", "%Y-%m", "%d-%b-%y", "%d-%b-%Y", "%b-%d-%y", "%b-%d-%Y", "%Y-%b-%d")
    readings = {
        first: np.where(np.isnat(plain), by(f"{order}-%y", f"{order}-%Y"), plain)
        for first, order in ((True, "%d-%m"), (False, "%m-%d"))
        if day_first in (None, first)
    }
    dates = _likelier(readings, days, where)
    if np.isnat(dates).any():
        at, order = int(np.isnat(dates).argmax()), "" if day_first is None else f" with day_first={day_first}"
        raise InputError(f"{where(at)}: there is no date {days[at]!r}{order}. Mend it.")
    year_first = by("%y-%m-%d")
    if day_first is None and not np.isnat(year_first).any() and np.ptp(year_first) < np.ptp(dates):
        raise InputError(f"{where(0)}: the year of the date {days[0]!r} may be first or last. Write it in four digits.")
    return dates


def _likelier(readings: dict[bool, Dates], days: list[str], where: Where) -> Dates:
    """Of day first and month first, that which fits more rows. Dots mean the day first."""
    fewest = min(np.isnat(each).sum() for each in readings.values())
    best, *others = (each for each in readings.values() if np.isnat(each).sum() == fewest)
    for other in others if not fewest else ():
        for at in np.flatnonzero(best != other).tolist():
            if "." not in days[at]:
                first, second = (np.datetime_as_string(each[at], "D") for each in (best, other))
                raise InputError(
                    f"{where(at)}: day and month are in doubt, for the date {days[at]!r} may be {first} or {second}. "
                    "Write the year first, or give read_series day_first=True or day_first=False."
                )
    return best
