"""A whole solve: following the coefficients, checking the true residual, and saying what went wrong."""

import math
from typing import NamedTuple

import numpy as np

from oceanhalo.domain.field import stored_of
from oceanhalo.domain.quantity import reduced
from oceanhalo.errors import Error, InputError
from oceanhalo.grid.walls import takes_time
from oceanhalo.solvers.equation import Equation
from oceanhalo.solvers.geometry import VOLUME
from oceanhalo.solvers.system import Source, System

USUAL_TOLERANCES = {"float64": 1e-8, "float32": 1e-5}
_ROUNDINGS = 2
"""A residual is put down to round-off if it is what so many roundings of the solution and the source would make."""
_MOST_ROUND_OFF = 0.1
_STALLED = 0.7
"""A fresh start that leaves more than this share of the residual has gained nothing."""


class SolveError(Error, ArithmeticError):
    """An equation has no solution, or none was found."""


class Result(NamedTuple):
    iterations: int
    residual: float
    """The 2-norm of the source less the operator on the solution, over that of the source."""


class Accuracy(NamedTuple):
    tolerance: float | None
    """None for the usual one, or round-off if that comes first."""
    max_iterations: int


class _Spread(NamedTuple):
    least: float
    greatest: float
    mean: float


class Solver:
    """The caller of any method holds the `turn`."""

    def __init__(self, equation: Equation) -> None:
        self.equation, self.context, self.turn = equation, equation.context, equation.context.turn
        self.result: Result | None = None
        self._name, self._epsilon = equation.p.name, float(np.finfo(self.context.device.dtype).eps)
        self._system: System | None = None
        self._plan: object = None
        """What the system was built for."""
        self._version: object = None
        """What tells whether the coefficients' values are still those in the system."""

    def solve(self, source: Source, accuracy: Accuracy) -> None:
        self.result = None
        system = self._current_system()
        with system.multigrid.working():
            system.measure(stored_of(self.equation.p), source)
            size, residual = system.source_norm(), system.residual_norm()
            if not math.isfinite(size):
                raise self._not_finite("The source", size, "Look at what computes it, and at the time step.")
            if not math.isfinite(residual):
                raise self._not_finite("The first residual", residual, f"The solve starts from {self._name}: set it.")
            size = size or self._walls_norm(system, source)
            if not size:
                system.clear()
            self.result = self._converge(system, source, accuracy, size, residual) if size else Result(0, 0.0)

    def _walls_norm(self, system: System, source: Source) -> float:
        """The norm of the operator on zero, which the walls alone make. It stands for that of a source of zero."""
        p = stored_of(self.equation.p)
        zero = self.context.storage.new_field(p.kind)
        self.context.device.copy(zero.buffer.view(zero.buffer.shape.box), 0.0)
        system.measure(zero, 0.0)
        size = system.residual_norm()
        system.measure(p, source)
        return size

    def _converge(self, system: System, source: Source, accuracy: Accuracy, size: float, residual: float) -> Result:
        """The iterations follow a residual of their own, which drifts from the true one. Then they start afresh."""
        target = size * (accuracy.tolerance or USUAL_TOLERANCES[self.context.device.dtype.name])
        iterations, before, afresh = 0, math.inf, False
        while residual > target or system.null_space:
            if residual > target:
                if (lasting := system.start(residual)) > target and lasting > self._round_off(system, size):
                    raise SolveError(
                        f"The equation for {self._name} has no solution: the residual cannot fall below "
                        f"{lasting / size:.3g}. {system.why_unsolvable()}"
                    )
                goal = max(target - lasting, target / 10) / (10 if afresh else 1)
                iterations += system.iterate(max(goal, self._epsilon * residual), accuracy.max_iterations - iterations)
                before, afresh = residual if afresh else math.inf, True
            system.centre()
            system.measure(stored_of(self.equation.p), source)
            if (residual := system.residual_norm()) <= target:
                break
            rounded = residual <= self._round_off(system, size) < math.inf
            if rounded and accuracy.tolerance is None and self._is_small(system, source, residual, size):
                break
            if iterations == accuracy.max_iterations or not residual < _STALLED * before:
                raise self._failure(Result(iterations, residual / size), target / size, accuracy, rounded)
        return Result(iterations, residual / size)

    def _is_small(self, system: System, source: Source, residual: float, size: float) -> bool:
        """A solution that is huge, since the equation is all but singular, would excuse any residual as round-off."""
        return residual <= _MOST_ROUND_OFF * size or residual <= _MOST_ROUND_OFF * self._walls_norm(system, source)

    def _round_off(self, system: System, size: float) -> float:
        return _ROUNDINGS * self._epsilon * (system.rounding() + size)

    def _failure(self, reached: Result, tolerance: float, accuracy: Accuracy, rounded: bool) -> SolveError:
        dtype = self.context.device.dtype.name
        if rounded:
            cause = f"That is round-off in {dtype}. Give a larger tolerance{', or use float64' * (dtype == 'float32')}."
            if reached.residual > _MOST_ROUND_OFF:
                cause += " A shift or a coefficient that is tiny, but not zero, may have made the solution huge."
        elif not math.isfinite(reached.residual):
            cause = f"The solution overflows {dtype}. Change the units."
        else:
            cause = "Likely causes are a coefficient that jumps by large factors, narrow channels, and very long cells."
            cause += " Raise max_iterations." * (reached.iterations == accuracy.max_iterations)
        return SolveError(
            f"The solve for {self._name} did not converge: after {reached.iterations} iteration(s) the residual is "
            f"{reached.residual:.3g}, and the tolerance {tolerance:.3g}. {cause}"
        )

    def _not_finite(self, what: str, norm: float, remedy: str) -> SolveError:
        return SolveError(f"{what} of the equation for {self._name} is not finite: its norm is {norm}. {remedy}")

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
            stretches[axis] = math.sqrt(math.ldexp(1.0, 1 - math.frexp(weaker * math.sqrt(2))[1]))
        if cosines := equation.cosines():  # x is too strong near a pole by the factor that it is too weak elsewhere
            stretches[equation.order.index(2)] *= round(math.sqrt(cosines[VOLUME].min() * cosines[VOLUME].max()), 4)
        return math.ldexp(1.0, math.frexp(largest)[1] // 16 * 16), stretches
