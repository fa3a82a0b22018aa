"""`Elliptic`, and its solve as a part of a step."""

import contextlib
import numbers
from collections.abc import Mapping
from typing import Any

from oceanhalo.domain.derived import Derived, DerivedCore
from oceanhalo.domain.field import Field, stored_of
from oceanhalo.domain.keywords import parameter_of
from oceanhalo.domain.operation import Operation, perform
from oceanhalo.domain.parts import Action, Part
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.wall_values import require_no_time
from oceanhalo.errors import InputError, finite_number, positive_number, whole_number
from oceanhalo.faces import core_of, in_turn
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.marks import warn_if_marked
from oceanhalo.solvers.equation import Equation
from oceanhalo.solvers.solve import Accuracy, Result
from oceanhalo.solvers.solver import Solver
from oceanhalo.solvers.taped import record_solve
from oceanhalo.stencils.expression import is_tracing
from oceanhalo.stencils.stencil import Stencil, stencil


class Elliptic(Settled, Unpicklable):
    """A solver of `∇·(coefficient ∇p) - shift p = source` for a field `p`, with that field's own walls.

    The method is conjugate gradients with a multigrid preconditioner, and gives the same bits on any layout. Where no
    shift and no `oh.Value` on a wall fixes the level of `p`, its mean is zero. Every call is collective.

    Args:
        p: The field to solve for, on centres, faces or corners. It must not be constant.
        coefficient: A number, a field or a field's name; or one for each axis, x first. It cannot be negative. A
            field is interpolated to the faces unless it lies there, and may change between solves.
        shift: A number, or a field that lies where `p` does, or its name. It cannot be negative. A field may change
            between solves.
    """

    def __init__(self, p: Field, *, coefficient: Any = 1.0, shift: Any = 0.0) -> None:
        if not isinstance(p, Field):
            raise InputError(f'Elliptic takes the field to solve for, as in oh.Elliptic(domain["p"]); got {p!r}.')
        with core_of(p).turn:
            self._oh_core = Solver(Equation(p, coefficient, shift))

    @property
    def result(self) -> Result | None:
        """The `Result` of the last solve, even one inside a step. None before the first, or if the last failed."""
        return core_of(self).result

    @in_turn
    def solve(
        self,
        source: Any,
        *,
        tolerance: float | None = None,
        max_iterations: int = 500,
        balance: bool = False,
        time: float | None = None,
    ) -> Result:
        """Solve the equation, starting from the values that `p` has, and leave the solution in `p`.

        Args:
            source: The right side, as a field, its name, a derived quantity, a function such as `Domain.derived`
                takes, or a number. It may read `p`.
            tolerance: The largest residual to accept, as its 2-norm over the source's. By default it is 1e-8, or 1e-5
                in float32, and the solve may also end at round-off.
            max_iterations: The most iterations to take.
            balance: Whether to leave out the part of the source for which a singular equation has no solution.
            time: The time for walls that are functions of it. By default they keep the last that they were given.

        Returns:
            The `Result`, with the iterations and the residual, on all ranks.

        Raises:
            Error: On all ranks, if the equation has no solution or the tolerance is not met.
        """
        if is_tracing():
            raise InputError(
                "a stencil runs once, to be traced, so a solve inside it would not be done at each step. Put "
                "solver.solving(source) before the stencil in the list of domain.apply or of oh.Model(step=...)."
            )
        solver = core_of(self)
        solving = Solving(solver, source, _accuracy(tolerance, max_iterations, balance))
        if time is not None:
            core_of(solver.equation.p).halos.set_time(finite_number("time", time))
        perform(solver.context, solving.solve({} if time is None else {"time": time}))
        assert solver.result is not None
        return solver.result

    @in_turn
    def solving(
        self, source: Any, *, tolerance: float | None = None, max_iterations: int = 500, balance: bool = False
    ) -> Part:
        """Make a solve that is a part of a step, for the list of `Domain.apply` or of a `Model`.

        The walls have the time at the step's start, and `result` has the last solve's result.

        Args:
            source: As for `solve`. A function also takes the step's keywords, such as `dt`, as a stencil does.
            tolerance: As for `solve`.
            max_iterations: As for `solve`.
            balance: As for `solve`.
        """
        return Part(Solving(core_of(self), source, _accuracy(tolerance, max_iterations, balance)))


