"""np.interp in a stencil. A kernel cannot load from a place that a value gives, so it tests each of the keys."""

import functools
import itertools
import math
import operator
from typing import Any

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.stencils.advice import LONGEST_TABLE
from oceanhalo.stencils.arrays import on_host


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    """Keys and values may be numbers or expressions. Keys that turn out not to increase give NaN."""
    keys, values = _column(xp), _column(fp)
    if len(keys) != len(values):
        raise InputError(f"np.interp needs one value for each key, but got {len(keys)} keys and {len(values)} values.")
    in_order = _in_order(keys)
    start, level, slopes = keys[0], values[0], [*_slopes(keys, values), 0.0]
    slope = slopes[0]
    for row in list(zip(keys, values, slopes, strict=True))[1:]:
        past = x >= row[0]
        start, level, slope = (np.where(past, new, old) for new, old in zip(row, (start, level, slope), strict=True))
    # At a key the line is taken too, for its derivative, unless a value next to it is not finite.
    inside = np.where((x == start) & ~np.isfinite(slope), level, slope * (x - start) + level)
    below, above = values[0] if left is None else left, values[-1] if right is None else right
    result = np.where(x < keys[0], below, np.where(x > keys[-1], above, inside))
    return result if in_order is True else np.where(in_order, result, math.nan)


def _column(given: Any) -> list[Any]:
    shape = np.shape(given := on_host(given))
    if len(shape) != 1 or not 0 < shape[0] <= LONGEST_TABLE:
        raise InputError(
            f"In a stencil np.interp takes flat lists of 1 to {LONGEST_TABLE} keys and values, not of shape {shape}. "
            "Thin the table, or fit a polynomial to it for np.polyval."
        )
    return [np.float64(each) if isinstance(each, int | float | np.number | np.bool_) else each for each in given]


def _in_order(keys: list[Any]) -> Any:
    """True, or a condition where the keys are not known yet."""
    tests = [*(low <= high for low, high in itertools.pairwise(keys)), *(np.isfinite(keys[end]) for end in (0, -1))]
    if not all(test for test in tests if isinstance(test, np.bool_)):
        raise InputError("The keys of np.interp must be finite, and must increase. Sort the table by them.")
    unknown = [test for test in tests if not isinstance(test, np.bool_)]
    return functools.reduce(operator.and_, unknown) if unknown else True


def _slopes(keys: list[Any], values: list[Any]) -> list[Any]:
    with np.errstate(all="ignore"):  # a key that is repeated makes a jump, whose slope is never chosen
        return [(values[n + 1] - values[n]) / (keys[n + 1] - keys[n]) for n in range(len(keys) - 1)]
