"""The entry for steps of stencils and taps."""

import functools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo import interrupts
from oceanhalo.adjoint.entries import Active, Entry, Frame, Needs
from oceanhalo.adjoint.keeping import Keeping
from oceanhalo.adjoint.kernels import ALL_SCALARS, Spread, flows_of
from oceanhalo.adjoint.readings import Readings
from oceanhalo.adjoint.reversal import Earlier, Leg, Reversal, Role
from oceanhalo.adjoint.weights import DomainWeights
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.taps import Tapping, Taps
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.field import Field
from oceanhalo.domain.halo.tapping import owned_rows
from oceanhalo.domain.inputs import Inputs
from oceanhalo.domain.keywords import parameter_of
from oceanhalo.domain.parts import FedSteps
from oceanhalo.domain.program import Program
from oceanhalo.domain.storage import StoredField
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.scalars import PerStep, Picked, is_supplied, scalar_value


class _Analysis:
    """What tapes know of a program. Things are named here as its kernels name them."""

    def __init__(self, program: Program) -> None:
        flows = dict.fromkeys(flow for kernel in program.kernels for flow in flows_of(kernel))
        self.flows = [flow for flow in flows if not any(map(_is_supplied, flow))]
        written = (kind for kernel in program.kernels for kind in kernel.written)
        self.written = list(dict.fromkeys(kind for kind in written if not kind.constant))
        """Without the working fields of columns, whose values no later stencil reads."""
        self.things = frozenset([*(thing for flow in self.flows for thing in flow), *self.written])
        self.reversals: dict[frozenset[Hashable], tuple[Reversal, Keeping]] = {}


def _is_supplied(thing: Hashable) -> bool:
    name = thing.name if isinstance(thing, FieldType) else thing
    return isinstance(name, str) and is_supplied(name)


