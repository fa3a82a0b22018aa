"""A solve on a tape. Its adjoint is one more solve, whatever the iterations did.

The solution moves by the operator's inverse on the move of the source less that of the left side. So where fields are
among the coefficients, the tape gets the left side as a stencil of them and of a copy of the solution.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from oceanhalo.domain.field import Field, stored_of
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.storage import StoredField, owned_box
from oceanhalo.domain.taping import Backward, Recorder, Taped
from oceanhalo.faces import core_of
from oceanhalo.solvers.solve import Accuracy
from oceanhalo.solvers.solver import Solver
from oceanhalo.solvers.system import Source


def record_solve(tape: Recorder, solver: Solver, source: Quantity | float, accuracy: Accuracy) -> None:
    equation = solver.equation
    values = source if isinstance(source, float) else _stored(tape, solver, source)
    causes = {} if isinstance(values, float) else {values: 1.0}
    if not equation.fields:
        tape.perform(_Solution(solver, accuracy, causes, _solving(solver, values, accuracy, ())))
        return
    part = equation.varying_part
    tape.perform(_Solution(solver, accuracy, {}, _solving(solver, values, accuracy, [part.p]), [*causes], [part.p]))
    tape.steps(part.program, part.fields, part.program.inputs(1, {}, ()), 0, 1)
    tape.perform(_Solution(solver, accuracy, causes | {part.result: -1.0}, lambda: None))


def _stored(tape: Recorder, solver: Solver, source: Quantity) -> StoredField:
    """A field with just the entries of `p`, and none that a wall holds."""
    like = solver.equation.kind
    if isinstance(source, Field) and core_of(source).kind.varies == like.varies and not any(like.stagger):
        return stored_of(source)
    return tape.evaluated(core_of(source), like)


def _solving(solver: Solver, source: Source, accuracy: Accuracy, copies: Sequence[StoredField]) -> Callable[[], None]:
    """Only its first call gives the solver a result."""
    p, context, solve = solver.equation.stored, solver.context, solver.solve

    def run() -> None:
        nonlocal solve
        solve(source, accuracy)
        solve, own = solver.solve_again, owned_box(context.tile, p.kind)
        for copy in copies:
            context.device.copy(copy.buffer.view(own), p.buffer.view(own))

    return run


class _Solution(Taped):
    """`p` varies with each of the `causes` as with the source, times its factor, and not with the first guess."""

    def __init__(
        self,
        solver: Solver,
        accuracy: Accuracy,
        causes: Mapping[StoredField, float],
        run: Callable[[], None],
        also_reads: Sequence[StoredField] = (),
        also_writes: Sequence[StoredField] = (),
    ) -> None:
        self._solver, self._accuracy, self._causes, self._run = solver, accuracy, causes, run
        self._p, self.needs = solver.equation.stored, [stored_of(each) for each in solver.equation.fields.values()]
        self.reads, self.writes = [self._p, *causes, *self.needs, *also_reads], [self._p, *also_writes]

    def run(self) -> None:
        self._run()

    def flows(self) -> Iterable[tuple[Hashable, Hashable]]:
        return [(cause, self._p) for cause in self._causes]

    def reverse(self, backward: Backward) -> None:
        targets = [(backward.weight(each).stored, by) for each, by in self._causes.items() if each in backward.active]
        self._solver.solve_transposed(backward.weight(self._p).stored, self._accuracy, targets)
        backward.clear(self._p)
