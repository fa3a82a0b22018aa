"""Filling ghosts, and adding them back to their owners, outside stencils. A stencil's pass does its own exchange."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oceanhalo.comm.transports import Channel, Route, carry
from oceanhalo.compiler.reach import Reach, whole_halo
from oceanhalo.devices.device import Array
from oceanhalo.domain.buffers import BufferShape
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo import mirror
from oceanhalo.domain.halo.exchange import Need, needs_of
from oceanhalo.domain.halo.passes import Pass
from oceanhalo.domain.storage import StoredField, owned_box
from oceanhalo.errors import InputError
from oceanhalo.grid.box import AXES, ZERO, Box, Index, largest, replaced, times
from oceanhalo.grid.grid import three_axes
from oceanhalo.stencils.graph import FieldType


class Halos:
    """A domain's plain exchanges. Every method is collective."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.in_flight: set[str] = set()
        """The fields of the `Domain.exchanging` blocks that are open."""
        self.timed: list[StoredField] = []
        """The fields with a wall that is a function of time."""
        self._passes: dict[Any, Pass] = {}
        self._seams: dict[Any, Seams] = {}

    @property
    def walls_take_time(self) -> bool:
        return bool(self.timed)

    def set_time(self, time: float) -> None:
        """The walls' time from now on. Faces on a wall take its value at once, to show in what is gathered."""
        self.context.walls.time = float(time)
        if on_faces := [field for field in self.timed if any(field.kind.stagger)]:
            self.fill(on_faces, ZERO)

    def fill(self, fields: Sequence[StoredField], depth: Index) -> None:
        """Copy the owners' values into the ghosts, as deep as this, corners and walls included."""
        for field in fields:
            if field.kind.constant:
                self.fill_once(field, times(depth, field.kind.varies))
        if changing := [field for field in fields if not field.kind.constant]:
            self.exchange(changing, [depth] * len(changing)).run(addresses_of(changing))

    def fold(self, sums: Array, stagger: Index) -> None:
        """The reverse of `fill`: add one layer of ghosts to their owners. `sums` has the tile's trailing axes.

        Each axis passes on the others' ghosts too, which takes a corner to its owner in two or three hops.
        """
        for number, name in enumerate(self.context.grid.axes):
            axis = AXES.index(name)
            if (key := (axis, sums.dtype)) not in self._seams:
                self._seams[key] = Seams(self.context, axis, sums, 2 - number)
            self._seams[key].fold(sums, bool(stagger[axis]))

    def exchange(self, fields: Sequence[StoredField], depths: Sequence[Index]) -> Pass:
        """The pass that fills these fields' ghosts. It is kept for the next time."""
        key = tuple((field.kind, field.buffer.shape, depth) for field, depth in zip(fields, depths, strict=True))
        if key not in self._passes:
            self._passes[key] = self._new_pass(key)
        return self._passes[key]

    def exchange_for(self, reach: Reach, shapes: Mapping[FieldType, BufferShape], what: str) -> Pass | None:
        """The pass that fills the ghosts that some kernels read, if any. A field's slot is its place in `shapes`."""
        needs = needs_of(reach, {kind: slot for slot, kind in enumerate(shapes)}, shapes.__getitem__)
        # A face on a wall takes the wall's value in an exchange, even where no neighbour is read.
        needs = [need for need in needs if any(need.ghosts) or any(need.halo.depth) or any(need.kind.stagger)]
        return Pass(self.context, needs, len(shapes), f"the exchange for {what}") if needs else None

    def fill_once(self, field: StoredField, depth: Index) -> None:
        """Fill the ghosts of a field that is constant or has just been set, unless they are this deep already."""
        if field.filled is not None and largest(depth, field.filled) == field.filled:
            return
        depth = largest(depth, field.filled or ZERO)
        if field.kind.one_axis:
            _fill_line(self.context, field, depth)
        elif any(depth) or any(field.kind.stagger):
            exchange = self._new_pass([(field.kind, field.buffer.shape, depth)])
            with self.context.calling():
                exchange.run(addresses_of([field]))
            self.context.device.synchronize()  # its buffers are about to go
        self.context.storage.note_filled(field, depth)

    def fill_constants(self, fields: Sequence[StoredField], depths: Mapping[FieldType, Index]) -> None:
        """Fill the ghosts of those fields that have a depth here, in an order that all ranks share."""
        for field in sorted((each for each in fields if each.kind in depths), key=lambda each: each.kind.name):
            self.fill_once(field, depths[field.kind])

    def require_idle(self) -> None:
        if self.in_flight:
            raise InputError(
                f"Stencils cannot run while {', '.join(sorted(self.in_flight))} is being exchanged. "
                "They do their own exchange: move this out of the `with domain.exchanging` block."
            )

    def _new_pass(self, fields: Sequence[tuple[FieldType, BufferShape, Index]]) -> Pass:
        needs = [
            Need(kind, slot, shape, whole_halo(times(depth, self.context.layout.seams)).along(kind.varies), depth)
            for slot, (kind, shape, depth) in enumerate(fields)
        ]
        what = f"the exchange of {', '.join(need.kind.name for need in needs)}"
        with self.context.comm.busy("compiling"):
            return Pass(self.context, needs, len(needs), what)


