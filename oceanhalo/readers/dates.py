"""Dates and times of day, in arguments and in tables. One with no zone is in UTC."""

import contextlib
import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.readers import zones
from oceanhalo.readers.zones import Dates, Where

DateLike = str | datetime.date | np.datetime64
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR, _ORDINAL = r"(?:\d{4}|\d\d(?!:))", r"\d\d?(?:st|nd|rd|th)?"
_END_OF_DAY = r"(?![^\W_TZ])"
PACKED_DAY = r"(?:1[89]|2[01])\d\d(?:0[1-9]|1[012])(?:0[1-9]|[12]\d|3[01])"
DAY = re.compile(
    rf"""(?<![\w.+/-])(?:
      \d{{4}}(?:-\d\d?-|/\d\d?/|\.\d\d?\.|[-/ ]{_MONTH}[-/ ])\d\d?{_END_OF_DAY}
    | (?:1[89]|2[01])\d\d-(?:0[1-9]|1[012])(?![\w/.:-])
    | \d\d?(?:-\d\d?-|/\d\d?/|\.\d\d?\.){_YEAR}{_END_OF_DAY}
    | {_ORDINAL}[-/. ]*{_MONTH}[-/., ]*{_YEAR}{_END_OF_DAY}
    | {_MONTH}[-/. ]+{_ORDINAL}[-/, ]+{_YEAR}{_END_OF_DAY}
    | {PACKED_DAY}(?=[T_:-]\d\d|\ \d\d?:|\ [012]\d[0-5]\d(?:\d\d)?(?:Z|"?[,;|\t]))
    )""",
    re.IGNORECASE | re.VERBOSE,
)
"""A calendar day in any usual spelling that cannot be taken for a plain number."""
_CLOCK = re.compile(
    r"(?:(\d\d?)(?:[:.h]?([0-5]\d)(?:[:.]?((?:[0-5]\d|60)(?:[.,]\d+)?))?)?(?![\d:.])\s*(?:([ap])\.?m\b\.?)?)?"
    r"\s*\(?((?:[a-z][a-z/_]*)?\s*(?:[+-]\d\d?(?::?\d\d)?)?)\)?",
    re.IGNORECASE,
)
"""Hours, minutes, seconds, AM or PM, and the zone. Any may be absent."""
_EIGHT_DIGITS = re.compile(r"^\d{8}")
_ORDINAL_SUFFIX = re.compile(r"(?<=\d)(?:st|nd|rd|th)")
_NUMBER_OR_SHORT_MONTH = re.compile(r"\d+|[^\W\d]{3}(?<!\w{4})")
_FILLER_WORD = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(?:at|uhr)\b|^T(?=\d)", re.IGNORECASE)


def as_date(value: Any, what: str = "start_date") -> datetime.date:
    """An argument as a date or a datetime. One that is either already, as pandas's Timestamp is, is unchanged."""
    date = value
    if isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind == "M":
        date = value[()]
    if isinstance(date, np.datetime64):
        date = date.astype("datetime64[D]" if np.datetime_data(date.dtype)[0] in "YMWD" else "datetime64[us]").item()
    if isinstance(value, str):
        date = _from_text(value.strip(), what)
    if not isinstance(date, datetime.date) or date != date:  # pandas's NaT is a datetime
        raise InputError(
            f'{what} must be a date, as "2030-01-31 06:00", a datetime or a numpy.datetime64; got {value!r}.'
        )
    return date


def _from_text(text: str, what: str) -> datetime.date:
    if not (text.isdecimal() and len(text) > 8):  # Python would take the ninth digit for a separator
        for kind in (datetime.date, datetime.datetime):
            with contextlib.suppress(ValueError):
                return kind.fromisoformat(text)
    try:
        local, names = parse_dates([text], lambda _: what, None)
        date: datetime.date = zones.to_utc(local, names, None, lambda _: what)[0].item()
    except InputError as error:
        cause = str(error).partition(". ")[0]  # its remedy is for tables
        raise InputError(f'{cause}. Write it as "2030-01-31 06:00", or with an offset such as +01:00.') from None
    return date


def in_utc(date: datetime.date) -> datetime.date:
    """The same moment as a naive datetime in UTC."""
    zoned = isinstance(date, datetime.datetime) and date.tzinfo is not None
    return date.astimezone(datetime.UTC).replace(tzinfo=None) if zoned else date  # type: ignore[attr-defined]


