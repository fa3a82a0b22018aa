"""Time means of fields, by the trapezoidal rule over every step."""

from collections.abc import Sequence
from typing import Any

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError
from oceanhalo.stencils.functions import where
from oceanhalo.stencils.stencil import stencil


@stencil
def _add(total: Any, value: Any, weight: Any) -> dict[str, Any]:
    return {"total": total + weight * value}


def _mean(total: Any, value: Any, duration: Any) -> Any:
    return where(duration > 0, total / duration, value)


class Means:
    """The sums are fields of the domain, so a checkpoint holds them."""

    def __init__(self, domain: Domain, names: Sequence[str]) -> None:
        for name in names:
            if name not in domain or domain[name].constant:
                raise InputError(
                    f"{name} is constant or derived, and only a stored field that changes has a time mean."
                )
        self._domain = domain
        self.totals = {name: domain.field(f"{name}_time_sum", stagger=domain[name].stagger) for name in names}

    def add(self, weight: float) -> None:
        for name, total in self.totals.items():
            self._domain.apply(_add, total=total, value=self._domain[name], weight=weight)

    def close(self, duration: float) -> None:
        """Turn the sums into means. With no time behind them, they are the present values."""
        for name, total in self.totals.items():
            total.set(self._domain.derived(_mean, total=total, value=self._domain[name], duration=duration))

    def clear(self) -> None:
        for total in self.totals.values():
            total.set(0.0)
