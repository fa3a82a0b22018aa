"""Kernels that run in turn after one exchange, on whichever buffers their fields have."""

from collections.abc import Sequence

from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.reach import Reach
from oceanhalo.devices.work import Patches
from oceanhalo.domain.halo.exchange import constant_depths
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.plan import Plan
from oceanhalo.domain.storage import StoredField
from oceanhalo.grid.box import Index
from oceanhalo.stencils.graph import FieldType


class Passage:
    """Keeps a pass's plan for the storage's present padding. Its methods take a field for each of the `kinds`."""

    def __init__(
        self, halos: Halos, kernels: Sequence[Kernel], kinds: Sequence[FieldType], patches: Patches | None = None
    ) -> None:
        """Without `patches` a masked kernel computes all its cells."""
        self._patches = patches or Patches()
        self._halos, self._context, self.kernels, self.kinds = halos, halos.context, kernels, kinds
        self.reach = Reach.on(self._context.layout, kernels)
        self.spares = max(kernel.spares for kernel in kernels)
        self._plans: dict[bool, Plan] = {}
        self._padding: Index = ()
        self._prepared_for = (-1, False)

    def ready(self) -> Plan | None:
        """The plan, if nothing has happened to the storage since the fields were prepared."""
        context = self._context
        return (
            self._plans[context.isolated] if self._prepared_for == (context.storage.epoch, context.isolated) else None
        )

    def prepare(self, fields: Sequence[StoredField]) -> Plan:
        """Compile, and fill the constants' ghosts. The fields have the present padding, which is enough. Collective."""
        context = self._context
        if self._padding != context.storage.padding:
            self._padding = context.storage.padding
            context.device.synchronize()  # queued work may still use the plans
            self._plans.clear()
        if context.isolated not in self._plans:
            with context.comm.busy("compiling"):
                self._plans[context.isolated] = Plan(context, self.kernels, self.reach, self.kinds, self._patches)
        self._halos.fill_constants(fields, constant_depths(self.reach))
        self._prepared_for = (context.storage.epoch, context.isolated)
        return self._plans[context.isolated]

    def fitted(self, fields: Sequence[StoredField]) -> Plan:
        """`prepare`, for fields that may need more padding first."""
        self._context.storage.widen(self.reach.padding)
        self._context.storage.refit(fields)
        return self.prepare(fields)

    def run(self, plan: Plan, fields: Sequence[StoredField], stamp: int) -> None:
        storage, comm = self._context.storage, self._context.comm
        buffers = [field.buffer for field in fields] + storage.spares[: plan.spares]
        # This is `comm.stamped` without the cost of a block. A pass that sends nothing may differ between ranks.
        outer, comm.stamp = comm.stamp, comm.stamp ^ stamp
        try:
            plan.work.run(tuple([buffer.address for buffer in buffers] + plan.output_addresses))
        finally:
            comm.stamp = outer
        storage.rotate(fields, [buffers[slot] for slot in plan.afterwards])
