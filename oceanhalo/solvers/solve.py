"""One solve: rounds of iterations, the check of the true residual after each, and what went wrong."""

import functools
import math
from typing import NamedTuple

import numpy as np

from oceanhalo.domain.storage import StoredField
from oceanhalo.errors import Error
from oceanhalo.solvers.equation import Equation
from oceanhalo.solvers.geometry import VOLUME
from oceanhalo.solvers.system import Source, System

USUAL_ITERATIONS = 500
_USUAL_TOLERANCES = {np.float64: 1e-8, np.float32: 1e-5}
_ROUNDINGS = 2
"""A residual is put down to round-off if it is what so many roundings of the solution and the source would make."""
_MOST_ROUND_OFF = 0.1
"""No larger residual is accepted as round-off. The huge solution of an all but singular equation would excuse any."""
_STALLED = 0.7
"""A later round that leaves more than this share of the residual has gained nothing."""


class SolveError(Error, ArithmeticError):
    """An equation has no solution, or none was found."""


class Result(NamedTuple):
    """What an elliptic solve returns, as a named tuple. It is the same on all ranks.

    Attributes:
        iterations: The number of iterations that it took.
        residual: The 2-norm of the source less the operator on the solution, over that of the source. For a source of
            zero it is over the norm of what the walls' values contribute.
    """

    iterations: int
    residual: float


class Accuracy(NamedTuple):
    tolerance: float | None
    """None for the usual one, or round-off if that comes first."""
    max_iterations: int
    balance: bool
    """Whether the part of the source that has no solution is left out."""
    or_round_off: bool = False
    """Whether round-off will do in place of a tolerance that was given."""


class Solve:
    """The iterations follow a residual of their own, which drifts from the true one. So a solve may take several
    rounds of them, each from the true residual. All residuals here are norms, and not over the source's."""

    def __init__(self, system: System, equation: Equation, p: StoredField, source: Source, accuracy: Accuracy) -> None:
        self._system, self._equation, self._source, self._accuracy = system, equation, source, accuracy
        self._p, self._name, self._dtype = p, p.kind.name, equation.context.device.dtype
        self._epsilon = float(np.finfo(self._dtype).eps)
        self._tolerance = accuracy.tolerance or _USUAL_TOLERANCES[self._dtype.type]
        self._size, self._iterations, self._rounds = 0.0, 0, 0

    def run(self) -> Result:
        system = self._system
        system.measure(self._p, self._source)
        self._size = self._finite("The source", system.source_norm(), "Look at what computes it, and at the time step.")
        self._size = self._size or self._walls_norm
        if not self._size:
            system.clear(self._p)
            return Result(0, 0.0)
        residual = self._finite("The first residual", self._residual(), f"The solve starts from {self._name}: set it.")
        if self._creeps(residual):
            self._iterations = system.iterate(self._p, residual, 0.0, 1)
            system.measure(self._p, self._source)
            residual = self._residual()
        if residual > self._target or system.null_space:
            residual = self._converge(residual)
        return Result(self._iterations, residual / self._size)

    def _creeps(self, residual: float) -> bool:
        """An equation with a shift is most often an implicit step, whose whole change may be within the tolerance.
        Without an iteration such steps would stand still."""
        shifted = VOLUME in self._equation.terms and not self._system.null_space
        return shifted and residual <= self._target and residual > self._round_off()

    @property
    def _target(self) -> float:
        return self._tolerance * self._size

    @functools.cached_property
    def _walls_norm(self) -> float:
        """The norm of the operator on zero, which the walls alone make. It stands for that of a source of zero."""
        context, system = self._equation.context, self._system
        zero = context.storage.new_field(self._p.kind)
        context.device.copy(zero.buffer.view(zero.buffer.shape.box), 0.0)
        system.measure(zero, 0.0)
        size = system.residual_norm()
        system.measure(self._p, self._source)
        return size

    def _residual(self) -> float:
        if self._accuracy.balance:
            self._system.balance()
        return self._system.residual_norm()

    def _round_off(self) -> float:
        return _ROUNDINGS * self._epsilon * (self._system.rounding(self._p) + self._size)

    def _converge(self, residual: float) -> float:
        system = self._system
        while True:
            if (before := residual) > self._target:
                self._iterate(residual)
            system.centre(self._p)
            system.measure(self._p, self._source)
            if (residual := self._residual()) <= self._target:
                return residual
            rounded = residual <= self._round_off() < math.inf
            if (
                rounded
                and (self._accuracy.tolerance is None or self._accuracy.or_round_off)
                and self._is_small(residual)
            ):
                return residual
            stalled = self._rounds > 1 and residual > _STALLED * before
            if stalled or self._iterations == self._accuracy.max_iterations or not math.isfinite(residual):
                raise self._failure(residual / self._size, rounded)

    def _iterate(self, residual: float) -> None:
        """A later round aims lower, so that only round-off can make it miss the target."""
        system, target, lasting = self._system, self._target, self._system.balance()
        if lasting > target and not self._accuracy.balance and lasting > self._round_off():
            assert system.null_space is not None
            raise SolveError(
                f"The equation for {self._name} has no solution: the residual cannot fall below "
                f"{lasting / self._size:.3g}. {system.null_space.cause()} To leave that part out, pass balance=True."
            )
        goal = target / 10 if self._rounds else max(target - lasting, target / 10)
        most = self._accuracy.max_iterations - self._iterations
        self._iterations += system.iterate(self._p, residual, max(goal, self._epsilon * residual), most)
        self._rounds += 1

    def _is_small(self, residual: float) -> bool:
        return residual <= _MOST_ROUND_OFF * self._size or residual <= _MOST_ROUND_OFF * self._walls_norm

    def _finite(self, what: str, norm: float, remedy: str) -> float:
        if not math.isfinite(norm):
            raise SolveError(f"{what} of the equation for {self._name} is not finite: its norm is {norm}. {remedy}")
        return norm

    def _failure(self, relative: float, rounded: bool) -> SolveError:
        if rounded:
            cause = f"That is round-off in {self._dtype}. Give a larger tolerance"
            cause += ", or use float64." if self._dtype == np.float32 else "."
            if relative > _MOST_ROUND_OFF:
                cause += " The source may be tiny beside the walls, or a tiny shift or coefficient make p huge."
        elif not math.isfinite(relative):
            cause = f"The solution overflows {self._dtype}. Change the units."
        else:
            cause = "Likely causes are a coefficient that jumps by large factors, narrow channels, and very long cells."
            cause += " Raise max_iterations." * (self._iterations == self._accuracy.max_iterations)
        return SolveError(
            f"The solve for {self._name} did not converge: after {self._iterations} iteration(s) the residual is "
            f"{relative:.3g}, and the tolerance {self._tolerance:.3g}. {cause}"
        )