class Seams:
    """The ends of an axis, whose ghosts go to their owners. Side 0 is the low one. `place` is the axis in `sums`."""

    def __init__(self, context: Context, axis: int, sums: Array, place: int, depth: int = 1) -> None:
        self._context, whole, length = context, Box(ZERO, sums.shape), sums.shape[place]
        self._ghosts = [whole.with_range(place, at, at + depth).slices for at in (0, length - depth)]
        self._edges = [whole.with_range(place, at, at + depth).slices for at in (depth, length - 2 * depth)]
        self._peers = [context.tile.neighbour(replaced(ZERO, axis, sign)) for sign in (-1, 1)]
        self._channel: Channel | None = None
        if context.layout.counts[axis] > 1:
            plane = whole.with_range(place, 0, depth)
            send, receive = (context.device.empty(2 * plane.size, sums.dtype) for _ in range(2))
            self._out, self._in = (each.reshape((2, *plane.shape)) for each in (send, receive))
            parts = [slice(0, plane.size), slice(plane.size, 2 * plane.size)]
            routes = [Route(peer, at, at) for peer, at in zip(self._peers, parts, strict=True) if peer is not None]
            if self._peers[0] == self._peers[1]:  # one message, whose low ghosts belong at the high end
                routes, self._in = [Route(routes[0].peer, *[slice(0, send.size)] * 2)], [self._in[1], self._in[0]]
            self._channel = context.transport.channel(send, receive, routes, "adding ghosts to their owners")

    def fold(self, sums: Array, faces: bool) -> None:
        device = self._context.device
        if self._channel is not None:
            for side, ghosts in enumerate(self._ghosts):
                device.copy(self._out[side], sums[ghosts])
            self._context.timed("wait", carry, self._channel)
        for side, (peer, edge) in enumerate(zip(self._peers, self._edges, strict=True)):
            if peer is not None:
                device.add(sums[edge], sums[self._ghosts[1 - side]] if self._channel is None else self._in[side])
            elif not faces:  # what falls beyond a wall is mirrored; a face on the wall is an entry of its own
                device.add(sums[edge], sums[self._ghosts[side]])


def addresses_of(fields: Sequence[StoredField]) -> tuple[int, ...]:
    return tuple([field.buffer.address for field in fields])


def _fill_line(context: Context, field: StoredField, depth: Index) -> None:
    assert field.line is not None
    values, kind, axis = field.line, field.kind, field.kind.varies.index(1)
    box = owned_box(context.tile, kind).grown(depth)
    wanted = np.arange(box.lo[axis], box.hi[axis]) + context.tile.box.lo[axis]
    line = three_axes(context.grid)[axis]
    if line.periodic:
        values = values[wanted % line.cells]
    else:
        padded = np.empty(len(values) + 2 * depth[axis], values.dtype)
        for lo, hi, shift, edit in mirror.images(line, bool(kind.stagger[axis]), kind.walls[axis], depth[axis]):
            padded[depth[axis] + shift + lo : depth[axis] + shift + hi] = mirror.edited(values[lo:hi], edit)
        values = padded[wanted + depth[axis]]
    context.device.write(field.buffer.view(box), values.reshape(replaced((1, 1, 1), axis, -1)))
