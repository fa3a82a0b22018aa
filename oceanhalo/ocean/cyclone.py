"""A tropical cyclone from its track, as a model's wind and pressure."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import EARTH_RADIUS
from oceanhalo.grid.projections import DEGREES, transformed
from oceanhalo.guards import Settled
from oceanhalo.ocean import holland
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.storm_track import Track, track_of
from oceanhalo.ocean.weather_inputs import WeatherInputs
from oceanhalo.ocean.wind import Drag, check_drag
from oceanhalo.readers.best_tracks import read_best_track
from oceanhalo.readers.dates import DateLike
from oceanhalo.readers.series import Series, require_covered

_TABLE_STEP = 900.0
"""The seconds between the times at which the profile's terms are worked out. Between those they are linear."""
_MOST_PARTS = 96
_PLACE = ("cos_lon", "sin_lon", "cos_lat", "sin_lat")
_MOTION_TIME = 6 * 3600.0
"""The storm's motion is its mean over this long, since positions are rounded, and some are only minutes apart."""


class Cyclone(Settled):
    """A tropical cyclone with Holland's profile, for a model's `wind`.

    It gives the model its air pressure too, unless that has a `pressure` of its own. Each of `max_wind`,
    `central_pressure` and `radius` is a number, or one for each time. What is None or NaN is estimated from the others,
    but one of the first two is needed.

    Args:
        times: The track's times, ascending, in the model's seconds or as dates.
        x: The centre's longitude at each time, or its x in metres.
        y: The centre's latitude at each time, or its y in metres.
        max_wind: The strongest wind at 10 m, in m/s, as a mean over one minute.
        central_pressure: The air pressure at the centre, in Pa.
        radius: The distance from the centre to the strongest wind, in metres.
        start_date: The date at the model's time 0, which a track with dates needs.
        coordinates: `"degrees"`, for a sphere or a plane with a `crs`, or `"metres"`, for any plane.
        latitude: The latitude in degrees of a track in metres, which needs one. It gives the Earth's spin, and so the
            way that the wind turns.
        ambient_pressure: The air pressure far from the storm, in Pa.
        shape: Holland's B, from 0.5 to 3. By default the one that balances the wind and the pressure, within 1 to 2.5.
        inflow_angle: The angle by which the wind turns toward the centre, from 0 to 60 degrees.
        translation: The share of the storm's motion that is added to its strongest wind, from 0 to 1.
        boundary_layer: The ratio of the wind at 10 m to the gradient wind, from 0.5 to 1.
        averaging: The ratio of the ten-minute wind, which drag laws take, to `max_wind`, from 0.5 to 1.5.
        ramp: The seconds from time 0 over which the storm grows from nothing.
        drag: The drag law: `"garratt"`, `"wu"`, `"large-pond"` or `"zijlema"`. Or a coefficient, such as 1.3e-3. Or a
            function of the speed that gives one, which becomes part of a stencil.
        air_density: The air's density, in kg/m³.
    """

    def __init__(
        self,
        times: ArrayLike,
        x: ArrayLike,
        y: ArrayLike,
        *,
        max_wind: ArrayLike | None = None,
        central_pressure: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        start_date: DateLike | None = None,
        coordinates: str = "degrees",
        latitude: float | None = None,
        ambient_pressure: float = holland.ATMOSPHERE,
        shape: float | None = None,
        inflow_angle: float = 20.0,
        translation: float = 1.0,
        boundary_layer: float = 0.9,
        averaging: float = 0.93,
        ramp: float = 0.0,
        drag: Drag = "garratt",
        air_density: float = 1.15,
    ) -> None:
        check_drag(drag, air_density)
        if (one_of("coordinates", coordinates, ("degrees", "metres")) == "metres") != (latitude is not None):
            raise InputError('A track in metres, and no other, takes a latitude. Give coordinates="metres" and that.')
        profile = holland.Profile(
            None if shape is None else _within("shape", shape, 0.5, 3),
            _within("inflow_angle", inflow_angle, 0, 60),
            _within("translation", translation, 0, 1),
            _within("boundary_layer", boundary_layer, 0.5, 1),
            _within("averaging", averaging, 0.5, 1.5),
            air_density,
        )
        ambient = _within("ambient_pressure, in Pa,", ambient_pressure, 8e4, 1.1e5)
        latitude = None if latitude is None else _within("latitude", latitude, -90, 90)
        sizes = {"max_wind": max_wind, "central_pressure": central_pressure, "radius": radius}
        track = track_of(times, x, y, sizes, start_date, latitude, ambient)
        table = _table(track, profile, ambient, positive_number("ramp", ramp, or_zero=True))
        self._oh_core = CycloneCore(track, *table, ambient, drag, air_density, track.start)

    @property
    def times(self) -> Floats:
        """The track's times, in the model's seconds."""
        return core_of(self).track.times.copy()

    def at(self, x: ArrayLike, y: ArrayLike, time: float) -> tuple[Floats, Floats, Floats]:
        """Compute the wind and the air pressure at some places, as for comparing with a station.

        Args:
            x: The places' longitudes, or their x if the track is in metres.
            y: Their latitudes or their y. The two broadcast against each other.
            time: A model time in seconds, within the track's times.

        Returns:
            The wind's components along the track's x and y in m/s, and the pressure in Pa, as three arrays.
        """
        core = core_of(self)
        require_covered(self, core.times, finite_number("time", time), time)
        given = {name: np.interp(time, core.times, values) for name, values in core.terms.items()}
        x, y = np.asarray(x, float), np.asarray(y, float)
        if core.track.in_metres:
            u, v, anomaly = holland.air(given, *holland.way_on_plane(given, x, y))
        else:
            u, v, anomaly = holland.air(given, *holland.way_on_sphere(given, holland.place_on_sphere(x, y)))
        return u, v, core.ambient + anomaly

    def __repr__(self) -> str:
        return f"<Cyclone: {core_of(self).name}>"


