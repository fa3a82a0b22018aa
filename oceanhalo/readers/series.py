"""Time series, such as a wave at an edge, a river's flow or a gauge's record."""

import copy
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oceanhalo.errors import InputError, finite_number
from oceanhalo.faces import Face, core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.notices import note_once, warn_once
from oceanhalo.readers import agencies, dates, zones
from oceanhalo.readers import units as unit
from oceanhalo.readers.date_columns import SeriesOptions
from oceanhalo.readers.dates import DateLike
from oceanhalo.readers.records import KINDS, Record, read_record


class Dated(Protocol):
    """The core of a `Series` or a `Forcing`."""

    start: np.datetime64 | None


@dataclass
class SeriesFacts:
    """What is known of a series besides its times and values."""

    peak: float
    """The largest value."""
    dates: zones.Dates | None
    start: np.datetime64 | None = None
    """The date at time 0, if it is known."""
    start_came_from_run: bool = False
    """Whether `start` came from a run, and not from the user or the file."""
    source: str = ""
    """The name of its file."""
    kind: str | None = None
    """What it measures, if the file or the user said."""

    @property
    def zero(self) -> np.datetime64 | None:
        """The date from which the times count at present: the start, or else the first date."""
        return self.dates[0] if self.start is None and self.dates is not None else self.start


class Series:
    """A number that changes in time, given by its values at some times and linear between them.

    It may be a side's level, an inflow's rate, the weather, or any scalar of a model. Calling it with a model time in
    seconds, as `series(time)`, gives the value then.

    Args:
        times: Two or more times, in any order. They are the model's seconds, or dates as text, datetimes or
            `numpy.datetime64`. A date that names no zone is in UTC.
        values: One value for each time, in SI units. Masked ones are left out, and those at one time are averaged.
        start_date: The date at the model's time 0, for times that are dates. By default that of the first run that uses
            the series.

    Attributes:
        times: The distinct times in the model's seconds, ascending. Dates that have no start yet count from the first.
        values: The value at each of those times.
    """

    def __init__(self, times: ArrayLike, values: ArrayLike, *, start_date: DateLike | None = None) -> None:
        if np.ma.is_masked(values) and np.shape(times) == np.shape(values):  # as netCDF4 gives gaps
            times, values = np.asarray(times)[~np.ma.array(values).mask], np.ma.compressed(values)
        given, values = _seconds_or_dates(np.asarray(times)), np.asarray(values)
        finite = given.dtype.kind in "fM" and values.dtype.kind in "fiu" and np.isfinite(given).all()
        if given.ndim != 1 or given.shape != values.shape or not (finite and np.isfinite(values).all()):
            raise InputError(
                "A series takes two flat lists of one length: finite numbers or dates, and finite numbers."
            )
        order = np.lexsort((values, given))
        distinct, starts, counts = np.unique(given[order], return_index=True, return_counts=True)
        if len(distinct) < 2:
            raise InputError("A series takes two flat lists of finite numbers, of one length, with two times or more.")
        self.values = np.add.reduceat(values[order].astype(float), starts) / counts
        self._oh_core = facts = SeriesFacts(float(self.values.max()), distinct if given.dtype.kind == "M" else None)
        self.times: Floats = distinct if facts.dates is None else dates.seconds_since(distinct[0], distinct)
        start = None if start_date is None else dates.instant(start_date)
        if start is not None and facts.dates is not None:
            count_from(self, start)

    def __call__(self, time: float) -> float:
        require_start(self)
        return float(np.interp(time, self.times, self.values))

    def __getstate__(self) -> dict[str, Any]:
        """A copy gets a core of its own, since each may take another start date."""
        return vars(self) | {"_oh_core": copy.copy(core_of(self))}

    def __repr__(self) -> str:
        source = core_of(self).source
        return f"<Series of {len(self.times)} values{source and f' from {source}'}>"


def count_from(series: Series, start: np.datetime64) -> None:
    """Make this the date at time 0."""
    facts = core_of(series)
    assert facts.dates is not None
    shift = series.times - dates.seconds_since(facts.dates[0], facts.dates)  # 0, unless the user has edited them
    facts.start, series.times = start, dates.seconds_since(start, facts.dates) + shift


def times_from(series: Series, start: DateLike | None) -> Floats:
    """The times, counted from this date if both it and the series's dates are known."""
    if start is None or (zero := core_of(series).zero) is None:
        return series.times
    return series.times + float((zero - dates.instant(start)) / np.timedelta64(1, "s"))


def require_start(series: Series) -> None:
    facts = core_of(series)
    if facts.start is None and facts.dates is not None:
        raise InputError(
            f"{series} has dates, from {dates.in_words(facts.dates[0])}, but the date at the model's time 0 is not "
            "known. Give start_date to read_series or Series, or to the run: to its Output, or under [run]."
        )


def digest(series: Series, until: float) -> str:
    """A hash of the series up to this time, for a resumed run to compare."""
    past = series.times <= until
    return hashlib.sha256(series.times[past].tobytes() + series.values[past].tobytes()).hexdigest()[:16]


def _seconds_or_dates(times: NDArray[Any]) -> NDArray[Any]:
    if times.dtype.kind in "OU" and times.ndim == 1:
        return np.array([dates.instant(each, "A series's time, if no number,") for each in times.tolist()])
    if times.dtype.kind == "m":
        return np.asarray(times / np.timedelta64(1, "s"))
    if times.dtype.kind == "M":
        return times.astype("datetime64[us]")
    return times.astype(float) if times.dtype.kind in "iuf" else times


