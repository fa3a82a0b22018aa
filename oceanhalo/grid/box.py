"""Index boxes. Inside the package every grid has three axes, in the arrays' order: z, y, x."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Index = tuple[int, ...]
"""One integer for each of z, y and x."""

AXES = "zyx"
ZERO: Index = (0, 0, 0)


def plus(a: Index, b: Index) -> Index:
    return (a[0] + b[0], a[1] + b[1], a[2] + b[2])


def minus(a: Index, b: Index) -> Index:
    return (a[0] - b[0], a[1] - b[1], a[2] - b[2])


def times(a: Index, b: Index) -> Index:
    return (a[0] * b[0], a[1] * b[1], a[2] * b[2])


def dot(a: Index, b: Index) -> int:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def largest(*indices: Index) -> Index:
    """The greatest entry on each axis, and no less than zero."""
    z = y = x = 0
    for k, j, i in indices:  # planning calls this many thousand times, and max() is several times slower
        z, y, x = k if k > z else z, j if j > y else y, i if i > x else x
    return (z, y, x)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def strided_shape(shape: Index, stride: int) -> Index:
    return tuple(-(-length // stride) for length in shape)


def replaced(index: Index, axis: int, value: int) -> Index:
    return (*index[:axis], value, *index[axis + 1 :])


class Box(NamedTuple):
    """The indices from `lo` up to, and without, `hi`."""

    lo: Index
    hi: Index

    @property
    def shape(self) -> Index:
        return largest(minus(self.hi, self.lo))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> Index:
        """Those of an array that has just these indices."""
        _, height, width = self.shape
        return (height * width, width, 1)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.lo, self.hi))

    def holds(self, indices: NDArray[Any]) -> NDArray[np.bool_]:
        """For each row of three indices, whether it lies in the box."""
        return np.asarray(np.all((indices >= self.lo) & (indices < self.hi), axis=1))

    def __and__(self, other: "Box") -> "Box":
        return Box(tuple(map(max, self.lo, other.lo)), tuple(map(min, self.hi, other.hi)))

    def shifted(self, by: Index) -> "Box":
        return Box(plus(self.lo, by), plus(self.hi, by))

    def relative_to(self, origin: Index) -> "Box":
        return Box(minus(self.lo, origin), minus(self.hi, origin))

    def grown(self, by: Index) -> "Box":
        return Box(minus(self.lo, by), plus(self.hi, by))

    def with_range(self, axis: int, lo: int, hi: int) -> "Box":
        return Box(replaced(self.lo, axis, lo), replaced(self.hi, axis, hi))

    def along(self, varies: Index) -> "Box":
        """With the one index 0 on each axis that is not flagged."""
        return Box(times(self.lo, varies), tuple(hi if flag else 1 for hi, flag in zip(self.hi, varies, strict=True)))

    def clipped(self, axis: int, lo: int, hi: int) -> "Box":
        return self & self.with_range(axis, lo, hi)

    def slabs(self, most: int) -> Iterator["Box"]:
        """Cut into boxes of at most `most` entries, in memory order."""
        if self.size <= most:
            yield self
            return
        axis = next(axis for axis, length in enumerate(self.shape) if length > 1)
        step = max(1, most // (self.size // self.shape[axis]))
        for start in range(self.lo[axis], self.hi[axis], step):
            yield from self.clipped(axis, start, start + step).slabs(most)
