"""Which columns of a table hold its dates, and what the dates are."""

import re
from typing import NamedTuple

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats
from oceanhalo.notices import note_once, warn_once
from oceanhalo.readers import delimited, numerals, zones
from oceanhalo.readers.dates import DAY, PACKED_DAY, duration, parse_dates
from oceanhalo.readers.sheets import CLOCK_CELL, DATE_WORD, TIME_WORD, YEAR_WORD, Sheet, mostly
from oceanhalo.readers.zones import Dates

_PART_HEADINGS = {
    "year": YEAR_WORD.pattern,
    "day of the year": r"doy|ddd|jday|yday|day.?of.?(the.?)?year|julian.?day|year.?day|jd",
    "month": r"months?|mon?|mm|mn|mth|monat|maand|mois|mes",
    "day": r"days?|dd|dy|da|tag|dag|jour|d[ií]a",
    "hour": r"hours?|hrs?|hh|hh24|stunde|uur|heure|hora",
    "minute": r"minutes?|mins?|mm|mn|mi|minuto",
    "second": r"seconds?|secs?|ss|sekunde",
}
"""The first column headed "mm" is the month, and the second the minute."""
_CLOCK_PARTS = {"hour": (3600, 24), "minute": (60, 59), "second": (1, 60)}
"""Each part's length in seconds, and its largest value."""
CALENDAR_WORD = re.compile(r"(?<![a-z])(date(time)?|datum|fecha|yyyymm\w*)(?![a-z])", re.IGNORECASE)
_CLOCK_WORD = re.compile(r"(time|hh:?mm(:?ss)?|(uhr)?zeit|tijd|utc|gmt)(?![a-z])", re.IGNORECASE)
_ZONE_WORD = re.compile(r"tz(_cd)?|time.?zone|zeitzone|utc.?offset", re.IGNORECASE)
_DAY_MONTH_ORDER = re.compile(r"(dd\W?mm|datum)|mm\W?dd\W?yy", re.IGNORECASE)
_UNIT_OR_ZONE_SUFFIX = re.compile(r"\s*[(\[].*|[_ ](utc|gmt)$", re.IGNORECASE)
_PART_CELLS = {"month": r"\d\d?|\D+", "day": r"\d\d?", "day of the year": r"\d{1,3}([.,]\d*)?"}
_LONG_YEAR = r"[12]\d{3}([.,]\d*)?"
_LONG_OR_SHORT_YEAR = rf"{_LONG_YEAR}|\d\d?"
_DECIMALS = re.compile(r"[.,]\d*$")
_FULL_CLOCK = re.compile(r"([01]\d|2[0-4])(:?[0-5]\d){1,2}")
_CLOCK_WITHOUT_COLON = re.compile(r"\d\d?[.h]\d\d|\d+Z?")
_HOUR_WITH_MINUTES = re.compile(r"\d\d?:|\d{3,4}$")
_AM_OR_PM = re.compile(r"[ap]\.?m\.?", re.IGNORECASE)
_PACKED_DATE = re.compile(rf"{PACKED_DAY}(([01]\d|2[0-4])([0-5]\d){{0,2}})?")


Roles = dict[str, int]
"""The index of the column that holds each part of the dates, such as "date", "year" or "clock"."""


class SeriesOptions(NamedTuple):
    """The arguments of `read_series` that bear on finding the times and values."""

    column: str | int | None
    time_units: str | None
    has_start: bool
    day_first: bool | None
    time_zone: str | None


def dates_of(sheet: Sheet, options: SeriesOptions) -> tuple[Dates, list[int]] | None:
    """The rows' dates in UTC, and the columns that they came from. None if the table has no dates."""
    roles = _text_dates(sheet)
    if not roles and not options.time_units:
        roles = _headed_parts(sheet) or _packed_dates(sheet, options) or _unheaded_parts(sheet)
    if not roles:
        return None
    delimited.require_width(sheet.path, sheet.lines, sheet.rows, len(sheet.columns))
    texts = _day_texts(sheet, roles)
    if not mostly(_has_clock, texts):
        roles |= _time_of_day(sheet, roles, texts, options)
    if "clock" in roles:
        texts = [f"{day} {clock}" for day, clock in zip(texts, _clock_texts(sheet, roles["clock"]), strict=True)]
    headings = " ".join(sheet.names[at] for at in roles.values())
    local, named = parse_dates(texts, sheet.where, _day_first(headings, options))
    local = local + duration(_seconds_after(sheet, roles, local))
    zoned = next((at for at in range(len(sheet.columns)) if _is_zone_column(sheet, at, roles)), None)
    if zoned is not None:
        local_names = zones.IN_THE_USA if sheet.names[zoned] == "tz_cd" else {}
        named = [local_names.get(cell, cell) or own for cell, own in zip(sheet.columns[zoned], named, strict=True)]
    named = zones.completed(sheet.path, named, headings, sheet.comments, options.time_zone)
    used = [*roles.values(), *([] if zoned is None else [zoned])]
    return zones.to_utc(local, named, options.time_zone, sheet.where), used


