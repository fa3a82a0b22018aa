"""A kernel that computes the arguments of one operation on columns, and goes along each column with them."""

import functools
from collections.abc import Collection, Mapping, Sequence

from oceanhalo.compiler.body import Body
from oceanhalo.compiler.kernel import Kernel, Spare
from oceanhalo.grid.box import ZERO, Box, Index, largest, minus, plus, replaced, times
from oceanhalo.stencils import graph
from oceanhalo.stencils.columns import TRIDIAGONAL, Column
from oceanhalo.stencils.graph import FieldType, Ref


class Columns(Kernel):
    """Its result is a user's field, or a hidden one that later kernels read at the offsets in `uses`. That one is
    computed wherever they read it, even beyond a wall, so it needs no exchange and has no wall conditions of its own.
    """

    is_stencil = False

    def __init__(
        self, name: str, result: FieldType, column: Column, march: int, uses: Collection[Index], stores_factors: bool
    ) -> None:
        """With `stores_factors` a tridiagonal solve keeps its elimination's factors in a spare, the last buffer."""
        self.column, self.result, self._stores_factors = column, result, stores_factors
        super().__init__(name, {result: graph.leaf("column", column)}, march)
        self._uses = list(dict.fromkeys([ZERO, *(replaced(offset, column.axis, 0) for offset in uses)]))
        self.past_ends = [max([0, *(sign * offset[column.axis] for offset in uses)]) for sign in (-1, 1)]
        """How far before a column's start, and past its end, the result is read."""
        self.varies, self.stagger, self.cost = column.space, ZERO, self.cost + 4 * len(column.args)
        self.faces = replaced(result.stagger, column.axis, column.faces)
        """The stagger of the entries that it goes through."""
        self.home = self.buffers.index(self.homes[result])
        if stores_factors and column.op == TRIDIAGONAL:
            self.buffers.append(Spare(self.spares))
            self.spares += 1

    @property
    def values(self) -> Sequence[Ref]:
        return self.column.args

    @functools.cached_property
    def reads(self) -> dict[FieldType, list[tuple[FieldType, Index]]]:
        last_face = replaced(ZERO, self.column.axis, self.column.faces and not self.result.stagger[self.column.axis])
        shifts = [plus(use, face) for use in self._uses for face in {ZERO, last_face}]
        own = [read for ref in self.values for read in graph.reads(ref)]
        return {self.result: [(kind, plus(at, times(shift, kind.varies))) for kind, at in own for shift in shifts]}

    def reading(self, others: Mapping[FieldType, FieldType]) -> "Columns":
        """With other fields in place of some that it only reads. Its result must be read at no offset."""
        args = graph.rewritten(self.values, {graph.field(old).node: graph.field(new) for old, new in others.items()})
        return Columns(
            self.name, self.result, self.column._replace(args=tuple(args)), self.march, (), self._stores_factors
        )

    def around(self, entries: Box) -> Box:
        """The box that it computes, for a tile that owns these entries."""
        below, above = largest(*(minus(ZERO, use) for use in self._uses)), largest(*self._uses)
        return Box(minus(entries.lo, below), plus(entries.hi, above))

    def body(self, dtype: str) -> Body:
        """The arguments are its results, in buffers that are numbered after its own."""
        if dtype not in self._bodies:
            self._bodies[dtype] = self._body(dict(enumerate(self.values, len(self.buffers))), self.scalars, dtype)
        return self._bodies[dtype]
