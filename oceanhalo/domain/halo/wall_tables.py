"""The numbers for walls that vary, as tables on the device that a pass's moves look up."""

import numpy as np

from oceanhalo.devices.work import Edit
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo.mirror import Image, Mirrors, images
from oceanhalo.grid.box import Box, dot, replaced
from oceanhalo.grid.grid import three_axes
from oceanhalo.grid.walls import takes_time
from oceanhalo.stencils.graph import FieldType


class _Table:
    """For one field and axis: a plane of numbers for each of the images whose edit varies."""

    def __init__(self, context: Context, kind: FieldType, axis: int, depth: int, stored: Box) -> None:
        self._context, self._kind, self._axis, self._depth = context, kind, axis, depth
        plane, device = stored.with_range(axis, 0, 1), context.device
        self._indices = context.walls.indices(kind, plane)
        found = self._images()
        varying = [number for number, image in enumerate(found) if np.ndim(image.edit.number)]
        self._numbers = device.allocate(max(1, len(varying)) * plane.size)
        strides = replaced(plane.strides, axis, 0)
        self.images = list(found)
        for place, number in enumerate(varying):
            origin = (
                device.address(self._numbers) + (place * plane.size - dot(plane.lo, strides)) * device.dtype.itemsize
            )
            self.images[number] = found[number]._replace(edit=Edit(found[number].edit.mode, 0.0, origin, strides))
        self._write(found)

    def _images(self) -> list[Image]:
        context, kind, axis = self._context, self._kind, self._axis
        numbers = [context.walls.at(kind, axis, side, self._indices) for side in (0, 1)]
        return list(
            images(three_axes(context.grid)[axis], bool(kind.stagger[axis]), kind.walls[axis], self._depth, numbers)
        )

    def _write(self, found: list[Image]) -> None:
        if planes := [image.edit.number for image in found if np.ndim(image.edit.number)]:
            self._context.device.write(self._numbers, np.array(planes, self._context.device.dtype).ravel())

    def refresh(self) -> None:
        self._write(self._images())


class WallTables:
    """Those of one pass."""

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
