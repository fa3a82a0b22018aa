"""The expression graph.

A node is stored once however often, and wherever, it is used: `T.at(x=1) - T` and `T - T.at(x=-1)` are one
node at two offsets. That is how the CPU schedule finds what it can compute once and share.
"""

import hashlib
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from oceanhalo.grid.box import ZERO, Index, largest, minus, plus, times
from oceanhalo.grid.walls import Walls

Item = TypeVar("Item", bound=Hashable)

TESTS = {"less", "less_equal", "equal", "not_equal", "logical_and", "logical_or", "logical_not"}
"""The operations that give a truth value. All operations carry NumPy's names."""

LIBRARY = {
    **{name: name for name in ("exp", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
    "power": "pow",
}
"""The transcendental functions, and their names in C. Their last bits depend on the maths library."""


@dataclass(frozen=True)
class FieldType:
    """All that a stencil knows of a field."""

    name: str
    stagger: Index
    varies: Index
    walls: Walls
    constant: bool
    one_axis: bool


class Node:
    """An operation on other nodes, or a leaf: a "field", a run-time "scalar" or a literal "number"."""

    def __init__(self, op: str, args: tuple["Ref", ...], label: Any) -> None:
        self.op, self.args, self.label = op, args, label
        self.varies: Index = label.varies if op == "field" else largest(*(arg.node.varies for arg in args))


class Ref(NamedTuple):
    """A node's value at an offset from the cell being computed."""

    node: Node
    offset: Index = ZERO

    def shifted(self, by: Index) -> "Ref":
        return Ref(self.node, plus(self.offset, times(by, self.node.varies)))

    def arguments(self) -> list["Ref"]:
        return [arg.shifted(self.offset) for arg in self.node.args]


_nodes: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()


def _unique(op: str, args: tuple[Ref, ...], label: Hashable) -> Node:
    return _nodes.setdefault((op, args, label), Node(op, args, label))


def field(kind: FieldType) -> Ref:
    return Ref(_unique("field", (), kind))


def scalar(name: str) -> Ref:
    return Ref(_unique("scalar", (), name))


def number(value: float) -> Ref:
    # As text, since -0.0 equals 0.0 and NaN equals nothing.
    return Ref(_unique("number", (), repr(float(value))))


def operation(op: str, *args: Ref) -> Ref:
    origin = tuple(next((arg.offset[axis] for arg in args if arg.node.varies[axis]), 0) for axis in range(3))
    return Ref(_unique(op, tuple(arg.shifted(minus(ZERO, origin)) for arg in args), None), origin)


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
            stack.extend((each, False) for each in reversed(list(inputs(item))))
    return list(done)


def nodes_in_order(roots: Iterable[Node]) -> list[Node]:
    return in_order(roots, lambda node: [arg.node for arg in node.args])


def reads(root: Ref) -> list[tuple[FieldType, Index]]:
    """Each field that a value depends on, at each offset."""
    return [(ref.node.label, ref.offset) for ref in in_order([root], Ref.arguments) if ref.node.op == "field"]


def fingerprint(results: Mapping[str, Ref]) -> str:
    """The same for the same arithmetic, in any process."""
    roots = dict(sorted(results.items()))
    numbers = {node: number for number, node in enumerate(nodes_in_order(ref.node for ref in roots.values()))}
    lines = [(node.op, _portable(node), [(numbers[arg.node], arg.offset) for arg in node.args]) for node in numbers]
    ends = [(name, numbers[ref.node], ref.offset) for name, ref in roots.items()]
    return hashlib.sha256(repr((lines, ends)).encode()).hexdigest()[:8]


def _portable(node: Node) -> object:
    """A number is rounded, since another processor may have computed its last bit otherwise."""
    return f"{float(node.label):.12g}" if node.op == "number" else getattr(node.label, "name", node.label)
