"""The one table of derivatives. A rule takes the weight of an operation's result, the result and its arguments, and
gives each argument's weight, or None for one that it does not vary with.

Where the weight is zero so is what it passes on, even if the slope is infinite or NaN. So a branch that is not taken,
and a cell beyond a wall, add nothing. Where a slope is infinite at zero, as that of a root is, it is taken as 0.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from oceanhalo.faces import core_of
from oceanhalo.stencils import graph
from oceanhalo.stencils.expression import Expression, call, wrap
from oceanhalo.stencils.scalars import is_supplied

Rule = Callable[..., Sequence[Expression | None]]

where, sqrt = functools.partial(call, "where"), functools.partial(call, "sqrt")


def times(weight: Expression, slope: Any) -> Any:
    return weight * slope if _is_finite(wrap(slope)) else where(weight != 0, weight * slope, 0)


def over(weight: Expression, divisor: Any) -> Any:
    return where(weight != 0, weight / divisor, 0)


def _over_unless_zero(weight: Expression, divisor: Any) -> Any:
    return where((weight != 0) & (divisor != 0), weight / divisor, 0)


def _is_finite(value: Expression) -> bool:
    """Whether it is made of numbers that are known to be finite, in a way that keeps it so."""
    root = core_of(value).ref.node
    return not any(root.varies) and all(
        node.op in ("add", "subtract", "multiply", "negative")
        or (node.op == "scalar" and is_supplied(node.label))
        or (node.op == "number" and math.isfinite(float(node.label)))
        for node in graph.nodes_in_order([root])
    )


def _by_sign(weight: Expression, a: Any) -> Any:
    return where(a > 0, weight, where(a < 0, -weight, 0))


def _power(w: Expression, y: Any, a: Any, b: Any) -> Sequence[Expression]:
    by_base = where((b == 0) | ((a == 0) & (b < 1)), 0, b * call("power", a, b - 1))
    return times(w, by_base), times(w, where(a == 0, 0, y * call("log", a)))


def _angle(w: Expression, y: Any, a: Any, b: Any) -> Sequence[Expression]:
    length = call("hypot", a, b)
    share = _over_unless_zero(w, length)
    return times(share, b / length), -times(share, a / length)


DERIVATIVES: dict[str, Rule] = {
    "add": lambda w, y, a, b: (w, w),
    "subtract": lambda w, y, a, b: (w, -w),
    "multiply": lambda w, y, a, b: (times(w, b), times(w, a)),
    "divide": lambda w, y, a, b: (over(w, b), -times(over(w, b), y)),
    "negative": lambda w, y, a: (-w,),
    "absolute": lambda w, y, a: (_by_sign(w, a),),
    "copysign": lambda w, y, a, b: (_by_sign(w, a) * call("copysign", 1, b), None),
    "sqrt": lambda w, y, a: (_over_unless_zero(w, y) * 0.5,),
    "where": lambda w, y, test, a, b: (None, where(test, w, 0), where(test, 0, w)),
    "exp": lambda w, y, a: (times(w, y),),
    "expm1": lambda w, y, a: (times(w, call("exp", a)),),
    "sinh": lambda w, y, a: (times(w, call("cosh", a)),),
    "cosh": lambda w, y, a: (times(w, call("sinh", a)),),
    "tanh": lambda w, y, a: (times(w, (1 - y) * (1 + y)),),
    "log": lambda w, y, a: (over(w, a),),
    "log2": lambda w, y, a: (over(w, a) * (1 / math.log(2)),),
    "log10": lambda w, y, a: (over(w, a) * (1 / math.log(10)),),
    "log1p": lambda w, y, a: (over(w, 1 + a),),
    "power": _power,
    "cbrt": lambda w, y, a: (_over_unless_zero(w, 3 * y * y),),
    "hypot": lambda w, y, a, b: (times(_over_unless_zero(w, y), a), times(_over_unless_zero(w, y), b)),
    "fmod": lambda w, y, a, b: (w, -times(w, call("rint", (a - y) / b))),
    "sin": lambda w, y, a: (times(w, call("cos", a)),),
    "cos": lambda w, y, a: (-times(w, call("sin", a)),),
    "tan": lambda w, y, a: (times(w, 1 + y * y),),
    "arcsin": lambda w, y, a: (_over_unless_zero(w, sqrt((1 - a) * (1 + a))),),
    "arccos": lambda w, y, a: (-_over_unless_zero(w, sqrt((1 - a) * (1 + a))),),
    "arctan": lambda w, y, a: (over(w, 1 + a * a),),
    "arctan2": _angle,
}
"""An operation that is not here is a test, or is constant between its jumps, as `floor` is."""


def varying_arguments(node: graph.Node) -> Sequence[graph.Ref]:
    """The arguments that a node has a derivative with respect to."""
    if node.op not in DERIVATIVES:
        return ()
    return node.args[1:] if node.op == "where" else node.args[:1] if node.op == "copysign" else node.args
