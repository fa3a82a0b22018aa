"""Adding ghosts back to their owners, along one axis."""

from oceanhalo.comm.transports import Channel, Route, carry
from oceanhalo.devices.device import Array
from oceanhalo.domain.context import Context
from oceanhalo.grid.box import ZERO, Box, replaced


class Seams:
    """The ends of an axis, whose ghosts go to their owners. Side 0 is the low one. `place` is the axis in `sums`."""

    def __init__(self, context: Context, axis: int, sums: Array, place: int) -> None:
        self._context, whole, length = context, Box(ZERO, sums.shape), sums.shape[place]
        self._ghosts = [whole.with_range(place, at, at + 1).slices for at in (0, length - 1)]
        self._edges = [whole.with_range(place, at, at + 1).slices for at in (1, length - 2)]
        self._peers = [context.tile.neighbour(replaced(ZERO, axis, sign)) for sign in (-1, 1)]
        self._channel: Channel | None = None
        if context.layout.counts[axis] > 1:
            plane = whole.with_range(place, 0, 1)
            send, receive = (context.device.empty(2 * plane.size, sums.dtype) for _ in range(2))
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
            self._context.timed("wait", carry, self._channel)
        for side, (peer, edge) in enumerate(zip(self._peers, self._edges, strict=True)):
            if peer is not None:
                device.add(sums[edge], sums[self._ghosts[1 - side]] if self._channel is None else self._in[side])
            elif not faces:  # what falls beyond a wall is mirrored; a face on the wall is an entry of its own
                device.add(sums[edge], sums[self._ghosts[side]])
