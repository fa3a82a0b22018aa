"""Records: the NamedTuples that hand-written kernels take as structs, with the same field names on every device.

A field is an `int` or a `float` of 8 bytes, another record, or a `tuple[X, ...]` of one X for each of the three axes.
On the CPU it may also be `Any`, for a bare address, or `Annotated[Array, X]`, for a pointer to an array of X.
"""

import functools
import struct
from collections.abc import Iterable
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray


def fields_of(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def bytes_of(record: tuple[Any, ...]) -> bytes:
    """A record as a C struct, or a plain tuple of three arrays as their addresses."""
    return struct.pack("3q" if type(record) is tuple else _format(type(record)), *_numbers(record))


def packed(*records: tuple[Any, ...]) -> NDArray[np.int64]:
    """Records as an array of structs. Keep them for as long as it is used, if they point to arrays."""
    return np.frombuffer(b"".join(map(bytes_of, records)), np.int64)


@functools.cache
def _format(kind: Any) -> str:
    if get_origin(kind) is tuple:
        return 3 * _format(get_args(kind)[0])
    if kind in (int, float, Any) or get_origin(kind) is Annotated:
        return "d" if kind is float else "q"
    return "".join(map(_format, fields_of(kind).values()))


def _numbers(record: Iterable[Any]) -> list[Any]:
    numbers = []
    for value in record:
        if isinstance(value, tuple):
            numbers += _numbers(value)
        else:
            numbers.append(value.ctypes.data if isinstance(value, np.ndarray) else value)
    return numbers