def require_covered(series: Face[Dated], times: NDArray[Any], start: float, until: float) -> None:
    """Refuse a series or a forcing whose times do not span the run."""
    first, last = times[0], times[-1]
    slack = 1e-9 * (last - first)
    if start < first - slack or until > last + slack:
        zero = core_of(series).start
        raise InputError(
            f"{series} covers {first:g} to {last:g} s{'' if zero is None else f' after {dates.in_words(zero)}'}, but "
            f"the run goes from {start:g} to {until:g} s. Extend it, shorten the run, or check the start."
        )


def read_series(
    path: str | os.PathLike[str],
    *,
    column: str | int | None = None,
    units: str | None = None,
    time_units: str | None = None,
    start_date: DateLike | None = None,
    day_first: bool | None = None,
    time_zone: str | None = None,
    missing: float | None = None,
) -> Series:
    """Read a `Series`, in seconds and SI units, from a table of values against times or dates.

    Args:
        path: A text table, such as a CSV file, with any usual separator and with or without headings.
        column: The column of values, by its heading or by its number from 1. It is needed if several could be meant.
        units: The unit of the values. By default the file's, as in the heading `level (cm)`, or else SI.
        time_units: The unit of times that are numbers, as `"min"`. By default the heading's, or else seconds. With an
            origin, as in `"seconds since 1970-01-01"`, the times are dates.
        start_date: The date at the model's time 0. By default that of the first run that uses the series.
        day_first: Whether `01/02/2030` is in February. It is needed if the table leaves that in doubt.
        time_zone: The zone of dates that name none, as `"Europe/Paris"` or `"+01:00"`. By default the one that the file
            states, or else UTC.
        missing: A number that stands for a gap.
    """
    if not isinstance(day_first, bool | None):
        raise InputError(f"day_first must be True or False, not {day_first!r}.")
    if time_zone is not None and not (isinstance(time_zone, str) and zones.zone(time_zone)):
        raise InputError(f'time_zone must name one zone, as "Europe/Paris" or "+01:00" does; got {time_zone!r}.')
    start = None if start_date is None else dates.instant(start_date)
    record = read_record(path := Path(path), SeriesOptions(column, time_units, start is not None, day_first, time_zone))
    kind, scale = _kind_and_factor(path, record, units)
    by_dates = record.dates is not None and (record.seconds is None or start is not None)
    times: Any = record.dates if by_dates else record.seconds
    kept = _rows_with_values(path, record, times, missing)
    series = Series(times[kept], record.values[kept] * scale, start_date=start)
    facts = core_of(series)
    facts.source, facts.kind = path.name, kind
    if record.dates is not None and not by_dates:
        facts.start = record.dates[kept][0] - dates.duration(times[kept])[0]
    if 2 * len(series.times) <= kept.sum():
        warn_once(
            f"{path} has {kept.sum()} rows at only {len(series.times)} times, and those at one time are averaged. "
            "Check that it holds one station, and that its dates or times are whole and headed."
        )
    elif record.dates is not None and (repeats := kept.sum() - len(series.times)):
        note_once(f"{path}: {repeats} row(s) repeat the date and time of another, and are averaged with it")
    return series


def _kind_and_factor(path: Path, record: Record, given: str | None) -> tuple[str | None, float]:
    """What the values measure, and the factor to SI. A speed is a wind, a current or a rain."""
    what = f"Column {record.column} of {path}"
    found = unit.chosen(record.unit, given, what)
    stated = unit.in_heading(record.heading, "speed")
    if not found and stated and unit.factor(stated, "speed") != 1:
        return unit.UNCONVERTED_SPEED, 1.0
    if not found and (stated or unit.names_a_wind(record.heading)):
        return "speed", 1.0
    if not found and (word := unit.mentioned(record.heading) or unit.mentioned(record.comments)):
        warn_once(f"{what} is taken to be in SI, though the text above it has {word!r}. Say which with units=.")
    elif not found and record.seconds is None:
        note_once(f"{what} states no unit, and is taken to be in SI. If it is not, give units=.")
    speed = found and unit.factor(found, "speed")
    return unit.kind_of(found or ""), speed or unit.to_si(found or "m", what, "units", *KINDS)


def _rows_with_values(path: Path, record: Record, times: NDArray[Any], missing: float | None) -> NDArray[np.bool_]:
    kept = np.isfinite(record.values)
    if missing is not None:
        kept &= record.values != finite_number("missing", missing)
    for row in np.flatnonzero(~np.isfinite(times) & kept).tolist():
        raise InputError(f"{path}, line {record.lines[row]}, has a value and no time. Mend the line.")
    if not kept.any() or times[kept].min() == times[kept].max():
        raise InputError(f"{path} has values at fewer than two times. A series needs two or more.")
    for row in np.flatnonzero(agencies.suspected_gaps(record.values) & kept)[:1].tolist():
        marker = f"{record.values[row]:.10g}"
        warn_once(
            f"{path}, line {record.lines[row]}: {marker} is taken as a value. If it is a gap, give missing={marker}."
        )
    if not kept.all():
        first = record.lines[int(kept.argmin())]
        note_once(f"{path}: {(~kept).sum()} row(s) have no value and are bridged, first line {first}")
    return kept
