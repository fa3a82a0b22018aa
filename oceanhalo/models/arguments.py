"""Checking what a user gives a Model. Most of these mistakes would otherwise run, to a wrong answer."""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from oceanhalo.errors import InputError, require_takes, suggest
from oceanhalo.notices import warn_once
from oceanhalo.readers.series import Series
from oceanhalo.stencils.stencil import Stencil

_REMEDIES = {
    "t": "For the time, name it time.",
    "dt": "A model's stencil returns rates of change, and the stepper multiplies them by dt. "
    "If this one returns new values, give it as step=.",
}
_PLACE = re.compile(r"([xyz]|lon|long|longitude|lat|latitude|easting|northing)s?(_.*|\d*)", re.IGNORECASE)


def _first_parameter(function: Any) -> str:
    """The first parameter's name, if the user wrote the function. np.cos and a spline call any argument x."""
    written = inspect.isfunction(function) or inspect.ismethod(function) or isinstance(function, functools.partial)
    inner = getattr(function, "func", function)
    if not written or str(getattr(inner, "__module__", "")).partition(".")[0] in ("numpy", "scipy", "math"):
        return ""
    try:
        return next(iter(inspect.signature(function).parameters), "")
    except ValueError:  # a part of a built-in whose signature is not known
        return ""


def require_takes_time(what: str, value: Any) -> None:
    if callable(value):
        try:
            require_takes(what, value, "the time alone")
        except InputError as error:
            raise InputError(f"{error} Give a function of one parameter, as in lambda time: ...") from None


def warn_if_of_place(what: str, value: Any, why_not: str, rank: int) -> None:
    """Warn of a function that will be called with the time, but whose parameter is named like a coordinate."""
    if rank == 0 and _PLACE.fullmatch(name := _first_parameter(value)):
        warn_once(
            f"{what} is a function of {name}, but is called with the time in seconds, not with a place. "
            f"{why_not}. If the time is meant, name the parameter time."
        )


def warn_of_misses(series: Mapping[str, Series], began: float, until: float, *, may_go_on: bool) -> None:
    """Warn of series wholly outside a run. If it may go on, a series within its own length of the end is let pass."""
    for name, each in series.items():
        first, last = each.times[0], each.times[-1]
        if began < until and (last <= began or first >= until + may_go_on * (last - first)):
            warn_once(
                f"the series of {name} covers {first:g} to {last:g} s, and so misses the whole run, which starts at "
                f"{began:g} s. Check the units of its times, and where they count from."
            )


def require_of_time(name: str, function: Callable[..., Any], rank: int) -> None:
    first = next(iter(inspect.signature(function).parameters), "") if inspect.isfunction(function) else ""
    if first in ("x", "y", "z"):
        raise InputError(
            f"The scalar {name} is a function of {first}, but would be called with the time. Make values that vary "
            f"in space a field, as in domain.field({name!r}, function), or name the parameter t."
        )
    if inspect.isfunction(function):
        require_takes(f"The function for scalar {name}", function, "the time")
    warn_if_of_place(f"the scalar {name}", function, "Values that vary in space make a field", rank)


def one_number(name: str) -> str:
    return f"The scalar {name} is a function of time, and so one number. For several, give each a scalar of its own."


def require_bound(written: Stencil, offered: Collection[str], more: str = "") -> None:
    for name, parameter in written.parameters.items():
        if name not in offered and parameter.default is parameter.empty:
            raise InputError(
                f"Stencil {written.name} has a parameter {name!r}, which is no field and no scalar. "
                + _REMEDIES.get(name, "Give it among the model's scalars, or make the field with domain.field.")
                + f" {suggest(name, offered)} {more}".rstrip()
            )


def require_new(scalars: Mapping[str, Any], present: Collection[str], parameters: Collection[str]) -> None:
    """A model's stencils share their names, so a new scalar would reach the old ones too."""
    for name in scalars:
        if name in present:
            raise InputError(f"The model already has a scalar {name}, which the stencil gets. Leave it out here.")
        if name in parameters:
            raise InputError(
                f"The model's equations already use {name}, and this scalar would replace it there too. "
                "Give it another name."
            )


def require_no_scalars(evolving: Collection[str], scalars: Collection[str]) -> None:
    for name in evolving:
        if name in scalars:
            raise InputError(
                f"{name} is both a field that evolves and a scalar of the model, which would hide the field. "
                f"Rename one, or start the field with model.set({name}=...)."
            )