@dataclass
class CycloneCore:
    track: Track
    times: Floats
    terms: dict[str, Floats]
    """The profile's scalars at those times."""
    ambient: float
    drag: Drag
    air_density: float
    start: np.datetime64 | None
    name: str = "the cyclone's track"


def read_cyclone(
    path: str | os.PathLike[str],
    storm: str | None = None,
    *,
    start_date: DateLike,
    season: int | None = None,
    agency: str | None = None,
    **options: Any,
) -> Cyclone:
    """Read a `Cyclone` from a best track.

    Args:
        path: An ATCF b-deck, or version 4 of IBTrACS as CSV or NetCDF.
        storm: Its name or its id, as `"Ike"`, `"AL092008"` or `"2008245N17323"`, if the file has several.
        start_date: The date at the model's time 0.
        season: The storm's year, for a name that was used in several.
        agency: Whose winds and pressures to take from IBTrACS, as `"usa"` or `"tokyo"`. By default the first that has
            any.
        **options: The options of `Cyclone`. For an agency that gives ten-minute winds, `averaging` is 1 by default.
    """
    best = read_best_track(Path(path), storm, season, agency)
    found: dict[str, Any] = {"max_wind": best.wind, "central_pressure": best.pressure, "radius": best.radius}
    found |= {"averaging": 1.0} if best.is_ten_minute else {}
    try:
        cyclone = Cyclone(best.dates, best.longitude, best.latitude, start_date=start_date, **found | options)
    except InputError as error:
        raise InputError(f"{best.label}: {error}") from None
    core_of(cyclone).name = best.label
    return cyclone


def _within(what: str, value: Any, low: float, high: float) -> float:
    if not low <= (number := finite_number(what, value)) <= high:
        raise InputError(f"A cyclone's {what} must lie between {low:g} and {high:g}, and cannot be {value!r}.")
    return number


