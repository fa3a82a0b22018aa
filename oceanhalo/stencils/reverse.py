"""Reverse-mode differentiation of a graph.

A node that is read at an offset gets its user's weight, times the slope, shifted back by that offset. So the result is
an ordinary stencil that only gathers. It knows nothing of walls: a leaf's weight is also wanted beyond them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from oceanhalo.faces import core_of
from oceanhalo.grid.box import ZERO, Box, Index, minus
from oceanhalo.grouping import grouped
from oceanhalo.stencils import graph
from oceanhalo.stencils.contraction import added, relaxed
from oceanhalo.stencils.derivatives import DERIVATIVES, times, varying_arguments
from oceanhalo.stencils.expression import Expression
from oceanhalo.stencils.graph import Node, Ref


class Seed(NamedTuple):
    value: Ref
    weight: Ref
    """It must be zero wherever the value is not computed."""
    stagger: Index
    """The axes along which the value is computed for the face on the last wall, too."""


class Weight(NamedTuple):
    value: Ref
    span: Box
    """The least and the greatest offset from a cell at which it may be other than zero."""


class _Term(NamedTuple):
    """A part of a node's weight: the value, times a factor that is alike in all cells, and perhaps negated.

    Those are kept apart for as long as can be. So the host multiplies factors together, a negation becomes a
    subtraction, and the terms of a symmetric stencil are added before they are scaled, as they were in the forward one.
    """

    value: Ref
    span: Box
    factor: Ref | None = None
    negative: bool = False
    is_own: bool = False
    """Whether the value was made for this term alone, in the node's own cell, so that a sum may fuse with it."""

    def scaled(self) -> Ref:
        """The value times the factor."""
        return self.value if self.factor is None else core_of(times(*map(Expression, (self.value, self.factor)))).ref


def dependencies(root: Ref) -> list[Node]:
    """The leaves that a value has a derivative with respect to."""
    return [node for node in _varying_nodes([root]) if not node.args and node.op not in ("number", "position")]


def weights(seeds: Sequence[Seed], is_wanted: Callable[[Node], bool], values: Sequence[Ref]) -> dict[Node, Weight]:
    """The weight of each wanted leaf that the seeds vary with.

    `values` are all of the kernel's, seeded or not, so that no rounding depends on which leaves are wanted.
    """
    nodes, active = _varying_nodes(seed.value for seed in seeds), set[Node]()
    for node in nodes:
        if any(arg.node in active for arg in varying_arguments(node)) or (not node.args and is_wanted(node)):
            active.add(node)
    terms: dict[Node, list[_Term]] = defaultdict(list)
    for value, weight, stagger in seeds:
        terms[value.node].append(_shifted(_Term(weight, Box(ZERO, stagger)), value.offset))
    found, again = {}, relaxed(values)
    for node in (node for node in reversed(nodes) if node in active):
        total = _total(terms.pop(node))
        if not node.args:
            value = graph.operation("negative", total.scaled()) if total.negative else total.scaled()
            found[node] = Weight(value, total.span)
        for arg, term in _passed_on(node, total, again):
            if arg.node in active:
                terms[arg.node].append(_shifted(term, arg.offset))
    return found


def _varying_nodes(roots: Iterable[Ref]) -> list[Node]:
    return graph.in_order((root.node for root in roots), lambda node: [arg.node for arg in varying_arguments(node)])


def _passed_on(node: Node, total: _Term, again: Mapping[Node, Ref]) -> Iterator[tuple[Ref, _Term]]:
    """Each argument, and its share of the node's weight. `again` has how to compute each forward node again."""
    values = (total.value, again[node], *(again[arg.node].shifted(arg.offset) for arg in node.args))
    shares = DERIVATIVES[node.op](*map(Expression, values)) if node.args else ()
    for place, (arg, share) in enumerate(zip(node.args, shares, strict=True)):
        if (slope := _uniform_slope(node, place)) is not None:
            factor = slope if total.factor is None else graph.operation("multiply", total.factor, slope)
            yield arg, total._replace(factor=factor)
        elif share is not None:
            negates = (value := core_of(share).ref).node.op == "negative"
            value = value.arguments()[0] if negates else value
            is_own = value != total.value and arg.offset == ZERO
            yield arg, total._replace(value=value, negative=total.negative != negates, is_own=is_own)


def _uniform_slope(node: Node, place: int) -> Ref | None:
    """The derivative with respect to one argument, for a product or a quotient in which that is alike in all cells."""
    if node.op == "multiply" and not any((other := node.args[1 - place]).node.varies):
        return other
    if node.op == "divide" and place == 0 and not any(node.args[1].node.varies):
        return graph.operation("divide", graph.number(1), node.args[1])
    return None


def _shifted(term: _Term, offset: Index) -> _Term:
    return term._replace(value=term.value.shifted(minus(ZERO, offset)), span=term.span.shifted(offset))


def _total(terms: Sequence[_Term]) -> _Term:
    groups = [_sum(alike) for alike in grouped((term.factor, term) for term in terms).values()]
    if len(groups) > 1:
        scaled = (each._replace(value=each.scaled(), factor=None, is_own=True) for each in groups if each.factor)
        groups = [_sum([*(each for each in groups if not each.factor), *scaled])]
    return groups[0]._replace(is_own=False)


def _sum(terms: Sequence[_Term]) -> _Term:
    """Of terms with one factor."""
    first, *rest = sorted(terms, key=lambda term: (term.is_own, term.negative))
    value = first.value
    for term in rest:
        opposed = term.negative != first.negative
        plain = graph.operation("subtract" if opposed else "add", value, term.value)
        value = added(value, term.value, opposed) if term.is_own else plain
    lows, highs = zip(*(term.span for term in terms), strict=True)
    span = Box(tuple(map(min, zip(*lows, strict=True))), tuple(map(max, zip(*highs, strict=True))))
    return first._replace(value=value, span=span, is_own=first.is_own and not rest)
