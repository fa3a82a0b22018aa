"""`Tape`, the face of the gradients."""

import contextlib
import math
import numbers
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Self

import numpy as np

from oceanhalo.adjoint.holdings import Holdings
from oceanhalo.adjoint.loss import Loss
from oceanhalo.adjoint.recorder import DomainRecorder
from oceanhalo.adjoint.recording import Checkpoint, Recording
from oceanhalo.adjoint.sweep import Sweep, between
from oceanhalo.adjoint.wanted import Wanted
from oceanhalo.adjoint.weights import Weights
from oceanhalo.domain.core import DomainCore
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.errors import InputError, positive_number
from oceanhalo.faces import core_of, in_turn
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.notices import warn_once


class TapeCore:
    """The caller of any method holds the `turn`."""

    def __init__(self, domain: DomainCore, memory: int | None) -> None:
        self._domain, self._context, self.turn, self._memory = domain, domain.context, domain.turn, memory
        self.recording: Recording | None = None

    def begin(self) -> None:
        if self._context.tape is not None:
            raise InputError("Another tape is on in this domain. One tape gives the gradients of any number of losses.")
        if self.recording is not None:
            raise InputError(
                "This tape has been used. Make a new one for each run, as in `with oh.Tape(domain) as tape`."
            )
        self._domain.halos.require_idle()
        if not self._context.comm.agree(self._memory, "beginning a tape"):
            raise InputError("The ranks gave Tape different values of memory. Give all the least of them.")
        self.recording = Recording(self._context, self._memory)
        for context in self._context.family():
            context.tape = DomainRecorder(self.recording, context.catalogue())

    def end(self, failed: bool) -> None:
        assert self.recording is not None
        for context in self._context.family():
            context.tape = None
        self.recording.end(failed)

    def gradient(self, given: Any, wrt: Any) -> dict[Any, Any]:
        recording = self._finished()
        for context in self._context.family():
            context.domain().release_gradients()
        with recording.mark.again():
            loss = Loss(self._context, given)
        if changed := recording.changed_since_end(loss.evaluated):
            raise InputError(
                f"{', '.join(changed)} has changed since the tape ended, and the loss is computed from it. Take the "
                "gradient first, or do that while the tape is on."
            )
        entries = [*recording.entries, *loss.entries]
        wanted = Wanted(recording, entries, wrt)
        loss.require_recorded({target for entry in entries for _, target in entry.flows()})
        weights = Weights(
            between(wanted.sources, loss.targets, entries),
            loss.records,
            lambda state: state.weighted(recording.carried_ends[state], loss.carried.get(state, ())),
        )
        if not weights.active and self._context.comm.rank == 0:
            warn_once(
                "nothing on the tape leads from wrt to the loss, so its gradient is 0. Compute or paint the fields of "
                "the loss inside the tape's `with` block."
            )
        for entry in entries:
            entry.prepare(weights.active)
        with self._context.calling(wanted.stamp), self._set_aside(recording.holdings), contextlib.closing(weights):
            loss.seed(weights)
            sweep = Sweep(recording, weights)
            sweep.run()
            sweep.restore(Checkpoint(0, {}))
            found = wanted.gradients(weights)
        self._warn_unless_finite(found)
        return found

    def _warn_unless_finite(self, found: dict[Any, Any]) -> None:
        parts = (part for each in found.values() for part in (each.values() if isinstance(each, dict) else [each]))
        sums = [each.sum() if isinstance(each, Field) else np.sum(each) for each in parts]
        if not np.isfinite(sums).all() and self._context.comm.rank == 0:
            warn_once(
                "a gradient holds NaN or infinity. Check that the run is stable, and mask what is missing with where."
            )

    def _finished(self) -> Recording:
        if self.recording is None:
            raise InputError("The tape has recorded nothing. Run the model inside `with oh.Tape(domain) as tape:`.")
        if self._context.tape is not None:
            raise InputError("A tape is still on. Take the gradient after its `with` block.")
        if self.recording.is_broken:
            raise InputError("An error cut the tape's recording short, so it has no gradient. Record the run again.")
        self._domain.halos.require_idle()
        return self.recording

    @contextlib.contextmanager
    def _set_aside(self, holdings: Holdings) -> Iterator[None]:
        """The block may run steps on these. Afterwards they and the clocks are as they were."""
        steps, time = {each: each.steps for each in self._context.family()}, self._context.walls.time
        try:
            with holdings.set_aside():
                yield
        finally:
            for context, count in steps.items():
                context.steps = count
            self._domain.halos.set_time(time)


class Tape(Settled, Unpicklable):
    """Records what a `with` block does to a domain's fields, to give gradients afterwards.

    A tape is used for one block, and a domain has one tape on at a time. Every call is collective::

        with oh.Tape(domain) as tape:
            model.advance(dt=5.0, steps=100)
        gradient = tape.gradient(misfit, wrt=["eta", "viscosity"])

    Args:
        domain: The domain to record.
        memory: The most bytes that it keeps on each rank's device, the same number on all ranks. By default that is
            half of what is free. With less, `gradient` runs parts again, which changes no bit.
    """

    def __init__(self, domain: Domain, *, memory: float | None = None) -> None:
        if not isinstance(domain, Domain):
            raise InputError(f"Tape takes a Domain, as in oh.Tape(model.domain); got {domain!r}.")
        if memory is not None and (isinstance(memory, bool) or not isinstance(memory, numbers.Real)):
            raise InputError(f"memory is a number of bytes, such as 4e9; got {memory!r}.")
        self._oh_core = TapeCore(
            core_of(domain), None if memory is None else math.ceil(positive_number("memory", memory))
        )

    @in_turn
    def __enter__(self) -> Self:
        core_of(self).begin()
        return self

    @in_turn
    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        core_of(self).end(failed=error is not None)

    @in_turn
    def gradient(self, loss: Any, /, *, wrt: Any) -> dict[Any, Any]:
        """Compute the gradient of a loss, after the `with` block.

        It leaves the domain and the model as they were, and may be called again.

        Args:
            loss: A field or a derived quantity, whose sum at the tape's end is meant; an `oh.Misfit`; a pair
                `(values, weights)`, for the sum of weights times values; or a list of these, which are added up.
                Values may also be a record, particles, a spectrum's power or a light cone's map.
            wrt: What to differentiate with respect to, as a list or one thing. It takes fields or their names, for
                their values when the tape began; names of scalars; sources that `Points.inject` returned; particles;
                and a universe's `"delta"`, `"noise"` and cosmological parameters.

        Returns:
            A dict with the gradient for each thing in `wrt`. A field's is a field, a number's a float, and that of an
            array or an `oh.per_step` an array. A source's has the form of its values, and that of particles is a dict
            of arrays by coordinate and attribute. Floats and arrays are whole on all ranks.
        """
        return core_of(self).gradient(loss, wrt)

    def __repr__(self) -> str:
        recording = core_of(self).recording
        return f"<Tape of {recording.count if recording else 0} step(s)>"
