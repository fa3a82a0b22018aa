"""Picks a series's times and values out of a table, whether the times are numbers or dates."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oceanhalo.errors import InputError, one_of, whole_number
from oceanhalo.grid.axis import Floats
from oceanhalo.notices import warn_once
from oceanhalo.readers import agencies, dates, delimited, tables, units
from oceanhalo.readers.date_columns import CALENDAR_WORD, SeriesOptions, dates_of
from oceanhalo.readers.sheets import TIME_WORD, Sheet, sheet_of
from oceanhalo.readers.zones import Dates

KINDS = ("length", "flow", "stress")
"""What a series may measure."""
_YEARS, _SERIAL_DAYS = (1800, 2200), (18264, 73051)
"""Ranges in which times may be dates: years, and a spreadsheet's serial days from 1950 to 2100."""
_ORIGIN = re.compile(r"\bsince\s+(\d{4}-[^)\]]*)")
_YEARS_OR_MONTHS = re.compile(r"(years?|yrs?|months?)(?![a-z])", re.IGNORECASE)


class Record(NamedTuple):
    """One column of values and its times, with an entry for each row of the file."""

    seconds: Floats | None
    dates: Dates | None
    """A table may have seconds, dates or both."""
    values: Floats
    lines: Sequence[int]
    column: int
    heading: str
    unit: str | None
    """The values' unit, as the file states it."""
    comments: str = ""
    """The text above a dated table."""


def read_record(path: Path, options: SeriesOptions) -> Record:
    page = delimited.read_page(path)
    sheet = sheet_of(page)
    if sheet and (found := dates_of(sheet, options)):
        return _dated_record(sheet, *found, options)
    return _numeric_record(path, tables.table_of(page), options)


def _dated_record(sheet: Sheet, when: Dates, used: list[int], options: SeriesOptions) -> Record:
    names, columns = sheet.names, sheet.columns
    free = [at for at in range(len(columns)) if at not in used and agencies.has_numbers(columns[at])]
    elapsed = next((at for at in free if len(free) > 1 and sheet.is_elapsed_time(at)), None)
    free = [at for at in free if at != elapsed]
    if not free:
        raise InputError(f"{sheet.path} has dates, but no column of numbers beside them.")
    empty = [name for at, name in enumerate(names) if name and at not in (*used, *free, elapsed)]
    if options.column in [*empty, *map(_without_unit, empty)]:
        raise InputError(f"{sheet.path} has no numbers under {options.column}. Choose another column.")
    likely = [at for at in free if not _is_metadata(sheet, at)]
    lacking = [name for name in empty if not agencies.is_flag(name, [])]
    if lacking and not likely and options.column is None:
        raise InputError(f"{sheet.path} has no numbers under {', '.join(lacking)}. Choose the values with column=.")
    headings = {at + 1: names[at] for at in free}
    at = _choose_column(sheet.path, headings, [at + 1 for at in likely or free], options.column) - 1
    unit = units.in_heading(names[at], *KINDS) or agencies.unit_of(sheet, at)
    values = agencies.values_of(sheet, at, free)
    record = Record(None, when, values, sheet.lines, at + 1, names[at], unit, sheet.comments)
    if elapsed is None:
        return record
    seconds, _ = _times(sheet.path, sheet.numbers(elapsed), names[elapsed], options)
    in_step = seconds is not None and np.ptp(dates.seconds_since(when[0], when) - seconds) <= 1
    return record._replace(seconds=seconds, dates=when if in_step or seconds is None else None)


def _is_metadata(sheet: Sheet, at: int) -> bool:
    """Whether a column holds flags or row numbers. One whose heading states a usual unit does not."""
    name, cells = sheet.names[at], sheet.columns[at]
    if at == 0 and sheet.is_index(at):
        return True
    return agencies.is_flag(name, cells) and not units.common_factor(units.in_heading(name, *KINDS) or "", *KINDS)


