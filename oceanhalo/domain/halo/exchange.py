"""One halo exchange: what is packed for whom, and the buffers that it travels in."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from oceanhalo.comm.transports import Route
from oceanhalo.compiler.reach import Halo, Reach
from oceanhalo.devices.work import Move, Place
from oceanhalo.domain.buffers import BufferShape
from oceanhalo.domain.halo.mirror import Mirrors
from oceanhalo.domain.storage import owned_box
from oceanhalo.grid.box import ZERO, Box, Index, dot, largest, minus, times
from oceanhalo.stencils.graph import FieldType

_DIRECTIONS = [direction for direction in itertools.product((-1, 0, 1), repeat=3) if direction != ZERO]


class Need(NamedTuple):
    """One field's part in an exchange."""

    kind: FieldType
    slot: int
    shape: BufferShape
    halo: Halo
    ghosts: Index


def needs_of(reach: Reach, slots: Mapping[Any, int], shape_of: Callable[[FieldType], BufferShape]) -> list[Need]:
    """What an exchange must bring for some kernels. Constants are left out: their ghosts are filled beforehand."""
    changing = ((kind, halo) for kind, halo in reach.halos.items() if not kind.constant)
    return [Need(kind, slots[kind], shape_of(kind), halo, reach.ghosts[kind]) for kind, halo in changing]


class Exchange:
    """All that goes to one rank is one message, in an order that both know: by direction, then by field name.

    So two ranks that are each other's east and west need no tags. The message buffers take the two slots
    from `first_free_slot`. A `silent` exchange, for the benchmark, leaves the messages out.
    """

    def __init__(
        self, mirrors: Mirrors, rank: int, needs: Sequence[Need], first_free_slot: int, silent: bool = False
    ) -> None:
        self._mirrors, tile = mirrors, mirrors.tile
        self._tile, self._needs = tile, sorted(needs, key=lambda need: need.kind.name)
        self._send_slot, self._receive_slot = first_free_slot, first_free_slot + 1
        self.packing: list[Move] = []
        """Fills the send buffer, and all the ghosts that depend on this rank's own cells alone."""
        self.unpacking: list[Move] = []
        self.routes: list[Route] = []
        self.sent = self.received = 0
        self.open_sides: set[tuple[int, int]] = set()
        """Each axis and sign in which ghosts wait for a message."""
        for need in self._needs:
            own = need.shape.place(need.slot)
            self.packing += self._spread(need, owned_box(tile, need.kind), own)
        neighbours = {direction: tile.neighbour(direction) for direction in _DIRECTIONS}
        for peer in sorted({peer for peer in neighbours.values() if peer is not None}):
            directions = [direction for direction in _DIRECTIONS if neighbours[direction] == peer]
            if peer == rank:
                self._copy_round(directions)
            elif not silent:
                self._route(peer, directions)

    def _spread(self, need: Need, box: Box, source: Place) -> list[Move]:
        return self._mirrors.spread(need.kind, need.ghosts, need.shape.box, box, source, need.shape.place(need.slot))

    def _halos(self, directions: Sequence[Index], sending: bool = False) -> Iterator[tuple[Index, Need, Box]]:
        """The boxes of ghosts that lie in these directions, or of the cells that are ghosts to the tiles there."""
        for direction, need in itertools.product(directions, self._needs):
            if (minus(ZERO, direction) if sending else direction) not in need.halo.sides:
                continue
            box = owned_box(self._tile, need.kind)
            for axis, (sign, below, above) in enumerate(zip(direction, need.halo.below, need.halo.above, strict=True)):
                edge = self._tile.cells.hi[axis]
                low, high = ((0, above), (edge - below, edge)) if sending else ((-below, 0), (edge, edge + above))
                if sign:
                    box = box.with_range(axis, *(low if sign < 0 else high))
            yield direction, need, box

    def _copy_round(self, directions: Sequence[Index]) -> None:
        for direction, need, box in self._halos(directions):
            back = -dot(times(direction, self._tile.cells.hi), need.shape.strides)
            self.packing += self._spread(need, box, Place(need.slot, back, need.shape.strides))

    def _route(self, peer: int, directions: Sequence[Index]) -> None:
        sent, received = self.sent, self.received
        # What leaves to the east arrives from the west, so the receiver takes the directions in reverse.
        for _, need, edge in self._halos(directions, sending=True):
            self.packing.append(Move(edge, need.shape.place(need.slot), packed_place(self._send_slot, self.sent, edge)))
            self.sent += edge.size
        for direction, need, ghosts in self._halos(directions[::-1]):
            self.unpacking += self._spread(need, ghosts, packed_place(self._receive_slot, self.received, ghosts))
            self.received += ghosts.size
            self.open_sides |= {
                (a, sign) for a, sign in enumerate(direction) if sign and self._tile.layout.counts[a] > 1
            }
        if self.sent > sent or self.received > received:
            self.routes.append(Route(peer, slice(sent, self.sent), slice(received, self.received)))


def packed_place(slot: int, start: int, box: Box) -> Place:
    return Place(slot, start - dot(box.lo, box.strides), box.strides)


def constant_depths(reach: Reach) -> dict[FieldType, Index]:
    """How deep the ghosts of the constant fields that some kernels read must be."""
    return {kind: largest(halo.depth, reach.ghosts[kind]) for kind, halo in reach.halos.items() if kind.constant}
