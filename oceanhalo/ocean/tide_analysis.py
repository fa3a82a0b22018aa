"""The harmonic analysis of a gauge's record, by UTide."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oceanhalo.errors import InputError, finite_number, one_of, whole_number
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.notices import note_once, warn_once
from oceanhalo.ocean import astronomy
from oceanhalo.readers.dates import DateLike, in_words, instant
from oceanhalo.readers.series import Series
from oceanhalo.run.gauge_records import GaugeRecord

_DAY = 86400.0
_MOST_SAMPLES = 200_000
"""UTide needs some 10 kB for each. A longer record is thinned, but to no less than a sample in `_LONGEST_INTERVAL`."""
_LONGEST_INTERVAL = 3600.0
_WORST_CONDITION = 30.0
"""Of the least-squares problem, which is about 1.5 for an even record. Beyond it, gaps or aliases mix constituents."""

Samples = tuple[Floats, Floats, np.datetime64 | None]
"""Times in seconds, values, and the date at time 0 if it is known."""


def analyse_tide(
    record: Series | GaugeRecord | str | os.PathLike[str],
    gauge: str | int | None = None,
    *,
    constituents: Sequence[str] | None = None,
    start_date: DateLike | None = None,
    after: float | None = None,
    field: str | None = None,
) -> dict[str, tuple[float, float]]:
    """Fit tidal constituents to a gauge's record, by least squares.

    It needs the extra `tides`. Any rank may call it alone.

    Args:
        record: A `Series`, the result of `Simulation.record`, or the path of an output file.
        gauge: Which gauge, where there are several. That is its name in an output file, or its column, from 0, in the
            result of `Simulation.record`.
        constituents: The names of those to fit, which the record must be long enough to separate. By default all that
            it can separate.
        start_date: The date at time 0, for a record that does not know it.
        after: A time in seconds before which the record is left out, as a run's spin-up should be.
        field: Which field of an output file's gauges to fit. By default `"eta"`.

    Returns:
        By each constituent's name, its amplitude and its Greenwich phase in degrees, largest first. A `Tide` with a
        `start_date` takes this as it is.
    """
    times, values, own_start = _samples(record, gauge, field)
    start = _start(own_start, start_date)
    wanted = times >= (-np.inf if after is None else finite_number("after", after))
    if dry := int(np.isnan(values[wanted]).sum()):
        warn_once(f"the gauge is dry at {dry} of its {wanted.sum()} times, and the tide is fitted to the others")
    times, values = _thinned(*(each[wanted & np.isfinite(values)] for each in (times, values)))
    names = _separable(times) if constituents is None else _separated(astronomy.checked_names(constituents), times)
    _require_well_sampled(names, times)
    return _fitted(names, astronomy.day_number(start) + times / _DAY, values)


def _samples(record: object, gauge: str | int | None, field: str | None) -> Samples:
    if isinstance(record, str | os.PathLike):
        return _from_output(Path(record), gauge, field or "eta")
    if field is not None:
        raise InputError("field picks one from an output file, and this record holds only one. Leave it out.")
    if isinstance(record, GaugeRecord):
        values = record.values
        column = 0 if gauge is None and values.shape[1] == 1 else whole_number("gauge, a column's number,", gauge, 0)
        if column >= values.shape[1]:
            raise InputError(f"The record has {values.shape[1]} gauge(s), which count from 0; got {gauge}.")
        return record.times, values[:, column], None
    if not isinstance(record, Series):
        raise InputError(f"The record must be a Series, a Simulation's record or an output's path; got {record!r}.")
    if gauge is not None:
        raise InputError("A Series holds one gauge. Leave gauge out.")
    return record.times, record.values, core_of(record).zero


def _from_output(path: Path, gauge: str | int | None, field: str) -> Samples:
    from oceanhalo.output import hdf5, reading  # h5py is slow to import

    with hdf5.opened(path, "output", "Name a run's output, or read a table with oh.read_series.") as file:
        if not (names := reading.gauge_names(file)):
            raise InputError(f"{path} has no gauges. Give the run's Output some.")
        column = names.index(one_of("The gauge", names[0] if gauge is None and len(names) == 1 else gauge, names))
        times, start = np.array(reading.finished_times(file["gauges"])), reading.start_date(file)
        values = file["gauges"][one_of("A gauge's field", field, reading.gauge_fields(file))][: len(times), column]
    return times, np.asarray(values, float), None if start is None else instant(start)


def _start(own: np.datetime64 | None, given: DateLike | None) -> np.datetime64:
    if own is None and given is None:
        raise InputError("Greenwich phases need the date at the record's time 0, which it lacks. Give start_date.")
    if own is not None and given is not None and own != instant(given):
        raise InputError(f"The record has its own dates, which count from {in_words(own)}. Leave start_date out.")
    return instant(given) if own is None else own


def _thinned(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    if len(times) < 4:
        raise InputError(f"The record has only {len(times)} value(s) to fit. Check after=, and that the gauge is wet.")
    stride = -(-len(times) // _MOST_SAMPLES)
    if stride > 1 and stride * np.median(np.diff(times)) > _LONGEST_INTERVAL:
        raise InputError(f"The record is over the limit of {_MOST_SAMPLES:,} hours. Fit its end alone, with after=.")
    if stride > 1:
        note_once(f"the record has {len(times):,} values, and the tide is fitted to one in {stride}")
    return times[::stride], values[::stride]


def _separable(times: Floats) -> list[str]:
    """By Foreman's decision tree: each drifts a whole cycle from a larger neighbour within the record."""
    table, hours, interval = astronomy.library().ut_constants.const, np.ptp(times) / 3600, np.median(np.diff(times))
    fits = (table.df * hours >= 1) & (table.freq > 0) & ((table.freq + 1 / hours) * interval / 3600 < 0.5)
    if "M2" not in (names := list(map(str, table.name[fits]))):
        raise InputError(
            f"A record of {hours:.3g} hours, with a value every {interval:g} s, cannot show even M2. It takes 13 "
            "hours, with values a few hours apart at most."
        )
    return names


