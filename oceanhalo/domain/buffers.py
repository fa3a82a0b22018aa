"""A field's memory, and the pool of buffers that tapes no longer need."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from oceanhalo.devices.arrays import address_in
from oceanhalo.devices.device import Array, Device
from oceanhalo.devices.work import Place
from oceanhalo.grid.box import Box, Index, dot

Memory = dict[str, Any]
"""The attributes of a buffer that has been dropped."""


class BufferShape(NamedTuple):
    """Where a tile's entries lie in a buffer."""

    padding: Index
    box: Box
    """The indices that exist, counted from the tile's first cell."""

    @property
    def strides(self) -> Index:
        return self.box.strides

    def place(self, slot: int) -> Place:
        return Place(slot, 0, self.strides)


class Buffer:
    def __init__(self, shape: BufferShape, array: Array, start: int, itemsize: int) -> None:
        self.shape = shape
        self._array = array.reshape(shape.box.shape)
        self._bytes = range(start, start + shape.box.size * itemsize)
        self.address = start - dot(shape.box.lo, shape.strides) * itemsize
        """The address of the tile's first cell."""
        self.pool: list[Memory] | None = None
        """Set while a tape may hold it, and so nothing may write it. Once it is dropped, its memory goes there."""

    def __del__(self) -> None:
        if (pool := self.pool) is not None:
            self.pool = None
            pool.append(vars(self))

    @classmethod
    def revived(cls, memory: Memory) -> "Buffer":
        buffer = cls.__new__(cls)
        buffer.__dict__ = memory
        return buffer

    def trade_memory(self, other: "Buffer") -> None:
        self.__dict__, other.__dict__ = other.__dict__, self.__dict__
        self.pool, other.pool = other.pool, self.pool

    def holds(self, values: Any) -> bool:
        """Whether an array is a view of this buffer."""
        return (address := address_in(values)) is not None and address in self._bytes

    def view(self, box: Box) -> Array:
        return self._array[box.relative_to(self.shape.box.lo).slices]


class Pool:
    """Dropped buffers by their shape. Fresh memory would cost a tape more time than its forward run.

    The domains on a CPU share one, since a script may make a new domain for each run. It goes with the last of them.
    """

    def __init__(self) -> None:
        self._idle: dict[BufferShape, list[Memory]] = {}

    def idle(self, shape: BufferShape) -> list[Memory]:
        return self._idle.setdefault(shape, [])

    def take(self, shape: BufferShape) -> Buffer | None:
        try:
            return Buffer.revived(self._idle[shape].pop())
        except LookupError:
            return None

    def entries(self) -> int:
        return sum(shape.box.size * len(idle) for shape, idle in list(self._idle.items()))

    def free(self, unless: Callable[[BufferShape], bool] = lambda shape: False) -> None:
        """Free the idle buffers, but for some shapes. Those that tapes still hold are freed as they are dropped."""
        for shape in [shape for shape in list(self._idle) if not unless(shape)]:
            self._idle.pop(shape, []).clear()


_pools: weakref.WeakValueDictionary[Hashable, Pool] = weakref.WeakValueDictionary()


def pool_of(device: Device) -> Pool:
    """A GPU's work is in order only within one domain, so there each has its own."""
    return _pools.setdefault(device.dtype, Pool()) if device.kind == "cpu" else Pool()
