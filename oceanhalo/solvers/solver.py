"""The inside of an `Elliptic`, which keeps a system in step with the coefficients."""

import math
from typing import NamedTuple

from oceanhalo.domain.field import stored_of
from oceanhalo.domain.quantity import reduced
from oceanhalo.errors import InputError
from oceanhalo.grid.walls import takes_time
from oceanhalo.solvers.equation import Equation
from oceanhalo.solvers.geometry import VOLUME
from oceanhalo.solvers.solve import Accuracy, Result, Solve
from oceanhalo.solvers.system import Source, System


class _Spread(NamedTuple):
    least: float
    greatest: float
    mean: float


class Solver:
    """The caller of any method holds the `turn`."""

    def __init__(self, equation: Equation) -> None:
        self.equation, self.context, self.turn = equation, equation.context, equation.context.turn
        self.result: Result | None = None
        self._system: System | None = None
        self._plan: object = None
        """What the system was built for."""
        self._version: object = None
        """What tells whether the coefficients' values are still those in the system."""

    def solve(self, source: Source, accuracy: Accuracy) -> None:
        self.result = None
        system = self._current_system()
        with system.multigrid.working():
            self.result = Solve(system, self.equation, source, accuracy).run()

    def _current_system(self) -> System:
        """It depends on the coefficients' present values alone, so that a resumed run has the same bits."""
        fields = list(dict.fromkeys(self.equation.fields.values()))
        checksums = reduced([(field, "checksum") for field in fields if not field.constant])
        times = [self.context.walls.time for field in fields if takes_time(stored_of(field).kind.walls)]
        version = (checksums, times, [stored_of(field).sets for field in fields if field.constant])
        if self._system is None or version != self._version:
            self._version, spreads = None, self._spreads()
            if (plan := self._planned(spreads)) != self._plan or self._system is None:
                self._system = None  # free its memory first
                self._system, self._plan = System(self.equation, *plan), plan
            with self._system.multigrid.working():
                self._system.take_weights(spreads.get(VOLUME, (0.0, 0.0))[:2])
            self._version = version
        return self._system

    def _spreads(self) -> dict[int, _Spread]:
        equation = self.equation
        found = iter(reduced([(field, name) for field in equation.fields.values() for name in ("min", "max", "sum")]))
        spreads = {}
        for term, given in equation.terms.items():
            if isinstance(given, float):
                spreads[term] = _Spread(given, given, given)
                continue
            spreads[term] = spread = _Spread(next(found), next(found), next(found) / math.prod(given.shape))
            if not 0 <= spread.least <= spread.greatest < math.inf:
                raise InputError(
                    f"The {'shift' if term == VOLUME else 'coefficient'} {given.name} runs from {spread.least:g} to "
                    f"{spread.greatest:g}. It must be finite, and zero or positive."
                )
        return spreads

    def _planned(self, spreads: dict[int, _Spread]) -> tuple[float, list[float]]:
        """A system's unit and stretches, rounded so that coefficients can change a good deal and keep their system."""
        equation = self.equation
        largest = max(spread.greatest * equation.scales[term] for term, spread in spreads.items())
        strongest, stretches = max(spreads[axis].mean for axis in equation.axes), [1.0] * 3
        for axis in equation.axes:
            weaker = max(spreads[axis].mean / strongest, 1e-30) if strongest else 1.0
            stretches[axis] = math.sqrt(math.ldexp(1.0, 1 - math.frexp(weaker * math.sqrt(2))[1]))  # 1 / √weaker
        if cosines := equation.cosines():  # x is too strong near a pole by the factor that it is too weak elsewhere
            stretches[equation.order.index(2)] *= round(math.sqrt(cosines[VOLUME].min() * cosines[VOLUME].max()), 4)
        return math.ldexp(1.0, math.frexp(largest)[1] // 16 * 16), stretches
