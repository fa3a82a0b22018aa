"""The inside of an `Elliptic`, which keeps a system in step with the coefficients."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from oceanhalo.domain.field import stored_of
from oceanhalo.domain.quantity import reduced
from oceanhalo.domain.storage import StoredField, owned_box
from oceanhalo.errors import InputError
from oceanhalo.grid.walls import takes_time
from oceanhalo.solvers.equation import Equation
from oceanhalo.solvers.geometry import VOLUME
from oceanhalo.solvers.solve import USUAL_ITERATIONS, Accuracy, Result, Solve
from oceanhalo.solvers.system import Source, System


class _Spread(NamedTuple):
    least: float
    greatest: float
    mean: float


class Solver:
    """The inside of an `Elliptic`. The caller of any method holds the `turn`."""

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
        self.result = self._solved(self._current_system(), self.equation.stored, source, accuracy)

    def solve_again(self, source: Source, accuracy: Accuracy) -> None:
        """For a tape, which has put earlier values back in the fields."""
        self._solved(self._current_system(restored=True), self.equation.stored, source, accuracy)

    def solve_transposed(
        self, weight: StoredField, accuracy: Accuracy, targets: Sequence[tuple[StoredField, float]]
    ) -> None:
        """From the weight of `p`, which is used up, add that of the source to each target, times its factor.

        The operator times the volumes is symmetric, so this is a solve between a division by them and a product.
        """
        adjoint, device, system = self.equation.adjoint, self.context.device, self._current_system(restored=True)
        whole, own = adjoint.buffer.shape.box, owned_box(self.context.tile, adjoint.kind)
        most = max(accuracy.max_iterations, USUAL_ITERATIONS)  # the forward solve may have had a good first guess
        with system.multigrid.working():
            device.copy(adjoint.buffer.view(whole), 0.0)
            system.weigh(weight, -1, [(adjoint, 1.0)])
            device.copy(weight.buffer.view(own), adjoint.buffer.view(own))
            system.clear(adjoint)
            self._solved(system, adjoint, weight, Accuracy(accuracy.tolerance, most, balance=True, or_round_off=True))
            system.weigh(adjoint, 1, targets)

    def _solved(self, system: System, p: StoredField, source: Source, accuracy: Accuracy) -> Result:
        with system.multigrid.working():
            return Solve(system, self.equation, p, source, accuracy).run()

    def _current_system(self, restored: bool = False) -> System:
        """It depends on the coefficients' present values alone, so that a resumed run has the same bits.

        A constant that a tape has `restored` has changed without being set.
        """
        fields = list(dict.fromkeys(self.equation.fields.values()))
        checksums = reduced([(field, "checksum") for field in fields if restored or not field.constant])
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
