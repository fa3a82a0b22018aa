"""The memory under the fields. Every change of a buffer, and of what is known about its contents, is made here."""

import contextlib
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from oceanhalo.comm.placement import Placement
from oceanhalo.domain.buffers import Buffer, BufferShape, pool_of
from oceanhalo.errors import InputError, SetupError
from oceanhalo.grid.box import AXES, ZERO, Box, Index, largest, minus, plus, round_up, times
from oceanhalo.grid.grid import cell_counts, index_text
from oceanhalo.grid.layout import Tile
from oceanhalo.stencils.graph import FieldType


@dataclass(eq=False, slots=True)
class StoredField:
    """A field's memory on this rank."""

    kind: FieldType
    buffer: Buffer
    sets: int = 0
    """How often it has been given new values throughout. A stencil's updates do not count."""
    filled: Index | None = None
    """How deep a constant field's ghosts are up to date."""
    line: NDArray[Any] | None = None
    """All of a one-axis field, from which any rank fills its own ghosts."""


class Kept(NamedTuple):
    """A field's values at some point of a tape."""

    buffer: Buffer
    filled: Index | None
    line: NDArray[Any] | None


def owned_box(tile: Tile, kind: FieldType) -> Box:
    """The entries of a field that a tile holds, without ghosts."""
    return tile.owned(kind.stagger).along(kind.varies)


