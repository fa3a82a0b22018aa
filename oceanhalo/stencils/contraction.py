"""Fused multiply-adds in adjoints. They are written into the graph, so every device has the same ones."""

from collections import Counter
from collections.abc import Sequence

from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import Node, Ref

_ZERO = graph.number(0)
_TOLERANT = {"add": (0, 1), "subtract": (0, 1), "multiply": (0, 1), "negative": (0,), "divide": (0,), "where": (1, 2)}
"""The arguments whose last bit can decide nothing: no branch, no root of a negative number, no division by zero."""


def added(total: Ref, product: Ref, negative: bool) -> Ref:
    """total ± product, as one operation if that is a product of values in the cells, or one that a test makes zero."""
    node, args = product.node, product.arguments()
    if node.op == "where" and args[1].node.op == "multiply" and args[2] == _ZERO:
        return graph.operation("where", args[0], added(total, args[1], negative), total)
    if node.op != "multiply" or not any(node.varies):
        return graph.operation("subtract" if negative else "add", total, product)
    return graph.operation("fma", args[0], graph.operation("negative", args[1]) if negative else args[1], total)


def relaxed(roots: Sequence[Ref]) -> dict[Node, Ref]:
    """Each node of a forward graph in fewer operations, for an adjoint that needs it only as a factor."""
    nodes = graph.nodes_in_order(root.node for root in roots)
    deciding = (a.node for n in nodes for at, a in enumerate(n.args) if at not in _TOLERANT.get(n.op, ()))
    exact = set(graph.nodes_in_order(deciding))
    uses = Counter(ref.node for ref in [*roots, *(arg for node in nodes for arg in node.args)])
    new: dict[Node, Ref] = {}
    for node in nodes:
        args = [new[arg.node].shifted(arg.offset) for arg in node.args]
        if node in exact or not args or not any(node.varies):
            new[node] = Ref(node)
        elif node.op in ("add", "subtract"):
            new[node] = _sum(node, args, [uses[arg.node] == 1 and arg.node.op == "multiply" for arg in node.args])
        else:
            new[node] = graph.operation(node.op, *args)
    return new


def _sum(node: Node, args: Sequence[Ref], own_products: Sequence[bool]) -> Ref:
    first, second = args
    if node.op == "add" and _ZERO in args:  # as Python's sum() begins
        return second if first == _ZERO else first
    if own_products[1]:
        return added(first, second, node.op == "subtract")
    if own_products[0]:
        return added(graph.operation("negative", second) if node.op == "subtract" else second, first, False)
    return graph.operation(node.op, first, second)