def instant(value: Any, what: str = "start_date") -> np.datetime64:
    return np.datetime64(in_utc(as_date(value, what)), "us")


def seconds_since(start: np.datetime64, dates: Dates) -> NDArray[np.float64]:
    return np.asarray((dates - start) / np.timedelta64(1, "s"), float)


def in_words(date: np.datetime64) -> str:
    return f"{date.astype('datetime64[us]').item()} UTC"


def parse_dates(texts: Sequence[str], where: Where, day_first: bool | None) -> tuple[Dates, list[str]]:
    """The local date and time in each text, and the zone that it names, or ""."""
    days: dict[str, int] = {}
    clocks: dict[str, tuple[float, str]] = {}
    day_of, seconds, zone_names = [], [], []
    for row, text in enumerate(texts):
        day = DAY.search(text) or _EIGHT_DIGITS.search(text)
        rest = text[: day.start()] + text[day.end() :] if day else ""
        if not day or (clock := clocks.get(rest) or _parse_clock(rest)) is None:
            raise InputError(f"{where(row)}: {text!r} is not a date. Write dates as in 2030-01-31 06:00.")
        clocks[rest] = clock
        day_of.append(days.setdefault(day[0], len(days)))
        seconds.append(clock[0])
        zone_names.append(clock[1])
    midnights = _parse_days(list(days), lambda at: where(day_of.index(at)), day_first)
    return midnights[day_of] + duration(seconds), zone_names


def duration(seconds: Any) -> NDArray[np.timedelta64]:
    return np.asarray(np.round(np.asarray(seconds, float) * 1e6), "timedelta64[us]")


def _parse_clock(text: str) -> tuple[float, str] | None:
    """The seconds after midnight, up to 24:00, and the zone."""
    found = _CLOCK.fullmatch(_FILLER_WORD.sub("", text.strip()).lstrip(" ,_:-").strip(" ,"))
    if not found:
        return None
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.groups()[:3])
    if found[4] and hours <= 12:
        hours = hours % 12 + 12 * (found[4].lower() == "p")
    total = 3600 * hours + 60 * minutes + seconds
    return (total, found[5].strip()) if total <= 86400 else None


def _parse_days(days: list[str], where: Where, day_first: bool | None) -> Dates:
    import pandas  # slow to import

    parts = (_NUMBER_OR_SHORT_MONTH.findall(_ORDINAL_SUFFIX.sub("", day)) for day in days)
    dashed = pandas.Series(list(map("-".join, parts)), dtype=object)

    def parsed(*forms: str) -> Dates:
        """Each day by the first of the formats that fits it, or NaT."""
        dates = np.full(len(days), "NaT", "datetime64[us]")
        for form in forms:
            found = np.asarray(pandas.to_datetime(dashed, format=form, errors="coerce"), "datetime64[us]")
            dates = np.where(np.isnat(dates), found, dates)
        return dates

    plain = parsed("%Y-%m-%d", "%Y%m%d", "%Y-%m", "%d-%b-%y", "%d-%b-%Y", "%b-%d-%y", "%b-%d-%Y", "%Y-%b-%d")
    readings = {
        first: np.where(np.isnat(plain), parsed(f"{order}-%y", f"{order}-%Y"), plain)
        for first, order in ((True, "%d-%m"), (False, "%m-%d"))
        if day_first in (None, first)
    }
    dates = _likelier_order(readings, days, where)
    if np.isnat(dates).any():
        at, order = int(np.isnat(dates).argmax()), "" if day_first is None else f" with day_first={day_first}"
        raise InputError(f"{where(at)}: there is no date {days[at]!r}{order}. Mend it.")
    year_first = parsed("%y-%m-%d")
    if day_first is None and not np.isnat(year_first).any() and np.ptp(year_first) < np.ptp(dates):
        raise InputError(f"{where(0)}: the year of the date {days[0]!r} may be first or last. Write it in four digits.")
    return dates


def _likelier_order(readings: dict[bool, Dates], days: list[str], where: Where) -> Dates:
    """The dates read day first or month first, whichever fits more rows. Dots mean the day first."""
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
