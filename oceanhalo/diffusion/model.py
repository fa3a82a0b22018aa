"""The heat equation, in one to three dimensions."""

import functools
import numbers
import operator
from typing import Any

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, one_of, positive_number
from oceanhalo.grid.metrics import finest
from oceanhalo.grid.walls import WallChoices
from oceanhalo.models.model import Model, builds_on_domain
from oceanhalo.models.steppers import STEPPERS
from oceanhalo.stencils.expression import current_scope
from oceanhalo.stencils.staggered import derivative, flux_derivative, interpolate, spacing

_ATTRIBUTES = {"T": {"units": "K", "long_name": "temperature"}, "heat": {"long_name": "integral of T"}}


class Diffusion(Model):
    """dT/dt = div(diffusivity grad T). Walls are insulated unless `walls` says otherwise.

    The diffusivity is a number, or is given as a field starts.
    """

    _attributes = _ATTRIBUTES
    _built_in_rates = 1

    @builds_on_domain
    def __init__(
        self, domain: Domain, *, diffusivity: Any = 1.0, walls: WallChoices | None = None, stepper: str = "euler"
    ) -> None:
        scheme, axes = STEPPERS[one_of("stepper", stepper, STEPPERS)], domain.grid.axes
        even = isinstance(diffusivity, numbers.Real)
        if even:
            positive_number("diffusivity", diffusivity)
        domain._context.storage.require_room(2 + scheme.kept + (not even))
        self.T = domain.field("T", walls=walls)
        if not even and not domain.field("diffusivity", diffusivity, constant=True).min() >= 0:
            raise InputError("diffusivity must be zero or positive everywhere.")
        uniform = {name: even and axis.uniform and not domain.grid.radius for name, axis in axes.items()}
        scalars = {"diffusivity": diffusivity} if even else {}
        super().__init__(domain, _tendencies(uniform), stepper=stepper, scalars=scalars)

    def budgets(self) -> dict[str, float]:
        return {"heat": self.domain.derived(_heat).sum()}

    def stable_step(self) -> float:
        most = self.scalars["diffusivity"] if self.scalars else self.domain["diffusivity"].max()
        rate = 4 * most * sum(width**-2.0 for width in finest(self.domain.grid).values())
        return float(0.9 * self._scheme.decay_limit / rate)


def _heat(T: Any) -> Any:
    return functools.reduce(operator.mul, map(spacing, current_scope().grid.axes), T)


def _tendencies(uniform: dict[str, bool]) -> Any:
    def diffusion(T: Any, diffusivity: Any) -> dict[str, Any]:
        def along(axis: str) -> Any:
            if uniform[axis]:  # the factor is then one scalar, which the host computes
                return diffusivity / spacing(axis) ** 2 * (T.at(**{axis: 1}) + T.at(**{axis: -1}) - 2 * T)
            return flux_derivative(interpolate(diffusivity, axis) * derivative(T, axis), axis)

        return {"T": functools.reduce(operator.add, map(along, uniform))}

    return diffusion
