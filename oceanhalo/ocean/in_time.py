"""A number that may change in time: a constant, a function, a series or a tide."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oceanhalo.errors import InputError, finite_number
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.models.forcing import Formula
from oceanhalo.ocean.tide import Tide
from oceanhalo.readers import units
from oceanhalo.readers.series import Series, require_start

InTime = float | Callable[[float], float]


def checked(what: str, value: Any, kind: str) -> InTime:
    """`kind` is what a series must measure: "length", "flow" or "stress"."""
    if isinstance(value, Series) and (measured := core_of(value).kind) and measured != kind:
        remedy = (kind == "stress" and units.to_stress(measured)) or f"Read a column that holds a {kind}."
        raise InputError(f"{what} must be a {kind}, but by its unit or heading {value} is a {measured}. {remedy}")
    return value if callable(value) else finite_number(f"{what}, if it is no function of time,", value)


def at(value: InTime, time: float) -> float:
    return finite_number(f"The forcing at time {time:g}", float(value(time))) if callable(value) else value


def at_each(value: InTime, times: Floats) -> Floats:
    """What `at` gives for each of these times."""
    if not callable(value):
        return np.full(len(times), value, np.float64)
    if type(value) is Series:
        require_start(value)
        values = np.interp(times, value.times, value.values)
    else:
        values = np.array([float(value(time)) for time in times.tolist()])
    if not (finite := np.isfinite(values)).all():
        finite_number(f"The forcing at time {times[~finite][0]:g}", float(values[~finite][0]))
    return values


def peak(value: InTime, time: float) -> float:
    """The most that it can reach. Of a function, only the present is known."""
    return core_of(value).peak if isinstance(value, Series | Tide) else at(value, time)


def fingerprint(value: InTime) -> str:
    """A text that a resumed run compares. It says little of a function, or of a series, which may grow."""
    return "a function" if callable(value) and not isinstance(value, Formula) else repr(value)
