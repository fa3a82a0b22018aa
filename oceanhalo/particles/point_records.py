"""A field's values at points, step after step.

After each pass a rank interpolates the points whose entries are all its own, and keeps as they are its entries of the
points that lie across a seam. Ranks communicate only when the values are asked for. Wherever a point is interpolated,
one kernel adds its terms in one order, so no layout changes a bit.
"""

import functools
from collections.abc import MutableSet
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from oceanhalo.compiler.taps import READ, Taps
from oceanhalo.devices.device import Array, Device
from oceanhalo.domain.field import FieldCore
from oceanhalo.domain.parts import Drain
from oceanhalo.domain.stateful import Undo, marked
from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats
from oceanhalo.particles.point_weights import Integers, Weights, additions

_BUFFER_ENTRIES, _BUFFER_STEPS = 2**20, 2**12
"""The most that a record keeps on the device before it goes to the host. NumPy asks for huge pages at that size."""
_GATHERED_ENTRIES = 2**24
"""The most numbers that one collective brings to a rank."""
TAKERS: ContextVar[MutableSet["Record"] | None] = ContextVar("takers", default=None)
"""While a model's step runs, it gathers the records that take rows, which own Python may have from anywhere."""


class _Sums:
    """Turns rows of entries into rows of some points' values, followed by the entries in some slots as they are.

    `column` says where a row has each slot's entry.
    """

    def __init__(self, device: Device, weights: Weights, column: Integers, points: Integers, slots: Integers) -> None:
        self.length, self._routine = len(points) + len(slots), device.routine("points", "weighted_sums")
        terms = np.r_[0, np.full(len(points), len(weights.slots)), np.ones(len(slots), np.int64)]
        columns = column[np.r_[weights.slots[:, points].T.ravel(), slots]]
        factors = np.r_[weights.weights[:, points].T.ravel(), np.ones(len(slots))]
        offsets = np.r_[weights.offsets[points], np.full(len(slots), -0.0)]  # -0 + v is v, even for a zero
        self._tables = [device.uploaded(each) for each in (np.cumsum(terms), columns, factors, offsets)]

    def __call__(self, sums: Array, entries: Array) -> None:
        steps, width = entries.shape
        self._routine(steps * self.length, sums, self.length, entries, width, *self._tables)


class _Share(NamedTuple):
    """What a rank keeps of a step: the values of these points, and then the entries in these slots."""

    points: Integers
    slots: Integers


class Reading:
    """How the ranks share the recording of one field at some points. Any number of records may use it. Collective."""

    def __init__(self, field: FieldCore, weights: Weights) -> None:
        self.context, self.taps, self._weights = field.context, Taps(field.kind, READ, weights.cells), weights
        self.count, device, tile = len(weights.offsets), field.context.device, field.context.tile
        # A field that lacks an axis is on several ranks, which all read it. Only the first counts.
        cells = weights.cells - tile.origin(field.kind.varies)
        given, counted = (box.holds(cells) for box in (field.owned, field.counted(tile)))
        ours = counted[weights.slots]
        whole = np.asarray(ours.all(axis=0))
        by_entry = np.argsort(weights.slots[0], kind="stable")  # so that the kernel goes through a row in order
        own = _Share(by_entry[whole[by_entry]], np.unique(weights.slots[ours & ~whole]))
        self.own_sums = _Sums(device, weights, np.cumsum(given) - 1, *own)
        shares = self.context.comm.allgather(own, f"making a record of {field.kind.name}")
        # Where each point's value, and each slot's entry, is in all the ranks' sums side by side.
        self._places, slot_places, length = np.full(self.count, -1), np.full(len(weights.cells), -1), 0
        for points, slots in shares:
            self._places[points] = length + np.arange(len(points))
            slot_places[slots] = length + len(points) + np.arange(len(slots))
            length += len(points) + len(slots)
        self._split, self._seam_places = np.flatnonzero(self._places < 0), slot_places[slot_places >= 0]
        self._places[self._split] = length + np.arange(len(self._split))
        self._split_sums = _Sums(device, weights, np.cumsum(slot_places >= 0) - 1, self._split, own.slots[:0])
        self._most_steps = max(1, _GATHERED_ENTRIES // max(1, length))

    @functools.cached_property
    def transposed(self) -> Taps:
        return additions(self.taps.kind, self._weights)

    def gathered(self, blocks: list[Floats]) -> list[Floats]:
        """Blocks of all the points' values, from blocks of this rank's sums. Collective."""
        sums, what = np.concatenate(blocks), f"reading the record of {self.taps.kind.name}"
        parts = (sums[start : start + self._most_steps] for start in range(0, len(sums), self._most_steps))
        return [self._joined(self.context.comm.allgather(part, what)) for part in parts]

    def _joined(self, by_rank: list[Floats]) -> Floats:
        device, sums = self.context.device, by_rank[0] if len(by_rank) == 1 else np.hstack(by_rank)
        if len(self._split):
            split = _rows_on(device, len(sums), len(self._split))
            self._split_sums(split, device.uploaded(sums[:, self._seam_places].astype(device.dtype)))
            sums = np.hstack([sums, device.read(split)])
        return sums.take(self._places, axis=1)


class Record(Drain):
    def __init__(self, reading: Reading, label: str) -> None:
        super().__init__(reading.context, reading.taps)
        self._reading, self._label, self.turn = reading, label, reading.context.turn
        self._buffer, self._buffered = _rows_on(self.context.device, 0, 0), 0
        self._own: list[Floats] = []
        """This rank's sums of the steps that have left the buffer, and have not been gathered."""
        self._gathered: list[Floats] = []
        self._steps = 0
        self.context.stateful.add(self)

    def take(self, rows: Array) -> None:
        steps, sums = rows.shape[0], self._reading.own_sums
        if self._buffered + steps > self._buffer.shape[0]:
            self._empty_buffer()
        if steps > self._buffer.shape[0]:
            room = min(_BUFFER_STEPS, _BUFFER_ENTRIES // max(1, sums.length))
            self._buffer = _rows_on(self.context.device, max(steps, room), sums.length)
        sums(self._buffer[self._buffered :], rows)
        self._buffered, self._steps = self._buffered + steps, self._steps + steps
        if (takers := TAKERS.get()) is not None:
            takers.add(self)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._steps, self._reading.count

    def transposed(self) -> Taps:
        return self._reading.transposed

    def saved(self) -> Floats:
        """What it has kept: [steps, points] on all ranks, the same on any layout. Collective."""
        with self.context.calling(self._label, self._steps):
            self._empty_buffer()
            if self._own:
                self._gathered, self._own = self._gathered + self._reading.gathered(self._own), []
        return np.concatenate([np.empty((0, self._reading.count)), *self._gathered])

    def restore(self, values: Floats) -> None:
        """Replaces all that it has kept by what `saved` gave, here or on another layout."""
        if np.shape(values)[1:] != (count := self._reading.count,):
            raise InputError(f"A record of {count} point(s) cannot go on from values of the shape {np.shape(values)}.")
        self._gathered, self._own, self._buffered, self._steps = [np.array(values, np.float64)], [], 0, len(values)

    def mark(self) -> Undo:
        self._empty_buffer()
        return marked(self)

    def fingerprint(self) -> object:
        """What a resumed run must have alike, for JSON."""
        return self._label

    def _empty_buffer(self) -> None:
        if self._buffered:
            self._own.append(self.context.device.read(self._buffer[: self._buffered]))
            self._buffered = 0


def _rows_on(device: Device, steps: int, length: int) -> Array:
    return device.empty(steps * length, np.float64).reshape(steps, length)
