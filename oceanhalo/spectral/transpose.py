"""Moving an array from one set of boxes to another."""

from collections.abc import Iterator
from typing import NamedTuple

from oceanhalo.comm.transports import Route, carry
from oceanhalo.devices.device import Array
from oceanhalo.devices.work import Move, Place
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo.exchange import packed_place
from oceanhalo.grid.box import Box, Index, dot, times
from oceanhalo.spectral.decomposition import Boxes

_SOURCE, _TARGET, _SEND, _RECEIVE = range(4)


class Side(NamedTuple):
    """The ranks' boxes before or after a transpose, in real numbers, so a complex array is twice as long in x."""

    boxes: Boxes
    strides: Index | None = None
    """The strides of this rank's array, if it has gaps or its axes are in another order."""

    def place(self, slot: int, rank: int) -> Place:
        strides = self.strides or self.boxes[rank].strides
        return Place(slot, -dot(self.boxes[rank].lo, strides), strides)


def as_reals(boxes: Boxes, strides: Index | None = None) -> Side:
    """A Side from the boxes and strides of a complex array."""
    reals = [Box(times(box.lo, (1, 1, 2)), times(box.hi, (1, 1, 2))) for box in boxes]
    return Side(reals, strides and (2 * strides[0], 2 * strides[1], 1))


class Traffic:
    """What one rank packs, sends, receives and unpacks. Its own share goes straight to the target."""

    def __init__(self, rank: int, source: Side, target: Side) -> None:
        here, there = source.place(_SOURCE, rank), target.place(_TARGET, rank)
        self.packing = [Move(source.boxes[rank] & target.boxes[rank], here, there)]
        self.unpacking: list[Move] = []
        self.routes: list[Route] = []
        self.sent = self.received = 0
        for peer, leaving, arriving in _shares(rank, source.boxes, target.boxes):
            self.packing.append(Move(leaving, here, packed_place(_SEND, self.sent, leaving)))
            self.unpacking.append(Move(arriving, packed_place(_RECEIVE, self.received, arriving), there))
            sent, received = self.sent + leaving.size, self.received + arriving.size
            self.routes.append(Route(peer, slice(self.sent, sent), slice(self.received, received)))
            self.sent, self.received = sent, received


def _shares(rank: int, sources: Boxes, targets: Boxes) -> Iterator[tuple[int, Box, Box]]:
    for peer, (source, target) in enumerate(zip(sources, targets, strict=True)):
        leaving, arriving = sources[rank] & target, source & targets[rank]
        if peer != rank and (leaving.size or arriving.size):
            yield peer, leaving, arriving


class Transpose:
    """One transpose, ready to run. The buffer that receives may be the source, which has been packed by then."""

    def __init__(self, context: Context, source: Side, target: Side, send: Array, receive: Array) -> None:
        self._context, device = context, context.device
        traffic = Traffic(context.comm.rank, source, target)
        self._buffers = (device.address(send), device.address(receive))
        self._bindings = device.bindings(4, 0)
        with context.comm.busy("compiling"):
            self._pack, self._unpack = (
                self._bindings.mover([move for move in moves if move.box.size])
                for moves in (traffic.packing, traffic.unpacking)
            )
        # Even with no routes, so that all ranks count the same operations.
        self._channel = context.transport.channel(
            send[: traffic.sent], receive[: traffic.received], traffic.routes, "a transpose"
        )

    def __call__(self, source: Array, target: Array) -> None:
        device = self._context.device
        self._bindings.set_addresses((device.address(source), device.address(target), *self._buffers))
        self._pack()
        self._context.timed("wait", carry, self._channel)
        self._unpack()