def _whole_within(values: Floats, least: int, most: int) -> bool:
    return bool(((values >= least) & (values <= most) & (values == np.round(values))).all())


def _has_clock(text: str) -> bool:
    return bool(numerals.DIGIT.search(DAY.sub("", text))) if DAY.search(text) else len(text) > 8


def _text_dates(sheet: Sheet) -> Roles:
    """The column of dates written as text. Of several, the first that varies, preferring one with times of day."""
    found = [at for at, cells in enumerate(sheet.columns) if mostly(DAY.search, cells)]
    varying = [at for at in found if len(set(sheet.columns[at])) > 1]
    timed = [at for at in varying if mostly(_has_clock, sheet.columns[at])]
    if len(likely := timed or varying or found) > 1:
        note_once(f"{sheet.path} has dates in several columns, of which column {likely[0] + 1} is taken")
    return {"date": likely[0]} if likely else {}


def _parts_by_heading(sheet: Sheet) -> Roles:
    roles: Roles = {}
    for at, name in enumerate(_UNIT_OR_ZONE_SUFFIX.sub("", name.lstrip("#")) for name in sheet.names):
        fitting = [part for part, words in _PART_HEADINGS.items() if re.fullmatch(words, name, re.IGNORECASE)]
        if part := next((part for part in fitting if part not in roles and (part != "minute" or "hour" in roles)), ""):
            roles[part] = at
    return roles


def _headed_parts(sheet: Sheet) -> Roles:
    """Columns headed year, month, day and so on. "yy" and "dd" may be other things, so their numbers must fit."""
    roles = _parts_by_heading(sheet)
    if "year" not in roles:
        return {}
    if "day" in roles and "month" not in roles:
        roles.setdefault("day of the year", roles.pop("day"))
    if "day" in roles or "day of the year" in roles:
        roles.pop("day of the year" if "day" in roles else "month", None)
    elif not _year_is_time_axis(sheet, roles):
        return {}
    forms = _PART_CELLS | {"year": _LONG_OR_SHORT_YEAR if "day" in roles else _LONG_YEAR}
    fitting = (mostly(re.compile(forms[r]).fullmatch, sheet.integer_texts(roles[r])) for r in forms if r in roles)
    return roles if all(fitting) else {}


def _year_is_time_axis(sheet: Sheet, roles: Roles) -> bool:
    """Whether a column of years, with no days, is the time axis. It is unless another column could be."""
    others = (name for at, name in enumerate(sheet.names) if at not in roles.values())
    first = TIME_WORD.match(sheet.names[roles["year"]]) or set(_numeric_columns(sheet)[:1]) <= set(roles.values())
    return bool(first) and not any(TIME_WORD.match(name) or CALENDAR_WORD.search(name) for name in others)


def _numeric_columns(sheet: Sheet) -> list[int]:
    """The columns of numbers, without one of row numbers."""
    numbers = [at for at, cells in enumerate(sheet.columns) if mostly(numerals.NUMBER.fullmatch, cells)]
    if len(numbers) < 3 or not any(sheet.names):
        return numbers
    cells = sheet.columns[numbers[0]]
    return numbers[1:] if sheet.is_index(numbers[0]) and int(cells[-1]) - int(cells[0]) < len(cells) else numbers


def _packed_dates(sheet: Sheet, options: SeriesOptions) -> Roles:
    """Dates written as one number, such as 200809120100, in the column that would hold the times."""
    numbers = _numeric_columns(sheet)
    headed = [at for at in numbers if CALENDAR_WORD.search(sheet.names[at])]
    timed = [at for at in numbers if TIME_WORD.match(sheet.names[at]) or DATE_WORD.search(sheet.names[at])]
    for at in headed or timed or numbers[:2]:
        if sheet.time_unit(at):
            return {}
        digits = sheet.integer_texts(at)
        valid = [each for each in digits if _PACKED_DATE.fullmatch(each)]
        sure = bool(headed) or mostly(lambda each: len(each) > 10, valid)
        if len(valid) > (0.5 if sure else 0.9) * len(digits) and (sure or _unlike_seconds(sheet, at, digits, options)):
            return {"packed": at}
        if len(set(digits)) > 1 and not (headed or timed):
            break
    return {}