class Storage:
    """All the buffers with the same axes that one kernel uses have one shape, so that they can trade places."""

    def __init__(self, tile: Tile, placement: Placement) -> None:
        self._tile, self._placement, self._device = tile, placement, placement.device
        self.axes: Index = tuple(int(name in tile.grid.axes) for name in AXES)
        self.padding: Index = self.axes
        """The padding of every new buffer, alike on all ranks. It only grows."""
        self.spares: list[Buffer] = []
        self.epoch = 0
        """Rises when a plan must look at its fields again: for their padding, or for a constant's ghosts."""
        self._spoiled: set[str] = set()
        self._pool = pool_of(self._device)
        self._most_bytes: dict[tuple[Index, Index], int] = {}

    def retile(self, tile: Tile) -> None:
        """Take another tile. There must be no buffer yet."""
        self._tile = tile
        self._most_bytes.clear()

    def shape(self, varies: Index, cells: Index | None = None) -> BufferShape:
        """The shape of a new buffer, on this tile or on one of so many cells."""
        padding = times(self.padding, varies)
        # One more entry at the end, for the face on the last wall.
        extent = tuple(n + 1 if along else 1 for n, along in zip(cells or self._tile.cells.hi, varies, strict=True))
        box = Box(minus(ZERO, padding), plus(extent, padding))
        if not varies[2]:
            return BufferShape(padding, box)
        unit = self._device.alignment
        left, right = round_up(padding[2], unit), round_up(box.hi[2], unit)
        # Rows whose length is a multiple of a high power of two would compete for the same cache sets.
        return BufferShape(padding, box.with_range(2, -left, right + unit * ((left + right) % (16 * unit) == 0)))

    def new_field(self, kind: FieldType) -> StoredField:
        return StoredField(kind, self.new_buffer(kind.varies))

    @contextlib.contextmanager
    def writing(self, fields: Sequence[StoredField]) -> Iterator[None]:
        """The block gives these fields new values throughout."""
        self.unshare(fields)
        yield
        for field in fields:
            field.sets, field.filled = field.sets + 1, None
            self.epoch += field.kind.constant
            self._spoiled.discard(field.kind.name)

    @contextlib.contextmanager
    def reading(self, fields: Sequence[StoredField]) -> Iterator[list[StoredField]]:
        """These fields with the present padding. Those that lack it are copied, so that a user's views stay valid."""
        readable = [field if self._fits(field) else replace(field, buffer=self._widened(field)) for field in fields]
        copied = any(map(operator.is_not, readable, fields))
        self.epoch += copied
        try:
            yield readable
        finally:
            self.epoch += copied

    @contextlib.contextmanager
    def scratch(self, kind: FieldType) -> Iterator[StoredField]:
        """A field for the length of the block, in a spare buffer if it has all the axes. Collective."""
        if kind.varies != self.axes:
            yield self.new_field(kind)
            return
        self.require_spares(1)
        field = StoredField(kind, self.spares.pop())
        try:
            yield field
        finally:
            self.spares.append(field.buffer)

    def rotate(self, fields: Sequence[StoredField], buffers: Sequence[Buffer]) -> None:
        """After a pass, the fields take these buffers in turn. The rest replace the spares that it used."""
        for slot, field in enumerate(fields):
            field.buffer = buffers[slot]
        count = len(fields)
        self.spares[: len(buffers) - count] = buffers[count:]

    def keep(self, field: StoredField) -> Kept:
        """A field's present values, with no copy. Whoever writes the field next must `unshare` it first."""
        self.share(field.buffer)
        return Kept(field.buffer, field.filled, field.line)

    def share(self, buffer: Buffer) -> Buffer:
        if buffer.pool is None:
            buffer.pool = self._pool.idle(buffer.shape)
        return buffer

    def restore(self, field: StoredField, kept: Kept) -> None:
        if field.buffer is not kept.buffer:
            field.buffer, field.filled, field.line = kept
            self.epoch += field.kind.constant or not self._fits(field)

    def put_back(self, field: StoredField, kept: Kept) -> None:
        """Restore a field, and let the memory that it had be used again."""
        self.share(field.buffer)
        self.restore(field, kept)

    def unshare(self, fields: Iterable[StoredField]) -> None:
        """Make fields safe to write. They keep their memory, so views stay valid, and what was kept gets a copy."""
        for field in fields:
            if (kept := field.buffer).pool is not None:
                field.buffer = own = self.lent(kept.shape)
                self._device.copy(own.view(kept.shape.box), kept.view(kept.shape.box))
                own.trade_memory(kept)

    @contextlib.contextmanager
    def set_aside(self, fields: Iterable[StoredField]) -> Iterator[None]:
        """The block may restore these fields and step them. Afterwards they have their present buffers again."""
        saved = {field: (field.buffer.pool, field.sets) for field in fields}
        kept, spoiled = {field: self.keep(field) for field in saved}, set(self._spoiled)
        try:
            yield
        finally:
            for field, (pool, sets) in saved.items():
                self.put_back(field, kept[field])
                field.buffer.pool, field.sets = pool, sets
            self._spoiled = spoiled

    @contextlib.contextmanager
    def borrowing(self, fields: Sequence[StoredField]) -> Iterator[None]:
        """For the block these fields have other buffers, whose contents are undefined."""
        with self.set_aside(fields):
            for field in fields:
                self.restore(field, Kept(self.lent(self.shape(field.kind.varies)), None, None))
            yield

    def lent(self, shape: BufferShape) -> Buffer:
        """A buffer with undefined contents, from the pool if that has one."""
        return self._pool.take(shape) or self.buffer_of(shape)

    @contextlib.contextmanager
    def lending_spares(self, count: int) -> Iterator[None]:
        """So many spares for the block. After it there are no fewer than before, and none of them is shared."""
        shape, before = self.shape(self.axes), len(self.spares)
        self.spares += [self.lent(shape) for _ in range(count - before)]
        try:
            yield
        finally:
            self.spares[:] = [spare for spare in self.spares if spare.pool is None]
            self.spares += [self.lent(shape) for _ in range(before - len(self.spares))]

    def set_line(self, field: StoredField, values: NDArray[Any]) -> None:
        """Give a one-axis field all its values, on the host."""
        field.line = values.astype(self._device.dtype).ravel()

    def note_filled(self, field: StoredField, depth: Index) -> None:
        field.filled = depth

    def widen(self, padding: Index) -> None:
        """New buffers have at least this padding from now on."""
        if (wider := largest(self.padding, times(padding, self.axes))) != self.padding:
            self.padding, self.epoch = wider, self.epoch + 1
            self.spares.clear()

    def refit(self, fields: Iterable[StoredField]) -> None:
        """Move fields to buffers with the present padding, one at a time. Views of them are no longer valid."""
        for field in fields:
            if not self._fits(field):
                field.buffer = self._widened(field)
                self._device.release()

    def _fits(self, field: StoredField) -> bool:
        return field.buffer.shape.padding == times(self.padding, field.kind.varies)

    def _widened(self, field: StoredField) -> Buffer:
        wider = self.new_buffer(field.kind.varies)
        both = field.buffer.shape.box & wider.shape.box
        self._device.copy(wider.view(both), field.buffer.view(both))
        return wider

    def spoil(self, names: Iterable[str]) -> None:
        """An exception has left these fields in the middle of a step. They are refused until they are set."""
        self._spoiled.update(names)

    def require_whole(self, fields: Iterable[StoredField]) -> None:
        if self._spoiled and (names := sorted(self._spoiled.intersection(each.kind.name for each in fields))):
            raise InputError(
                f"An exception left {', '.join(names)} in the middle of a step, so to go on would give wrong results. "
                "Set them anew, build the model again, or resume from a checkpoint."
            )

    def new_buffer(self, varies: Index) -> Buffer:
        return self.buffer_of(self.shape(varies))

    def buffer_of(self, shape: BufferShape) -> Buffer:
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

    def most_bytes(self, varies: Index) -> int:
        """The size of a buffer on the largest tile."""
        if (key := (varies, self.padding)) not in self._most_bytes:
            self._most_bytes[key] = self.shape(varies, self._tile.layout.widest).box.size * self._device.dtype.itemsize
        return self._most_bytes[key]

    def room(self) -> int:
        """How many more buffers every rank could have. Collective."""
        own = self._device.free_bytes() // (self.field_bytes * self._placement.sharers)
        return min(self._placement.comm.allgather(own, "making room for fields"))

    def room_for_tape(self) -> int:
        """The bytes that every rank could lend. Idle buffers of other shapes are freed. Collective."""
        self._pool.free(unless=lambda shape: shape == self.shape(tuple(map(bool, shape.padding))))
        own = self._pool.entries() * self._device.dtype.itemsize + self._device.free_bytes() // self._placement.sharers
        return min(self._placement.comm.allgather(own, "making room for a tape"))

    def require_room(self, buffers: int) -> None:
        """Refuse, on all ranks and before any allocates, what would end in the kernel's out-of-memory kill."""
        comm, seats = self._placement.comm, self._placement.seats
        if (
            self._pool.entries()
            and 2 * buffers * self.field_bytes * self._placement.sharers > self._device.free_bytes()
        ):
            self._pool.free()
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
