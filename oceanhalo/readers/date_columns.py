"""Which columns of a table hold its dates, and what the dates are."""

import re
from typing import NamedTuple

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.notices import note_once, warn_once
from oceanhalo.readers import delimited, numerals, stamps, units, zones
from oceanhalo.readers.resampling import Floats
from oceanhalo.readers.sheets import CLOCK_CELL, DATE_WORD, YEAR_WORD, Sheet, mostly
from oceanhalo.readers.stamps import DAY, PACKED_DAY, Dates

_PARTS = {
    "year": YEAR_WORD.pattern,
    "day of the year": r"doy|ddd|jday|yday|day.?of.?(the.?)?year|julian.?day|year.?day|jd",
    "month": r"months?|mon?|mm|mn|mth|monat|maand|mois|mes",
    "day": r"days?|dd|dy|da|tag|dag|jour|d[ií]a",
    "hour": r"hours?|hrs?|hh|hh24|stunde|uur|heure|hora",
    "minute": r"minutes?|mins?|mm|mn|mi|minuto",
    "second": r"seconds?|secs?|ss|sekunde",
}
"""Their headings. The first "mm" is the month, and the second the minute."""
_OF_THE_DAY = {"hour": (3600, 24), "minute": (60, 59), "second": (1, 60)}
"""The seconds in each, and the most that there may be."""
TIME_WORD = re.compile(
    r"(t|time|elapsed|seconds?|minutes?|hours?|days?|months?|years?|zeit|temps|tiempo)(?![a-z])", re.IGNORECASE
)
CALENDAR_WORD = re.compile(r"(?<![a-z])(date(time)?|datum|fecha|yyyymm\w*)(?![a-z])", re.IGNORECASE)
_CLOCK_WORD = re.compile(r"(time|hh:?mm(:?ss)?|(uhr)?zeit|tijd|utc|gmt)(?![a-z])", re.IGNORECASE)
_ZONE_WORD = re.compile(r"tz(_cd)?|time.?zone|zeitzone|utc.?offset", re.IGNORECASE)
_YEAR = r"[12]\d{3}([.,]\d*)?"
_PACKED = re.compile(rf"{PACKED_DAY}(([01]\d|2[0-4])([0-5]\d){{0,2}})?")


class Asked(NamedTuple):
    """What the user has said."""

    column: str | int | None
    time_units: str | None
    has_start: bool
    day_first: bool | None
    time_zone: str | None


def dates_of(sheet: Sheet, asked: Asked) -> tuple[Dates, list[int]] | None:
    """In UTC, with the columns that they came from. None if the table has no dates."""
    roles = _written(sheet) or (None if asked.time_units else _named(sheet) or _packed(sheet, asked))
    roles = roles or (None if asked.time_units else _unnamed(sheet, asked))
    if not roles:
        return None
    delimited.require_width(sheet.path, sheet.lines, sheet.split, len(sheet.columns))
    texts = _days(sheet, roles)
    if not mostly(_has_clock, texts):
        roles |= _time_of_day(sheet, roles, texts, asked)
    if "clock" in roles:
        texts = [f"{day} {clock}" for day, clock in zip(texts, _clocks(sheet, roles["clock"]), strict=True)]
    headings = " ".join(sheet.names[at] for at in roles.values())
    local, named = stamps.parse(texts, sheet.where, _day_first(headings, asked))
    local = local + stamps.duration(_seconds_after(sheet, roles, local))
    zoned = next((at for at in range(len(sheet.columns)) if _is_zone_column(sheet, at, roles)), None)
    if zoned is not None:
        local_names = zones.IN_THE_USA if sheet.names[zoned] == "tz_cd" else {}
        named = [local_names.get(cell, cell) or own for cell, own in zip(sheet.columns[zoned], named, strict=True)]
    named = _with_stated_zone(sheet, headings, named, asked)
    used = [*roles.values(), *([] if zoned is None else [zoned])]
    return zones.to_utc(local, named, asked.time_zone, sheet.where), used


