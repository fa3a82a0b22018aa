"""A pass: one exchange, and the kernels that can run on it, with the messages hidden behind the interior."""

from collections.abc import Callable, Sequence

from oceanhalo.devices.work import Stage, Sweep
from oceanhalo.domain.context import Context
from oceanhalo.domain.exchange import Exchange, Need
from oceanhalo.grid.box import Box, Index


class Pass:
    """With no stages it is a plain exchange.

    On a GPU the packing and the interior go on the caller's stream, and the messages, the unpacking and the rim
    on the side stream.
    """

    def __init__(
        self,
        context: Context,
        needs: Sequence[Need],
        slots: int,
        what: str,
        stages: Sequence[Stage] = (),
        margins: Sequence[Index] = (),
    ) -> None:
        self._context, device = context, context.device
        self.exchange = exchange = Exchange(
            context.tile, context.comm.rank, needs, slots, context.isolated and bool(stages)
        )
        self._buffers = [device.allocate(max(1, size)) for size in (exchange.sent, exchange.received)]
        self._addresses = tuple(map(device.address, self._buffers))
        self.bindings = device.bindings(slots + 2, sum(len(stage.kernel.scalars) for stage in stages))
        self._channel = None
        if exchange.routes:
            self._channel = context.transport.channel(self._buffers[0], self._buffers[1], exchange.routes, what)
        self._pack, self._unpack = (self.bindings.mover(exchange.packing), self.bindings.mover(exchange.unpacking))
        self._interior: Callable[..., object] | None = None
        self._rim: Callable[..., object] | None = None
        if stages:
            self._plan_sweeps(stages, margins)
        self.packed, self.interior_done, self.done = device.signal(), device.signal(), device.signal()

    def _plan_sweeps(self, stages: Sequence[Stage], margins: Sequence[Index]) -> None:
        context, tile = self._context, self._context.tile
        whole = [tile.cells.grown(margin) & tile.walls for margin in margins]
        interior, rim = _split(tile.cells, whole, [stage.lag for stage in stages], self.exchange.open_sides)
        if self._channel is not None and not (context.overlap and interior[-1].size):
            interior, rim = [], [whole]
        strides = context.storage.shape(context.storage.axes).strides
        if interior:
            self._interior = self.bindings.sweeper(Sweep(stages, [interior], tile, strides))
        if rim:
            self._rim = self.bindings.sweeper(Sweep(stages, rim, tile, strides))
        # A later stage of the rim reads what the interior has computed.
        self._rim_follows_interior = len(stages) > 1

    def run(self, addresses: tuple[int, ...]) -> None:
        self.start(addresses)
        if self._interior is not None:
            self._phase("interior", self._interior, self._channel and self._channel.poll)
        self.finish()

    def start(self, addresses: tuple[int, ...]) -> None:
        self.bindings.set_addresses(addresses + self._addresses)
        self._phase("pack", self._pack)
        if self._channel is not None:
            self._context.comm.at_step(self._context.steps)
            self.packed.record()
            with self._context.device.side():
                self.packed.wait()
                self._phase("post", self._channel.post)

    def finish(self) -> None:
        if self._channel is None:
            return
        self.interior_done.record()
        with self._context.device.side():
            self._phase("wait", self._channel.wait)
            self._phase("unpack", self._unpack)
            if self._rim is not None:
                if self._rim_follows_interior:
                    self.interior_done.wait()
                self._phase("rim" if self._interior else "interior", self._rim, None)
            self.done.record()
        self.done.wait()

    def _phase(self, name: str, action: Callable[..., object], *args: object) -> None:
        if self._context.timeline is None:
            action(*args)
        else:
            self._context.timeline.run(name, self._context.steps, action, *args)


def _split(
    cells: Box, whole: list[Box], lags: Sequence[Index], open_sides: set[tuple[int, int]]
) -> tuple[list[Box], list[list[Box]]]:
    """Peel the rim off each stage's box. What is left narrows from stage to stage and needs no message.

    The pieces of the rim come in the order in which they can run: each needs only the interior and those before it.
    """
    interior = whole
    rim: list[list[Box]] = []
    for axis, sign in sorted(open_sides, reverse=True):
        kept, peeled = [], []
        for box, lag in zip(interior, lags, strict=True):
            cut = lag[axis] if sign < 0 else cells.hi[axis] - lag[axis]
            low, high = box.clipped(axis, box.lo[axis], cut), box.clipped(axis, cut, box.hi[axis])
            kept.append(high if sign < 0 else low)
            peeled.append(low if sign < 0 else high)
        interior = kept
        rim.insert(0, peeled)
    return interior, rim
