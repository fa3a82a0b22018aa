"""Positions as whole numbers: a cell's index, followed by the bits of its fraction of that cell.

So a position is as precise at the far end of the box as at the near one, has exactly one owner, and does not
depend on the layout. All here is x first.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices.work import Mesh, Tiling
from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import Index
from oceanhalo.grid.grid import own_axes
from oceanhalo.grid.layout import Tile

_BITS = {4: 31, 8: 52}
"""The bits of a position, by the size of the domain's type. The kernels add in float64, which holds 52 and a carry."""
_FEWEST_IN_A_CELL = 8


class Geometry:
    def __init__(self, tile: Tile, dtype: np.dtype[Any]) -> None:
        self._tile, self.axes = tile, tile.grid.axes
        self.dtype = np.dtype(f"i{dtype.itemsize}")
        self.shifts = {name: _BITS[dtype.itemsize] - (axis.cells - 1).bit_length() for name, axis in self.axes.items()}
        self.periods = {name: axis.cells << self.shifts[name] for name, axis in self.axes.items()}
        for name, axis in self.axes.items():
            if not axis.uniform:
                raise InputError(
                    f"Particles need equal cells, but the {name} axis is stretched. Give cells and bounds."
                )
            if self.shifts[name] < _FEWEST_IN_A_CELL:
                raise InputError(f"{axis.cells} cells along {name} are too many for float32 particles. Use float64.")

    def per_length(self, name: str) -> float:
        return self.periods[name] / self.axes[name].length

    def whole(self, name: str, offsets: Floats) -> NDArray[Any]:
        """Stored positions, from distances past the lower bound in the same whole units."""
        period = self.periods[name]
        rounded = np.rint(offsets)
        inside = rounded % period if self.axes[name].periodic else np.clip(rounded, 0, period - 1)
        return np.asarray(inside, self.dtype)

    def encode(self, name: str, coordinates: Floats) -> NDArray[Any]:
        axis = self.axes[name]
        offsets = coordinates - axis.bounds[0]
        return self.whole(name, (np.fmod(offsets, axis.length) if axis.periodic else offsets) * self.per_length(name))

    def decode(self, name: str, whole: NDArray[Any]) -> Floats:
        """The coordinates of stored positions, always below the upper bound."""
        lower, upper = self.axes[name].bounds
        return np.asarray(np.minimum(lower + whole / self.per_length(name), np.nextafter(upper, lower)))

    def tiling(self) -> Tiling:
        tile, shifts = self._tile, self._shifts()
        lo, hi = (tuple(map(operator.lshift, self.x_first(end), shifts)) for end in tile.box)
        return Tiling(shifts, lo, hi, self.x_first(tile.layout.counts))

    def cuts(self) -> NDArray[np.int64]:
        """The layout's cuts along each of the grid's axes in turn."""
        order = own_axes(self._tile.grid, (0, 1, 2))[::-1]
        return np.concatenate([self._tile.layout.cuts[axis] for axis in order], dtype=np.int64)

    def mesh(self, stagger: Index, strides: Sequence[int], ghosts: int = 0) -> Mesh:
        """The mesh of an array whose entry 0 is `ghosts` before the tile's first. `strides` are x first."""
        parts = zip(self.x_first(self._tile.box.lo), self.x_first(stagger), self._shifts(), strict=True)
        origins = [(2 * (lo - ghosts) + (not faces)) << shift >> 1 for lo, faces, shift in parts]
        return Mesh(self._shifts(), tuple(origins), _three(strides))

    def x_first(self, index: Index) -> tuple[int, ...]:
        return _three(own_axes(self._tile.grid, index)[::-1])

    def _shifts(self) -> tuple[int, ...]:
        return _three(list(self.shifts.values()))


def _three(values: Sequence[int]) -> tuple[int, ...]:
    return (*values, 0, 0)[:3]
