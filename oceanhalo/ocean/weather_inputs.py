"""The weather's quantities as parameters of a stencil, whether they are numbers, maps, functions, series or files."""

import inspect
import math
import numbers
from collections.abc import Callable
from typing import Any

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, finite_number
from oceanhalo.faces import core_of
from oceanhalo.models.descriptions import maps_among
from oceanhalo.models.forcing import Window, window_fields
from oceanhalo.models.means_in_time import MeanWindow, mean_window_fields
from oceanhalo.ocean import in_time
from oceanhalo.ocean.given import Given
from oceanhalo.readers.forcing import READERS, Forcing
from oceanhalo.readers.series import Series

Value = Callable[[Given], Any]
"""A quantity at centres, from a stencil's parameters."""


class WeatherInputs:
    """What a model needs for the quantities that have been taken: scalars, fields, and what a restart compares."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.scalars: dict[str, Any] = {}
        self.windows: list[Window] = []
        self.series: dict[str, Series] = {}
        self.settings: dict[str, Any] = {}
        self.values: dict[str, Value] = {}
        self._others: list[str] = []

    @property
    def names(self) -> list[str]:
        """The stencil parameters."""
        return [*self.scalars, *self._others]

    def field(self, name: str, values: Any = 0.0, **options: Any) -> None:
        """Make a field that the stencils are given."""
        self._others.append(name)
        if not math.isfinite(self.domain.field(name, values, **options).sum()):
            raise InputError(f"{name} holds NaN or infinity. Give every cell a value, land too.")

    def take(self, name: str, values: Any, kind: str) -> Value:
        """`kind` is "stress", "wind" or "rain". The result is also kept in `values`."""
        self.values[name] = (self._in_file if isinstance(values, Forcing) else self._in_memory)(name, values, kind)
        return self.values[name]

    def _in_file(self, name: str, values: Forcing, kind: str) -> Value:
        if (read_as := core_of(values).kind) != kind:
            raise InputError(
                f"{name} is given {values}, which {READERS[read_as]} has read as a {read_as}. Give that to "
                f"{'wind_stress= or pressure' if read_as == 'stress' else read_as}=, or read it with {READERS[kind]}."
            )
        self.windows.append(window := (MeanWindow if kind == "rain" else Window)(self.domain, name, values))
        self.scalars |= window.scalars()
        self._others += [field.name for field in window.fields]
        self.settings[name] = "maps of sums in time" if core_of(values).is_stepwise else "maps in time"
        return window.value

    def _in_memory(self, name: str, values: Any, kind: str) -> Value:
        needed = _parameters(values)
        axes = [each for each in needed if each in self.domain.grid.axes]
        others = [each for each in needed if each not in axes]
        if others not in ([], ["time"], ["t"]):
            raise InputError(f"The function for {name} may take x, y and time, not {', '.join(others)}. Rename them.")
        if axes and others:
            return self._traced(name, values, needed)
        if isinstance(values, numbers.Real):
            self.scalars[name] = finite_number(name, values)
        elif needed and not axes:
            _require_kind(name, values, kind)
            self.scalars[name] = lambda time: in_time.at(values, time)
            self.series |= {name: values} if isinstance(values, Series) else {}
            self.settings[name] = in_time.fingerprint(values)
        else:
            self.field(name, values, constant=True)
        return lambda given: given[name]

    def _traced(self, name: str, function: Callable[..., Any], needed: list[str]) -> Value:
        """A function of place and time becomes part of the kernel."""
        sources = {each: each if each in self.domain.grid.axes else "time" for each in needed}
        self._others += sources.values()
        self.settings[name] = "a function of place and time"
        return lambda given: function(**{each: given[source] for each, source in sources.items()})


def fields_for(name: str, values: Any) -> list[str]:
    """The constant fields that `take` makes. A function of time needs none."""
    if isinstance(values, Forcing):
        return mean_window_fields(name) if core_of(values).kind == "rain" else window_fields(name)
    return [] if values is None or {"time", "t"} & set(_parameters(values)) else maps_among(**{name: values})


def _require_kind(name: str, values: Any, kind: str) -> None:
    if kind == "stress":
        in_time.checked(name, values, kind)
    elif isinstance(values, Series) and (measured := core_of(values).kind) not in (None, "speed"):
        raise InputError(
            f"{name} must be in m/s, but by its unit or heading {values} is a {measured}. Read a column that holds "
            f"a {'speed' if kind == 'wind' else 'rate'}, and give its unit, as in "
            f"units={'kt' if kind == 'wind' else 'mm/h'!r}."
        )


def _parameters(values: Any) -> list[str]:
    """A function's parameters that have no default."""
    if not callable(values):
        return []
    try:
        parameters = inspect.signature(values).parameters.values()
    except ValueError:
        return []
    return [each.name for each in parameters if each.default is each.empty and each.kind is not each.VAR_KEYWORD]
