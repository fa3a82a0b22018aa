"""The numbers for walls that vary, as tables on the device that a pass's moves look up."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices.work import Edit
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo.mirror import Image, Mirrors, images
from oceanhalo.grid.axis import Axis, entry_count, positions_along
from oceanhalo.grid.box import Box, dot, replaced
from oceanhalo.grid.grid import three_axes
from oceanhalo.grid.walls import takes_time
from oceanhalo.stencils.graph import FieldType


class _Picks(NamedTuple):
    """Some indices along a wall. Each has the value at `near`, and beyond the wall's ends `slope` times that less the
    value at `inner`, as well."""

    near: NDArray[Any]
    inner: NDArray[Any]
    slope: NDArray[Any]

    @classmethod
    def of(cls, line: Axis, faces: bool, indices: NDArray[Any]) -> "_Picks":
        last = entry_count(line, faces) - 1
        if line.periodic or not last:
            return cls(indices % (last + 1), indices % (last + 1), np.zeros(len(indices)))
        places, near = positions_along(line, 0, last + 1, faces), indices.clip(0, last)
        outward = np.sign(indices - near)
        mirrored = places[(2 * near - indices + outward * (not faces)).clip(0, last)]
        distance = 2 * np.where(outward < 0, *line.bounds) - mirrored - places[near]
        slope = np.divide(distance, places[near] - places[near - outward], np.zeros(len(near)), where=outward != 0)
        return cls(near, near - outward, slope)


class _Table:
    """For one field and axis: a plane of numbers for each of the images whose edit varies."""

    def __init__(self, context: Context, kind: FieldType, axis: int, depth: int, stored: Box) -> None:
        self._context, self._kind, self._axis, self._depth = context, kind, axis, depth
        plane, device, self._lines = stored.with_range(axis, 0, 1), context.device, three_axes(context.grid)
        lo, hi = plane.shifted(context.tile.box.lo)
        along = [n for n in (2, 1, 0) if kind.varies[n] and n != axis]
        self._picks = {n: _Picks.of(self._lines[n], bool(kind.stagger[n]), np.arange(lo[n], hi[n])) for n in along}
        found = self._images()
        varying = [number for number, image in enumerate(found) if np.ndim(image.edit.number)]
        self._numbers = device.allocate(max(1, len(varying)) * plane.size)
        address, strides = device.address(self._numbers), replaced(plane.strides, axis, 0)
        self.images = list(found)
        for place, number in enumerate(varying):
            edit = Edit(found[number].edit.mode, 0.0, address, place * plane.size - dot(plane.lo, strides), strides)
            self.images[number] = found[number]._replace(edit=edit)
        self._write(found)

    def _images(self) -> list[Image]:
        kind, axis = self._kind, self._axis
        numbers = [self._on_tile(self._context.walls.at(kind, axis, side)) for side in (0, 1)]
        return list(images(self._lines[axis], bool(kind.stagger[axis]), kind.walls[axis], self._depth, numbers))

    def _on_tile(self, values: Any) -> Any:
        for axis, (near, inner, slope) in self._picks.items() if np.ndim(values) else ():
            nearest = values.take(near, axis).astype(np.float64)
            values = nearest + slope.reshape(replaced((1, 1, 1), axis, -1)) * (nearest - values.take(inner, axis))
        return values

    def _write(self, found: list[Image]) -> None:
        if planes := [image.edit.number for image in found if np.ndim(image.edit.number)]:
            self._context.device.write(self._numbers, np.array(planes, self._context.device.dtype).ravel())

    def refresh(self) -> None:
        self._write(self._images())


class WallTables:
    """The tables of one pass, each made when a move first needs it."""

    def __init__(self, context: Context) -> None:
        self._context, self._time = context, context.walls.time
        self._tables: dict[tuple[FieldType, int, int, Box], _Table] = {}
        self.timed: list[_Table] = []

    @property
    def mirrors(self) -> Mirrors:
        return Mirrors(self._context.tile, self._images)

    def _images(self, kind: FieldType, axis: int, depth: int, stored: Box) -> list[Image]:
        if (key := (kind, axis, depth, stored)) not in self._tables:
            self._tables[key] = _Table(self._context, *key)
            self.timed += [self._tables[key]] * takes_time([kind.walls[axis]])
        return self._tables[key].images

    def refresh(self) -> None:
        """Bring the tables to the walls' present time."""
        if self._time != self._context.walls.time:
            self._time = np.nan  # in case a user's function raises
            for table in self.timed:
                table.refresh()
            self._time = self._context.walls.time