class Solving(Action):
    def __init__(self, solver: Solver, source: Any, accuracy: Accuracy) -> None:
        self.context, self._solver, self._equation = solver.context, solver, solver.equation
        self._source, self._accuracy = self._checked(source), accuracy
        self.writes = [self._equation.p.name]
        self._taken = list(self._source.parameters) if isinstance(self._source, Stencil) else []
        self.parameters = [*self._taken, "time"]
        self._traced: dict[Any, Derived] = {}

    def _checked(self, source: Any) -> Quantity | Stencil | float:
        if isinstance(source, str):
            source = self._equation.users_catalogue()[source]
        if isinstance(source, numbers.Real):
            warn_if_marked(source, "the source of a solve")
            return finite_number("The source", source)
        if isinstance(source, Quantity):
            self._equation.require_alike("source", source)
            if source is self._equation.p:  # a derived quantity is a copy, which the solve does not change
                return Derived(DerivedCore(self._equation.catalogue, stencil(_itself), {"field": source}))
            return source
        if not callable(source):
            raise InputError(
                f"The source must be a field, its name, a derived quantity, a function of fields or a number, not "
                f"{type(source).__name__}. Put an array in a field with domain.field."
            )
        return stencil(source)

    def operation(self, keywords: Mapping[str, Any]) -> Operation:
        if "time" not in keywords:
            require_no_time(core_of(each).kind for each in (self._equation.p, *self._equation.fields.values()))
        return self.solve(keywords)

    def solve(self, keywords: Mapping[str, Any]) -> Operation:
        equation, source = self._equation, self._bound(keywords)
        core_of(equation.p).halos.require_idle()

        def run() -> None:
            if self.context.tape is not None:
                record_solve(self.context.tape, self._solver, source, self._accuracy)
                return
            with contextlib.nullcontext(source) if isinstance(source, float) else core_of(source).reading() as values:
                self._solver.solve(values, self._accuracy)

        fields = [equation.p, *equation.fields.values(), source]
        agreed = (self._terms(), self._accuracy, source if isinstance(source, float) else self._stamp_of(source))
        return Operation(run, [stored_of(each) for each in fields if isinstance(each, Field)], agreed=agreed)

    def _stamp_of(self, source: Quantity) -> object:
        return core_of(source).fingerprint() if self.context.comm.size > 1 else None

    def _bound(self, keywords: Mapping[str, Any]) -> Quantity | float:
        """A function is traced once for the fields that it is given. Its scalars may change from step to step."""
        if not isinstance(self._source, Stencil):
            return self._source
        given = {name: value for name, value in keywords.items() if parameter_of(name) in self._taken}
        key = tuple((name, value) if isinstance(value, Field) else name for name, value in given.items())
        if key not in self._traced:
            derived = Derived(DerivedCore(self._equation.users_catalogue(), self._source, given, self._equation.kind))
            self._equation.require_alike("source", derived)
            self._traced[key] = derived
        core_of(self._traced[key]).keywords.update(given)
        return self._traced[key]

    def _terms(self) -> list[object]:
        return [self._equation.p.name, *(getattr(each, "name", each) for each in self._equation.terms.values())]

    def fingerprint(self, keywords: Mapping[str, Any]) -> object:
        source = self._bound(keywords)
        arithmetic = [each.fingerprint for each in core_of(source).programs] if isinstance(source, Derived) else None
        options = (self._accuracy.tolerance, self._accuracy.balance)
        return ["Elliptic", *self._terms(), arithmetic or getattr(source, "name", source), *options]


def _accuracy(tolerance: float | None, max_iterations: int, balance: bool) -> Accuracy:
    tolerance = None if tolerance is None else positive_number("tolerance", tolerance)
    return Accuracy(tolerance, whole_number("max_iterations", max_iterations), bool(balance))


def _itself(field: Any) -> Any:
    return field
