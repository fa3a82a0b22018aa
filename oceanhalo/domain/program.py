"""Traced stencils, ready to run for any number of steps."""

import functools
import operator
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo import interrupts
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.reach import Reach
from oceanhalo.domain import trials
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.choosing import Choice
from oceanhalo.domain.context import Context
from oceanhalo.domain.field import Field
from oceanhalo.domain.plan import Plan, constant_depths
from oceanhalo.domain.variants import Variant
from oceanhalo.grid.box import Index
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.scalars import PerStep, ScalarTable, scalar_value

_Run = tuple[int, int]
"""Part of the endless round of the kernels: the first, and how many."""
_set = object.__setattr__
"""Past a field's guard on its attributes, which a small step would feel."""


class Program:
    """All that decides the exchanges here is known to all ranks alike."""

    def __init__(
        self, context: Context, catalogue: Catalogue, kernels: Sequence[Kernel], result: Field | None = None
    ) -> None:
        """`result` is a derived quantity's field, which the catalogue does not have."""
        self._result = result
        self._context, self._catalogue, self.kernels = context, catalogue, list(kernels)
        layout = context.layout
        for kernel in kernels:
            layout.require_fit(Reach.on(layout, [kernel]).depth, f"Stencil {kernel.name}")
        read = [kind for kernel in kernels for reads in kernel.reads.values() for kind, _ in reads]
        self._kinds = list(dict.fromkeys([*(result for kernel in kernels for result in kernel.results), *read]))
        self.fields = [result if result and result._kind == kind else catalogue.of_kind(kind) for kind in self._kinds]
        self._columns = [0]
        for kernel in kernels:
            self._columns.append(self._columns[-1] + len(kernel.scalars))
        self._scalar_table = ScalarTable([node for kernel in kernels for node in kernel.scalars], context.device.dtype)
        self.choice = Choice(context, self.kernels, once=result is not None)
        self._reaches: dict[_Run, Reach] = {}
        self._plans: dict[tuple[_Run, bool], Plan] = {}
        self._ready: dict[_Run, Plan] = {}
        self._epoch = -1
        self._padding: Index = ()
        self._given: tuple[Any, ...] | None = None
        self._table: NDArray[Any]
        self._stamp = 0

    @property
    def steps_per_exchange(self) -> int:
        return self.choice.steps_per_exchange

    def runs(self, steps: int) -> list[_Run]:
        """The passes of the next steps, as many as go on one exchange."""
        if self.steps_per_exchange:
            return [(0, min(steps, self.steps_per_exchange) * len(self.kernels))]
        return [(number, 1) for number in range(len(self.kernels))]

    def _kernels(self, run: _Run) -> list[Kernel]:
        if self.steps_per_exchange:
            return self.choice.kernels(run[1] // len(self.kernels))
        return [self.choice.single.kernels[run[0]]]

    def reach(self, run: _Run) -> Reach:
        if run not in self._reaches:
            self._reaches[run] = Reach.on(self._context.layout, self._kernels(run))
        return self._reaches[run]

    @functools.cached_property
    def fingerprint(self) -> list[str]:
        """Of the arithmetic, and of the fields that it reads and writes."""
        results = ({kind.name: value for kind, value in kernel.results.items()} for kernel in self.kernels)
        return [graph.fingerprint(each) for each in results]

    def run(self, steps: int, keywords: Mapping[str, Any], stops: Sequence[int] | None = None) -> None:
        """Ctrl-C takes effect after one of the `stops`, which count steps; by default after any step."""
        context, table = self._context, self._scalars(steps, keywords)
        if context.spoiled:
            context.require_whole(self.fields)
        if self.choice.is_open(steps):
            self._choose(steps, table[0])
        done = 0
        while done < steps:
            count = min(steps - done, self.steps_per_exchange or 1)
            if interrupts.pending():
                count = min(count, _steps_to_stop(done, steps, stops))
            self._run_steps(table, done, count)
            done += count
        context.comm.at_step(context.steps)

    def _run_steps(self, table: NDArray[Any], done: int, count: int) -> None:
        context, begun = self._context, False
        try:
            for run in self.runs(count):
                plan = (self._ready.get(run) if self._epoch == context.epoch else None) or self._prepare(run)
                begun = self._result is None
                self._run_pass(plan, run, table, done, count)
            context.steps += 0 if self._result else count
        except BaseException:
            if begun:
                context.spoil(self._catalogue.of_kind(kind) for kernel in self.kernels for kind in kernel.results)
            raise

    def _choose(self, steps: int, scalars: NDArray[Any]) -> None:
        """Time the variants that so many steps could use. Collective."""

        def fastest(variants: Sequence[Variant]) -> list[Variant]:
            buffers = {field._kind: field._buffer for field in self.fields}
            return trials.fastest(self._context, variants, buffers, scalars)

        self._fit(Reach.on(self._context.layout, self.kernels))
        self.choice.settle(steps, fastest)
        self._context.device.synchronize()  # queued work may still use the plans
        self._reaches, self._plans, self._ready = {}, {}, {}

    def _run_pass(self, plan: Plan, run: _Run, table: NDArray[Any], done: int, count: int) -> None:
        if len(table) > 1 or plan.scalars is not table:
            rows = table[done : done + count] if len(table) > 1 else table.repeat(count, axis=0)
            end = self._columns[min(run[0] + run[1], len(self.kernels))]
            plan.work.bindings.set_scalars(rows[:, self._columns[run[0]] : end].ravel())
            plan.scalars = table
        spares = self._context.storage.spares
        buffers = [field._buffer for field in self.fields] + spares[: plan.spares]
        # As `comm.stamped`, which a small step would feel. A pass that sends nothing may differ between ranks.
        comm = self._context.comm
        outer, comm.stamp = comm.stamp, comm.stamp ^ self._stamp
        try:
            plan.work.run(tuple([buffer.address for buffer in buffers]))
        finally:
            comm.stamp = outer
        for field, slot in zip(self.fields, plan.afterwards, strict=False):
            _set(field, "_buffer", buffers[slot])
        spares[: plan.spares] = [buffers[slot] for slot in plan.afterwards[len(self.fields) :]]

    def _scalars(self, steps: int, keywords: Mapping[str, Any]) -> NDArray[Any]:
        """One row for each step, or one for all."""
        given = tuple(keywords.values())
        if self._given is None or not all(map(operator.is_, given, self._given)):
            values = {name: scalar_value(name, v, steps) for name, v in keywords.items() if not isinstance(v, Field)}
            rows = steps if any(isinstance(value, PerStep) for value in given) else 1
            self._table = self._scalar_table(self._catalogue.numbers | values, rows)
            if self._context.comm.size > 1:
                self._stamp = self.stamp_with(values)
            # Only what cannot change is known again by its identity.
            self._given = given if all(isinstance(value, float | int | Field) for value in given) else None
        return self._table

    def stamp_with(self, scalars: Mapping[str, Any]) -> int:
        used = (scalars[name] for name in self._scalar_table.names if name in scalars)
        return self._context.stamp(self.fingerprint, [zlib.crc32(np.float64(value).tobytes()) for value in used])

    def _fit(self, reach: Reach) -> None:
        """No view outlives an apply, so that is the moment for all the fields to move to wider buffers."""
        self._context.epoch += self._context.storage.widen(reach.padding)
        for field in self.fields if self._result else self._catalogue.everything():
            field._refit()

    def _prepare(self, run: _Run) -> Plan:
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
                self._plans[key] = Plan(context, self._kernels(run), reach, self._kinds)
        depths: dict[FieldType, Index] = constant_depths(reach)
        for field in sorted(self.fields, key=lambda field: field.name):
            if field._kind in depths:
                field._fill_ghosts(depths[field._kind])
        if self._epoch != context.epoch:
            self._epoch, self._ready = context.epoch, {}
        self._ready[run] = self._plans[key]
        return self._plans[key]


def _steps_to_stop(done: int, steps: int, stops: Sequence[int] | None) -> int:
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
