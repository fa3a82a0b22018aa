"""A quantity's values at points between steps, where it may be a derived one, which no step stores."""

import contextlib
import functools
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from oceanhalo.devices.device import Device
from oceanhalo.devices.work import Move, Place
from oceanhalo.domain.quantity import Quantity, QuantityCore
from oceanhalo.domain.storage import StoredField, owned_box
from oceanhalo.domain.taping import Backward, Recorded, Taped
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import Box, Index, plus
from oceanhalo.grid.walls import parse_walls
from oceanhalo.particles.point_weights import Integers, weights_at


class _Picker:
    """Moves the entries at some of a tile's cells between a field and the host. One kernel moves them all."""

    def __init__(self, device: Device, cells: Integers) -> None:
        self._device, self._cells = device, cells
        self._picked, self._bindings = device.allocate(max(1, len(cells))), device.bindings(2, 0)
        self._movers: dict[tuple[Index, bool], Callable[[], object]] = {}
        """By the strides of the buffer, which change when a stencil needs more ghosts, and by the direction."""

    def read(self, field: StoredField) -> Floats:
        self._move(field, back=False)
        return self._device.read(self._picked)[: len(self._cells)]

    def add(self, field: StoredField, values: Floats) -> None:
        if len(self._cells):
            self._device.write(self._picked, self.read(field) + values)
            self._move(field, back=True)

    def _move(self, field: StoredField, back: bool) -> None:
        if len(self._cells):
            self._bindings.set_addresses((field.buffer.address, self._device.address(self._picked)))
            self._mover(field.buffer.shape.strides, back)()

    def _mover(self, strides: Index, back: bool) -> Callable[[], object]:
        if (strides, back) not in self._movers:
            moves = []
            for at, cell in enumerate(self._cells.tolist()):
                box = Box(tuple(cell), plus(cell, (1, 1, 1)))
                whole, picked = Place(0, 0, strides), Place(1, at - box.lo[2], (0, 0, 1))
                moves.append(Move(box, picked, whole) if back else Move(box, whole, picked))
            self._movers[strides, back] = self._bindings.mover(moves)
        return self._movers[strides, back]


class Entries:
    """A quantity's entries at some distinct cells, given as rows of z, y and x."""

    def __init__(self, quantity: Quantity, cells: Integers) -> None:
        self._core = core = core_of(quantity)
        self._cells = cells - core.context.tile.origin(core.kind.varies)
        self._ours, self._picker = self._within(core.counted(core.context.tile))

    def _within(self, box: Box) -> tuple[Integers, _Picker]:
        slots = np.flatnonzero(box.holds(self._cells))
        return slots, _Picker(self._core.context.device, self._cells[slots])

    def __call__(self, evaluated: StoredField | None = None) -> Floats:
        """On all ranks, and from a field that holds the quantity if there is one. Collective."""
        with self._core.reading() if evaluated is None else contextlib.nullcontext(evaluated) as stored:
            own = self._picker.read(stored)
        return _from_all_ranks(self._core, len(self._cells), self._ours, own)

    @functools.cached_property
    def _owned(self) -> tuple[Integers, _Picker]:
        """A quantity that lacks an axis is on several ranks, though only the first counts."""
        return self._within(owned_box(self._core.context.tile, self._core.kind))

    def add_to(self, field: StoredField, values: Floats) -> None:
        """Add a value at each cell to a field that lies like the quantity. Every rank has all the values."""
        slots, picker = self._owned
        picker.add(field, values[slots])


def entries_at(quantity: Quantity, cells: Integers) -> Floats:
    """What `Entries` gives, for many cells that are read once. Collective.

    Each rank reads the whole box round its own cells, where `Entries` would first build a move for every cell.
    """
    core = core_of(quantity)
    context, within = core.context, cells - core.context.tile.origin(core.kind.varies)
    ours, own = np.flatnonzero(core.counted(context.tile).holds(within)), np.empty(0)
    with core.reading() as stored:
        if len(ours):
            low, high = within[ours].min(axis=0), within[ours].max(axis=0) + 1
            block = context.device.read(stored.buffer.view(Box(tuple(low.tolist()), tuple(high.tolist()))))
            own = block[tuple((within[ours] - low).T)]
    return _from_all_ranks(core, len(cells), ours, own)


def _from_all_ranks(core: QuantityCore, count: int, ours: Integers, own: Floats) -> Floats:
    """The entries at all the cells, from each rank's `own` at its places `ours` among them. Collective."""
    values = np.empty(count)
    for slots, entries in core.context.comm.allgather((ours, own), f"sampling {core.kind.name}"):
        values[slots] = entries
    return values


class Sampler:
    """Linear along each axis, as a gauge reads. Between a wall and the first entry, that entry's value holds.

    Entries that are NaN, as on land, are left out; with no other, the value is NaN.
    """

    def __init__(self, quantity: Quantity, rows: Floats) -> None:
        grid = core_of(quantity).context.grid
        kind, inside = replace(core_of(quantity).kind, walls=parse_walls(grid, None)), rows.copy()
        for (name, axis), column in zip(grid.axes.items(), inside.T, strict=True):
            if not axis.periodic and name not in quantity.stagger:
                np.clip(column, *axis.centres[[0, -1]], out=column)
        self._weights = weights_at(grid, kind, inside, order=2)
        self.quantity, self.entries = quantity, Entries(quantity, self._weights.cells)

    def __call__(self) -> Floats:
        """Collective."""
        return self.interpolated(self.entries())

    def _counted(self, entries: Floats) -> Floats:
        return np.where(np.isnan(entries[self._weights.slots]), 0, self._weights.weights)

    def interpolated(self, entries: Floats) -> Floats:
        weights = self._counted(entries)
        with np.errstate(invalid="ignore"):
            return np.asarray((weights * np.nan_to_num(entries[self._weights.slots])).sum(axis=0) / weights.sum(axis=0))

    def transposed(self, entries: Floats, by_point: Floats) -> Floats:
        """The weights of these entries, from those of the values that were interpolated from them."""
        weights = self._counted(entries)
        totals = weights.sum(axis=0)
        shares = weights * np.divide(by_point, totals, out=np.zeros(len(totals)), where=totals != 0)
        return np.asarray(np.bincount(self._weights.slots.ravel(), shares.ravel(), len(entries)), np.float64)


class Sample(Taped):
    """A sampler's `values` at present, which go into rows of a record. A tape that is on records it. Collective."""

    reads: list[StoredField]

    def __init__(self, sampler: Sampler, record: Recorded) -> None:
        self._sampler, self._record, tape = sampler, record, record.context.tape
        self.reads = [] if tape is None else [tape.evaluated(core_of(sampler.quantity))]
        self._entries = sampler.entries(*self.reads)
        self.values = sampler.interpolated(self._entries)
        self.shares: dict[int, Floats] = {}
        """For each row that it goes into, the factor at each point."""
        if tape is not None:
            tape.perform(self)

    def run(self) -> None:
        """It writes no field, and the record has its rows."""

    def flows(self) -> list[tuple[Hashable, Hashable]]:
        return [(field, self._record) for field in self.reads]

    def reverse(self, backward: Backward) -> None:
        if self.shares:
            by_point = np.sum([backward.records[self._record][row] * each for row, each in self.shares.items()], axis=0)
            by_entry = self._sampler.transposed(self._entries, by_point)
            self._sampler.entries.add_to(backward.weight(self.reads[0]).stored, by_entry)
