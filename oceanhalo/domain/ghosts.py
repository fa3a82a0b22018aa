"""One layer of ghosts with its corners, whatever `halo=` a field was made with."""

from collections.abc import Sequence
from typing import Any

from oceanhalo.compiler.reach import whole_halo
from oceanhalo.domain.context import Context
from oceanhalo.domain.field import Field
from oceanhalo.domain.halo.exchange import Need
from oceanhalo.domain.halo.passes import Pass
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.storage import Buffer
from oceanhalo.grid.box import times


class Ghosts:
    """Every buffer has room for that layer."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._passes: dict[Any, Pass] = {}

    def fill(self, held: Sequence[tuple[Quantity, Buffer]]) -> None:
        """Collective."""
        context, depth, changing = self._context, self._context.storage.axes, []
        for quantity, buffer in held:
            if isinstance(quantity, Field) and quantity.constant:
                quantity._fill_ghosts(times(depth, quantity._kind.varies))
            else:
                changing.append((quantity._kind, buffer))
        if not changing:
            return
        key = tuple((kind, buffer.shape) for kind, buffer in changing)
        if key not in self._passes:
            halo = whole_halo(times(depth, context.layout.seams))
            needs = [Need(kind, slot, shape, halo, depth) for slot, (kind, shape) in enumerate(key)]
            what = f"the exchange of {', '.join(kind.name for kind, _ in key)}"
            with context.comm.busy("compiling"):
                self._passes[key] = Pass(context, needs, len(needs), what)
        self._passes[key].run(tuple(buffer.address for _, buffer in changing))
