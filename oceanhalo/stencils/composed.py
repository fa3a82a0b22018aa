"""NumPy's functions that are written in its other functions, and so need no line in the table of operations."""

from typing import Any

import numpy as np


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
