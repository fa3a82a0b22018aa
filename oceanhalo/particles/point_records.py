"""A field's values at points, step after step.

The steps leave raw entries in a buffer on the device. When that is full, a rank interpolates the points whose entries
are all its own, and keeps raw only the entries of points that lie across a seam. Ranks communicate only when the values
are asked for. Every point's terms are added in one order, wherever that happens, so no layout changes a bit.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.taps import Taps
from oceanhalo.devices.device import Array
from oceanhalo.domain.field import FieldCore
from oceanhalo.domain.parts import Drain
from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats
from oceanhalo.particles.point_weights import Integers, Weights

_BUFFER_ENTRIES = 2**18
_GATHERED_ENTRIES = 2**24
"""The most raw entries that one collective could bring to a rank."""


class _Share(NamedTuple):
    """What one rank has of some steps."""

    points: Integers
    values: Floats
    """[steps, points], of the points whose entries are all on that rank."""
    slots: Integers
    entries: NDArray[Any]
    """[steps, slots], that rank's entries of the points that lie across a seam."""


class Record(Drain):
    def __init__(self, field: FieldCore, taps: Taps, weights: Weights, label: str) -> None:
        super().__init__(field.context, taps)
        self._weights, self._label, self.turn, tile = weights, label, field.turn, field.context.tile
        # A field that lacks an axis is on several ranks, which all read it. Only the first counts.
        given = field.owned.holds(weights.cells - tile.box.lo)
        counted = field.counted(tile).holds(weights.cells - tile.box.lo)
        column, ours = np.cumsum(given) - 1, counted[weights.slots]
        whole = ours.all(axis=0)
        self._points, self._slots = np.flatnonzero(whole), np.unique(weights.slots[ours & ~whole])
        self._own = weights.of(self._points, column)
        self._seam_columns, self._width = column[self._slots], int(given.sum())
        self._buffer: Array = None
        self._buffered = 0
        self._kept: list[tuple[Floats, NDArray[Any]]] = []
        """A share's values and entries, for each time that the buffer was emptied."""
        self._gathered: list[Floats] = []
        self._steps = self._steps_gathered = 0

    def take(self, rows: Array) -> None:
        count, device = rows.shape[0], self.context.device
        if self._buffer is None or self._buffered + count > self._buffer.shape[0]:
            self._empty_buffer()
            self._require_buffer(count)
        device.copy(self._buffer[self._buffered : self._buffered + count], rows)
        self._buffered, self._steps = self._buffered + count, self._steps + count

    def saved(self) -> Floats:
        count = len(self._weights.offsets)
        with self.context.calling(self._label, self._steps):
            self._empty_buffer()
            if self._steps > self._steps_gathered:
                self._gathered += self._gather()
                self._kept, self._steps_gathered = [], self._steps
        return np.concatenate([np.empty((0, count)), *self._gathered])

    def restore(self, values: Floats) -> None:
        count = len(self._weights.offsets)
        if np.shape(values)[1:] != (count,):
            raise InputError(f"A record of {count} point(s) cannot go on from values of the shape {np.shape(values)}.")
        self._gathered, self._kept, self._buffered = [np.array(values, np.float64)], [], 0
        self._steps = self._steps_gathered = len(values)

    def fingerprint(self) -> object:
        return self._label

    def _require_buffer(self, least: int) -> None:
        if self._buffer is None or self._buffer.shape[0] < least:
            device, steps = self.context.device, max(least, _BUFFER_ENTRIES // max(1, self._width))
            self._buffer = device.empty(steps * self._width, device.dtype).reshape(steps, self._width)

    def _empty_buffer(self) -> None:
        if self._buffered:
            entries = self.context.device.read(self._buffer[: self._buffered])
            self._kept.append((self._own.interpolate(entries), entries[:, self._seam_columns]))
            self._buffered = 0

    def _gather(self) -> list[Floats]:
        """The values of the steps since the last gathering, in blocks. Collective."""
        if self.context.comm.size == 1:
            return [values for values, _ in self._kept]
        values, entries = (np.concatenate(each) for each in zip(*self._kept, strict=True))
        self._kept, most = [(values, entries)], max(1, _GATHERED_ENTRIES // max(1, self._weights.slots.size))
        parts = (slice(start, start + most) for start in range(0, len(values), most))
        shares = (_Share(self._points, values[part], self._slots, entries[part]) for part in parts)
        what = f"reading the record of {self.taps.kind.name}"
        return [self._joined(self.context.comm.allgather(share, what)) for share in shares]

    def _joined(self, shares: list[_Share]) -> Floats:
        weights, slots = self._weights, np.concatenate([share.slots for share in shares])
        values, is_split = np.empty((len(shares[0].values), len(weights.offsets))), np.ones(len(weights.offsets), bool)
        for share in shares:
            values[:, share.points], is_split[share.points] = share.values, False
        column = np.zeros(len(weights.cells), np.int64)
        column[slots] = np.arange(len(slots))
        split, entries = np.flatnonzero(is_split), np.concatenate([share.entries for share in shares], axis=1)
        values[:, split] = weights.of(split, column).interpolate(entries)
        return values
