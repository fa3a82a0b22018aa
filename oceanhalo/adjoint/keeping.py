"""A program's steps forward, in a way that keeps what their adjoints will read.

Nothing is copied. A kernel writes to a spare where it would have overwritten a value that is kept, and the tape takes
the old buffer.
"""

import itertools
import weakref
from collections.abc import Collection, Sequence
from typing import NamedTuple

from oceanhalo.adjoint.reversal import Need
from oceanhalo.compiler.kernel import Buffer, Kernel, Spare
from oceanhalo.compiler.marching import marched
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.inputs import Inputs
from oceanhalo.domain.passage import Passage
from oceanhalo.domain.program import Program
from oceanhalo.domain.storage import Kept, StoredField
from oceanhalo.stencils.graph import FieldType

KeptStep = dict[Need, Kept]


class _Taken(NamedTuple):
    step: int
    need: Need
    field: int
    """The field's place among the program's."""
    slot: int


class _Leg(NamedTuple):
    passage: Passage
    columns: slice
    written: Sequence[int]
    """The fields whose first buffers it writes."""
    taken: Sequence[_Taken]


class Keeping:
    def __init__(self, halos: Halos, program: Program, needs: Collection[Need]) -> None:
        self._halos, self._context = halos, halos.context
        self._program: Program = weakref.proxy(program)  # which keeps this
        self._needs = [[kind for at, kind in needs if at == number] for number in range(len(program.kernels))]
        self._starts = list(itertools.accumulate((len(kernel.scalars) for kernel in program.kernels), initial=0))
        self._held = self._held_before_each()
        self.inherited, self.new = self._held_by_a_step()
        """The fields whose values a step finds kept by the one before, and one for each value that it keeps itself."""
        overwrites = (
            not self._can_avoid(k) and held & set(k.written)
            for k, held in zip(program.kernels, self._held, strict=True)
        )
        self._alone = any(overwrites) or not program.steps_per_exchange
        """Whether each kernel has a pass to itself, before which a value that it must overwrite can be copied."""
        self._legs: dict[int, list[_Leg]] = {}

    @property
    def most_steps(self) -> int:
        return 1 if self._alone else self._program.steps_per_exchange

    def run(self, fields: Sequence[StoredField], inputs: Inputs, done: int, steps: int) -> list[KeptStep]:
        context, kept = self._context, [KeptStep() for _ in range(steps)]
        if inputs.times is not None:
            context.walls.time = inputs.times[done]
        rows = inputs.table[done : done + steps] if len(inputs.table) > 1 else inputs.table.repeat(steps, axis=0)
        for leg in self._legs_for(steps):
            plan = leg.passage.ready() or leg.passage.fitted(fields)
            plan.work.bindings.set_scalars(rows[:, leg.columns].ravel())
            with context.storage.lending_spares(leg.passage.spares):
                # A kernel that is alone may overwrite what it needs, so that is kept first, and then copied.
                self._take(leg.taken if self._alone else (), fields, kept)
                context.storage.unshare([fields[place] for place in leg.written])
                self._take(() if self._alone else leg.taken, fields, kept)
                leg.passage.run(plan, fields, inputs.stamp)
            inputs.deliver(plan.outputs)
        return kept

    def _take(self, taken: Sequence[_Taken], fields: Sequence[StoredField], kept: Sequence[KeptStep]) -> None:
        storage = self._context.storage
        for step, need, place, slot in taken:
            buffer = fields[slot].buffer if slot < len(fields) else storage.spares[slot - len(fields)]
            kept[step][need] = Kept(storage.share(buffer), fields[place].filled, None)

    def _can_avoid(self, kernel: Kernel) -> bool:
        return kernel.is_stencil and kernel.varies == self._context.storage.axes

    def _held_before_each(self) -> list[set[FieldType]]:
        """For each kernel, the fields whose buffers are kept when it runs, once the steps have become alike."""
        held, found = set[FieldType](), list[set[FieldType]]()
        for kernel, needs in list(zip(self._program.kernels, self._needs, strict=True)) * len(self._program.kinds):
            found.append(held := held | set(needs))
            held = _held_after(kernel, held)
        return found[-len(self._needs) :]

    def _held_by_a_step(self) -> tuple[set[FieldType], list[FieldType]]:
        after = [_held_after(kernel, held) for kernel, held in zip(self._program.kernels, self._held, strict=True)]
        new = [
            kind
            for needs, held in zip(self._needs, after[-1:] + after, strict=False)
            for kind in needs
            if kind not in held
        ]
        return after[-1], new

    def _legs_for(self, steps: int) -> list[_Leg]:
        if steps not in self._legs:
            numbers = range(len(self._needs))
            groups = [[(0, n)] for n in numbers] if self._alone else [list(itertools.product(range(steps), numbers))]
            self._legs[steps] = [self._leg(group) for group in groups]
        return self._legs[steps]

    def _leg(self, group: Sequence[tuple[int, int]]) -> _Leg:
        """For some kernels, each as its step and its number in that."""
        kinds, kernels, written, taken = self._program.kinds, [], set[int](), []
        spares = map(Spare, range(sum(len(self._program.kernels[number].results) + 1 for _, number in group)))
        holders: list[Buffer] = [*kinds, *spares]
        slots = {holder: slot for slot, holder in enumerate(holders)}
        held, chosen = {slots[kind] for kind in self._held[group[0][1]]}, self._program.choice.single.kernels
        for step, number in group:
            taken += [_Taken(step, (number, kind), kinds.index(kind), slots[kind]) for kind in self._needs[number]]
            held |= {slots[kind] for kind in self._needs[number]}
            kernel = self._avoiding(chosen[number], [h for h, slot in slots.items() if slot in held])
            written |= {slots[kernel.homes[kind]] for kind in kernel.written if kind in kernel.computed}
            kernels.append(kernel)
            slots = kernel.holders_after(slots)
        columns = slice(self._starts[group[0][1]], self._starts[group[-1][1] + 1])
        own = sorted(slot for slot in written if slot < len(kinds))
        return _Leg(Passage(self._halos, kernels, kinds), columns, own, taken)

    def _avoiding(self, kernel: Kernel, held: Collection[Buffer]) -> Kernel:
        in_the_way = self._can_avoid(kernel) and any(kernel.homes[kind] in held for kind in kernel.computed)
        if not in_the_way:
            return kernel
        other = Kernel(kernel.name, kernel.results, kernel.march, held)
        return marched(other, kernel.across_warps) if kernel.marches else other


def _held_after(kernel: Kernel, held: set[FieldType]) -> set[FieldType]:
    return held - set(kernel.written) | {new for new, old in kernel.renamed.items() if old in held}
