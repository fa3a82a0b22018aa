"""A kernel's arithmetic with no names left in it, which is all that the schedule and the emitters see.

Its axes are named for their part in a sweep: k marches along the grid's slowest axis, j crosses the rows of a plane
(it has one value unless the grid has three axes), and i runs along a row.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from oceanhalo.grid.box import Box, Index
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import FieldType, Node, Ref
from oceanhalo.stencils.maths.values import expanded
from oceanhalo.stencils.operations import OPERATIONS, TESTS


class Array(NamedTuple):
    """A field's label in a body: the number of its buffer."""

    number: int
    varies: Index
    partial: bool = False
    """Whether it lacks some of the kernel's axes. Its strides then follow from the kernel's, since it has the same
    padding along the others."""


class Body(NamedTuple):
    """Nodes are unique, so the bodies of kernels that differ only in names are equal, and are compiled once.

    A scalar's label is its place among the kernel's scalars.
    """

    results: tuple[Ref, ...]
    homes: tuple[int, ...]
    """The buffer that each result is stored in."""
    dtype: str


def sweep_order(index: Index, march: int) -> Index:
    """From z, y, x to k, j, i, and back."""
    return index if march == 0 else (index[1], index[0], index[2])


def sweep_box(box: Box, march: int) -> Box:
    return Box(sweep_order(box.lo, march), sweep_order(box.hi, march))


def new_body(
    results: Mapping[int, Ref], arrays: Mapping[FieldType, Array], scalars: Sequence[Node], march: int, dtype: str
) -> Body:
    order = functools.partial(sweep_order, march=march)
    leaves = {
        graph.field(kind).node: graph.leaf("field", a._replace(varies=order(a.varies))) for kind, a in arrays.items()
    }
    for node in graph.nodes_in_order(ref.node for ref in results.values()):
        if node.op == "position":
            leaves[node] = graph.leaf("position", node.label._replace(varies=order(node.varies)))
    roots = graph.rewritten(list(results.values()), leaves | by_place(scalars), order, functools.partial(_built, dtype))
    return Body(tuple(roots), tuple(results), dtype)


def _built(dtype: str, op: str, *args: Ref) -> Ref:
    """An operation's node, or for a function such as exp, its expansion into hardware operations."""
    expansion = OPERATIONS[op].expansion
    return expanded(expansion, args, dtype) if expansion else graph.operation(op, *args)


def by_place(scalars: Sequence[Node], first: int = 0) -> dict[Node, Ref]:
    """For each value that the host computes, the numbered scalar that replaces it. A truth value is a number."""
    places = {node: graph.scalar(place) for place, node in enumerate(scalars, first)}
    return {
        node: graph.operation("not_equal", value, graph.number(0)) if node.op in TESTS else value
        for node, value in places.items()
    }