def _numeric_record(path: Path, table: tables.Table, options: SeriesOptions) -> Record:
    names = table.names or [""] * table.values.shape[1]
    if len(names) < 2:
        raise InputError(f"{path} has one column. A series needs a column of times and one of values.")
    timed = [at for at, name in enumerate(names) if TIME_WORD.match(name)]
    if len(timed) > 1:
        raise InputError(
            f"{path} has its times in several columns: {', '.join(names[at] for at in timed)}. "
            "Keep one, or for dates give the year, the month and the day."
        )
    time = timed[0] if timed else 0
    others = [column for at, column in enumerate(table.columns) if at != time]
    indexed = time == 1 and len(names) == 3 and not names[0] and (np.diff(table.values[:, 0]) == 1).all()
    headings = dict(zip(table.columns, names, strict=True))
    at = table.columns.index(_choose_column(path, headings, others[int(indexed) :], options.column))
    if at == time:
        raise InputError(f"Column {table.columns[at]} of {path} holds the times. Choose the values with column=.")
    seconds, when = _times(path, table.values[:, time], names[time], options)
    unit = units.in_heading(names[at], *KINDS)
    return Record(seconds, when, table.values[:, at], table.lines.tolist(), table.columns[at], names[at], unit)


def _times(path: Path, numbers: Floats, heading: str, options: SeriesOptions) -> tuple[Floats | None, Dates | None]:
    """The times as seconds and as dates. "hours since 2030-01-01" gives both in a heading, but dates as time_units."""
    unit = options.time_units or units.in_heading(heading, "time")
    if unit is None:
        _check_bare_times(path, numbers, heading)
    since = _ORIGIN.search(options.time_units or heading)
    seconds = numbers * units.to_si(_ORIGIN.sub("", unit or "s").strip(), f"The time in {path}", "time_units", "time")
    if since is None or not (options.time_units or dates.DAY.match(since[1])):
        return seconds, None
    origin = dates.instant(since[1], f"The origin of the times in {path}")
    when = np.where(np.isfinite(seconds), origin + dates.duration(np.nan_to_num(seconds)), np.datetime64("NaT", "us"))
    return None if options.time_units else seconds, when


def _check_bare_times(path: Path, numbers: Floats, heading: str) -> None:
    """Times with no unit are seconds. Warn or refuse if their heading or size suggests dates."""
    if _YEARS_OR_MONTHS.match(heading):
        raise InputError(
            f"{path} counts its times in {heading!r}, which are no dates and have no one length. "
            "Give dates, with the year in four digits, or days."
        )
    close = (np.diff(np.sort(numbers)) <= 1).all()
    years, days = (close and ((numbers >= low) & (numbers < high)).all() for low, high in (_YEARS, _SERIAL_DAYS))
    if years or days or CALENDAR_WORD.search(heading) or (numbers > 1e9).all():
        origin = _likely_time_units(numbers, heading)
        remedy = f'give their origin, as time_units="{origin}"' if origin else "write them as in 2030-01-31"
        remedy = 'head the column "year"' if years else remedy
        warn_once(
            f"{path}: times such as {numbers[0]:.12g} are taken as seconds from the model's 0. "
            f'If so, give time_units="s". If they are dates, {remedy}.'
        )


def _likely_time_units(numbers: Floats, heading: str) -> str | None:
    """The unit that such numbers most likely have, if they are dates."""
    first = numbers[0]
    if "mjd" in heading.lower():
        return "days since 1858-11-17"
    if first > 1e8:
        return f"{'milliseconds' if first > 1e11 else 'seconds'} since 1970-01-01"
    return "days since 1899-12-30" if _SERIAL_DAYS[0] <= first < _SERIAL_DAYS[1] else None


def _without_unit(name: str) -> str:
    return units.FROM_BRACKET_ON.sub("", name)


def _choose_column(path: Path, names: dict[int, str], likely: list[int], column: str | int | None) -> int:
    """The number of the column of values, counting the file's columns from 1."""
    if column is None and len(likely) == 1:
        return likely[0]
    if isinstance(column, str):
        known = {_without_unit(name): at for at, name in reversed(names.items()) if name}
        whole = {name: at for at, name in reversed(names.items())}
        return whole[column] if column in whole else known[one_of("column", column, list(known)[::-1])]
    if column is None or whole_number("column", column) not in names:
        headings = f": {', '.join(filter(None, names.values()))}" if any(names.values()) else ""
        raise InputError(f"{path} has numbers in columns {list(names)}{headings}. Choose the values with column=.")
    return column