def floats(cells: list[str]) -> Floats:
    """NaN for whatever is no plain number."""
    try:
        return np.array(cells, float)
    except ValueError:
        plain = (cell.replace(",", ".") for cell in cells)
        return np.array([float(cell) if re.fullmatch(r"-?\d+(\.\d*)?", cell) else np.nan for cell in plain])


def is_index(name: str, cells: list[str]) -> bool:
    """pandas's or a spreadsheet's row numbers."""
    unnamed = re.fullmatch(r"|unnamed.*|index|cycle|#", name, re.IGNORECASE)
    return bool(unnamed) and all(map(str.isdecimal, cells)) and bool((np.diff(floats(cells)) > 0).all())


def is_counter(sheet: Sheet, at: int) -> bool:
    """A column of time elapsed, which a run's own gauges have beside their dates."""
    name = sheet.names[at]
    stated = TIME_WORD.match(name) and (at == 0 or _seconds_in(name))
    return bool(stated or name.lower() == "elapsed") and bool((np.diff(floats(sheet.columns[at])) > 0).all())


def _seconds_in(heading: str) -> float | None:
    """In the unit of time that it states."""
    return units.usual(units.in_heading(heading, "time") or "", "time")


def _within(values: Floats, least: int, most: int) -> bool:
    return bool(((values >= least) & (values <= most) & (values == np.round(values))).all())


def _has_clock(text: str) -> bool:
    return bool(re.search(r"\d", DAY.sub("", text))) if DAY.search(text) else len(text) > 8


def _written(sheet: Sheet) -> dict[str, int]:
    """Of several columns of dates, the first that is not the same all the way down."""
    found = [at for at, cells in enumerate(sheet.columns) if mostly(DAY.search, cells)]
    timed = [at for at in found if len(set(sheet.columns[at])) > 1 and mostly(_has_clock, sheet.columns[at])]
    varying = [at for at in found if len(set(sheet.columns[at])) > 1]
    if len(likely := timed or varying or found) > 1:
        note_once(f"{sheet.path} has dates in several columns, of which column {likely[0] + 1} is taken")
    return {"date": likely[0]} if likely else {}


def _bare(name: str) -> str:
    return re.sub(r"\s*[(\[].*|[_ ](utc|gmt)$", "", name.lstrip("#"), flags=re.IGNORECASE)


def _parts(sheet: Sheet) -> dict[str, int]:
    roles: dict[str, int] = {}
    for at, name in enumerate(map(_bare, sheet.names)):
        fitting = [part for part, words in _PARTS.items() if re.fullmatch(words, name, re.IGNORECASE)]
        if part := next((part for part in fitting if part not in roles and (part != "minute" or "hour" in roles)), ""):
            roles[part] = at
    return roles


def _named(sheet: Sheet) -> dict[str, int]:
    """A year, and the columns that go with it. "yy" and "dd" may be other things, so their numbers must fit."""
    roles = _parts(sheet)
    if "year" not in roles:
        return {}
    if "day" in roles and "month" not in roles:
        roles.setdefault("day of the year", roles.pop("day"))
    if "day" in roles or "day of the year" in roles:
        roles.pop("day of the year" if "day" in roles else "month", None)
    elif not _stands_for_the_times(sheet, roles):
        return {}
    years = _YEAR if "day" not in roles else f"{_YEAR}|\\d\\d?"
    forms = {"year": years, "month": r"\d\d?|\D+", "day": r"\d\d?", "day of the year": r"\d{1,3}([.,]\d*)?"}
    fitting = (mostly(re.compile(forms[r]).fullmatch, _digits(sheet.columns[roles[r]])) for r in forms if r in roles)
    return roles if all(fitting) else {}


def _stands_for_the_times(sheet: Sheet, roles: dict[str, int]) -> bool:
    """Of a year that has no day: it does unless another column would."""
    others = (name for at, name in enumerate(sheet.names) if at not in roles.values())
    first = TIME_WORD.match(sheet.names[roles["year"]]) or set(_leading(sheet)[:1]) <= set(roles.values())
    return bool(first) and not any(TIME_WORD.match(name) or CALENDAR_WORD.search(name) for name in others)


