"""The heat equation, in one to three dimensions."""

import functools
import math
import numbers
import operator
from typing import Any

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, one_of, positive_number
from oceanhalo.faces import core_of
from oceanhalo.grid.metrics import finest
from oceanhalo.grid.walls import WallChoices
from oceanhalo.models.core import ModelCore
from oceanhalo.models.descriptions import Needs, OutputDescription, maps_among
from oceanhalo.models.model import Model, builds_on_domain
from oceanhalo.models.steppers import STEPPERS
from oceanhalo.stencils.expression import current_scope
from oceanhalo.stencils.staggered import derivative, flux_derivative, interpolate, spacing

_ATTRIBUTES = {"T": {"units": "K", "long_name": "temperature"}, "heat": {"long_name": "integral of T"}}


class Diffusion(Model):
    """A model of the heat equation, `dT/dt = div(diffusivity * grad T)`, in one to three dimensions.

    Every rank makes the same calls.

    Args:
        domain: The `Domain` on which the field `T` is made.
        diffusivity: In m²/s, as a positive number, or as whatever starts a field and is nowhere negative.
        walls: The conditions on `T` at the walls, as for `Domain.field`. By default they are insulated.
        stepper: `"euler"`, `"ab3"` (Adams-Bashforth) or `"rk3"` (Runge-Kutta).

    Attributes:
        T: The field of temperature, which starts at 0.
        domain: The model's `Domain`.
        scalars: The numbers and functions of time that the step takes, by name. They may be changed between steps.
        stepper: The stepper's name.
        steps: The number of steps taken so far.
    """

    @builds_on_domain
    def __init__(
        self, domain: Domain, *, diffusivity: Any = 1.0, walls: WallChoices | None = None, stepper: str = "euler"
    ) -> None:
        one_of("stepper", stepper, STEPPERS)
        axes, even = domain.grid.axes, isinstance(diffusivity, numbers.Real)
        if even:
            positive_number("diffusivity", diffusivity)
        core_of(domain).storage.require_room(needs(diffusivity=diffusivity, stepper=stepper).arrays)
        self.T = domain.field("T", walls=walls)
        if not even and not domain.field("diffusivity", diffusivity, constant=True).min() >= 0:
            raise InputError("diffusivity must be zero or positive everywhere.")
        uniform = {name: even and axis.uniform and not domain.grid.radius for name, axis in axes.items()}
        scalars = {"diffusivity": diffusivity} if even else {}
        self._oh_core = DiffusionCore(self)
        super().__init__(domain, _tendencies(uniform), stepper=stepper, scalars=scalars)

    def budgets(self) -> dict[str, float]:
        """Sum the totals that output records with each frame.

        Returns:
            The integral of `T` over the domain, by the name `"heat"`, on all ranks.
        """
        return {"heat": self.domain.derived(_heat).sum()}

    def stable_step(self) -> float:
        """Find a step in seconds that is safe for the greatest diffusivity and the finest cells, on all ranks."""
        most = self.scalars["diffusivity"] if "diffusivity" in self.scalars else self.domain["diffusivity"].max()
        rate = 4 * most * sum(width**-2.0 for width in finest(self.domain.grid).values())
        return float(0.9 * core_of(self).scheme.decay_limit / rate) if rate else math.inf


class DiffusionCore(ModelCore):
    built_in_rates = 1

    def output(self) -> OutputDescription:
        return super().output()._replace(attributes=_ATTRIBUTES)


def needs(*, diffusivity: Any, stepper: str) -> Needs:
    return Needs(["T"], STEPPERS[stepper].kept, maps_among(diffusivity=diffusivity))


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
