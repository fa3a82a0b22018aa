"""Any library's small arrays as NumPy's, for scalars, weights and tables."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.marks import warn_if_tracked

MOST_ENTRIES = 4096


def is_library_array(value: Any) -> bool:
    """An array of NumPy, CuPy, PyTorch, JAX, pandas, xarray or their like, with any number of axes."""
    return isinstance(getattr(value, "ndim", None), int) and (hasattr(value, "tolist") or hasattr(value, "__array__"))


def is_small(array: Any) -> bool:
    return math.prod(getattr(array, "shape", ())) <= MOST_ENTRIES


def on_host(value: Any) -> Any:
    """The value with NumPy's arrays in place of other libraries', within lists too. One of no axes is its entry."""
    if isinstance(value, list | tuple):
        return [each if type(each) is float else on_host(each) for each in value]
    if not is_library_array(value):
        return value
    array = value if isinstance(value, np.ndarray) else _copied(value)
    if np.ma.is_masked(array):
        raise InputError("An array has masked entries. Choose their value with .filled().")
    return array if array.ndim else array.item()


def _copied(array: Any) -> NDArray[Any]:
    """`tolist` comes first, since `__array__` refuses what lies on a GPU or records a gradient."""
    warn_if_tracked(array)
    if not hasattr(array, "tolist"):
        return np.asarray(array)
    first = entries = array if hasattr(type(array), "magnitude") else array.tolist()
    while isinstance(first, list) and first:
        first = first[0]
    if type(first) is type(array):  # a quantity with a unit
        raise InputError(f"A {type(array).__name__} holds more than numbers. Pass its plain values.")
    return np.array(entries)