def _leading(sheet: Sheet) -> list[int]:
    """The columns of numbers, but for row numbers."""
    numbers = [at for at, cells in enumerate(sheet.columns) if mostly(numerals.NUMBER.fullmatch, cells)]
    if len(numbers) < 3 or not any(sheet.names):
        return numbers
    name, cells = sheet.names[numbers[0]], sheet.columns[numbers[0]]
    return numbers[1:] if is_index(name, cells) and int(cells[-1]) - int(cells[0]) < len(cells) else numbers


def _digits(cells: list[str]) -> list[str]:
    return [f"{n:.0f}" if n.is_integer() else cell for cell, n in zip(cells, floats(cells).tolist(), strict=True)]


def _packed(sheet: Sheet, asked: Asked) -> dict[str, int]:
    """As 200809120100, in the column that would be the times."""
    numbers = _leading(sheet)
    headed = [at for at in numbers if CALENDAR_WORD.search(sheet.names[at])]
    timed = [at for at in numbers if TIME_WORD.match(sheet.names[at]) or DATE_WORD.search(sheet.names[at])]
    for at in headed or timed or numbers[:2]:
        if _seconds_in(sheet.names[at]):
            return {}
        digits = _digits(sheet.columns[at])
        valid = [each for each in digits if _PACKED.fullmatch(each)]
        sure = bool(headed) or mostly(lambda each: len(each) > 10, valid)
        if len(valid) > (0.5 if sure else 0.9) * len(digits) and (sure or _unlike_seconds(sheet, at, digits, asked)):
            return {"packed": at}
        if len(set(digits)) > 1 and not (headed or timed):
            break
    return {}


def _unlike_seconds(sheet: Sheet, at: int, digits: list[str], asked: Asked) -> bool:
    """Eight digits at even steps may as well be seconds, in the eighth month of a run."""
    steps = np.diff(np.sort(floats(digits)))
    if min(digits) < "19":
        return False
    if len(digits[0]) > 8 or not steps.all() or len(set(steps.tolist())) > 1 or asked.has_start:
        return True
    if at + 2 < len(sheet.columns) and _is_clock(sheet.columns[at + 1], repeating=False):
        return True
    warn_once(
        f"{sheet.path}: times such as {digits[0]} are taken as seconds, but may be dates. "
        'Say which, with start_date= or time_units="s".'
    )
    return False


def _is_clock(cells: list[str], repeating: bool) -> bool:
    """As 0600. Where the days do not repeat, only a zero in front or a colon tells it from a value."""
    shown = repeating or any(cell.startswith("0") or ":" in cell for cell in cells)
    return shown and all(re.fullmatch(r"([01]\d|2[0-4])(:?[0-5]\d){1,2}", cell) for cell in cells)


def _unnamed(sheet: Sheet, asked: Asked) -> dict[str, int]:
    """With no headings to say so: a year that repeats, with a month and a day, or a day of the year."""
    numbers = _leading(sheet)
    if len(numbers) < 3 or any(TIME_WORD.match(name) and name != "T" for name in sheet.names):
        return {}
    first, second, third = (floats(sheet.columns[at]) for at in numbers[:3])

    def years(values: Floats) -> bool:
        return _within(values, 1800, 2199) and len(values) > 1 and bool(np.median(abs(np.diff(values))) < 1)

    if years(first) and len(numbers) > 3 and _within(second, 1, 12) and _within(third, 1, 31):
        return dict(zip(("year", "month", "day"), numbers, strict=False))
    if years(third) and len(numbers) > 3 and _within(first, 1, 31) and _within(second, 1, 31):
        return dict(zip(("day or month", "month or day", "year"), numbers, strict=False))
    if years(first) and _within(np.floor(second), 1, 366) and second.max() > 31:
        return dict(zip(("year", "day of the year"), numbers, strict=False))
    if years(first):
        raise InputError(
            f"{sheet.path} seems to have dates, with years in column {numbers[0] + 1}. Head their columns, as "
            'year, month, day, hour. If those are seconds, give time_units="s".'
        )
    return {}


