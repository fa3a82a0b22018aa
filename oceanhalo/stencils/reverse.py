"""Reverse-mode differentiation of a graph.

A node that is read at an offset gets its user's weight, times the slope, shifted back by that offset. So the result is
an ordinary stencil that only gathers. It knows nothing of walls: a leaf's weight is also wanted beyond them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from oceanhalo.faces import core_of
from oceanhalo.grid.box import ZERO, Box, Index, minus, plus
from oceanhalo.stencils import graph
from oceanhalo.stencils.derivatives import DERIVATIVES, varying_arguments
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
    """Signs are kept apart, so that a negation becomes a subtraction."""

    negative: bool
    value: Ref
    span: Box


def dependencies(root: Ref) -> list[Node]:
    """The leaves that a value has a derivative with respect to."""
    return [node for node in _varying_nodes([root]) if not node.args and node.op not in ("number", "position")]


def weights(seeds: Sequence[Seed], is_wanted: Callable[[Node], bool]) -> dict[Node, Weight]:
    """The weight of each wanted leaf that the seeds vary with."""
    nodes, active = _varying_nodes(seed.value for seed in seeds), set[Node]()
    for node in nodes:
        if any(arg.node in active for arg in varying_arguments(node)) or (not node.args and is_wanted(node)):
            active.add(node)
    terms: dict[Node, list[_Term]] = defaultdict(list)
    for value, weight, stagger in seeds:
        terms[value.node].append(_passed(_Term(False, weight, Box(ZERO, stagger)), weight, value.offset))
    found = {}
    for node in (node for node in reversed(nodes) if node in active):
        total = _total(terms.pop(node))
        if not node.args:
            found[node] = Weight(
                graph.operation("negative", total.value) if total.negative else total.value, total.span
            )
            continue
        shares = DERIVATIVES[node.op](*map(Expression, (total.value, Ref(node), *node.args)))
        for arg, share in zip(node.args, shares, strict=True):
            if share is not None and arg.node in active:
                terms[arg.node].append(_passed(total, core_of(share).ref, arg.offset))
    return found


def _varying_nodes(roots: Iterable[Ref]) -> list[Node]:
    return graph.in_order((root.node for root in roots), lambda node: [arg.node for arg in varying_arguments(node)])


def _passed(user: _Term, share: Ref, offset: Index) -> _Term:
    negative = share.node.op == "negative"
    value, (lo, hi) = share.arguments()[0] if negative else share, user.span
    return _Term(negative != user.negative, value.shifted(minus(ZERO, offset)), Box(plus(lo, offset), plus(hi, offset)))


def _total(terms: Sequence[_Term]) -> _Term:
    first, *rest = sorted(terms, key=lambda term: term.negative)
    value = first.value
    for term in rest:
        value = graph.operation("add" if term.negative == first.negative else "subtract", value, term.value)
    lows, highs = zip(*(term.span for term in terms), strict=True)
    span = Box(tuple(map(min, zip(*lows, strict=True))), tuple(map(max, zip(*highs, strict=True))))
    return _Term(first.negative, value, span)
