"""Taking values from one grid to another: between levels, and between the finest and the user's fields."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from oceanhalo.comm.transports import Route, carry
from oceanhalo.devices.device import Array, Device
from oceanhalo.devices.work import Move, Place
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo.exchange import packed_place
from oceanhalo.domain.trailing import strides_of
from oceanhalo.grid.box import Box, Index
from oceanhalo.grid.layout import Layout
from oceanhalo.solvers.geometry import Indices, Picks


class Entries(NamedTuple):
    """A tile's entries as the kernels take them: an array that starts at the first, and the strides in entries."""

    array: Array
    strides: Index

    @classmethod
    def of(cls, view: Array) -> "Entries":
        return cls(view, strides_of(view))


class Transfer:
    """Each entry in a box of the target gets the sum of its picks. The source's tile starts at `origin`."""

    def __init__(self, device: Device, picks: Sequence[Picks], box: Box, origin: Index) -> None:
        self._device, self._kernel, self._size = device, device.routine("levels", "transfer"), box.size
        own = zip(picks, box.slices, origin, strict=True)
        self._picks = [Picks(each.first[part] - start, each.last[part] - start) for each, part, start in own]
        self._tables: dict[tuple[Index, Index], Array] = {}

    def __call__(self, source: Entries, target: Entries, factor: float = 1.0, adds: bool = False) -> None:
        if not self._size:
            return
        if (key := (source.strides, target.strides)) not in self._tables:
            self._tables[key] = self._device.uploaded(self._table(*key))
        self._kernel(self._size, source.array, target.array, self._tables[key], factor, int(adds))

    def _table(self, source: Index, target: Index) -> Indices:
        axes = [
            np.column_stack([np.arange(len(first)) * to, first * step, last * step])
            for (first, last), step, to in zip(self._picks, source, target, strict=True)
        ]
        return np.vstack([[len(each) for each in axes], _regular_stretch(axes[2]), *axes])


def _regular_stretch(columns: Indices) -> tuple[int, int, int]:
    """The longest stretch at the start of a row that the CPU can take in vectors: its start, stop and pattern."""
    found = []
    for start, halves in ((0, 2), (0, 4), (0, 1), (1, 1))[: 2 + len(columns)]:
        steps = np.arange(len(columns) - start)
        first = columns[start, 1] + steps * halves // 2
        fits = (columns[start:] == np.column_stack([start + steps, first, first + (halves == 4)])).all(axis=1)
        length = int(np.append(fits, False).argmin())
        found.append((start, start + length - length % 2 * (halves == 1), halves))
    return max(found, key=lambda each: each[1] - each[0])


class Restriction:
    """A transfer in which each entry is summed by the rank that has its first pick.

    `source` is cut as `cuts`, among the ranks of `context`. The target is cut to match, or else is `gathered`: every
    rank has all of it.
    """

    def __init__(self, context: Context, cuts: Sequence[Sequence[int]], picks: Sequence[Picks], gathered: bool) -> None:
        device, comm = context.device, context.comm
        layout = Layout(context.grid, tuple(each.cuts(along) for each, along in zip(picks, cuts, strict=True)))
        tile = layout.tile(comm.rank)
        origin = tuple(along[at] for along, at in zip(cuts, tile.place, strict=True))
        self._transfer = Transfer(device, picks, tile.box, origin)
        self._gather = _Gather(context, layout) if gathered and comm.size > 1 else None

    def __call__(self, source: Entries, target: Entries) -> None:
        self._transfer(source, self._gather.own if self._gather else target)
        if self._gather:
            self._gather.into(target)


class _Gather:
    """Every rank sends its box to every other. The slots are its own box, the others' boxes, and the target."""

    def __init__(self, context: Context, layout: Layout) -> None:
        self._context, device, rank = context, context.device, context.comm.rank
        self._boxes = [layout.tile(each).box for each in range(context.comm.size)]
        own, routes, received = self._boxes[rank], [], 0
        self._places = []
        for peer, box in enumerate(self._boxes):
            self._places.append(packed_place(0, 0, box) if peer == rank else packed_place(1, received, box))
            if peer != rank:
                routes.append(Route(peer, slice(0, own.size), slice(received, received := received + box.size)))
        self._buffers = [device.allocate(max(1, size)) for size in (own.size, received)]
        self.own = Entries(self._buffers[0], self._places[rank].strides)
        self._channel = context.transport.channel(self._buffers[0], self._buffers[1], routes, "gathering a coarse grid")
        self._bindings = device.bindings(3, 0)
        self._unpack: dict[Index, Callable[[], object]] = {}

    def into(self, target: Entries) -> None:
        self._context.timed("wait", carry, self._channel)
        if target.strides not in self._unpack:
            parts = zip(self._boxes, self._places, strict=True)
            moves = [Move(box, place, Place(2, 0, target.strides)) for box, place in parts if box.size]
            self._unpack[target.strides] = self._bindings.mover(moves)
        self._bindings.set_addresses(tuple(map(self._context.device.address, (*self._buffers, target.array))))
        self._unpack[target.strides]()