def _days(sheet: Sheet, roles: dict[str, int]) -> list[str]:
    """As text. Where a year has no month, or a month no day, it is the first."""
    if "date" in roles:
        return sheet.columns[roles["date"]]
    if "packed" in roles:
        return _digits(sheet.columns[roles["packed"]])
    parts = {role: _digits(sheet.columns[at]) for role, at in roles.items()}
    years = [re.sub(r"[.,]\d*$", "", year) for year in parts["year"]]
    years = [f"{int(year) + (2000 if int(year) < 69 else 1900)}" if _is_short(year) else year for year in years]
    if "day or month" in roles:
        return list(map("/".join, zip(parts["day or month"], parts["month or day"], years, strict=True)))
    ones = ["1"] * len(years)
    return list(map("-".join, zip(years, parts.get("month", ones), parts.get("day", ones), strict=True)))


def _is_short(year: str) -> bool:
    return year.isdecimal() and len(year) < 3


def _time_of_day(sheet: Sheet, roles: dict[str, int], days: list[str], asked: Asked) -> dict[str, int]:
    free = [
        at for at, name in enumerate(sheet.names) if at not in roles.values() and asked.column not in (name, at + 1)
    ]
    repeating, last = len(set(days)) < len(days), len(sheet.columns) - 1
    if "hour" in roles:
        return _as_clock(sheet, roles)
    for at in free:
        if mostly(CLOCK_CELL.match, sheet.columns[at]):
            return {"clock": at}
    if "hour" in (named := {role: at for role, at in _parts(sheet).items() if role in _OF_THE_DAY and at in free}):
        return named | _as_clock(sheet, named)
    for at in free:
        unit = _seconds_in(sheet.names[at])
        if unit and TIME_WORD.match(sheet.names[at]):
            counts_on = is_counter(sheet, at) and (len(set(days)) > 1 or "date" not in roles)
            if not counts_on and (unit * floats(sheet.columns[at]) <= 86400).all():
                return {"since midnight": at}
        elif _CLOCK_WORD.match(sheet.names[at]) and mostly(re.compile(r"\d\d?[.h]\d\d|\d+Z?").match, sheet.columns[at]):
            return {"hour" if _is_decimal_hours(sheet, at) else "clock": at}
        elif sheet.names[at] == "H" and repeating and _within(floats(sheet.columns[at]), 0, 24) and at < last:
            return {"hour": at}
    return _unnamed_time_of_day(sheet, roles, free, repeating)


def _is_decimal_hours(sheet: Sheet, at: int) -> bool:
    """0.50 is ten to one on a clock, but beside 1.00 or 1.75 it is half past."""
    parts = {cell.partition(".")[2] for cell in sheet.columns[at]}
    decimal = max(parts) >= "60" or {"00", "50"} <= parts <= {"00", "25", "50"}
    if decimal:
        note_once(f"{sheet.path}: column {at + 1} is taken as hours with decimals, and not as hours and minutes")
    return decimal


def _as_clock(sheet: Sheet, roles: dict[str, int]) -> dict[str, int]:
    """An hour may be written 06:00, or 0600."""
    cells = sheet.columns[roles["hour"]]
    return {"clock": roles["hour"]} if any(re.match(r"\d\d?:|\d{3,4}$", cell) for cell in cells) else {}


def _unnamed_time_of_day(sheet: Sheet, roles: dict[str, int], free: list[int], repeating: bool) -> dict[str, int]:
    """The columns that follow the day, as long as they fit. The last of the numbers is left for the values."""
    at, found = max(roles.values()) + 1, {}
    free = [each for each in _leading(sheet)[:-1] if each in free and not sheet.names[each]]
    if at in free and _is_clock(sheet.columns[at], repeating):
        return {"clock": at}
    for role, (_, most) in _OF_THE_DAY.items():
        if at not in free or not _within(floats(sheet.columns[at]), 0, most) or not (repeating or "year" in roles):
            break
        found[role], at = at, at + 1
    if found:
        note_once(
            f"{sheet.path}: " + ", ".join(f"column {at + 1} is taken as the {role}" for role, at in found.items())
        )
    return found


