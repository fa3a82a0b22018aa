"""The one table of operations: what each costs, and how each device computes it. They carry NumPy's names."""

from collections.abc import Callable
from typing import NamedTuple

from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import Node
from oceanhalo.stencils.maths import arcs, exponentials, logarithms, powers, remainders, trigonometry
from oceanhalo.stencils.maths.values import Real, expanded


class Primitive(NamedTuple):
    """In the two templates {0}, {1} and {2} are the arguments."""

    c: str = ""
    """An expression of CUDA C. {f} is the suffix of the float32 functions."""
    llvm: str = ""
    """An instruction on the vector types %real and %test. {v} is an intrinsic's suffix, such as v8f64."""
    cost: int = 1
    """Its time over that of an addition, roughly."""
    is_test: bool = False
    """It gives a truth value."""
    moves_bits: bool = False
    """It does no arithmetic, so it passes a subnormal on where arithmetic would flush it."""
    expansion: Callable[..., Real] | None = None
    """For a function that no processor has: its value in the operations that they do have."""
    on_words: bool = False
    """Its templates take the arguments' bits as unsigned integers, of the type %word in LLVM, and give such bits."""
    rare: Callable[..., Real] | None = None
    """For a slow path: `op(test, usual, *rest)` is `where(test, rare(*rest), usual)`, but `rare` is compiled out of
    line and runs only if a cell needs it."""


def _arithmetic(symbol: str, instruction: str, cost: int = 1) -> Primitive:
    return Primitive(f"{{0}} {symbol} {{1}}", f"{instruction} %real {{0}}, {{1}}", cost)


def _comparison(symbol: str, condition: str) -> Primitive:
    return _arithmetic(symbol, f"fcmp {condition}")._replace(is_test=True)


def _intrinsic(name: str, arguments: int = 1, cost: int = 1, moves_bits: bool = False) -> Primitive:
    places = [f"{{{number}}}" for number in range(arguments)]
    llvm = f"call %real @llvm.{name}.{{v}}({', '.join(f'%real {place}' for place in places)})"
    return Primitive(f"{name}{{f}}({', '.join(places)})", llvm, cost, moves_bits=moves_bits)


def _on_words(symbol: str, instruction: str) -> Primitive:
    return Primitive(f"{{0}} {symbol} {{1}}", f"{instruction} %word {{0}}, {{1}}", moves_bits=True, on_words=True)


OPERATIONS: dict[str, Primitive] = {
    "add": _arithmetic("+", "fadd"),
    "subtract": _arithmetic("-", "fsub"),
    "multiply": _arithmetic("*", "fmul"),
    "divide": _arithmetic("/", "fdiv", cost=12),
    "negative": Primitive("-{0}", "fneg %real {0}", moves_bits=True),
    "absolute": _intrinsic("fabs", moves_bits=True),
    "copysign": _intrinsic("copysign", 2, moves_bits=True),
    "sqrt": _intrinsic("sqrt", cost=16),
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "rint": _intrinsic("rint"),
    "less": _comparison("<", "olt"),
    "less_equal": _comparison("<=", "ole"),
    "equal": _comparison("==", "oeq"),
    "not_equal": _comparison("!=", "une"),
    "logical_and": Primitive("{0} & {1}", "and %test {0}, {1}", is_test=True),
    "logical_or": Primitive("{0} | {1}", "or %test {0}, {1}", is_test=True),
    "logical_not": Primitive("!{0}", "xor %test {0}, splat (i1 true)", is_test=True),
    "where": Primitive("{0} ? {1} : {2}", "select %test {0}, %real {1}, %real {2}", moves_bits=True),
    # Only expansions use these, and adjoints the first.
    "fma": _intrinsic("fma", 3),
    "word_add": _on_words("+", "add"),
    "word_and": _on_words("&", "and"),
    "word_or": _on_words("|", "or"),
    "word_xor": _on_words("^", "xor"),
    "word_left": _on_words("<<", "shl"),
    "word_right": _on_words(">>", "lshr"),
    "huge_sine": Primitive(cost=4, moves_bits=True, rare=trigonometry.huge_sine),
    "huge_tangent": Primitive(cost=4, moves_bits=True, rare=trigonometry.huge_tangent),
    "long_remainder": Primitive(cost=4, moves_bits=True, rare=remainders.long_remainder),
    # No body holds these. Their costs are for float64.
    "exp": Primitive(cost=25, expansion=exponentials.exp),
    "expm1": Primitive(cost=32, expansion=exponentials.expm1),
    "sinh": Primitive(cost=45, expansion=exponentials.sinh),
    "cosh": Primitive(cost=36, expansion=exponentials.cosh),
    "tanh": Primitive(cost=38, expansion=exponentials.tanh),
    "log": Primitive(cost=39, expansion=logarithms.log),
    "log2": Primitive(cost=40, expansion=logarithms.log2),
    "log10": Primitive(cost=41, expansion=logarithms.log10),
    "log1p": Primitive(cost=61, expansion=logarithms.log1p),
    "power": Primitive(cost=125, expansion=powers.power),
    "cbrt": Primitive(cost=47, expansion=powers.cbrt),
    "hypot": Primitive(cost=47, expansion=powers.hypot),
    "fmod": Primitive(cost=40, expansion=remainders.fmod),
    "sin": Primitive(cost=46, expansion=trigonometry.sin),
    "cos": Primitive(cost=42, expansion=trigonometry.cos),
    "tan": Primitive(cost=70, expansion=trigonometry.tan),
    "arcsin": Primitive(cost=49, expansion=arcs.arcsin),
    "arccos": Primitive(cost=51, expansion=arcs.arccos),
    "arctan": Primitive(cost=53, expansion=arcs.arctan),
    "arctan2": Primitive(cost=67, expansion=arcs.arctan2),
    # The leaves.
    "field": Primitive(),
    "scalar": Primitive(cost=0),
    "number": Primitive(cost=0),
    "position": Primitive(is_test=True),
}

TESTS = frozenset(name for name, operation in OPERATIONS.items() if operation.is_test)
LIBRARY = frozenset(name for name, operation in OPERATIONS.items() if operation.expansion)


def slow_path(op: str, arguments: int, dtype: str) -> list[Node]:
    """The nodes of an operation's `rare` function, in order. Its arguments are the scalars 0, 1 and so on."""
    function = OPERATIONS[op].rare
    assert function is not None
    return graph.nodes_in_order([expanded(function, [graph.scalar(n) for n in range(arguments)], dtype).node])
