"""Maps of the weather in time, from NetCDF, and those of wind stress or air pressure among them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.projections import transformed
from oceanhalo.readers.dates import DateLike, instant, seconds_since
from oceanhalo.readers.raster import Raster
from oceanhalo.readers.samples import Fill
from oceanhalo.readers.stored import georeferenced
from oceanhalo.readers.units import of_variable, to_si

READERS = {"stress": "oh.read_forcing", "wind": "oh.read_wind", "rain": "oh.read_rain"}
"""The function that reads each kind of forcing."""
VERSIONS = "expver"
"""A dimension of ERA5's older downloads: each record is in the final version or the early one, and NaN in the other."""
_TRUE_COMPONENT = re.compile(r"(east|north)ward|zonal|meridional", re.IGNORECASE)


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
    kind: str = "stress"
    """One of READERS."""
    is_stepwise: bool = False
    """Whether each record holds from the time of the one before it, as a sum over that interval does."""


class Forcing:
    """Maps of one quantity of the weather in time, as `read_forcing`, `read_wind` and `read_rain` make them.

    It holds a pressure, a rain, or one component of a wind or a stress, in SI units. A model reads each map when the
    run reaches it, resamples it to its grid, and interpolates linearly in time. Rain that was read as consecutive sums
    is steady within each.

    Attributes:
        times: The records' times in the model's seconds, ascending.
    """

    def __init__(self, file: ForcingMaps, times: Floats) -> None:
        self._oh_core = file
        self.times = times
        if len(times) < 2 or not (np.diff(self.times) > 0).all():
            raise InputError(f"{self} needs two or more records, at different times. Mend the file's {file.along}.")

    def __repr__(self) -> str:
        return f"{core_of(self).name} in {core_of(self).path}"


def map_of(forcing: Forcing, record: int) -> Raster:
    """One record's map. Records count in order of time."""
    from oceanhalo.readers import netcdf

    file = core_of(forcing)
    with netcdf.dataset(file.path) as data:
        fixed = {file.along: int(file.order[record])}
        if data[file.name].sizes.get(VERSIONS, 1) > 1:
            counts = data[file.name].isel(fixed).transpose(VERSIONS, ...).notnull().values
            fixed[VERSIONS] = int(counts.reshape(len(counts), -1).sum(axis=1).argmax())
        stored = georeferenced(netcdf.map_of(file.path, data, file.name, fixed))
    return Raster(stored._replace(label=f"{forcing} at {forcing.times[record]:g} s"), file.scale, file.fill)


def north_of_components(forcing: Forcing, grid: Grid) -> str | None:
    """Where its vector's second component points: to "true" north, along a projection's y, or None for the grid's y.

    A stress in the grid's own metres lies along the grid whatever it is called, as it always has.
    """
    if not (grid.radius or grid.crs) or grid.y is None:
        return None
    stored = (raster := map_of(forcing, 0)).stored
    projection = stored.system.projection if stored.system else None
    is_named_true = bool(_TRUE_COMPONENT.search(stored.name))
    if grid.radius:
        return None if is_named_true or raster.in_degrees() else projection
    if not stored.degrees and (projection is None or _is_plane_of(grid, projection)):
        return "true" if is_named_true and core_of(forcing).kind == "wind" else None
    return "true" if stored.degrees or is_named_true else projection


def _is_plane_of(grid: Grid, projection: str) -> bool:
    corners = np.meshgrid(*(axis.bounds for axis in grid.axes.values()))
    return np.allclose(transformed(str(grid.crs), projection, *corners), corners, rtol=0, atol=1.0)


def read_forcing(
    path: str | os.PathLike[str],
    variable: str | None = None,
    *,
    start_date: DateLike | None = None,
    units: str | None = None,
    fill: Fill = None,
) -> Forcing:
    """Read maps of air pressure, or of one component of the wind's stress, as a `Forcing` in Pa.

    Only the times are read now. The result is for a model's `pressure`, or one of the pair in its `wind_stress`.

    Args:
        path: A NetCDF file.
        variable: The variable's name. By default the only one with three dimensions.
        start_date: The date at the model's time 0, which a file with calendar times needs.
        units: The unit of the file's values, such as `"hPa"`. By default the file's own, or else Pa.
        fill: What goes in holes, and where the grid reaches past the maps: `"nearest"`, or a value in Pa. By default
            those are an error.
    """
    from oceanhalo.readers import netcdf  # xarray is slow to import

    start = None if start_date is None else instant(start_date)
    with netcdf.dataset(path := Path(path).resolve()) as data:
        name = chosen_variable(path, data, variable)
        label = f"{name} in {path}"
        scale = to_si(of_variable(data[name], units, label, "stress") or "Pa", label, "units", "stress")
        return Forcing(*maps_in(path, data, name, start, scale, fill, "stress"))


def chosen_variable(path: Path, data: Any, variable: str | None) -> str:
    from oceanhalo.readers import netcdf

    return netcdf.choose(path, data, variable, 3 + (data.sizes.get(VERSIONS, 1) > 1))


def maps_in(
    path: Path, data: Any, name: str, start: np.datetime64 | None, scale: float, fill: Fill, kind: str
) -> tuple[ForcingMaps, Floats]:
    """A variable of an open dataset, and its times, ascending."""
    dims, label = data[name].dims, f"{name} in {path}"
    along = next((str(dim) for dim in dims if dim in data.variables and _is_time(data[dim])), None)
    if along is None:
        raise InputError(f"{label} has no coordinate of time among {', '.join(map(str, dims))}. Add one.")
    times, start = _seconds(data[along], start, label)
    return ForcingMaps(path, name, along, np.argsort(times), start, scale, fill, kind), np.sort(times)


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
