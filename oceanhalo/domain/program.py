"""Traced stencils, ready to run for any number of steps."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from oceanhalo import interrupts
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.reach import Reach
from oceanhalo.compiler.taps import READ, Tapping
from oceanhalo.domain import trials
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.halo.exchange import constant_depths
from oceanhalo.domain.inputs import InputReader, Inputs
from oceanhalo.domain.operation import Operation
from oceanhalo.domain.parts import Drain, Feed
from oceanhalo.domain.plan import Plan
from oceanhalo.domain.storage import StoredField
from oceanhalo.domain.variants import Choice, Variant
from oceanhalo.grid.box import Index, largest
from oceanhalo.grid.walls import takes_time

_Run = tuple[int, int]
"""The kernels of one pass: the number of the first, and how many run. After the last comes the first again."""


class Program:
    """All that decides the exchanges here is known to all ranks alike."""

    def __init__(self, catalogue: Catalogue, kernels: Sequence[Kernel], *, derived: bool = False) -> None:
        """A `derived` quantity's kernels are no step, and its result is not among the `fields`."""
        self._context = context = catalogue.context
        self._catalogue, self.kernels, self._derived, layout = catalogue, list(kernels), derived, context.layout
        reaches = [Reach.on(layout, [kernel]) for kernel in kernels]
        for kernel, reach in zip(kernels, reaches, strict=True):
            layout.require_fit(reach.depth, f"Stencil {kernel.name}")
        self.least_padding = largest(*(reach.padding for reach in reaches))
        read = [kind for kernel in kernels for reads in kernel.reads.values() for kind, _ in reads]
        self.kinds = list(dict.fromkeys([*(result for kernel in kernels for result in kernel.results), *read]))
        self.fields = [catalogue.stored(kind.name) for kind in self.kinds if catalogue.stores(kind.name)]
        writing = (kernel for kernel in kernels if not (isinstance(kernel, Tapping) and kernel.taps.mode == READ))
        results = (kind.name for kernel in writing for kind in kernel.results)
        self.writes = [name for name in dict.fromkeys(results) if name in catalogue.fields]
        self._reader = InputReader(catalogue, self.kernels, any(takes_time(kind.walls) for kind in self.kinds))
        self.choice = Choice(context, self.kernels, once=derived)
        self._reaches: dict[_Run, Reach] = {}
        self._plans: dict[tuple[_Run, bool], Plan] = {}
        self._ready: dict[tuple[_Run, bool], Plan] = {}
        """The plans whose fields have been prepared since the storage's epoch last changed."""
        self._epoch = -1
        self._padding: Index = ()
        self.steps_taken = 0

    @property
    def steps_per_exchange(self) -> int:
        return self.choice.steps_per_exchange

    def runs(self, steps: int) -> list[_Run]:
        """The passes of the next steps, as many as go on one exchange."""
        if most := self.choice.steps_per_exchange:
            return [(0, min(steps, most) * len(self.kernels))]
        return [(number, 1) for number in range(len(self.kernels))]

    def _kernels(self, run: _Run) -> list[Kernel]:
        if self.steps_per_exchange:
            return self.choice.kernels(run[1] // len(self.kernels))
        return [self.choice.single.kernels[run[0]]]

    def reach(self, run: _Run) -> Reach:
        if run not in self._reaches:
            self._reaches[run] = Reach.on(self._context.layout, self._kernels(run))
        return self._reaches[run]

    def operation(
        self,
        fields: Sequence[StoredField],
        steps: int,
        keywords: Mapping[str, Any],
        stops: Sequence[int] | None = None,
        parts: Sequence[Feed | Drain] = (),
    ) -> Operation:
        """So many steps, on a field for each of the `kinds`, and a part for each of its taps. Ctrl-C takes effect after
        one of the `stops`, which count steps; by default after any step."""
        return Operation(functools.partial(self._run, fields, steps, keywords, stops, parts), fields)

    def _run(
        self,
        fields: Sequence[StoredField],
        steps: int,
        keywords: Mapping[str, Any],
        stops: Sequence[int] | None,
        parts: Sequence[Feed | Drain],
    ) -> None:
        inputs, done = self.inputs(steps, keywords, parts), 0
        while done < steps:
            count = min(steps - done, self.choice.steps_per_exchange or 1)
            if interrupts.pending():
                count = min(count, steps_to_stop(done, steps, stops))
            self.run_steps(fields, inputs, done, count)
            done += count
        self._context.comm.at_step(self._context.steps)

    def inputs(
        self, steps: int, keywords: Mapping[str, Any], parts: Sequence[Feed | Drain], one_by_one: bool = False
    ) -> Inputs:
        """Check what a call gives, and choose the variants for its steps. Collective."""
        inputs = self._reader.read(steps, keywords, parts)
        if self.choice.is_open(at_once := min(steps, 1) if one_by_one else steps):
            self._choose(at_once, inputs.table[0])
        return inputs

    def run_steps(self, fields: Sequence[StoredField], inputs: Inputs, done: int, count: int) -> None:
        """The next steps of a call, which are no more than go on one exchange."""
        context, begun = self._context, False
        try:
            if inputs.times is not None:
                context.walls.time = inputs.times[done]
            for run in self.runs(count):
                ready = self._epoch == context.storage.epoch and self._ready.get((run, context.isolated))
                plan, begun = ready or self._prepare(fields, run), not self._derived
                self._load_scalars(plan, run, inputs.table, done, count)
                self._run_pass(plan, fields, inputs.stamp)
                for kernel, rows in plan.outputs.items():
                    inputs.drains[kernel].take(rows)
            context.steps += 0 if self._derived else count
            self.steps_taken += count
        except BaseException:
            if begun:
                context.storage.spoil(self.writes)
            raise

    def _choose(self, steps: int, scalars: NDArray[Any]) -> None:
        """Time the variants that so many steps could use. Collective."""

        def fastest(variants: Sequence[Variant]) -> list[Variant]:
            buffers = {field.kind: field.buffer for field in self.fields}
            return trials.fastest(self._context, variants, buffers, scalars)

        self._fit(self.reach(self.runs(1)[0]))
        self.choice.settle(steps, fastest)
        self._context.device.synchronize()  # queued work may still use the plans
        self._reaches, self._plans, self._ready = {}, {}, {}

    def _load_scalars(self, plan: Plan, run: _Run, table: NDArray[Any], done: int, count: int) -> None:
        if len(table) > 1 or plan.scalars is not table:
            rows = table[done : done + count] if len(table) > 1 else table.repeat(count, axis=0)
            start, end = (self._reader.starts[min(number, len(self.kernels))] for number in (run[0], sum(run)))
            plan.work.bindings.set_scalars(rows[:, start:end].ravel())
            plan.scalars = table

    def _run_pass(self, plan: Plan, fields: Sequence[StoredField], stamp: int) -> None:
        storage, comm = self._context.storage, self._context.comm
        buffers = [field.buffer for field in fields] + storage.spares[: plan.spares]
        # This is `comm.stamped` without the cost of a block. A pass that sends nothing may differ between ranks.
        outer, comm.stamp = comm.stamp, comm.stamp ^ stamp
        try:
            plan.work.run(tuple([buffer.address for buffer in buffers] + plan.output_addresses))
        finally:
            comm.stamp = outer
        storage.rotate(fields, [buffers[slot] for slot in plan.afterwards])

    @property
    def fingerprint(self) -> list[str]:
        return self._reader.fingerprint

    def stamp_with(self, scalars: Mapping[str, Any]) -> int:
        return self._reader.stamp(scalars)

    def _fit(self, reach: Reach) -> None:
        """No view outlives an apply, so that is the moment for all the fields to move to wider buffers."""
        self._context.storage.widen(largest(reach.padding, self.least_padding))
        if not self._derived:
            self._context.storage.refit(self._catalogue.all_stored())

    def _prepare(self, fields: Sequence[StoredField], run: _Run) -> Plan:
        """Give the fields their padding, compile, and fill the constants' ghosts. Collective."""
        context, reach = self._context, self.reach(run)
        self._fit(reach)
        context.storage.require_spares(max(kernel.spares for kernel in self._kernels(run)))
        if self._padding != context.storage.padding:
            self._padding = context.storage.padding
            context.device.synchronize()
            self._plans.clear()
        key = (run, context.isolated)
        if key not in self._plans:
            with context.comm.busy("compiling"):
                self._plans[key] = Plan(context, self._kernels(run), reach, self.kinds)
        self._catalogue.halos.fill_constants(fields, constant_depths(reach))
        if self._epoch != context.storage.epoch:
            self._epoch, self._ready = context.storage.epoch, {}
        self._ready[key] = self._plans[key]
        return self._plans[key]


def steps_to_stop(done: int, steps: int, stops: Sequence[int] | None) -> int:
    """Deliver a held Ctrl-C if this is a stop. Otherwise, or if its handler returns, how many steps may follow."""
    stop = max(done, 1) if stops is None else next((each for each in stops if each >= done), steps)
    if stop > done:
        return stop - done
    try:
        interrupts.deliver()
    except BaseException as error:
        if stops is None:
            error.add_note(f"The call stopped after {done} of its {steps} steps, and can be carried on from there.")
        raise
    return steps - done
