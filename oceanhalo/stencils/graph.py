"""The expression graph.

A node is stored once however often, and wherever, it is used: `T.at(x=1) - T` and `T - T.at(x=-1)` are one
node at two offsets. That is how the schedule finds what it can compute once and share.
"""

import hashlib
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from oceanhalo.grid.box import ZERO, Index, largest, minus
from oceanhalo.grid.walls import Walls

Item = TypeVar("Item", bound=Hashable)


@dataclass(frozen=True)
class FieldType:
    """All that a stencil knows of a field."""

    name: str
    stagger: Index
    varies: Index
    walls: Walls
    constant: bool
    one_axis: bool
    version: int = 0
    """Tells apart the values that a field had at several steps, where one pass reads them all."""

    def __hash__(self) -> int:
        """By name alone: fields are looked up very often, and the walls are slow to hash."""
        return hash(self.name)


class Position(NamedTuple):
    """The index that lies some way past the first cell of an axis, or past the end of its last."""

    varies: Index
    from_end: bool
    distance: int


class Node:
    """An operation on other nodes, or a leaf: a "field", a run-time "scalar", a literal "number", the test for
    one "position", or an operation on a whole "column"."""

    __slots__ = ("__weakref__", "args", "label", "op", "varies")

    def __init__(self, op: str, args: tuple["Ref", ...], label: Any) -> None:
        self.op, self.args, self.label = op, args, label
        self.varies: Index = getattr(label, "varies", ZERO)
        for arg in args:
            if arg.node.varies != self.varies:
                self.varies = largest(self.varies, arg.node.varies)


class Ref(NamedTuple):
    """A node's value at an offset from the cell being computed."""

    node: Node
    offset: Index = ZERO

    def shifted(self, by: Index) -> "Ref":
        node, (z, y, x) = self
        along = node.varies
        return Ref(node, (z + by[0] * along[0], y + by[1] * along[1], x + by[2] * along[2]))

    def arguments(self) -> Sequence["Ref"]:
        return self.node.args if self.offset == ZERO else [arg.shifted(self.offset) for arg in self.node.args]


_nodes: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()


def _unique(op: str, args: tuple[Ref, ...], label: Hashable) -> Node:
    key = (op, args, label)
    return _nodes.get(key) or _nodes.setdefault(key, Node(op, args, label))


def leaf(op: str, label: Hashable) -> Ref:
    return Ref(_unique(op, (), label))


def field(kind: FieldType) -> Ref:
    return leaf("field", kind)


def scalar(name: str | int) -> Ref:
    return leaf("scalar", name)


def number(value: float) -> Ref:
    # As text, since -0.0 equals 0.0 and NaN equals nothing.
    return leaf("number", repr(float(value)))


def operation(op: str, *args: Ref) -> Ref:
    """Along each axis a node lies where the first of its arguments to vary does."""
    origin = ZERO
    if any(arg.offset != ZERO for arg in args):
        origin = tuple(next((arg.offset[axis] for arg in args if arg.node.varies[axis]), 0) for axis in range(3))
        back = minus(ZERO, origin)
        args = tuple(arg.shifted(back) for arg in args)
    return Ref(_unique(op, args, None), origin)


def in_order(roots: Iterable[Item], inputs: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """All that the roots depend on, each after its inputs. No recursion: a long sum is a deep graph."""
    done: dict[Item, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        item, expanded = stack.pop()
        if expanded:
            done[item] = None
        elif item not in done:
            stack.append((item, True))
            stack += [(each, False) for each in inputs(item) if each not in done][::-1]
    return list(done)


def nodes_in_order(roots: Iterable[Node]) -> list[Node]:
    return in_order(roots, lambda node: [arg.node for arg in node.args])


def rewritten(
    roots: Sequence[Ref],
    replacements: Mapping[Node, Ref],
    order: Callable[[Index], Index] = tuple,
    build: Callable[..., Ref] = operation,
) -> list[Ref]:
    """The same arithmetic with some nodes replaced, the axes in a new order, and each operation built anew."""
    new = dict(replacements)
    for node in in_order((root.node for root in roots), lambda n: [] if n in new else [arg.node for arg in n.args]):
        if node not in new:
            args = [new[arg.node].shifted(order(arg.offset)) for arg in node.args]
            new[node] = build(node.op, *args) if args else Ref(node)
    return [new[root.node].shifted(order(root.offset)) for root in roots]


def read_afar(roots: Sequence[Ref]) -> set[FieldType]:
    """The fields that are read at any offset other than zero."""
    return {kind for kind, offset in reads(*roots) if offset != ZERO}


def reads(*roots: Ref) -> list[tuple[FieldType, Index]]:
    """Each field that some values depend on, at each offset."""
    nodes = nodes_in_order(root.node for root in roots)
    offsets: dict[Node, set[Index]] = {node: set() for node in nodes}
    for node, offset in roots:
        offsets[node].add(offset)
    for node in reversed(nodes):
        for arg in node.args:
            same = arg.offset == ZERO and arg.node.varies == node.varies
            offsets[arg.node].update(offsets[node] if same else [arg.shifted(by).offset for by in offsets[node]])
    return [(node.label, offset) for node in nodes if node.op == "field" for offset in sorted(offsets[node])]


def fingerprint(results: Mapping[str, Ref]) -> str:
    """A short hash that is the same for the same arithmetic, in any process."""
    roots = dict(sorted(results.items()))
    numbers = {node: number for number, node in enumerate(nodes_in_order(ref.node for ref in roots.values()))}
    lines = [(node.op, _portable(node), [(numbers[arg.node], arg.offset) for arg in node.args]) for node in numbers]
    ends = [(name, numbers[ref.node], ref.offset) for name, ref in roots.items()]
    return hashlib.sha256(repr((lines, ends)).encode()).hexdigest()[:8]


def _portable(node: Node) -> object:
    """A number is rounded, since another processor may have computed its last bit otherwise."""
    return f"{float(node.label):.12g}" if node.op == "number" else getattr(node.label, "name", node.label)
