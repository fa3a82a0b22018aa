"""Adding a field up along the axes that another lacks, with the same bits on any layout."""

from oceanhalo.devices.device import Array
from oceanhalo.domain.context import Context
from oceanhalo.domain.field import FieldCore
from oceanhalo.grid.box import ZERO, Box, replaced

_WHAT = "adding up a gradient"


def add_up(spread: FieldCore, target: FieldCore) -> None:
    """Add the sums to the target. Collective."""
    values = spread.entries()
    for axis in range(3):
        if spread.kind.varies[axis] and not target.kind.varies[axis]:
            values = _total(spread.context, values, axis)
    target.context.device.add(target.entries(), values)


def _total(context: Context, values: Array, axis: int) -> Array:
    """From the low end: each rank carries on the sum of the one before, and the last passes the total back."""
    device, place, whole = context.device, context.tile.place[axis], Box(ZERO, values.shape)
    plane = whole.with_range(axis, 0, 1)
    total = device.empty(plane.size, device.dtype).reshape(plane.shape)
    device.copy(total, 0.0)
    before, after = (
        context.tile.neighbour(replaced(ZERO, axis, sign)) if 0 <= place + sign < context.layout.counts[axis] else None
        for sign in (-1, 1)
    )
    _receive(context, total, before)
    for index in range(values.shape[axis]):
        device.add(total, values[whole.with_range(axis, index, index + 1).slices])
    _send(context, total, after)
    _receive(context, total, after)
    _send(context, total, before)
    return total


def _send(context: Context, array: Array, rank: int | None) -> None:
    if rank is not None:
        context.comm.send(context.device.read(array), rank, _WHAT)


def _receive(context: Context, array: Array, rank: int | None) -> None:
    if rank is not None:
        on_host = context.device.read(array)
        context.comm.receive(on_host, rank, _WHAT)
        context.device.write(array, on_host)