def _separated(names: list[str], times: Floats) -> list[str]:
    """Rayleigh's criterion, for each pair and for the mean level."""
    speeds = dict(zip(names, astronomy.cycles_a_second(names), strict=True)) | {"the mean level": 0.0}
    needed, first, second = max((1 / abs(speeds[a] - speeds[b]), a, b) for a, b in itertools.combinations(speeds, 2))
    if np.ptp(times) < 0.99 * needed:  # so that a year of 365 days has SA
        raise InputError(
            f"It takes {needed / _DAY:.4g} days to tell {first} from {second}, and the record has "
            f"{np.ptp(times) / _DAY:.4g}. Leave a constituent out, or give a longer record."
        )
    return names


def _require_well_sampled(names: list[str], times: Floats) -> None:
    angles = 2 * np.pi * np.outer(times - times[0], astronomy.cycles_a_second(names))
    basis = np.hstack([np.cos(angles), np.sin(angles), np.ones((len(times), 1))])
    if len(times) < basis.shape[1] or np.linalg.cond(basis.T @ basis) > _WORST_CONDITION**2:
        raise InputError(
            f"The record's gaps or its sparse times leave its {len(names)} constituents mixed. Name fewer with "
            "constituents=, or give a fuller record."
        )


def _fitted(names: list[str], days: Floats, values: Floats) -> dict[str, tuple[float, float]]:
    options = {"conf_int": "none", "trend": False, "verbose": False, "epoch": "python", "order_constit": names}
    fit = astronomy.library().solve(days, values, lat=astronomy.LATITUDE, constit=names, **options)
    change = astronomy.to_usual_convention(names, days[:: len(days) // 1000 + 1]).mean(axis=0)
    sizes, lags = fit.A / abs(change), (fit.g + np.degrees(np.angle(change))) % 360
    return {names[at]: (float(sizes[at]), float(lags[at])) for at in np.argsort(-sizes, kind="stable")}
