"""Checking what a user gives a Model. Most of these mistakes would otherwise run, to a wrong answer."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from oceanhalo.errors import InputError, require_takes, suggest
from oceanhalo.stencils.stencil import Stencil

_REMEDIES = {
    "t": "For the time, name it time.",
    "dt": "A model's stencil returns rates of change, and the stepper multiplies them by dt.",
}


def require_of_time(name: str, function: Callable[..., Any]) -> None:
    if not inspect.isfunction(function):  # np.cos and a spline call their argument x, whatever it is
        return
    first = next(iter(inspect.signature(function).parameters), "")
    if first in ("x", "y", "z"):
        raise InputError(
            f"The scalar {name} is a function of {first}, but would be called with the time. Make values that vary "
            f"in space a field, as in domain.field({name!r}, function), or name the parameter t."
        )
    require_takes(f"The function for scalar {name}", function, "the time")


def require_bound(tendencies: Stencil, offered: Collection[str]) -> None:
    for name, parameter in tendencies._parameters.items():
        if name not in offered and parameter.default is parameter.empty:
            raise InputError(
                f"Stencil {tendencies._name} has a parameter {name!r}, which is no field and no scalar. "
                + _REMEDIES.get(name, "Give it among the model's scalars, or make the field with domain.field.")
                + f" {suggest(name, offered)}"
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
