"""Rain, the water that soaks into the ground, and the totals that close the water's budget."""

import functools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oceanhalo.errors import InputError, positive_number
from oceanhalo.faces import core_of
from oceanhalo.models.means_in_time import series_in_means
from oceanhalo.notices import warn_once
from oceanhalo.ocean import in_time
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.weather_inputs import WeatherInputs, fields_for
from oceanhalo.readers.forcing import Forcing
from oceanhalo.readers.series import Series
from oceanhalo.stencils.expression import current_scope
from oceanhalo.stencils.functions import maximum, minimum, sqrt, where
from oceanhalo.stencils.staggered import spacing
from oceanhalo.stencils.stencil import taking

RAINED, INFILTRATED, DRAINED = "rained", "infiltrated", "drained"
"""Fields of the depth so far that has fallen on a cell, soaked into it, and left the grid from it."""
TOTALS = {"rain": RAINED, "infiltration": INFILTRATED, "outflow": DRAINED}
"""The fields by the names of their volumes among the budgets."""
_MEANINGS = {"rain": "rain so far", "infiltration": "infiltration so far", "outflow": "net outflow so far"}
_SOIL = "has_soil"
_MM_PER_HOUR = 1 / 3.6e6
_CLOUDBURST = 300 * _MM_PER_HOUR
"""The step leaves room for this much where the rain to come is not known. It shrinks only by the cube root."""
_DRIZZLE = _MM_PER_HOUR
"""And for this much where none comes, so that ground with no water on it still has a step."""
_UNLIKELY = {"rain": 1e-3, "infiltration": 1e-2}
"""A greater rate is most likely in other units."""
_TINY = 1e-30


@dataclass(frozen=True, kw_only=True, eq=False)
class GreenAmpt:
    """Soil that takes water by Green and Ampt's law, for the `infiltration` of an `Inundation`.

    Once it has taken the depth F, it takes at most `conductivity * (1 + suction * deficit / F)` in m/s. It does not dry
    out again. Each argument is a number, or whatever starts a field. The arguments are kept as read-only attributes of
    the same names.

    Args:
        conductivity: The hydraulic conductivity when saturated, in m/s.
        suction: The suction head at the wetting front, in metres.
        deficit: The share of the soil's volume that water has yet to fill, from 0 to 1.
    """

    conductivity: Any
    suction: Any
    deficit: Any


def take_rain(inputs: WeatherInputs, rain: Any, infiltration: Any) -> None:
    if rain is not None:
        inputs.take("rain", rain, "rain")
        _check_range(inputs, "rain")
        if type(rain) is Series:
            inputs.scalars["rain"] = series_in_means(rain)
        elif callable(rain) and "rain" in inputs.scalars:
            inputs.scalars["rain"] = functools.partial(_rain_at, rain)
    for name, values in _soil_by_name(infiltration).items():
        if isinstance(values, Forcing | Series) or not (isinstance(values, numbers.Real) or fields_for(name, values)):
            raise InputError(f"{name} is a number or a map, and cannot change in time. For that, use oh.GreenAmpt.")
        inputs.take(name, values, "rain")
        _check_range(inputs, name)
    for name in _kept_fields(rain, infiltration):
        inputs.field(name)


def _rain_at(rain: in_time.InTime, time: float) -> float:
    return positive_number(f"The rain at time {time:g}", in_time.at(rain, time), or_zero=True)


def fields_of_rain(rain: Any, infiltration: Any) -> list[str]:
    given = {"rain": rain} | _soil_by_name(infiltration)
    return [field for each in given.items() for field in fields_for(*each)] + _kept_fields(rain, infiltration)


def _kept_fields(rain: Any, infiltration: Any) -> list[str]:
    names = [RAINED] * (rain is not None) + [INFILTRATED, _SOIL] * (infiltration is not None)
    return names and [*names, DRAINED]


def _soil_by_name(infiltration: Any) -> dict[str, Any]:
    if isinstance(soil := infiltration, GreenAmpt):
        return {"infiltration": soil.conductivity, "soil_suction": soil.suction, "soil_deficit": soil.deficit}
    return {} if infiltration is None else {"infiltration": infiltration}


def _known_range(inputs: WeatherInputs, name: str) -> tuple[float, float] | None:
    """The least and the most over all places and times. None of a function of time or a file. Collective."""
    if name in inputs.series:
        return float(inputs.series[name].values.min()), core_of(inputs.series[name]).peak
    if name in inputs.scalars:
        return None if callable(value := inputs.scalars[name]) else (value, value)
    if name not in inputs.domain:
        return None
    least, most = inputs.domain.reduce(inputs.domain[name].min, inputs.domain[name].max)
    return least, most


def _check_range(inputs: WeatherInputs, name: str) -> None:
    least, most = _known_range(inputs, name) or (0.0, 0.0)
    if least < 0:
        raise InputError(f"{name} must be zero or positive, but falls to {least:g}. Clip it.")
    if name == "soil_deficit" and most > 1:
        raise InputError(f"The soil's deficit is a share of its volume, but reaches {most:g}. Give it from 0 to 1.")
    _warn_if_unlikely(inputs, name, most)


def _warn_if_unlikely(inputs: WeatherInputs, name: str, most: float) -> None:
    if most > _UNLIKELY.get(name, math.inf) and inputs.domain.rank == 0:
        warn_once(f"{name} is in m/s, and here exceeds {_UNLIKELY[name] / _MM_PER_HOUR:g} mm/h. Divide mm/h by 3.6e6.")