def _clocks(sheet: Sheet, at: int) -> list[str]:
    """A spreadsheet drops the zeros from 0005. AM and PM may have a column of their own."""
    cells = sheet.columns[at]
    if all(map(str.isdecimal, cells)):
        hours = max(map(len, cells)) < 3 and max(map(int, cells)) <= 24 and "mm" not in sheet.names[at].lower()
        digits = 2 if hours else 6 if max(map(len, cells)) > 4 or "mmss" in sheet.names[at].lower() else 4
        cells = [cell.zfill(digits) for cell in cells]
    if "" in cells:
        raise InputError(f"{sheet.where(cells.index(''))}: this date has no time of day. Mend the line.")
    for halves in sheet.columns:
        if mostly(re.compile(r"[ap]\.?m\.?", re.IGNORECASE).fullmatch, halves):
            return list(map(" ".join, zip(cells, halves, strict=True)))
    return cells


def _seconds_after(sheet: Sheet, roles: dict[str, int], local: Dates) -> Floats:
    """What the columns of numbers add to the dates."""
    years = local.astype("datetime64[Y]")
    days = ((years + 1).astype("datetime64[D]") - years).astype(float)

    def numbers(role: str, least: float, beyond: Floats | float) -> Floats:
        values = floats(sheet.columns[roles[role]])
        for row in np.flatnonzero(~((values >= least) & (values < beyond))).tolist():
            raise InputError(f"{sheet.where(row)}: {sheet.columns[roles[role]][row]!r} is no date's {role}. Mend it.")
        return values

    total = np.zeros(len(local))
    for role, (seconds, most) in _OF_THE_DAY.items():
        if role in roles and roles[role] != roles.get("clock"):
            total += seconds * numbers(role, 0, most + 1)
    if "since midnight" in roles:
        total += numbers("since midnight", 0, np.inf) * (_seconds_in(sheet.names[roles["since midnight"]]) or 1)
    if "day of the year" in roles:
        total += 86400 * (numbers("day of the year", 1, days + 1) - 1)
    elif list(roles) == ["year"]:
        total += 86400 * days * (numbers("year", 0, np.inf) % 1)
    return total


def _day_first(headings: str, asked: Asked) -> bool | None:
    """A heading may give the order, or be German or Dutch."""
    if asked.day_first is None and (found := re.search(r"(dd\W?mm|datum)|mm\W?dd\W?yy", headings, re.IGNORECASE)):
        return bool(found[1])
    return asked.day_first


def _is_zone_column(sheet: Sheet, at: int, roles: dict[str, int]) -> bool:
    name = sheet.names[at]
    may_be = name.lower() == "zone" or (not name and at - 1 in roles.values())
    return bool(_ZONE_WORD.fullmatch(name)) or (may_be and mostly(zones.NAMED.fullmatch, sheet.columns[at]))


def _with_stated_zone(sheet: Sheet, headings: str, named: list[str], asked: Asked) -> list[str]:
    """A zone in the headings or above them is for the rows that name none. The user's comes before it."""
    if asked.time_zone:
        if all(map(zones.zone, set(named))):
            warn_once(f"{sheet.path}: the dates have zones of their own, so time_zone={asked.time_zone!r} is not used.")
        return named
    stated = zones.stated(headings, sheet.comments)
    if not stated and not any(named) and (hint := zones.hinted(headings, sheet.comments)):
        warn_once(
            f"{sheet.path}: the dates are taken as UTC, though the text above them has {hint!r}. "
            "Say which zone they are in with time_zone=."
        )
    return [name or stated for name in named]
