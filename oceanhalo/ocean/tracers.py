"""Concentrations that the water carries: what a user declares, and the water that brings more in."""

import inspect
import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, finite_number
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.inflows import RISE
from oceanhalo.ocean.surroundings import Surroundings
from oceanhalo.readers.layers import as_numbers
from oceanhalo.readers.series import Series

_SUFFIXES = {"edges": "at_edges", "inflows": "in_inflows", "rain": "in_rain"}


class Tracer(NamedTuple):
    name: str
    entering: Mapping[str, str]
    """By "edges", "inflows" or "rain": the scalar or field that holds the concentration in that water. Water that is
    not listed has the concentration of the cell that it enters."""

    @property
    def parameters(self) -> list[str]:
        return [self.name, *self.entering.values()]

    def value_in(self, given: Given, source: str) -> Any:
        return given[self.entering.get(source, self.name)]


def declared(name: Any, outside: Surroundings, entering: Given) -> Tracer:
    """A tracer of this name, with only those of the ways in that this sea has."""
    if not isinstance(name, str) or not name.isidentifier():
        raise InputError(f'A tracer\'s name is a word, as in add_tracer("dye", 1.0); got {name!r}.')
    has = {"edges": any(map(outside.edges.is_open, outside.edges.sides))}
    has |= {"inflows": bool(outside.inflows.all), "rain": outside.rain.falls}
    sources = (source for source, values in entering.items() if has[source] and values is not None)
    return Tracer(name, {source: f"{name}_{_SUFFIXES[source]}" for source in sources})


def make(domain: Domain, tracer: Tracer, values: Any, entering: Given) -> dict[str, Any]:
    """Make its fields, and return its scalars. Collective."""
    require_finite(domain, domain.field(tracer.name, as_numbers(values)).name)
    scalars: dict[str, Any] = {}
    for source, name in tracer.entering.items():
        if isinstance(given := entering[source], numbers.Real):
            scalars[name] = finite_number(source, given)
        elif _is_of_time(source, given):
            scalars[name] = given
        else:
            require_finite(domain, domain.field(name, as_numbers(given), constant=True).name)
    return scalars


def require_finite(domain: Domain, name: str) -> None:
    if not math.isfinite(domain[name].sum()):
        raise InputError(f"{name} holds NaN or infinity. Give every cell a value, land too.")


def _is_of_time(source: str, values: Any) -> bool:
    if isinstance(values, Mapping):
        raise InputError(
            f"{source} is one concentration. For several, give a function of place, as in lambda x: x < 0."
        )
    if not inspect.isfunction(values):
        return isinstance(values, Series)
    names = [name for name, each in inspect.signature(values).parameters.items() if each.default is each.empty]
    if len(names) > 1 and {"time", "t"} & set(names):
        raise InputError(f"{source} may be a function of time or of place, but not of both. Leave one out.")
    return names in (["time"], ["t"])


def pourings(outside: Surroundings, given: Given) -> dict[str, Any]:
    """How fast inflows and rain raise the surface, in m/s, where the sea has them."""
    rain = outside.rain.rise(given)
    found = {"inflows": given[RISE]} if outside.inflows.names else {}
    return found if rain is None else found | {"rain": rain}
