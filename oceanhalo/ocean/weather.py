"""Wind and air pressure, however they are given."""

from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, finite_number, positive_number
from oceanhalo.faces import core_of
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.projections import north_in, system_of, transformed
from oceanhalo.notices import note_once
from oceanhalo.ocean.cyclone import Cyclone, air_of, take_cyclone
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.holland import ATMOSPHERE
from oceanhalo.ocean.rain import fields_of_rain, take_rain
from oceanhalo.ocean.weather_inputs import WeatherInputs, fields_for
from oceanhalo.ocean.wind import Vector, Wind, stress_of
from oceanhalo.readers.forcing import Forcing, north_of_components
from oceanhalo.stencils.functions import where


class Weather(WeatherInputs):
    """Values lie at centres, and are divided by the water's density."""

    def __init__(
        self,
        domain: Domain,
        wind_stress: Any,
        pressure: Any,
        density: float,
        reference_pressure: float | None,
        wind: Any = None,
        rain: Any = None,
        infiltration: Any = None,
    ) -> None:
        super().__init__(domain)
        self._ambient: float | None = None
        """Where the pressure is a cyclone's, it is kept as the anomaly from this."""
        wind = _as_wind(wind, wind_stress)
        if isinstance(wind, Cyclone):
            self._take_cyclone(wind, with_pressure=pressure is None)
        elif wind is not None:
            velocity = self._take_pair(_components(wind, wind_stress), "wind")
            self._use_stress(stress_of(self, velocity, wind.drag, wind.air_density))
        elif (stress := _components(wind, wind_stress)) and self._turns(stress):
            self._use_stress(self._take_pair(stress, "stress"))
        else:
            for name, values in stress.items():
                self.take(name, values, "stress")
        if pressure is not None:
            self.take("pressure", pressure, "stress")
        density = positive_number("density", density)
        self.scalars |= {"density": density} if self.values else {}
        self.has_pressure = "pressure" in self.values
        if reference_pressure is not None:
            reference = finite_number("reference_pressure", reference_pressure)
            self.scalars |= {"reference_pressure": reference} if self.has_pressure else {}
        take_rain(self, rain, infiltration)

    def value(self, given: Given, name: str) -> Any:
        """The stress wind_x or wind_y, or the pressure, over the water's density; None if the model has none."""
        return self.values[name](given) * (1 / given["density"]) if name in self.values else None

    def set_up(self, given: Given) -> Any:
        """The inverse barometer: how far above sea level the air pressure lets a sea at rest stand, in metres."""
        pressure = self.values["pressure"](given)
        if self._ambient is None:
            reference = given.get("reference_pressure", where(abs(pressure) < ATMOSPHERE / 2, 0, ATMOSPHERE))
        else:
            reference = given.get("reference_pressure", self._ambient) - self._ambient
        return (reference - pressure) * (1 / (given["density"] * given["gravity"]))

    def _use_stress(self, stress: Vector) -> None:
        self.values |= {"wind_x": lambda given: stress(given)[0], "wind_y": lambda given: stress(given)[1]}

    def _take_cyclone(self, cyclone: Cyclone, with_pressure: bool) -> None:
        take_cyclone(self, cyclone)
        storm = core_of(cyclone)
        velocity = self._to_grid(lambda given: air_of(given)[:2], None if storm.track.in_metres else "true")
        self._use_stress(stress_of(self, velocity, storm.drag, storm.air_density))
        if with_pressure:
            self.values["pressure"], self._ambient = lambda given: air_of(given)[2], storm.ambient
            self.settings["the cyclone's ambient pressure"] = storm.ambient
        elif self.domain.rank == 0:
            note_once("pressure= takes the place of the cyclone's own pressure, so the cyclone gives only the wind")

    def _take_pair(self, pair: dict[str, Any], kind: str) -> Vector:
        first, second = (self.take(name, values, kind) for name, values in pair.items())
        return self._to_grid(lambda given: (first(given), second(given)), self._turns(pair))

    def _turns(self, pair: dict[str, Any]) -> str | None:
        """The north of a pair of components, as `north_of_components` gives it. A file decides for both."""
        files = [each for each in pair.values() if isinstance(each, Forcing)]
        north = north_of_components(files[0], self.domain.grid) if files else None
        if north and len(pair) < 2:
            raise InputError(f"{files[0]} must be turned to the grid's axes. Give the other component too, or 0.")
        return north

    def _to_grid(self, vector: Vector, north: str | None) -> Vector:
        """The vector along the grid's x and y. Its second component points to `north`: "true", or a system's y."""
        grid = self.domain.grid
        if north is None or (north == "true" and grid.radius):
            return vector
        self.field("wind_turn_cos", lambda x, y: np.cos(_turn(grid, north, x, y)), constant=True)
        self.field("wind_turn_sin", lambda x, y: np.sin(_turn(grid, north, x, y)), constant=True)

        def turned(given: Given) -> tuple[Any, Any]:
            (u, v), cos, sin = vector(given), given["wind_turn_cos"], given["wind_turn_sin"]
            return u * cos - v * sin, u * sin + v * cos

        return turned


def _turn(grid: Grid, north: str, x: Any, y: Any) -> Any:
    """The angle from the grid's y to that north, anticlockwise."""
    own = system_of(grid)
    assert own is not None
    to_true = 0.0 if grid.radius else north_in(own, x, y)
    return to_true if north == "true" else to_true - north_in(north, *transformed(own, north, x, y))


def _as_wind(wind: Any, wind_stress: Any) -> Wind | Cyclone | None:
    if wind is not None and wind_stress is not None:
        raise InputError("wind, a velocity, and wind_stress, in pascals, are two ways to give one thing. Keep one.")
    if wind is None or isinstance(wind, Wind | Cyclone):
        return wind
    if not isinstance(wind, tuple | list) or len(wind) != 2:
        raise InputError(
            f"wind is a pair in m/s, along x and y, as (10, 0) or from oh.read_wind; or an oh.Wind or an oh.Cyclone; "
            f"got {wind!r}."
        )
    return Wind(*wind)


def _components(wind: Wind | Cyclone | None, wind_stress: Any) -> dict[str, Any]:
    """Those of the wind or of its stress that are given, by name."""
    if isinstance(wind, Wind):
        return {"wind_u": wind.u, "wind_v": wind.v}
    if wind_stress is not None and (not isinstance(wind_stress, tuple | list) or len(wind_stress) != 2):
        raise InputError(f"wind_stress is a pair in pascals, along x and y, as in (0.1, 0); got {wind_stress!r}.")
    pair = zip(("wind_x", "wind_y"), wind_stress or (), strict=False)
    return {name: values for name, values in pair if values is not None}


def fields_of_weather(
    *, wind_stress: Any, pressure: Any, wind: Any = None, rain: Any = None, infiltration: Any = None, **_: Any
) -> list[str]:
    """The fields over the whole grid that Weather makes for a model's options. A projection may take up to six more."""
    given = _components(_as_wind(wind, wind_stress), wind_stress) | {"pressure": pressure}
    return [field for each in given.items() for field in fields_for(*each)] + fields_of_rain(rain, infiltration)