def _table(track: Track, profile: holland.Profile, ambient: float, ramp: float) -> tuple[Floats, dict[str, Floats]]:
    """Times that are close enough for the terms to be linear between them, and the terms."""
    parts = np.minimum(np.ceil(np.diff(track.times) / _TABLE_STEP), _MOST_PARTS).astype(int)
    spans = [np.linspace(track.times[n], track.times[n + 1], count + 1) for n, count in enumerate(parts)]
    ramped = np.linspace(0, ramp, 33 if ramp else 0).clip(*track.times[[0, -1]])
    times = np.unique(np.concatenate([*spans, ramped]))
    x, y, wind, pressure, radius, latitude = (
        np.interp(times, track.times, each)
        for each in (track.x, track.y, track.max_wind, track.central_pressure, track.radius, track.latitude)
    )
    before, after = ((times + side * _MOTION_TIME / 2).clip(times[0], times[-1]) for side in (-1, 1))
    motion = np.array([np.interp(after, times, each) - np.interp(before, times, each) for each in (x, y)])
    if not track.in_metres:
        motion = EARTH_RADIUS * np.radians(motion) * [np.cos(np.radians(y)), np.ones_like(y)]
    strength = np.sin(np.pi / 2 * np.clip(times / ramp, 0, 1)) ** 2 if ramp else np.ones_like(times)
    storm = holland.Storm(
        wind, np.maximum(ambient - pressure, 0), radius, latitude, motion / (after - before), strength
    )
    centre = {"cyclone_x": x, "cyclone_y": y} if track.in_metres else holland.centre_on_sphere(x, y)
    return times, centre | holland.terms(storm, profile)


def take_cyclone(inputs: WeatherInputs, cyclone: Cyclone) -> None:
    """Give a model the profile's scalars, and the fields that say where its cells are."""
    core, grid = core_of(cyclone), inputs.domain.grid
    terms = dict(core.terms)
    if core.track.in_metres:
        if grid.radius:
            raise InputError("The cyclone's track is in metres, and the grid is in degrees. Give the track in degrees.")
        for name, axis in grid.axes.items():  # from the grid's middle, which float32 can bear
            middle = sum(axis.bounds) / 2
            inputs.field(f"cyclone_grid_{name}", axis.centres - middle, along=name, constant=True)
            terms[f"cyclone_{name}"] = terms[f"cyclone_{name}"] - middle
    else:
        _place_cells(inputs)
    for name, values in terms.items():
        inputs.scalars[name] = inputs.series[name] = Series(core.times, values)
        core_of(inputs.series[name]).source = core.name
    core_of(inputs.series["cyclone_x"]).start = core.start


def _place_cells(inputs: WeatherInputs) -> None:
    grid = inputs.domain.grid
    if grid.radius and grid.y:
        for name, values in holland.place_on_sphere(grid.x.centres, grid.y.centres).items():
            inputs.field(f"cyclone_{name}", values, along="x" if name.endswith("lon") else "y", constant=True)
    elif (crs := grid.crs) and grid.y:
        for name in _PLACE:
            inputs.field(f"cyclone_{name}", functools.partial(_projected_place, crs, name), constant=True)
    else:
        raise InputError(
            "The cyclone's track is in degrees, and the grid is not placed on the Earth. Give the Grid a radius or a "
            'crs, or give the track with coordinates="metres".'
        )


def _projected_place(crs: str, name: str, x: Floats, y: Floats) -> Any:
    return holland.place_on_sphere(*transformed(crs, DEGREES, x, y))[name]


def air_of(given: Given) -> tuple[Any, Any, Any]:
    """In a stencil: the wind along the track's own axes, and the pressure's anomaly."""
    if "cyclone_grid_x" in given:
        way = holland.way_on_plane(given, given["cyclone_grid_x"], given.get("cyclone_grid_y", 0.0))
    else:
        way = holland.way_on_sphere(given, {name: given[f"cyclone_{name}"] for name in _PLACE})
    return holland.air(given, *way)