def _unlike_seconds(sheet: Sheet, at: int, digits: list[str], options: SeriesOptions) -> bool:
    """Whether numbers that fit packed dates cannot be seconds. 20300101 s is only 235 days, so even steps may be."""
    steps = np.diff(np.sort(numerals.floats(digits)))
    if min(digits) < "19":
        return False
    if len(digits[0]) > 8 or not steps.all() or len(set(steps.tolist())) > 1 or options.has_start:
        return True
    if at + 2 < len(sheet.columns) and _is_clock(sheet.columns[at + 1], repeating=False):
        return True
    warn_once(
        f"{sheet.path}: times such as {digits[0]} are taken as seconds, but may be dates. "
        'Say which, with start_date= or time_units="s".'
    )
    return False


def _is_clock(cells: list[str], repeating: bool) -> bool:
    """Whether the cells are times such as 0600. Unless days repeat, only a leading zero or a colon shows that."""
    shown = repeating or any(cell.startswith("0") or ":" in cell for cell in cells)
    return shown and all(map(_FULL_CLOCK.fullmatch, cells))


def _unheaded_parts(sheet: Sheet) -> Roles:
    """Dates known by their values alone: a repeating year, with a month and a day or with a day of the year."""
    numbers = _numeric_columns(sheet)
    if len(numbers) < 3 or any(TIME_WORD.match(name) and name != "T" for name in sheet.names):
        return {}
    first, second, third = (sheet.numbers(at) for at in numbers[:3])

    def years(values: Floats) -> bool:
        return _whole_within(values, 1800, 2199) and len(values) > 1 and bool(np.median(abs(np.diff(values))) < 1)

    if years(first) and len(numbers) > 3 and _whole_within(second, 1, 12) and _whole_within(third, 1, 31):
        return dict(zip(("year", "month", "day"), numbers, strict=False))
    if years(third) and len(numbers) > 3 and _whole_within(first, 1, 31) and _whole_within(second, 1, 31):
        return dict(zip(("day or month", "month or day", "year"), numbers, strict=False))
    if years(first) and _whole_within(np.floor(second), 1, 366) and second.max() > 31:
        return dict(zip(("year", "day of the year"), numbers, strict=False))
    if years(first):
        raise InputError(
            f"{sheet.path} seems to have dates, with years in column {numbers[0] + 1}. Head their columns, as "
            'year, month, day, hour. If those are seconds, give time_units="s".'
        )
    return {}


def _day_texts(sheet: Sheet, roles: Roles) -> list[str]:
    """Each row's day as text. A missing month or day counts as the first."""
    if "date" in roles:
        return sheet.columns[roles["date"]]
    if "packed" in roles:
        return sheet.integer_texts(roles["packed"])
    parts = {role: sheet.integer_texts(at) for role, at in roles.items()}
    years = [_DECIMALS.sub("", year) for year in parts["year"]]
    years = [f"{int(y) + (2000 if int(y) < 69 else 1900)}" if y.isdecimal() and len(y) < 3 else y for y in years]
    if "day or month" in roles:
        return list(map("/".join, zip(parts["day or month"], parts["month or day"], years, strict=True)))
    ones = ["1"] * len(years)
    return list(map("-".join, zip(years, parts.get("month", ones), parts.get("day", ones), strict=True)))


def _time_of_day(sheet: Sheet, roles: Roles, days: list[str], options: SeriesOptions) -> Roles:
    """The columns that hold the time of day, for dates that have none of their own."""
    free = [
        at for at, name in enumerate(sheet.names) if at not in roles.values() and options.column not in (name, at + 1)
    ]
    repeating, last = len(set(days)) < len(days), len(sheet.columns) - 1
    if "hour" in roles:
        return _as_clock(sheet, roles)
    for at in free:
        if mostly(CLOCK_CELL.match, sheet.columns[at]):
            return {"clock": at}
    named = {role: at for role, at in _parts_by_heading(sheet).items() if role in _CLOCK_PARTS and at in free}
    if "hour" in named:
        return named | _as_clock(sheet, named)
    for at in free:
        unit = sheet.time_unit(at)
        if unit and TIME_WORD.match(sheet.names[at]):
            elapsed = sheet.is_elapsed_time(at) and (len(set(days)) > 1 or "date" not in roles)
            if not elapsed and (unit * sheet.numbers(at) <= 86400).all():
                return {"since midnight": at}
        elif _CLOCK_WORD.match(sheet.names[at]) and mostly(_CLOCK_WITHOUT_COLON.match, sheet.columns[at]):
            return {"hour" if _is_decimal_hours(sheet, at) else "clock": at}
        elif sheet.names[at] == "H" and repeating and _whole_within(sheet.numbers(at), 0, 24) and at < last:
            return {"hour": at}
    return _unheaded_time_of_day(sheet, roles, free, repeating)


