"""Cloud-in-cell deposit, in integers, whose sums do not depend on the order."""

import math

import numpy as np

from oceanhalo.comm.transports import Channel, Route, carry
from oceanhalo.devices.device import Array
from oceanhalo.domain.context import Context
from oceanhalo.domain.field import Field
from oceanhalo.domain.phases import phase
from oceanhalo.domain.trailing import strides_of, trailing_box, trailing_view
from oceanhalo.grid.box import AXES, ZERO, Box, replaced
from oceanhalo.particles.geometry import Geometry
from oceanhalo.particles.migration import Mover
from oceanhalo.particles.store import Store


def unit_for(count: int, heaviest: float) -> float:
    """A power of two by which all the weights together stay under 2^62, were they to fall on one entry.

    Each stays under 2^50, so that the kernels can split it in float64.
    """
    return math.ldexp(1.0, min(1000, min(50, 62 - count.bit_length()) - math.frexp(heaviest)[1]))


class Painter:
    """The sums cover the tile and one ghost on each side."""

    def __init__(self, context: Context, geometry: Geometry, store: Store, mover: Mover) -> None:
        self._context, self._geometry, self._store, self._mover = context, geometry, store, mover
        self._shape = trailing_box(context.grid, context.tile.cells.grown((1, 1, 1))).shape
        self._seams: dict[int, _Seams] = {}

    def paint(self, field: Field, weights: Array | None, unit: float) -> None:
        """Collective."""
        context, stagger = self._context, field._kind.stagger
        sums = self.sums(stagger, weights, unit)
        own = sums[(*[0] * (3 - len(context.grid.axes)), *[slice(1, None)] * len(context.grid.axes))]
        target = trailing_view(context.grid, field._buffer, field._owned(context.tile))
        box = (*target.shape[:0:-1], *strides_of(sums)[1::-1], *strides_of(target)[1::-1])
        self._mover.run("to_field", target.size, own, target, box, 1 / unit)

    def sums(self, stagger: tuple[int, ...], weights: Array | None, unit: float) -> Array:
        context, store, names = self._context, self._store, list(self._context.grid.axes)
        sums = store.scratch((math.prod(self._shape), np.int64))[0].reshape(self._shape)
        context.device.copy(sums, 0)
        mesh = self._geometry.mesh(stagger, strides_of(sums)[::-1][: len(names)], ghosts=1)
        given = (store.scratch((0, context.device.dtype))[0], 0) if weights is None else (weights, 1)
        self._mover.run("paint", store.count, *self._mover.positions(), mesh, sums, self._shape[0], *given, unit)
        # Each axis passes on the others' ghosts too, which takes a corner to its owner in two or three hops.
        for number, name in enumerate(names):
            axis = AXES.index(name)
            if axis not in self._seams:
                self._seams[axis] = _Seams(context, axis, self._shape, 2 - number)
            self._seams[axis].fold(sums, bool(stagger[axis]))
        return sums


class _Seams:
    """Adds the ghosts at the two ends of an axis to their owners. Side 0 is the low end."""

    def __init__(self, context: Context, axis: int, shape: tuple[int, ...], place: int) -> None:
        self._context, whole, length = context, Box(ZERO, shape), shape[place]
        self._ghosts = [whole.with_range(place, at, at + 1).slices for at in (0, length - 1)]
        self._edges = [whole.with_range(place, at, at + 1).slices for at in (1, length - 2)]
        self._peers = [context.tile.neighbour(replaced(ZERO, axis, sign)) for sign in (-1, 1)]
        self._channel: Channel | None = None
        if context.layout.counts[axis] > 1:
            plane = whole.with_range(place, 0, 1)
            send, receive = (context.device.empty(2 * plane.size, np.int64) for _ in range(2))
            self._out, self._in = (each.reshape((2, *plane.shape)) for each in (send, receive))
            parts = [slice(0, plane.size), slice(plane.size, 2 * plane.size)]
            routes = [Route(peer, at, at) for peer, at in zip(self._peers, parts, strict=True) if peer is not None]
            if self._peers[0] == self._peers[1]:  # one message, whose low ghosts belong at the high end
                routes, self._in = [Route(routes[0].peer, *[slice(0, send.size)] * 2)], [self._in[1], self._in[0]]
            self._channel = context.transport.channel(send, receive, routes, "the halo of a painted field")

    def fold(self, sums: Array, faces: bool) -> None:
        device = self._context.device
        if self._channel is not None:
            for side, ghosts in enumerate(self._ghosts):
                device.copy(self._out[side], sums[ghosts])
            phase(self._context, "wait", carry, self._channel)
        for side, (peer, edge) in enumerate(zip(self._peers, self._edges, strict=True)):
            if peer is not None:
                device.add(sums[edge], sums[self._ghosts[1 - side]] if self._channel is None else self._in[side])
            elif not faces:  # what falls beyond a wall is mirrored; a face on the wall is an entry of its own
                device.add(sums[edge], sums[self._ghosts[side]])
