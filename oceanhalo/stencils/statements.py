"""What the two emitters share: a graph as straight-line statements."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import Node, Ref
from oceanhalo.stencils.kernel import Buffer, Kernel, Spare

OPERATORS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "logical_and": "{} & {}",
    "logical_or": "{} | {}",
}
C_FUNCTIONS = {**{name: name for name in ("sqrt", "floor", "ceil", "copysign")}, "absolute": "fabs", **graph.LIBRARY}


class Statement(NamedTuple):
    name: str
    text: str
    is_test: bool


def statements(
    roots: Sequence[Ref], loaded: Container[Node], load: Callable[[Ref], str], templates: Mapping[str, str]
) -> tuple[list[Statement], list[str]]:
    """The statements that compute the roots, and the roots' names.

    `load` gives the text for fields, for values alike in all cells, and for the nodes in `loaded`.
    """

    def is_leaf(ref: Ref) -> bool:
        return not ref.node.args or not any(ref.node.varies) or ref.node in loaded

    names: dict[Ref, str] = {}
    lines: list[Statement] = []
    for ref in graph.in_order(roots, lambda ref: [] if is_leaf(ref) else ref.arguments()):
        if not any(ref.node.varies) and ref.node.op not in graph.TESTS:
            names[ref] = load(ref)
            continue
        if is_leaf(ref):
            text = f"{load(ref)} != 0" if ref.node.op in graph.TESTS else load(ref)
        else:
            text = templates[ref.node.op].format(*(names[arg] for arg in ref.arguments()))
        names[ref] = f"t{len(lines)}"
        lines.append(Statement(names[ref], text, ref.node.op in graph.TESTS))
    return lines, [names[root] for root in roots]


def signed(number: int, unit: str = "") -> str:
    """A term to add to an index, such as " - 2 * row"."""
    if number == 0:
        return ""
    size = str(abs(number)) if not unit else unit if abs(number) == 1 else f"{abs(number)} * {unit}"
    return f" {'+' if number > 0 else '-'} {size}"


def legend(kernel: Kernel) -> list[str]:
    """Comment lines that say what each buffer is. Names are quoted, so that none can end a comment."""

    def role(buffer: Buffer) -> str:
        new = "".join(f", gets the new {r.name!a}" for r in kernel.computed if kernel.homes[r] == buffer)
        return ("a spare" if isinstance(buffer, Spare) else ascii(buffer.name)) + new

    return [f"Stencil {kernel.name!a}", *(f"b{n}: {role(buffer)}" for n, buffer in enumerate(kernel.buffers))]
