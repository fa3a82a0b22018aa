"""The CPU's plan for one kernel: which shared values to compute once, and keep for a few rows."""

from collections import defaultdict
from typing import NamedTuple

from oceanhalo.grid.box import ZERO, Index, minus
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import Node, Ref
from oceanhalo.stencils.kernel import Kernel

_COSTS = {"field": 1, "divide": 8, "sqrt": 8, **dict.fromkeys(graph.LIBRARY, 80)}
_COST_OF_KEEPING = 3
_MOST_KEPT = 48


class Kept(NamedTuple):
    """A shared value. It is computed at offset `lead`, and read there and up to `span` behind."""

    node: Node
    lead: Index
    span: Index


class Loop(NamedTuple):
    """One loop along a row. It starts `span` before the kernel's box."""

    span: Index
    kept: list[Kept]


def schedule(kernel: Kernel) -> list[Loop]:
    """The loops that come before the one that writes the results, in order."""
    nodes = graph.nodes_in_order(ref.node for ref in kernel.computed.values())
    kept = _choose(nodes, list(kernel.computed.values()))
    level: dict[Node, int] = {}
    loops: dict[tuple[int, Index], list[Kept]] = defaultdict(list)
    for node in nodes:
        level[node] = max((level[arg.node] + (arg.node in kept) for arg in node.args), default=0)
        if node in kept:
            loops[level[node], kept[node].span].append(kept[node])
    return [Loop(span, members) for (_, span), members in sorted(loops.items(), key=lambda item: item[0])]


def _choose(nodes: list[Node], results: list[Ref]) -> dict[Node, Kept]:
    """From the results down, keep each value whose repeats would cost more than a store and some loads."""
    uses: dict[Node, set[Index]] = defaultdict(set)  # offsets within a loop
    extent: dict[Node, set[Index]] = defaultdict(set)  # offsets from the results
    for node, offset in results:
        uses[node].add(offset)
        extent[node].add(offset)
    kept: dict[Node, Kept] = {}
    for node in reversed(nodes):
        if len(kept) < _MOST_KEPT and _worth_keeping(node, len(uses[node])):
            lo, hi = (tuple(map(pick, *extent[node])) for pick in (min, max))
            kept[node] = Kept(node, hi, minus(hi, lo))
            uses[node], extent[node] = {hi}, {lo, hi}
        for arg in node.args:
            uses[arg.node].update(arg.shifted(offset).offset for offset in uses[node])
            extent[arg.node].update(arg.shifted(offset).offset for offset in extent[node])
    return kept


def _worth_keeping(node: Node, uses: int) -> bool:
    if uses < 2 or not node.args or node.op in graph.TESTS or not node.varies[2]:
        return False
    return (uses - 1) * _cost(node) > uses + _COST_OF_KEEPING


def _cost(node: Node) -> int:
    """Of the nearest levels of a value, which is enough to tell cheap from dear."""
    seen, front = {Ref(node, ZERO)}, [Ref(node, ZERO)]
    for _ in range(6):
        front = [arg for ref in front for arg in ref.arguments() if arg.node.varies[2] and arg not in seen]
        seen.update(front)
    return sum(_COSTS.get(ref.node.op, 1) for ref in seen)
