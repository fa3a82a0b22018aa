"""The CPU's plan for one kernel: which shared values to compute once, and keep for a few rows."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from oceanhalo.grid.box import Index, minus
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import Node, Ref
from oceanhalo.stencils.kernel import Kernel

# Relative to an addition, as measured on AVX2.
_COSTS = {"divide": 8, "sqrt": 10, **dict.fromkeys(graph.LIBRARY, 200)}
_LOAD, _STORE, _LOOP = 2, 5, 6
_MOST_KEPT = 48
_FARTHEST = 16
"""Along a row. It bounds how far a loop that serves several values reads past what one of them needs."""


class Kept(NamedTuple):
    """A shared value, which is read at the offsets from `lo` to `hi`, both included."""

    node: Node
    lo: Index
    hi: Index

    @property
    def span(self) -> Index:
        return minus(self.hi, self.lo)

    @property
    def computed(self) -> Ref:
        """The newest row, at the loop's own place along it, which keeps the loads and the store aligned."""
        return Ref(self.node, (*self.hi[:2], 0))


Loop = list[Kept]
"""Values that one loop along a row computes. They have the same span across rows."""


def schedule(kernel: Kernel) -> list[Loop]:
    """The loops that come before the one that writes the results, in order.

    It starts from all that looks worth keeping, and drops each value without which the whole costs no more.
    """
    results = list(kernel.computed.values())
    nodes = graph.nodes_in_order(ref.node for ref in results)
    kept = _place(nodes, results, _looks_dear)
    cost = _cost(_loops(nodes, kept), results)
    for node in [*reversed(kept), *kept]:
        if node in kept:
            rest = kept.keys() - {node}
            fewer = _place(nodes, results, lambda each, uses, rest=rest: each in rest and uses > 1)  # type: ignore[misc]
            if (lower := _cost(_loops(nodes, fewer), results)) <= cost:
                kept, cost = fewer, lower
    return _loops(nodes, kept)


def _place(nodes: list[Node], results: list[Ref], keep: Callable[[Node, int], bool]) -> dict[Node, Kept]:
    """From the results down, find the offsets at which each value is needed, given those that are kept."""
    uses: dict[Node, set[Index]] = defaultdict(set)  # within a loop
    extent: dict[Node, set[Index]] = defaultdict(set)  # from the results
    for node, offset in results:
        uses[node].add(offset)
        extent[node].add(offset)
    kept: dict[Node, Kept] = {}
    for node in reversed(nodes):
        if (
            len(kept) < _MOST_KEPT
            and keep(node, len(uses[node]))
            and all(abs(at[2]) <= _FARTHEST for at in extent[node])
        ):
            lo, hi = (tuple(map(pick, *extent[node])) for pick in (min, max))
            kept[node] = Kept(node, lo, hi)
            uses[node], extent[node] = {kept[node].computed.offset}, {lo, hi}
        for arg in node.args:
            if arg.node.args:
                uses[arg.node].update(arg.shifted(offset).offset for offset in uses[node])
                extent[arg.node].update(arg.shifted(offset).offset for offset in extent[node])
    return kept


def _looks_dear(node: Node, uses: int) -> bool:
    if uses < 2 or not node.args or node.op in graph.TESTS or not node.varies[2]:
        return False
    seen, front = {Ref(node)}, [Ref(node)]
    for _ in range(4):  # the nearest levels are enough to tell cheap from dear
        front = list({arg for ref in front for arg in ref.arguments() if arg.node.varies[2]} - seen)
        seen.update(front)
    return (uses - 1) * sum(_COSTS.get(ref.node.op, 1) for ref in seen) > uses + 3


def _loops(nodes: list[Node], kept: dict[Node, Kept]) -> list[Loop]:
    level: dict[Node, int] = {}
    loops: dict[tuple[int, Index], Loop] = defaultdict(list)
    for node in nodes:
        level[node] = max((level[arg.node] + (arg.node in kept) for arg in node.args), default=0)
        if node in kept:
            loops[level[node], kept[node].span[:2]].append(kept[node])
    return [loops[key] for key in sorted(loops)]


def _cost(loops: list[Loop], results: list[Ref]) -> int:
    total, earlier = 0, set[Node]()
    for roots in [*([kept.computed for kept in loop] for loop in loops), results]:
        total += _LOOP + _STORE * len(roots) + _loop_cost(roots, earlier)
        earlier |= {root.node for root in roots}
    return total


def _loop_cost(roots: list[Ref], kept: Collection[Node]) -> int:
    seen, stack, total = set(roots), list(roots), 0
    while stack:
        ref = stack.pop()
        if ref.node in kept or not ref.node.args:
            total += _LOAD
            continue
        total += _COSTS.get(ref.node.op, 1)
        new = {arg for arg in ref.arguments() if arg.node.varies[2]} - seen
        seen |= new
        stack += new
    return total
