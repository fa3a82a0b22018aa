"""Time means of fields, by the trapezoidal rule over every step."""

from collections.abc import Mapping
from typing import Any

from oceanhalo.domain.derived import Derived
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.models.core import field_like
from oceanhalo.models.stepping import call
from oceanhalo.stencils.stencil import Stencil, stencil, taking


class Means:
    """The sums are fields of the domain, so a checkpoint holds them."""

    def __init__(self, domain: Domain, quantities: Mapping[str, Quantity]) -> None:
        for name, values in quantities.items():
            if isinstance(values, Field) and values.constant:
                raise InputError(f"{name} is constant, and has no time mean. Leave it out of the fields.")
        self._domain, self._quantities = domain, quantities
        sums = {name: f"{name}_time_sum" for name in quantities}
        core_of(domain).forget([each for each in sums.values() if each in domain])  # an earlier Simulation's
        self.totals = {name: field_like(domain, sums[name], each) for name, each in quantities.items()}
        self._adders = [_adder(values, self.totals[name].name) for name, values in quantities.items()]

    def add(self, weight: float, time: float) -> None:
        """Add the present values. The time is for walls that vary."""
        now = {"time": time} if core_of(self._domain).halos.walls_take_time else {}
        for adder, keywords in self._adders:
            self._domain.apply(adder, **{"time_weight": weight, **now, **keywords})

    def close(self, duration: float) -> None:
        """Turn the sums into means. With no time behind them, they are the present values."""
        for name, total in self.totals.items():
            total.set(
                self._domain.derived(_mean, total=total, duration=duration) if duration else self._quantities[name]
            )

    def clear(self) -> None:
        for total in self.totals.values():
            total.set(0.0)


def _mean(total: Any, duration: Any) -> Any:
    return total / duration


def _adder(values: Quantity, total: str) -> tuple[Stencil, Mapping[str, Any]]:
    """A stencil that adds the weighted values to their sum, and its keywords."""
    inner, keywords = (
        (core_of(values).stencil, core_of(values).keywords)
        if isinstance(values, Derived)
        else (_same, {"values": values})
    )

    def add(**given: Any) -> dict[str, Any]:
        return {total: given[total] + given["time_weight"] * call(inner, given)}

    return taking([*inner.parameters.values(), total, "time_weight"], add, "time_sum"), keywords


@stencil
def _same(values: Any) -> Any:
    return values
