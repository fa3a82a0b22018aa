"""White noise in which an entry depends on the seed and its place alone."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError, finite_number, positive_number, whole_number
from oceanhalo.grid.axis import entry_count
from oceanhalo.grid.grid import Grid, axis_flags, own_axes, three_axes


def noise(grid: Grid, *, seed: int, mean: float = 0.0, deviation: float = 1.0, stagger: str = "") -> "Noise":
    """Independent, normally distributed random values to start a field from.

    They are the same on any layout, and each rank draws only its own.

    Args:
        grid: The whole grid, such as `domain.grid`.
        seed: A whole number, 0 or more, which picks the values. Give all ranks the same one.
        mean: The distribution's mean.
        deviation: Its standard deviation, 0 or more.
        stagger: The axes on whose faces the field lies, as `"x"` or `"xy"`, or `""` for centres.

    Returns:
        Values for `Domain.field` or `Field.set`, which are computed as they are read. `np.asarray` gives them all.
    """
    if not isinstance(grid, Grid):
        raise InputError(f"noise takes the grid, as in oh.noise(domain.grid, seed=7); got {grid!r}.")
    faces = axis_flags(grid, "stagger", stagger)
    shape = own_axes(
        grid, tuple(entry_count(axis, bool(face)) for axis, face in zip(three_axes(grid), faces, strict=True))
    )
    deviation = positive_number("deviation", deviation, or_zero=True)
    return Noise(shape, whole_number("seed", seed, least=0), finite_number("mean", mean), deviation)


class Noise:
    """An array that is computed where it is sliced. Entry n is from number n of one random stream."""

    dtype = np.dtype(np.float64)

    def __init__(self, shape: tuple[int, ...], seed: int, mean: float, deviation: float) -> None:
        self.shape, self.ndim = shape, len(shape)
        self._seed, self._mean, self._deviation = seed, mean, deviation

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        from scipy.special import ndtri  # scipy is slow to import

        *outer, row = (range(*part.indices(length)) for part, length in zip(key, self.shape, strict=True))
        raw = np.empty((math.prod(map(len, outer)), row.stop - row.start), np.uint64)
        # NumPy keeps a bit generator's stream for good, which it does not promise of its distributions.
        stream, drawn = np.random.PCG64DXSM(self._seed), 0
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim - 1)]
        for line, index in zip(raw, itertools.product(*outer), strict=True):
            first = sum(at * stride for at, stride in zip(index, strides, strict=True)) + row.start
            line[:] = stream.advance(first - drawn).random_raw(len(line))
            drawn = first + len(line)
        normal = ndtri(((raw[:, :: row.step] >> 12) + 0.5) * 2.0**-52)
        return np.reshape(self._mean + self._deviation * normal, [*map(len, outer), len(row)])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[(slice(None),) * self.ndim], dtype)
