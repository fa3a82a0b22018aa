"""Numbers that follow from a cosmology, such as a step's factors, and their slopes in its parameters.

The slopes are differences of the cosmology's own methods, so a user's subclass is followed too.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.cosmology.background import Cosmology, varied
from oceanhalo.domain.taping import Backward, Parameter
from oceanhalo.faces import core_of

_STEP = 1e-4
"""Of a parameter's size. Truncation and the growth's own error are then both near 1e-7."""
_CENTRAL, _BACKWARD = {1: 0.5, -1: -0.5}, {-1: -2.0, -2: 0.5}
"""Second-order differences: by the number of steps, the factor of the change from the value itself."""

OfCosmology = Callable[[Cosmology], Any]


class Variations:
    """A cosmology, with its neighbours in each parameter as they are needed."""

    def __init__(self, cosmology: Cosmology) -> None:
        self.cosmology, numbers = cosmology, core_of(cosmology).numbers().items()
        self.parameters = {name: Parameter(value) for name, value in numbers if value is not None}
        self._neighbours: dict[str, list[tuple[Cosmology, float]]] = {}

    def flows_to(self, target: Hashable) -> list[tuple[Hashable, Hashable]]:
        return [(name, target) for name in self.parameters]

    def wanted(self, backward: Backward) -> list[str]:
        return [name for name in self.parameters if name in backward.active]

    def slope(self, name: str, function: OfCosmology) -> Any:
        own = np.asarray(function(self.cosmology))
        return sum((function(other) - own) * factor for other, factor in self._around(name))

    def pass_back(self, backward: Backward, function: OfCosmology, weights: Any) -> None:
        """Add to the parameters' weights, from those of a function's values."""
        for name in self.wanted(backward):
            backward.add(name, float(np.sum(self.slope(name, function) * weights)))

    def _around(self, name: str) -> Iterable[tuple[Cosmology, float]]:
        if name not in self._neighbours:
            value = self.parameters[name]
            step = _STEP * (1.0 if name in ("n_s", "w0", "wa") else value or 1.0)
            rule = _BACKWARD if name == "omega_m" and value + step > 1 else _CENTRAL
            self._neighbours[name] = [
                (varied(self.cosmology, name, value + n * step), f / step) for n, f in rule.items()
            ]
        return self._neighbours[name]


class Factor(NamedTuple):
    """A number, and how it follows from a cosmology."""

    value: float
    variations: Variations
    function: OfCosmology

    def pass_back(self, backward: Backward, weight: float) -> None:
        self.variations.pass_back(backward, self.function, weight)


def factors_of(variations: Variations, function: OfCosmology) -> list[Factor]:
    """A `Factor` for each of the numbers that a function gives."""

    def picking(number: int) -> OfCosmology:
        return lambda cosmology: function(cosmology)[number]

    return [Factor(float(each), variations, picking(n)) for n, each in enumerate(function(variations.cosmology))]
