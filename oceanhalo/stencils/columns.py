"""Operations on whole columns: running sums, totals and tridiagonal solves. They work only inside a stencil.

In the graph each is a leaf, whose label holds its arguments, since a shift along the column does not pass through it.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from oceanhalo.faces import core_of
from oceanhalo.grid.box import Index, largest, replaced
from oceanhalo.grid.grid import axis_flags
from oceanhalo.stencils import graph
from oceanhalo.stencils.expression import Expression, as_number, axis_number, current_scope
from oceanhalo.stencils.graph import Node, Ref

CUMSUM, TOTAL, TRIDIAGONAL = range(3)
_NAMES = ("cumsum", "total", "tridiagonal")


class Column(NamedTuple):
    op: int
    axis: int
    reverse: bool
    faces: bool
    """Whether the column's entries lie on faces, of which a walled axis has one more than it has cells."""
    args: tuple[Ref, ...]
    space: Index
    """The axes along which it is computed."""
    varies: Index

    @property
    def function(self) -> str:
        return _NAMES[self.op]

    @property
    def name(self) -> str:
        """What stands for it in a fingerprint."""
        arguments = graph.fingerprint({str(number): ref for number, ref in enumerate(self.args)})
        return repr((self.function, self.axis, self.reverse, self.faces, arguments))


def cumsum(value: Any, axis: str, *, reverse: bool = False) -> Expression:
    """The running sum along an axis, each entry's own value included, inside a stencil.

    Args:
        value: The expression or number to add up.
        axis: `"x"`, `"y"` or `"z"`. The layout must not cut it, which `Domain(grid, whole=axis)` ensures.
        reverse: Whether to start at the high end, and not at the low one.

    Returns:
        An expression that lies where `value` does. Read with `.at`, it is 0 before its start, and the total past its
        end.
    """
    return _column(CUMSUM, [value], axis, bool(reverse))


def total(value: Any, axis: str) -> Expression:
    """The sum over each whole column along an axis, added up from the low end, inside a stencil.

    Args:
        value: The expression or number to add up.
        axis: `"x"`, `"y"` or `"z"`. The layout must not cut it, which `Domain(grid, whole=axis)` ensures.

    Returns:
        An expression that does not vary along the axis, so it may go to a field that lacks that axis.
    """
    return _column(TOTAL, [value], axis, False)


def tridiagonal(lower: Any, diagonal: Any, upper: Any, right_side: Any, axis: str) -> Expression:
    """Solve a tridiagonal system in each column along an axis, inside a stencil.

    Along z, the solution `s` has::

        lower * s.at(z=-1) + diagonal * s + upper * s.at(z=1) == right_side

    There is no pivoting, so the diagonal should outweigh the other two, as it does in implicit diffusion. The ends of a
    periodic axis are not joined.

    Args:
        lower: The factor of the entry before, as an expression or a number. A column's first is not read.
        diagonal: The factor of the entry itself.
        upper: The factor of the entry after. A column's last is not read.
        right_side: The right-hand side.
        axis: `"x"`, `"y"` or `"z"`. The layout must not cut it, which `Domain(grid, whole=axis)` ensures.

    Returns:
        The solution, which lies where `right_side` does. It has no values beyond the column's ends.
    """
    return _column(TRIDIAGONAL, [lower, diagonal, upper, right_side], axis, False)


def _column(op: int, values: Sequence[Any], name: str, reverse: bool) -> Expression:
    axis, grid = axis_number(name), current_scope().grid
    args, everywhere = [core_of(as_number(value)) for value in values], axis_flags(grid, "axes", "".join(grid.axes))
    # The right side has the first say, and then the diagonal.
    ranked = [args[-1], *args[1:2], *args]
    place = [next((arg.place[a] for arg in ranked if arg.place[a] is not None), None) for a in range(3)]
    faces = isinstance(along := place[axis], int) and along % 2 == 1
    space = varies = replaced(largest(*(arg.ref.node.varies for arg in args)), axis, 1)
    place[axis] = None if op == TOTAL else along if isinstance(along, int) else 0
    if op == TOTAL and sum(everywhere) > 1:
        space = space if sum(space) > 1 else everywhere  # a value that varies along no axis would be the host's to find
        varies = replaced(space, axis, 0)
    column = Column(op, axis, reverse, faces, tuple(arg.ref for arg in args), space, varies)
    return Expression(graph.leaf("column", column), tuple(place))


def leaves(roots: Iterable[Ref], op: str) -> list[Node]:
    """The fields or the columns that some values depend on, other than through a column."""
    return [node for node in graph.nodes_in_order(ref.node for ref in roots) if node.op == op]


def columns_in(roots: Iterable[Ref]) -> list[Node]:
    """All the columns that some values depend on, each after those in its own arguments."""
    return graph.in_order(leaves(roots, "column"), lambda node: leaves(node.label.args, "column"))
