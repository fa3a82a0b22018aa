"""Maps of wind and of rain in time, from NetCDF, as reanalyses and forecasts hold them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oceanhalo.errors import InputError, positive_number
from oceanhalo.grid.axis import Floats
from oceanhalo.notices import note_once, warn_once
from oceanhalo.readers import units as unit
from oceanhalo.readers.dates import DateLike, instant
from oceanhalo.readers.forcing import Forcing, ForcingMaps, chosen_variable, maps_in
from oceanhalo.readers.samples import Fill

_WIND_NAMES = [
    re.compile(rf"{c}_?10m?|10{c}|{c}_?wi?nd(_?10m?)?|wind_?{c}|{c}as|{c}grd_10m\w*|({word}ward|{axis})_wind(_10m)?")
    for c, word, axis in (("u", "east", "x"), ("v", "north", "y"))
]
_RAIN_NAME = re.compile(r"tp|pr|prate|(avg_)?tprate|mtpr|rain(fall)?(_?rate)?|precip(itation)?(_?(rate|flux|amount))?")
_WATER = 1000.0
"""Its density, in kg/m3."""
_RATES = {"speed": 1.0, "mass flux": 1 / _WATER}
_SUMS = {"length": 1.0, "mass per area": 1 / _WATER}
_RECORDS_COMPARED = 8


def read_wind(
    path: str | os.PathLike[str],
    variables: Sequence[str] | None = None,
    *,
    start_date: DateLike | None = None,
    units: str | None = None,
    fill: Fill = None,
) -> tuple[Forcing, Forcing]:
    """Read maps of the wind at 10 m, for a model's `wind`. Only the times are read now.

    Args:
        path: A NetCDF file.
        variables: The names of the two components. By default usual ones, such as ERA5's `u10` and `v10`.
        start_date: The date at the model's time 0, which a file with calendar times needs.
        units: The unit of the file's values, such as `"kt"`. By default the file's own, or else m/s.
        fill: What goes in holes, and where the grid reaches past the maps: `"nearest"`, or a value in m/s. By default
            those are an error.

    Returns:
        A `Forcing` in m/s for each of u and v.
    """
    from oceanhalo.readers import netcdf  # xarray is slow to import

    if variables is not None and (not isinstance(variables, tuple | list) or len(variables) != 2):
        raise InputError(f'variables names the two components of the wind, as in ("u10", "v10"); got {variables!r}.')
    start = None if start_date is None else instant(start_date)
    with netcdf.dataset(path := Path(path).resolve()) as data:

        def component(variable: str) -> Forcing:
            name = chosen_variable(path, data, variable)
            label = f"{name} in {path}"
            scale = unit.to_si(unit.of_variable(data[name], units, label, "speed") or "m/s", label, "units", "speed")
            return Forcing(*maps_in(path, data, name, start, scale, fill, "wind"))

        u, v = map(component, variables or _wind_variables(path, data))
    return u, v


def _wind_variables(path: Path, data: Any) -> list[str]:
    found = [_named(data, pattern) for pattern in _WIND_NAMES]
    if any(len(names) != 1 for names in found):
        raise InputError(
            f"{path} has no one pair of variables that are the wind at 10 m by their names, among "
            f"{', '.join(map(str, data.data_vars)) or 'none'}. Name the two with variables=."
        )
    return [names[0] for names in found]


def _named(data: Any, pattern: re.Pattern[str]) -> list[str]:
    """The variables whose names match, or else whose standard names do."""
    standard = {str(name): str(each.attrs.get("standard_name")) for name, each in data.data_vars.items()}
    by_name = [name for name in standard if pattern.fullmatch(name.lower())]
    return by_name or [name for name in standard if pattern.fullmatch(standard[name])]


def read_rain(
    path: str | os.PathLike[str],
    variable: str | None = None,
    *,
    start_date: DateLike | None = None,
    units: str | None = None,
    fill: Fill = None,
    summed_over: float | None = None,
) -> Forcing:
    """Read maps of rain as a `Forcing` in m/s, for a model's `rain`.

    Args:
        path: A NetCDF file of a rate, as in mm/h or kg m-2 s-1, or of a depth, as in mm or kg m-2.
        variable: The variable's name. By default a usual one, such as `tp` or `pr`, or else the only one with three
            dimensions.
        start_date: The date at the model's time 0, which a file with calendar times needs.
        units: The unit of the file's values, which is needed if the file states none.
        fill: What goes in holes, and where the grid reaches past the maps: `"nearest"`, or a rate in m/s. By default
            those are an error.
        summed_over: For a depth, which needs it, the seconds up to each record's time in which it fell. That is 3600
            for ERA5's `tp`.
    """
    from oceanhalo.readers import netcdf  # xarray is slow to import

    start = None if start_date is None else instant(start_date)
    period = None if summed_over is None else positive_number("summed_over", summed_over)
    with netcdf.dataset(path := Path(path).resolve()) as data:
        likely = _named(data, _RAIN_NAME)
        name = chosen_variable(path, data, likely[0] if variable is None and len(likely) == 1 else variable)
        label = f"{name} in {path}"
        scale = _rain_scale(units or str(data[name].attrs.get("units", "")), period, label)
        maps, times = maps_in(path, data, name, start, scale, fill, "rain")
        if period is None:
            return Forcing(maps, times)
        _warn_of_running_totals(data[name].isel({maps.along: maps.order[:_RECORDS_COMPARED]}), maps.along, label)
    return _of_sums(maps, times, period, label)


def _rain_scale(stated: str, period: float | None, label: str) -> float:
    """The factor to m/s."""
    kind = unit.kind_of(stated) or ""
    if kind in _SUMS and period is None:
        raise InputError(
            f"{label} is in {stated!r}, a depth that was summed over some time. Give summed_over, the seconds up to "
            "each record in which it fell: 3600 for ERA5's tp, whichever hours were downloaded."
        )
    if kind in _RATES and period is not None:
        raise InputError(f"{label} is in {stated!r}, a rate and no sum. Leave summed_over out.")
    if kind not in _RATES | _SUMS:
        raise InputError(
            f"{label} {f'is in {stated!r}, which is no unit of rain' if stated else 'states no unit'}. "
            'Read other data, or if it is rain, give units= such as "mm/h", "kg m-2 s-1" or "mm".'
        )
    return unit.to_si(stated, label, "units", kind) * (_RATES | _SUMS)[kind] / (period or 1.0)


def _of_sums(maps: ForcingMaps, times: Floats, period: float, label: str) -> Forcing:
    """Sums that follow each other give steady rates, which keeps each total. Others are samples of the rate."""
    if np.allclose(np.diff(times), period, rtol=1e-4):
        maps.order, maps.is_stepwise = np.r_[maps.order[0], maps.order], True
        return Forcing(maps, np.r_[times[0] - period, times])
    note_once(f"the records of {label} are not {period:g} s apart, so each gives the rate in the middle of its sum")
    return Forcing(maps, times - period / 2)


def _warn_of_running_totals(first_records: Any, along: str, label: str) -> None:
    """A running total falls only when it starts afresh, and then in one record of many."""
    thinned = {dim: slice(None, None, 1 + size // 200) for dim, size in first_records.sizes.items()}
    values = first_records.isel(thinned).transpose(along, ...).values
    changes = np.nan_to_num(np.diff(values.reshape(len(values), -1), axis=0))
    grows = (changes.min(axis=1) >= -1e-3 * changes.max(axis=1)) & (changes.max(axis=1) > 0)
    if grows.sum() >= _RECORDS_COMPARED - 2:
        warn_once(
            f"{label} grows from record to record in every place, as a running total does, such as ERA5-Land's. "
            "Each record is taken for the rain of its own interval. If it is not, save the differences first."
        )
