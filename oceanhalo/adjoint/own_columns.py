"""A stencil's columns in the form that is differentiated: each cell reads only the columns of its own place.

A step computes a column beyond the walls too, where it is no mirror image and so has no place for a weight. Here a
neighbour's column is a column of its own, of the neighbour's values. Each has an ordinary hidden field, and what lies
past its ends is spelled out. The values have the step's bits.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.faces import core_of
from oceanhalo.grid.box import AXES, ZERO, Index, minus, replaced, times
from oceanhalo.grid.grid import three_axes, walled_axes
from oceanhalo.grid.walls import parse_walls
from oceanhalo.stencils import graph
from oceanhalo.stencils.columns import CUMSUM, TOTAL, Column, columns_in
from oceanhalo.stencils.expression import Expression, call
from oceanhalo.stencils.graph import FieldType, Node, Ref


class OwnColumns:
    """A stencil's results, rewritten to read each column from a hidden field. Collective."""

    def __init__(self, catalogue: Catalogue, results: Mapping[FieldType, Ref]) -> None:
        self._catalogue, self._lines = catalogue, three_axes(catalogue.grid)
        self._walled = walled_axes(catalogue.grid)
        along = {node.label.axis for node in columns_in(results.values())}
        self._apart = tuple(int(wall or axis in along) for axis, wall in enumerate(self._walled))
        """Along the other axes every neighbour's column is that of some cell, and an exchange brings it."""
        self._fields: dict[tuple[Column, Index], FieldType] = {}
        self.results = {kind: self._values([value], kind.stagger)[0] for kind, value in results.items()}
        """They read the hidden fields."""
        self.columns = {kind: column for (column, _), kind in self._fields.items()}
        """By their hidden fields, each after those that it reads."""

    def field(self, column: Column, stagger: Index) -> FieldType:
        """The hidden field of a column that has entries of this stagger across it."""
        stagger = times(replaced(stagger, column.axis, column.faces), times(column.space, self._walled))
        if (key := (column, stagger)) not in self._fields:
            name, own = f"column {len(self._fields)} {column.varies} {stagger}", times(stagger, column.varies)
            kind = FieldType(name, own, column.varies, parse_walls(self._catalogue.grid, None), False, False)
            self._fields[key] = kind
        return self._fields[key]

    def level(self, axis: int) -> Expression:
        """An entry's number along an axis."""
        return self._catalogue.metric(f"index of {AXES[axis]}_face")

    def last(self, axis: int, faces: int) -> int:
        """The number of the last entry."""
        return self._lines[axis].cells - 1 + faces * self._walled[axis]

    def _values(self, roots: Sequence[Ref], stagger: Index) -> list[Ref]:
        """What depends on no column stays as it is, and so is still shared between offsets."""
        holding = set[Node]()
        for node in graph.nodes_in_order(root.node for root in roots):
            if node.op == "column" or any(arg.node in holding for arg in node.args):
                holding.add(node)
        new: dict[Ref, Ref] = {}
        for ref in graph.in_order(roots, lambda ref: ref.arguments() if ref.node in holding else ()):
            if ref.node.op == "column":
                new[ref] = self._read(ref.node.label, ref.offset, stagger)
            elif ref.node in holding:
                new[ref] = graph.operation(ref.node.op, *(new[arg] for arg in ref.arguments()))
            else:
                new[ref] = ref
        return [new[root] for root in roots]

    def _read(self, column: Column, offset: Index, stagger: Index) -> Ref:
        """A column's value at an offset from the entries of a result that has this stagger."""
        axis, shift = column.axis, replaced(times(offset, self._apart), column.axis, 0)
        faces = replaced(times(stagger, column.varies), axis, column.faces)
        column = column._replace(args=tuple(self._values([arg.shifted(shift) for arg in column.args], faces)))
        across = replaced(minus(offset, shift), axis, 0)
        value = graph.field(self.field(column, faces)).shifted(across)
        if column.op == TOTAL:
            return value
        value, by = value.shifted(replaced(ZERO, axis, offset[axis])), offset[axis]
        if column.op != CUMSUM:
            return value

        def past(finished: bool) -> Any:
            return Expression(graph.field(self.field(total_of(column), faces)).shifted(across)) if finished else 0

        read, last = Expression(value), self.last(axis, column.faces)
        if by < 0:
            read = call("where", self.level(axis) < -by, past(column.reverse), read)
        if self.last(axis, stagger[axis]) + by > last:
            read = call("where", self.level(axis) > last - by, past(not column.reverse), read)
        return core_of(read).ref


def total_of(column: Column) -> Column:
    """The total of the same arguments, added up in the same direction. Where no axis would be left it keeps its own."""
    varies = replaced(column.space, column.axis, 0) if sum(column.space) > 1 else column.space
    return column._replace(op=TOTAL, varies=varies)