class Steps(Entry):
    """Consecutive steps of one call, from its step `first` on."""

    fields: Sequence[StoredField]
    writes: Sequence[StoredField]

    def __init__(
        self, catalogue: Catalogue, program: Program, fields: Sequence[StoredField], inputs: Inputs, first: int
    ) -> None:
        super().__init__(catalogue.halos)
        self._catalogue, self.program, self.fields, self.inputs, self.first = catalogue, program, fields, inputs, first
        program.taped = program.taped or _Analysis(program)
        self._analysis: _Analysis = program.taped
        self._bound: dict[Any, Any] = {
            **dict(zip(program.kinds, fields, strict=True)),
            **inputs.feeds,
            **inputs.drains,
        }
        self.writes, self.keywords = [self._bound[kind] for kind in self._analysis.written], inputs.keywords
        self._first_rows = {kernel: drain.shape[0] for kernel, drain in inputs.drains.items()}
        self._chosen: tuple[Active, tuple[Reversal, Keeping]] | None = None

    def _outside(self, thing: Hashable) -> Hashable:
        """What stands for it among all the entries."""
        return parameter_of(thing) if isinstance(thing, str) else self._bound[thing]

    def flows(self) -> Iterable[tuple[Hashable, Hashable]]:
        return [(self._outside(source), self._outside(target)) for source, target in self._analysis.flows]

    def _reversal(self, active: Active) -> tuple[Reversal, Keeping]:
        """Its steps backward and forward for this gradient."""
        if self._chosen is None or self._chosen[0] is not active:
            things, known = self._analysis.things, self._analysis.reversals
            own = (
                things | {ALL_SCALARS} if active is None else frozenset(t for t in things if self._outside(t) in active)
            )
            if own not in known:
                known[own] = self._new_reversal(own)
            self._chosen = (active, known[own])
        return self._chosen[1]

    def _new_reversal(self, active: frozenset[Hashable]) -> tuple[Reversal, Keeping]:
        kernels, drains = self.program.kernels, self.inputs.drains
        with self.context.comm.busy("compiling"):
            reversal = Reversal(self._catalogue.weak, kernels, active, {k: d.transposed() for k, d in drains.items()})
            self.storage.widen(reversal.padding)  # now, so that what is kept need not move later
        return reversal, Keeping(self._catalogue.halos, self.program, reversal.changing)

    def prepare(self, active: Active) -> None:
        self._reversal(active)[0].require_fit()

    def needs(self, active: Active) -> Needs:
        reversal, keeping = self._reversal(active)
        new = keeping.new or [kind for _, kind in reversal.changing[:1]]  # steps that only swap fields need frames too
        step_bytes = sum(self.storage.most_bytes(kind.varies) for kind in new)
        return Needs(step_bytes, [self._bound[kind] for kind in (*reversal.steady, *keeping.inherited)])

    def _ready(self) -> Inputs:
        self.storage.refit(self.fields)
        if not self.is_replay:
            return self.inputs
        self.context.walls.time = self.time
        return self.inputs._replace(drains={})

    def advance(self, start: int, stop: int) -> None:
        inputs = self._ready()
        self.storage.unshare(self.writes)
        for at, count in self._runs(start, stop, self.program.steps_per_exchange or 1):
            self.program.run_passes(self.fields, inputs, self.first + at, count)

    def keep(self, start: int, stop: int, active: Active) -> list[Frame]:
        reversal, keeping = self._reversal(active)
        if reversal.changing:
            inputs, runs = self._ready(), self._runs(start, stop, keeping.most_steps)
            kept = [each for at, count in runs for each in keeping.run(self.fields, inputs, self.first + at, count)]
        else:
            self.advance(start, stop)
            kept = [{}] * (stop - start)
        steady = {self._bound[kind]: self.storage.keep(self._bound[kind]) for kind in reversal.steady}
        return [Frame(each, steady) for each in kept]

    def _runs(self, start: int, stop: int, most: int) -> Iterator[tuple[int, int]]:
        for at in range(start, stop, most):
            if self.is_replay:
                interrupts.deliver()
            yield at, min(most, stop - at)

    def reverse(self, start: int, stop: int, frames: Sequence[Frame], weights: DomainWeights) -> None:
        reversal = self._reversal(weights.active)[0]
        if not reversal.stages:
            return
        self.restore(frames[0].steady)
        scalars = self._scalars(reversal, start, stop, weights)
        series = {
            label: value
            for label, value in self.keywords.items()
            if isinstance(value, PerStep) and parameter_of(label) in weights.active
        }
        read = {stage: Readings(self.context.device, stop - start) for stage in reversal.feeds}
        for done, count in self._runs(0, stop - start, 1 if series else reversal.most_steps):
            last = stop - start - 1 - done
            times = self.inputs.times
            self.context.walls.time = self.time if times is None else times[self.first + start + last]
            for leg in reversal.legs(count):
                rows = scalars[last + 1 - count : last + 1][::-1, leg.columns]
                for stage, entries in self._run(leg, rows, frames, last, weights).items():
                    read[stage].take(entries)
            for label, values in series.items():
                _add_step(weights, label, values, self.first + start + last)
        for stage, readings in read.items():
            self._add_fed(weights, stage, reversal.feeds[stage], start, readings.rows()[::-1])

    def _scalars(self, reversal: Reversal, start: int, stop: int, weights: DomainWeights) -> NDArray[Any]:
        values = {
            name: v.values[self.first + start : self.first + stop]
            if isinstance(v, PerStep)
            else scalar_value(name, v, 1)
            for name, v in self.keywords.items()
            if not isinstance(v, Field)
        }
        rows = {k: weights.records[self._bound[k]][self._first_rows[k] :][start:stop] for k in reversal.drains.values()}
        return reversal.scalars(values, rows, stop - start)

    def _run(
        self, leg: Leg, scalars: NDArray[Any], frames: Sequence[Frame], last: int, weights: DomainWeights
    ) -> Mapping[Kernel, Any]:
        passage = leg.passage
        field_for = functools.partial(self._field_for, frames, last, weights)
        fields = list(map(field_for, passage.kinds, leg.roles))
        self.storage.refit(fields)
        plan = passage.ready() or passage.fitted(fields)
        plan.work.bindings.set_scalars(scalars.ravel())
        with self.storage.lending_spares(passage.spares):
            passage.run(plan, fields, self.inputs.stamp)
        return plan.outputs

    def _field_for(
        self, frames: Sequence[Frame], last: int, weights: DomainWeights, kind: FieldType, role: Role
    ) -> StoredField:
        if isinstance(role, Earlier):
            buffer, filled, _ = frames[last - role.step].changing[role.need]
            return StoredField(kind, buffer, filled=filled)
        if isinstance(role, Spread):
            source = role.source if isinstance(role.source, str) else self._stored(role.source)
            return weights.spread(source, role).stored
        return self._stored(kind) if role is None else weights.weight(self._stored(role)).stored

    def _stored(self, kind: FieldType) -> StoredField:
        """A field of the steps, or a hidden one of their adjoints."""
        return self._bound.get(kind) or self._catalogue.stored(kind.name)

    def _add_fed(self, weights: DomainWeights, stage: Kernel, kernel: Kernel, start: int, own: NDArray[Any]) -> None:
        """From the weights of this rank's entries at some steps, those of the values that a feed gave."""
        assert isinstance(stage, Tapping) and isinstance(kernel, Tapping)
        entries = np.empty((len(own), len(stage.taps.cells)))
        share = (owned_rows(self.context.tile, stage.taps), own)
        for columns, values in self.context.comm.allgather(share, "the gradient of injected values"):
            entries[:, columns] = values
        weights.fed[self._bound[kernel]].append(FedSteps(self.keywords, self.first + start, _fed(kernel.taps, entries)))


def _fed(taps: Taps, entries: NDArray[Any]) -> NDArray[np.float64]:
    """The transpose of some taps, on rows of the weights of their distinct entries."""
    from scipy.sparse import csr_array  # slow to import

    places = np.unique(taps.cells, axis=0, return_inverse=True)[1].ravel()
    transpose = csr_array((taps.weights, (taps.columns, places)), (taps.width, entries.shape[1]))
    return np.asarray(transpose @ entries.T + 0.0).T


def _add_step(weights: DomainWeights, label: str, series: PerStep, step: int) -> None:
    origin, place = (series.origin, series.places[step]) if isinstance(series, Picked) else (series, step)
    if (label, origin) not in weights.per_step:
        weights.per_step[label, origin] = np.zeros(len(origin.values))
    weights.per_step[label, origin][place] += weights.total(label)
