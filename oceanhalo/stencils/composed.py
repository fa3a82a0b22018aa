"""NumPy's functions that are written in its other functions, and so need no line in the table of operations."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from oceanhalo.stencils.arrays import on_host
from oceanhalo.stencils.tables import interp


def remainder(a: Any, b: Any) -> Any:
    """Python's %, which has the sign of b."""
    left = np.fmod(a, b)
    return np.copysign(np.where(_opposes(left, b), left + b, left), b)


def floor_divide(a: Any, b: Any) -> Any:
    """Python's //. It agrees with %, as floor(a / b) does not: 1 // 0.1 is 9."""
    left = np.fmod(a, b)
    nearly_whole = (a - np.where(b == 0, 0, left)) / b - _opposes(left, b)
    whole = np.floor(nearly_whole)
    return np.copysign(whole + (nearly_whole - whole > 0.5), np.copysign(1, a) * np.copysign(1, b))


def _opposes(value: Any, other: Any) -> Any:
    return value * np.copysign(1, other) < 0


def bitwise_and(value: Any, mask: int) -> Any:
    """Python's & of a whole number and a mask."""
    if mask < 0:
        return value - bitwise_and(value, ~mask)
    return sum(np.floor(value * 0.5**bit) % 2 * 2**bit for bit in range(mask.bit_length()) if mask >> bit & 1)


def bitwise_or(value: Any, mask: int) -> Any:
    """Python's | of a whole number and a mask."""
    return value + mask - bitwise_and(value, mask)


def rounded(a: Any, decimals: int = 0) -> Any:
    """A half goes to the even neighbour."""
    scale = 10.0 ** abs(operator.index(decimals))
    if decimals < 0:
        return np.rint(a / scale) * scale
    return np.rint(a * scale) / scale if decimals else np.rint(a)


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def polyval(p: Any, x: Any) -> Any:
    total, *rest = on_host(p if hasattr(p, "ndim") else list(p))
    for coefficient in rest:
        total = total * x + coefficient
    return total


UFUNCS: dict[str, Callable[..., Any]] = {
    "remainder": remainder,
    "floor_divide": floor_divide,
    "divmod": lambda a, b: (a // b, a % b),
    "trunc": lambda a: np.copysign(np.floor(abs(a)), a),
    "fabs": abs,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "exp2": lambda a: 2**a,
    "deg2rad": lambda a: a * (math.pi / 180),
    "rad2deg": lambda a: a * (180 / math.pi),
    "isnan": lambda a: a != a,
    "isinf": lambda a: abs(a) == math.inf,
    "isfinite": lambda a: abs(a) < math.inf,
    # Spelled out, so that no compiler has a say: a NaN wins, and of two equals (0 and -0) the second.
    "minimum": lambda a, b: np.where(a != a, a, np.where(a < b, a, b)),
    "maximum": lambda a, b: np.where(a != a, a, np.where(a > b, a, b)),
    "fmin": lambda a, b: np.where(b != b, a, np.where(a < b, a, b)),
    "fmax": lambda a, b: np.where(b != b, a, np.where(a > b, a, b)),
    "sign": lambda a: np.where(a > 0, 1, np.where(a < 0, -1, abs(a))),
    "heaviside": lambda a, at_zero: np.where(a > 0, 1, np.where(a < 0, 0, np.where(a == 0, at_zero, a))),
}
"""They get numbers and expressions, at least one of those, by position."""

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "round": rounded,
    "around": rounded,
    "select": select,
    "polyval": polyval,
    "interp": interp,
    "copy": lambda a: a,
    "zeros_like": lambda a: 0,
    "ones_like": lambda a: 1,
    "full_like": lambda a, fill_value: fill_value,
}
"""They get what the user gave, under NumPy's names for the parameters."""
