"""A pass: one exchange, and the kernels that can run on it, with the messages hidden behind the interior."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from oceanhalo.compiler.columns import Columns
from oceanhalo.devices.work import Poll, Stage, Sweep
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo.exchange import Exchange, Need
from oceanhalo.domain.halo.pieces import Piece, Pieces
from oceanhalo.domain.halo.wall_tables import WallTables

Sweeper = Callable[[Poll | None], object]


class _Leg(NamedTuple):
    """One stretch of the interior, and what is left to do if the messages have arrived by its end."""

    interior: Sweeper | None
    rim: Sweeper | None
    remainder: Sweeper | None


class Pass:
    """One exchange, and the kernels that run on it. With no stages it is a plain exchange.

    A rim is dear, above all one that is a few cells wide. So a CPU keeps to the interior only until the messages
    have arrived, and takes the remainder of the tile whole.

    On a GPU the packing goes on the caller's stream, the interior on the device's own, and the messages, the
    unpacking and the rim on the side stream.
    """

    def __init__(
        self,
        context: Context,
        needs: Sequence[Need],
        slots: int,
        what: str,
        stages: Sequence[Stage] = (),
        whole: Piece | None = None,
        tables: WallTables | None = None,
    ) -> None:
        """`tables` are those that the stages' moves use."""
        self._context, self._stages, device = context, stages, context.device
        self._tables = tables or WallTables(context)
        self.exchange = exchange = Exchange(
            self._tables.mirrors, context.comm.rank, needs, slots, context.isolated and bool(stages)
        )
        self._buffers = [device.allocate(max(1, size)) for size in (exchange.sent, exchange.received)]
        self._addresses = tuple(map(device.address, self._buffers))
        self.bindings = device.bindings(slots + 2, sum(len(stage.kernel.scalars) for stage in stages))
        self._channel = None
        if exchange.routes:
            self._channel = context.transport.channel(self._buffers[0], self._buffers[1], exchange.routes, what)
        self._pack, self._unpack = (self.bindings.mover(exchange.packing), self.bindings.mover(exchange.unpacking))
        self._legs = [_Leg(None, None, None)] if whole is None else self._plan_legs(whole)
        self.packed, self.interior_done, self.done = device.signal(), device.signal(), device.signal()

    def _plan_legs(self, whole: Piece) -> list[_Leg]:
        context, lags = self._context, [stage.lag for stage in self._stages]
        pieces = Pieces(context.tile.cells, whole, lags, self.exchange.open_sides, self._stages[0].kernel.march)
        if self._channel is None:
            return [_Leg(self._sweeper([whole]), None, None)]
        if not (context.overlap and pieces.cut().interior[-1].size):
            return [_Leg(None, None, self._sweeper([whole]))]
        # An interior that stopped short could cut a column in two.
        shares = () if isinstance(self._stages[0].kernel, Columns) else context.device.interior_shares
        return [
            _Leg(self._sweeper([interior]), self._sweeper(rim), self._sweeper([remainder] if remainder else []))
            for interior, rim, remainder in pieces.legs(shares)
        ]

    def _sweeper(self, pieces: Sequence[Piece]) -> Sweeper | None:
        shape = self._context.storage.shape(self._stages[0].kernel.varies)
        sweep = Sweep(self._stages, pieces, self._context.tile, shape.strides, shape.box)
        return self.bindings.sweeper(sweep) if pieces else None

    def run(self, addresses: tuple[int, ...]) -> None:
        self.start(addresses)
        leg = self._legs[0]
        if leg.interior is not None and self._channel is None:
            self._context.timed("interior", leg.interior, None)
        elif leg.interior is not None and self._channel is not None:
            with self._context.device.background():
                self.packed.wait()
                leg = self._context.timed("interior", self._until_arrival, self._channel.poll)
                self.interior_done.record()
        self.finish(leg)

    def _until_arrival(self, poll: Poll) -> _Leg:
        for leg in self._legs:
            assert leg.interior is not None
            leg.interior(poll)
            if poll():
                break
        return leg

    def start(self, addresses: tuple[int, ...]) -> None:
        self.bindings.set_addresses(addresses + self._addresses)
        if self._tables.timed:
            self._tables.refresh()
        self._context.timed("pack", self._pack)
        if self._channel is not None:
            self._context.comm.at_step(self._context.steps)
            self.packed.record()
            with self._context.device.side():
                self.packed.wait()
                self._context.timed("post", self._channel.post)

    def finish(self, leg: _Leg | None = None) -> None:
        if self._channel is None:
            return
        _, rim, remainder = leg or self._legs[0]
        with self._context.device.side():
            self._context.timed("wait", self._channel.wait)
            self._context.timed("unpack", self._unpack)
            if len(self._stages) > 1:  # a later stage of the rim reads what the interior has computed
                self.interior_done.wait()
            for name, sweeper in (("rim", rim), ("interior", remainder)):
                if sweeper is not None:
                    self._context.timed(name, sweeper, None)
            self.done.record()
        self.interior_done.wait()
        self.done.wait()