class Rain:
    """The terms that `take_rain`'s quantities add to the two models. Each method does nothing where there are none."""

    def __init__(self, weather: WeatherInputs) -> None:
        self._weather, self._domain = weather, weather.domain
        self.falls, self.soaks = "rain" in weather.values, "infiltration" in weather.values
        self.totals = {total: name for total, name in TOTALS.items() if name in weather.names}
        self.attributes = {
            name: {"units": unit, "long_name": _MEANINGS[total]}
            for total, field in self.totals.items()
            for name, unit in ((total, "m3"), (field, "m"))
        }
        self.has_records = "rain" in weather.series or any(each.name == "rain" for each in weather.windows)
        self.weights: Sequence[str] = ()
        self.history: Sequence[str] = ()
        """Where ShallowWater's rain has records: its stepper's scalars, and the fields of its earlier rates."""
        self._rate = taking(weather.names, self._on_every_cell, "rain")

    def rise(self, given: Given) -> Any:
        """The rain in m/s, or None. ShallowWater's falls only on its water."""
        if not self.falls:
            return None
        rate = self._weather.values["rain"](given)
        rate = where(rate < 0, 0, rate)  # as a packed file's zero may be
        rate = rate * given["wet"] if "wet" in given else rate
        return self._for_stepper(given, rate) if self.history else rate

    def _for_stepper(self, given: Given, mean: Any) -> Any:
        """The rate that gives this mean once the stepper has blended it with the earlier ones."""
        own, *others = (given[name] for name in self.weights)
        rate = mean + sum(w / own * (mean - given[older]) for w, older in zip(others, self.history, strict=True))
        return where(abs(rate) < _TINY, 0, rate)  # after the rain it would die away into slow, subnormal numbers

    def _on_every_cell(self, **given: Any) -> Any:
        return self.rise(given) + 0 * given[RAINED]

    def after_step(self, given: Given, water: Any, dt: Any) -> dict[str, Any]:
        """Inundation's `water`, and the totals, with a step's rain and infiltration."""
        new = {}
        if self.falls:
            fallen = dt * self.rise(given)
            water, new[RAINED] = water + fallen, given[RAINED] + fallen
        if self.soaks:
            empty = _empty(given)
            left = maximum(water - given[_SOIL] * self._capacity(given, dt), minimum(water, empty))
            water, new[INFILTRATED] = left, given[INFILTRATED] + (water - left)
        return new | {"water": water}

    def _capacity(self, given: Given, dt: Any) -> Any:
        """The depth that the soil can take in a step. Green and Ampt's rate is that at the step's middle."""
        steady = dt * given["infiltration"]
        if "soil_suction" not in given:
            return steady
        drawn, soaked = 2 * steady * given["soil_suction"] * given["soil_deficit"], given[INFILTRATED] + steady / 2
        return steady + drawn / (soaked + sqrt(soaked * soaked + drawn + _TINY))

    def momentum_left(self, given: Given, momentum: Given, before: Any, after: Any) -> Given:
        """Given `water` before and after `after_step`. Water that soaks away takes its momentum along."""
        if not self.soaks:
            return momentum
        had, has = before - _empty(given), after - _empty(given)
        share = where(has < had, has / maximum(had, _TINY), 1)
        return {axis: share * each for axis, each in momentum.items()}

    def drained(self, given: Given, gains: Sequence[Any]) -> dict[str, Any]:
        """Inundation's total, given the depths that the sides and the sponges have added to a cell in the step."""
        return {DRAINED: given[DRAINED] - sum(gains[1:], gains[0])} if self.totals and gains else {}

    def tendencies(self, given: Given, gains: Sequence[Any]) -> dict[str, Any]:
        """Those of ShallowWater's totals, given the rates at which the sides and the sponges raise a cell."""
        if not self.falls:
            return {}
        return {RAINED: self.rise(given)} | ({DRAINED: -sum(gains[1:], gains[0])} if gains else {})

    def find_soil(self, sea_level: float) -> None:
        """Before Inundation's first step: all but the sea, which is the water that stands on a bed below sea level."""
        if self.soaks:
            self._domain[_SOIL].set(self._domain.derived(_is_soil, sea_level=sea_level))

    def volumes(self) -> dict[str, float]:
        """The totals so far, in cubic metres. Collective."""
        domain = self._domain
        sums = (domain.derived(_volume, depth=domain[name]).sum for name in self.totals.values())
        return dict(zip(self.totals, domain.reduce(*sums), strict=True)) if self.totals else {}

    def has_soaked(self) -> bool:
        """Whether the ground has taken any water, and so may have taken all. Collective."""
        return self.soaks and self._domain[INFILTRATED].max() > 0

    def heaviest(self, now: Any) -> float:
        """The heaviest rain that a step must allow for. `now` is the model's, which evaluates a stencil. Collective."""
        if not self.falls:
            return _DRIZZLE * self.has_soaked()
        weather = self._weather
        if "rain" in weather.series:
            return core_of(weather.series["rain"]).peak or _DRIZZLE
        most = now(self._rate).max()
        _warn_if_unlikely(weather, "rain", most)
        return max(most, _CLOUDBURST) if "rain" in weather.settings else most or _DRIZZLE


def _empty(given: Given) -> Any:
    """Inundation's `water` in a dry cell."""
    return minimum(0, given["bed"] - given["sea_level"])


def _is_soil(water: Any, bed: Any, sea_level: Any) -> Any:
    return (bed >= sea_level) | (water <= bed - sea_level)


def _volume(depth: Any) -> Any:
    return math.prod(map(spacing, current_scope().grid.axes), start=depth)
