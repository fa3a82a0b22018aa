"""The memory under the fields: padded buffers, and the spares that results are written to."""

from typing import Any, NamedTuple

from oceanhalo.comm.placement import Placement
from oceanhalo.devices.device import Array
from oceanhalo.devices.work import Place
from oceanhalo.errors import SetupError
from oceanhalo.grid.box import AXES, ZERO, Box, Index, dot, largest, minus, plus, round_up, times
from oceanhalo.grid.grid import cell_counts, index_text
from oceanhalo.grid.layout import Tile


class Shape(NamedTuple):
    """Where a tile's entries lie in a buffer."""

    padding: Index
    box: Box
    """The indices that exist, counted from the tile's first cell."""

    @property
    def strides(self) -> Index:
        _, height, width = self.box.shape
        return (height * width, width, 1)

    def place(self, slot: int) -> Place:
        return Place(slot, 0, self.strides)


class Buffer:
    def __init__(self, shape: Shape, array: Array, start: int, itemsize: int) -> None:
        self.shape = shape
        self._array = array.reshape(shape.box.shape)
        self._bytes = range(start, start + shape.box.size * itemsize)
        self.address = start - dot(shape.box.lo, shape.strides) * itemsize
        """Of the tile's first cell."""

    def holds(self, values: Any) -> bool:
        """Whether an array is a view of this buffer."""
        interface = getattr(values, "__cuda_array_interface__", None) or getattr(values, "__array_interface__", None)
        return interface is not None and isinstance(interface["data"], tuple) and interface["data"][0] in self._bytes

    def view(self, box: Box) -> Array:
        return self._array[box.relative_to(self.shape.box.lo).slices]


class Storage:
    """All the buffers that one kernel uses have one shape, so that they can trade places."""

    def __init__(self, tile: Tile, placement: Placement) -> None:
        self._tile, self._placement, self._device = tile, placement, placement.device
        self.axes: Index = tuple(int(name in tile.grid.axes) for name in AXES)
        self.padding: Index = self.axes
        """What every new buffer has, on every rank alike. It only grows."""
        self.spares: list[Buffer] = []

    def shape(self, varies: Index) -> Shape:
        padding = times(self.padding, varies)
        # One more entry at the end, for the face on the last wall.
        extent = tuple(n + 1 if along else 1 for n, along in zip(self._tile.cells.hi, varies, strict=True))
        box = Box(minus(ZERO, padding), plus(extent, padding))
        if not varies[2]:
            return Shape(padding, box)
        unit = self._device.alignment
        left, right = round_up(padding[2], unit), round_up(box.hi[2], unit)
        # Rows whose length is a multiple of a high power of two would compete for the same cache sets.
        return Shape(padding, box.with_range(2, -left, right + unit * ((left + right) % (16 * unit) == 0)))

    def widen(self, padding: Index) -> bool:
        """Have at least this padding from now on, and say whether that is a change."""
        wider = largest(self.padding, times(padding, self.axes))
        if wider == self.padding:
            return False
        self.padding = wider
        self.spares.clear()
        return True

    def new_buffer(self, varies: Index) -> Buffer:
        return self.buffer_of(self.shape(varies))

    def buffer_of(self, shape: Shape) -> Buffer:
        array = self._device.allocate(shape.box.size)
        return Buffer(shape, array, self._device.address(array), self._device.dtype.itemsize)

    def require_spares(self, count: int) -> None:
        """Collective."""
        if count > len(self.spares):
            self.require_room(count - len(self.spares))
            self.spares += [self.new_buffer(self.axes) for _ in range(count - len(self.spares))]

    @property
    def field_bytes(self) -> int:
        return self.shape(self.axes).box.size * self._device.dtype.itemsize

    def room(self) -> int:
        """How many more buffers every rank could have. Collective."""
        own = self._device.free_bytes() // (self.field_bytes * self._placement.sharers)
        return min(self._placement.comm.allgather(own, "making room for fields"))

    def require_room(self, buffers: int) -> None:
        """Refuse, on all ranks and before any allocates, what would end in the kernel's out-of-memory kill."""
        comm, seats = self._placement.comm, self._placement.seats
        self._device.release()
        own: tuple[Any, ...] = (buffers * self.field_bytes * self._placement.sharers, self._device.free_bytes())
        for seat, (needed, free) in zip(seats, comm.allgather(own, "making room for fields"), strict=True):
            if needed > free:
                grid = self._tile.grid
                raise SetupError(
                    f"A grid of {index_text(grid, cell_counts(grid))} cells does not fit in memory: {buffers} more "
                    f"array(s) need {needed / 2**30:.3g} GiB on {seat.host}"
                    f"{'' if seat.kind == 'cpu' else ', ' + seat.device}, where {free / 2**30:.3g} GiB are free. "
                    "Use more nodes or GPUs, a smaller grid, or float32."
                )