def _is_decimal_hours(sheet: Sheet, at: int) -> bool:
    """Whether 0.50 means half an hour, as it does beside 1.00 or 1.75, and not 50 minutes."""
    parts = {cell.partition(".")[2] for cell in sheet.columns[at]}
    decimal = max(parts) >= "60" or {"00", "50"} <= parts <= {"00", "25", "50"}
    if decimal:
        note_once(f"{sheet.path}: column {at + 1} is taken as hours with decimals, and not as hours and minutes")
    return decimal


def _as_clock(sheet: Sheet, roles: Roles) -> Roles:
    """The column of hours as the clock, if they are written 06:00 or 0600."""
    return {"clock": roles["hour"]} if any(map(_HOUR_WITH_MINUTES.match, sheet.columns[roles["hour"]])) else {}


def _unheaded_time_of_day(sheet: Sheet, roles: Roles, free: list[int], repeating: bool) -> Roles:
    """The columns that follow the day, as long as they fit. The last of the numbers is left for the values."""
    at, found = max(roles.values()) + 1, {}
    free = [each for each in _numeric_columns(sheet)[:-1] if each in free and not sheet.names[each]]
    if at in free and _is_clock(sheet.columns[at], repeating):
        return {"clock": at}
    for role, (_, most) in _CLOCK_PARTS.items():
        if at not in free or not _whole_within(sheet.numbers(at), 0, most) or not (repeating or "year" in roles):
            break
        found[role], at = at, at + 1
    if found:
        note_once(
            f"{sheet.path}: " + ", ".join(f"column {at + 1} is taken as the {role}" for role, at in found.items())
        )
    return found


def _clock_texts(sheet: Sheet, at: int) -> list[str]:
    """Each row's time of day, with the zeros that a spreadsheet drops from 0005, and any column of AM and PM."""
    cells = sheet.columns[at]
    if all(map(str.isdecimal, cells)):
        hours = max(map(len, cells)) < 3 and max(map(int, cells)) <= 24 and "mm" not in sheet.names[at].lower()
        digits = 2 if hours else 6 if max(map(len, cells)) > 4 or "mmss" in sheet.names[at].lower() else 4
        cells = [cell.zfill(digits) for cell in cells]
    if "" in cells:
        raise InputError(f"{sheet.where(cells.index(''))}: this date has no time of day. Mend the line.")
    for halves in sheet.columns:
        if mostly(_AM_OR_PM.fullmatch, halves):
            return list(map(" ".join, zip(cells, halves, strict=True)))
    return cells


def _seconds_after(sheet: Sheet, roles: Roles, local: Dates) -> Floats:
    """The seconds that numeric columns, such as the hour or the day of the year, add to each date."""
    years = local.astype("datetime64[Y]")
    days = ((years + 1).astype("datetime64[D]") - years).astype(float)

    def numbers(role: str, least: float, beyond: Floats | float) -> Floats:
        values = sheet.numbers(roles[role])
        for row in np.flatnonzero(~((values >= least) & (values < beyond))).tolist():
            raise InputError(f"{sheet.where(row)}: {sheet.columns[roles[role]][row]!r} is no date's {role}. Mend it.")
        return values

    total = np.zeros(len(local))
    for role, (seconds, most) in _CLOCK_PARTS.items():
        if role in roles and roles[role] != roles.get("clock"):
            total += seconds * numbers(role, 0, most + 1)
    if "since midnight" in roles:
        total += numbers("since midnight", 0, np.inf) * (sheet.time_unit(roles["since midnight"]) or 1)
    if "day of the year" in roles:
        total += 86400 * (numbers("day of the year", 1, days + 1) - 1)
    elif list(roles) == ["year"]:
        total += 86400 * days * (numbers("year", 0, np.inf) % 1)
    return total


def _day_first(headings: str, options: SeriesOptions) -> bool | None:
    """The user's order of day and month, or else the headings'. A German or Dutch one means the day first."""
    if options.day_first is None and (found := _DAY_MONTH_ORDER.search(headings)):
        return bool(found[1])
    return options.day_first


def _is_zone_column(sheet: Sheet, at: int, roles: Roles) -> bool:
    name = sheet.names[at]
    may_be = name.lower() == "zone" or (not name and at - 1 in roles.values())
    return bool(_ZONE_WORD.fullmatch(name)) or (may_be and mostly(zones.ZONE_NAME.fullmatch, sheet.columns[at]))
