"""Maps of wind stress or air pressure in time, from NetCDF."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.readers.dates import DateLike, instant, seconds_since
from oceanhalo.readers.numerals import Floats
from oceanhalo.readers.raster import Fill, Raster
from oceanhalo.readers.stored import georeferenced
from oceanhalo.readers.units import of_variable, to_si


@dataclass
class ForcingMaps:
    """Where a forcing's maps are, and how to read them."""

    path: Path
    name: str
    along: str
    """The dimension of time."""
    order: NDArray[np.intp]
    """The file's records, in order of time."""
    start: np.datetime64 | None
    """The date at time 0, if the file has dates."""
    scale: float
    fill: Fill


class Forcing:
    """Maps in time, in Pa, from `read_forcing`: a model's `pressure`, or one component of its `wind_stress`.

    A model reads each map when it is needed, resamples it to its grid, and interpolates linearly in time.
    """

    def __init__(self, file: ForcingMaps, times: Floats) -> None:
        self._oh_core = file
        self.times = times[file.order]
        """The records' times in the model's seconds, ascending."""
        if len(times) < 2 or not (np.diff(self.times) > 0).all():
            raise InputError(f"{self} needs two or more records, at different times. Mend the file's {file.along}.")

    def __repr__(self) -> str:
        return f"{core_of(self).name} in {core_of(self).path}"


def map_of(forcing: Forcing, record: int) -> Raster:
    """One record's map. Records count in order of time."""
    from oceanhalo.readers import netcdf

    file = core_of(forcing)
    with netcdf.dataset(file.path) as data:
        stored = georeferenced(netcdf.map_of(file.path, data, file.name, {file.along: int(file.order[record])}))
    return Raster(stored._replace(label=f"{forcing} at {forcing.times[record]:g} s"), file.scale, file.fill)


def read_forcing(
    path: str | os.PathLike[str],
    variable: str | None = None,
    *,
    start_date: DateLike | None = None,
    units: str | None = None,
    fill: Fill = None,
) -> Forcing:
    """A `Forcing` in Pa, from a NetCDF file of wind stress or air pressure. Only its times are read now.

    variable    by default the only one with three dimensions
    start_date  the date at the model's time 0, which a file with calendar times needs
    units       of the file's values, such as "hPa"; by default those that it states, or else Pa
    fill        for holes, and where the grid reaches past the maps: "nearest", or a value in Pa
    """
    from oceanhalo.readers import netcdf  # xarray is slow to import

    start = None if start_date is None else instant(start_date)
    with netcdf.dataset(path := Path(path).resolve()) as data:
        name = netcdf.choose(path, data, variable, 3)
        array, label = data[name], f"{name} in {path}"
        along = next((str(dim) for dim in array.dims if dim in data.variables and _is_time(data[dim])), None)
        if along is None:
            raise InputError(f"{label} has no coordinate of time among {', '.join(map(str, array.dims))}. Add one.")
        scale = to_si(of_variable(array, units, label, "stress") or "Pa", label, "units", "stress")
        times, start = _seconds(data[along], start, label)
    return Forcing(ForcingMaps(path, name, along, np.argsort(times), start, scale, fill), times)


def _is_time(line: Any) -> bool:
    return "since" in str(line.attrs.get("units")) or "time" in str(line.name).lower() or line.attrs.get("axis") == "T"


def _seconds(line: Any, start: np.datetime64 | None, label: str) -> tuple[Floats, np.datetime64 | None]:
    """The times in seconds, and the date that they count from if the file has calendar times."""
    import xarray

    unit = str(line.attrs.get("units", "s"))
    if line.dtype.kind not in "fiu":
        raise InputError(
            f"The times of {label} are text. Save them as numbers, in units such as hours since 2030-01-01."
        )
    if "since" not in unit:
        scale = to_si(unit, f"The time of {label}", "its attribute units", "time")
        return np.asarray(line.values * scale, float), None
    if start is None:
        raise InputError(f"{label} has calendar times, in {unit}. Give start_date, the date at the model's time 0.")
    try:
        dates = xarray.decode_cf(xarray.Dataset({"dates": ("record", line.values, line.attrs)})).dates.values
        return seconds_since(start, dates), start
    except (ValueError, TypeError, OverflowError, ImportError) as error:
        raise InputError(f"The times of {label} ({unit}) are not of the usual calendar. Convert them first.") from error
