"""Traced stencils, ready to run for any number of steps."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from oceanhalo import interrupts
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.reach import Reach
from oceanhalo.domain import trials
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.inputs import InputReader, Inputs
from oceanhalo.domain.operation import Operation
from oceanhalo.domain.parts import Drain, Feed
from oceanhalo.domain.passage import Passage
from oceanhalo.domain.plan import Plan
from oceanhalo.domain.skipping import Skipper, skippers_of
from oceanhalo.domain.storage import StoredField
from oceanhalo.domain.variants import Choice, Variant
from oceanhalo.grid.box import largest
from oceanhalo.grid.walls import takes_time

_Run = tuple[int, int]
"""The kernels of one pass: the number of the first, and how many run. After the last comes the first again."""


class Program:
    """A step's kernels, and the passes that run them. All that decides its exchanges is known to all ranks alike."""

    def __init__(self, catalogue: Catalogue, kernels: Sequence[Kernel], *, derived: bool = False) -> None:
        """A `derived` quantity's kernels are no step, and its result is not among the `fields`."""
        self._context = context = catalogue.context
        self._catalogue, self.kernels, self._derived, layout = catalogue, list(kernels), derived, context.layout
        reaches = [Reach.on(layout, [kernel]) for kernel in kernels]
        for kernel, reach in zip(kernels, reaches, strict=True):
            layout.require_fit(reach.depth, f"Stencil {kernel.name}")
        self.least_padding = largest(*(reach.padding for reach in reaches))
        read = [kind for kernel in kernels for reads in kernel.reads.values() for kind, _ in reads]
        read += [kind for kernel in kernels if kernel.mask for kind in kernel.mask.probe.fields]
        self.kinds = list(dict.fromkeys([*(result for kernel in kernels for result in kernel.results), *read]))
        self.fields = [catalogue.stored(kind.name) for kind in self.kinds if catalogue.stores(kind.name)]
        results = (kind.name for kernel in kernels for kind in kernel.written)
        self.writes = [name for name in dict.fromkeys(results) if name in catalogue.fields]
        self._reader = InputReader(catalogue, self.kernels, any(takes_time(kind.walls) for kind in self.kinds))
        self.choice = Choice(context, self.kernels, once=derived)
        self._passages: dict[_Run, Passage] = {}
        self._skippers = skippers_of(catalogue, self.kernels)
        self.taped: Any = None
        """What tapes have compiled for this program, kept for the next tape."""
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
        return self._passage(run).reach

    def _passage(self, run: _Run) -> Passage:
        if run not in self._passages:
            patches = skipper.patches if (skipper := self.skipper(run)) else None
            self._passages[run] = Passage(self._catalogue.halos, self._kernels(run), self.kinds, patches)
        return self._passages[run]

    def skipper(self, run: _Run) -> Skipper | None:
        """The skipper of the run's masked kernel, if it has one. Such a run has no other stencil."""
        return next((each for number, each in self._skippers.items() if run[0] <= number < sum(run)), None)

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
            if interrupted := interrupts.pending():  # its handler may do anything
                count = min(count, steps_to_stop(done, steps, stops))
            self.run_steps(fields, inputs, done, count, follows=done > 0 and not interrupted)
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

    def run_steps(
        self, fields: Sequence[StoredField], inputs: Inputs, done: int, count: int, follows: bool = False
    ) -> None:
        """The next steps of a call, which are no more than go on one exchange. Each `follows` the last if nothing else
        has happened in between."""
        context = self._context
        if context.tape is None or self._derived:
            self.run_passes(fields, inputs, done, count, follows)
        else:
            context.tape.steps(self, fields, inputs, done, count)
        context.steps += 0 if self._derived else count
        self.steps_taken += count

    def run_passes(
        self, fields: Sequence[StoredField], inputs: Inputs, done: int, count: int, follows: bool = False
    ) -> None:
        """The same, without counting them or telling a tape."""
        context, begun = self._context, False
        try:
            if inputs.times is not None:
                context.walls.time = inputs.times[done]
            for run in self.runs(count):
                passage = self._passages.get(run) or self._passage(run)
                plan, begun = passage.ready() or self._prepare(fields, passage), not self._derived
                self._load_scalars(plan, run, inputs.table, done, count)
                if self._skippers and (skipper := self.skipper(run)):
                    context.timed("interior", skipper.prepare, fields, inputs.keywords, count, follows)
                passage.run(plan, fields, inputs.stamp)
                if plan.outputs:
                    inputs.deliver(plan.outputs)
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
        self._passages = {}

    def _load_scalars(self, plan: Plan, run: _Run, table: NDArray[Any], done: int, count: int) -> None:
        if len(table) > 1 or plan.scalars is not table:
            rows = table[done : done + count] if len(table) > 1 else table.repeat(count, axis=0)
            start, end = (self._reader.starts[min(number, len(self.kernels))] for number in (run[0], sum(run)))
            plan.work.bindings.set_scalars(rows[:, start:end].ravel())
            plan.scalars = table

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

    def _prepare(self, fields: Sequence[StoredField], passage: Passage) -> Plan:
        self._fit(passage.reach)
        self._context.storage.require_spares(passage.spares)
        return passage.prepare(fields)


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
