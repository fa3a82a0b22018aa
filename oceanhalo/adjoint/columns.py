"""The adjoint of a stencil that has columns.

The stencil is reversed whole, from the values that its fields had before it. So a tape keeps no column, and those that
the derivatives need are computed again. The transpose of an operation on columns is another one, of its result's
weight. That gives the weight of its arguments, which are a plain stencil.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace

from oceanhalo.adjoint.kernels import Differentiated, Spread, adjoint_of, differentiated, weight_kind
from oceanhalo.adjoint.own_columns import OwnColumns, total_of
from oceanhalo.compiler.columns import Columns
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.lowering import kernels_for
from oceanhalo.faces import core_of
from oceanhalo.grid.box import ZERO, replaced
from oceanhalo.stencils import graph, reverse
from oceanhalo.stencils.columns import CUMSUM, TOTAL, TRIDIAGONAL, Column, columns_in, leaves
from oceanhalo.stencils.expression import Expression, call
from oceanhalo.stencils.graph import FieldType, Ref


def stages_of(catalogue: Catalogue, kernel: Kernel, active: Collection[Hashable]) -> list[Differentiated]:
    """What reverses any kernel but taps, in turn. Collective."""
    if kernel.whole is None:
        return [each] if (each := differentiated(catalogue, kernel, active)) else []
    if not any(kind in active for kind in kernel.whole):
        return []
    return _Reverser(catalogue, kernel.name, kernel.whole).stages(active)


class _Reverser:
    def __init__(self, catalogue: Catalogue, name: str, results: Mapping[FieldType, Ref]) -> None:
        self._catalogue, self._name, self._march = catalogue, name, catalogue.context.march
        self._own = OwnColumns(catalogue, results)
        values = [*results.values(), *(arg for node in columns_in(results.values()) for arg in node.label.args)]
        self._read = {node.label for node in leaves(values, "field")}
        """The forward fields. All the others are hidden."""

    def stages(self, active: Collection[Hashable]) -> list[Differentiated]:
        active, columns = set(active), self._own.columns
        for kind, column in columns.items():
            if any(leaf.label in active for arg in column.args for leaf in reverse.dependencies(arg)):
                active.add(self._catalogue.hidden(kind))
        plain = kernels_for(self._catalogue, self._name, self._own.results)
        stages = [each for kernel in plain[::-1] if (each := differentiated(self._catalogue, kernel, active))]
        for kind, column in reversed(columns.items()):
            if kind in _weighted(stages):
                stages += self._reversed(kind, column, active - {kind})
        for kind, column in reversed(columns.items()):
            if any(kind in stage.kernel.fields for stage in stages):
                stages.insert(0, self._along(self._catalogue.hidden(kind), column))
        return [each._replace(roles={**self._as_themselves(each.kernel), **each.roles}) for each in stages]

    def _as_themselves(self, kernel: Kernel) -> dict[FieldType, None]:
        return {kind: None for kind in kernel.fields if kind not in self._read}

    def _reversed(self, kind: FieldType, column: Column, active: Collection[Hashable]) -> Iterator[Differentiated]:
        weight, value = graph.field(weight_kind(kind)), column.args[0]
        if column.op == TOTAL and column.varies != column.space:
            yield from self._spread(kind, column, active)
            return
        transposed = column._replace(args=(weight,), reverse=column.op == CUMSUM and not column.reverse)
        if column.op == TRIDIAGONAL:
            sizes = total_of(column._replace(args=(graph.operation("absolute", weight),)))
            size = self._catalogue.hidden(self._own.field(sizes, kind.stagger))
            yield self._along(size, sizes, kind)
            transposed, value = _transposed_system(column, weight, size), self._residual(kind, column)
        yield self._along(weight_kind(kind), transposed, kind)
        yield adjoint_of(self._catalogue, Kernel(self._name, {kind: value}, self._march), [kind], active)

    def _spread(self, kind: FieldType, column: Column, active: Collection[Hashable]) -> Iterator[Differentiated]:
        """Each term of a total has the total's weight."""
        walled = self._own.last(column.axis, 1) - self._own.last(column.axis, 0)
        stagger = replaced(kind.stagger, column.axis, column.faces * walled)
        terms = replace(kind, name=f"the terms {column.space} {stagger}", stagger=stagger, varies=column.space)
        weight, each = weight_kind(kind), self._catalogue.hidden(weight_kind(terms))
        for results in ({each: graph.field(weight)}, {weight: graph.number(0)}):
            yield Differentiated(Kernel(f"{self._name}, backward", results, self._march), {}, {weight: kind})
        stage = adjoint_of(self._catalogue, Kernel(self._name, {terms: column.args[0]}, self._march), [terms], active)
        yield stage._replace(roles={**stage.roles, each: None})

    def _along(self, result: FieldType, column: Column, weighted: FieldType | None = None) -> Differentiated:
        on_gpu = self._catalogue.context.device.kind == "gpu"
        kernel = Columns(f"{self._name}, backward", result, column, self._march, (), on_gpu)
        return Differentiated(kernel, {}, {weight_kind(weighted): weighted} if weighted else {})

    def _residual(self, kind: FieldType, column: Column) -> Ref:
        """The right side less the left. With the solution held fixed, its derivatives are those that the transposed
        system's solution is to be multiplied by."""
        lower, diagonal, upper, right = map(Expression, column.args)
        below, own, above = (Expression(_moved(graph.field(kind), column, by)) for by in (-1, 0, 1))
        level, last = self._own.level(column.axis), self._own.last(column.axis, column.faces)
        neighbours = call("where", level > 0, lower * below, 0) + call("where", level < last, upper * above, 0)
        residual: Expression = right - diagonal * own - neighbours
        return core_of(residual).ref


def _transposed_system(column: Column, weight: Ref, size: FieldType) -> Column:
    """A column whose weights have a `size` of zero passes nothing on, even if its matrix is singular, as on land."""
    lower, diagonal, upper, _ = column.args
    counts = Expression(graph.field(size)) != 0
    bands = ((_moved(upper, column, -1), 0), (diagonal, 1), (_moved(lower, column, 1), 0))
    args = (core_of(call("where", counts, Expression(band), otherwise)).ref for band, otherwise in bands)
    return column._replace(args=(*args, weight))


def _moved(value: Ref, column: Column, by: int) -> Ref:
    return value.shifted(replaced(ZERO, column.axis, by))


def _weighted(stages: Iterable[Differentiated]) -> set[Hashable]:
    """The fields to whose weights they add."""
    return {role.source if isinstance(role, Spread) else role for stage in stages for role in stage.roles.values()}
