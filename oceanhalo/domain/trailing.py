"""A grid's own axes as the last of three, so that code for [z, y, x] also serves [y, x], [z, x] and [x]."""

from collections.abc import Sequence

from oceanhalo.devices.device import Array
from oceanhalo.domain.buffers import Buffer
from oceanhalo.grid.box import AXES, Box, Index
from oceanhalo.grid.grid import Grid, own_axes


def padded(visible: Sequence[int], missing: int) -> Index:
    return (missing, missing, *visible)[-3:]


def trailing_box(grid: Grid, box: Box) -> Box:
    return Box(padded(own_axes(grid, box.lo), 0), padded(own_axes(grid, box.hi), 1))


def trailing_view(grid: Grid, buffer: Buffer, box: Box) -> Array:
    own = (slice(None) if name in grid.axes else 0 for name in AXES)
    return buffer.view(box)[(*[None] * (3 - len(grid.axes)), *own)]


def strides_of(array: Array) -> Index:
    return tuple(stride // array.dtype.itemsize for stride in array.strides)
