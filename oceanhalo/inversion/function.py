"""A user's run as a function of some inputs. An evaluation starts from the state that it finds, and puts that back."""

import contextlib
import reprlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oceanhalo.adjoint.entries import Entry
from oceanhalo.adjoint.loss import core_in_loss
from oceanhalo.adjoint.tape import Tape
from oceanhalo.domain.derived import Derived
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field, lent_field
from oceanhalo.domain.taping import Parameter
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.inversion.arrays import Floats, read, require_alike
from oceanhalo.inversion.inputs import Converted, Input, ScalarInput, inputs_of, parameters
from oceanhalo.inversion.snapshot import undone
from oceanhalo.models.model import Model
from oceanhalo.notices import warn_once

_NEARLY_ZERO = 1e-100

Run = Callable[..., Any]
Values = Mapping[Input, Floats]
"""An input that is left out stays as it is."""


class RunFunction:
    """`runs` are one function, or several that each start from the same state. Every method is collective."""

    def __init__(self, subject: Any, runs: Any, wrt: Any, memory: float | None, tiles: bool = False) -> None:
        self.domain: Domain = subject if isinstance(subject, Domain) else getattr(subject, "domain", subject)
        if not isinstance(self.domain, Domain):
            raise InputError(f"The first argument is the Model or the Domain that is run; got {reprlib.repr(subject)}.")
        self.runs: list[Run] = list(runs) if isinstance(runs, list | tuple) else [runs]
        if not self.runs or not all(map(callable, self.runs)):
            raise InputError(f"run is a function that takes the steps, not yet called; got {reprlib.repr(runs)}.")
        self.model = subject if isinstance(subject, Model) else None
        self.core, self.context, self._memory = core_of(self.domain), core_of(self.domain).context, memory
        self._first_parameters: dict[int, Mapping[str, set[float]]] = {}
        Tape(self.domain, memory=memory)  # which checks `memory`
        with self.core.turn:
            self.inputs = inputs_of(self.domain, self.model, self.runs, wrt, tiles)

    def present(self) -> dict[Input, Floats]:
        with self.core.turn:
            return {each: each.present() for each in self.inputs.values()}

    def check(self, values: Values) -> None:
        with self.context.comm.together("taking a run's inputs", may_be_slow=False):
            for each, array in values.items():
                if array.shape != each.shape:
                    whose = "this rank's tile of " * each.is_tile
                    raise InputError(f"The shape of {whose}{each.name} is {each.shape}; got {array.shape}.")
                if not np.isfinite(array).all():
                    raise InputError(
                        f"The values for {each.name} hold NaN or infinity. Bound it, or take shorter steps."
                    )
        whole = [array for each, array in values.items() if not each.is_tile]
        require_alike(
            self.context, whole, "The ranks gave the run different inputs. Give all of them the same numbers."
        )

    def set(self, values: Values) -> None:
        """Set the inputs outside a run, so that they keep these values."""
        with self.core.turn:
            self.check(values)
            for each, array in values.items():
                each.set(array)
            self._let_the_model_follow(values)

    def _let_the_model_follow(self, values: Values) -> None:
        """On a tape, the gradient passes through what the model does to a new state, such as masking its land."""
        converted = [each for each in values if isinstance(each, Converted)]
        with self.listing(converted):
            for each in converted:
                if isinstance(each.quantity, Field):
                    each.quantity.set(each.field)
            if self.model is not None:
                self.model.set(**{each.name: each.field for each in converted if not isinstance(each.quantity, Field)})

    @contextlib.contextmanager
    def listing(self, inputs: Iterable[Input]) -> Iterator[None]:
        """In the block, stencils and a tape find the fields in which converted inputs wait. The user never does."""
        fields = self.core.catalogue.fields
        waiting = {str(each.taped_as): each.field for each in inputs if isinstance(each, Converted)}
        fields.update(waiting)
        try:
            yield
        finally:
            for name in waiting:
                del fields[name]

    @contextlib.contextmanager
    def restoring(self) -> Iterator[Any]:
        """A block for one `evaluate`, after which all is as it was. It gives the Snapshot."""
        with self.core.turn:
            if self.context.tape is not None:
                raise InputError("A tape is on. This records the run itself, so call it outside `with oh.Tape(...)`.")
            with undone(self.core) as snapshot:
                yield snapshot

    def evaluate(self, run: Run, values: Values, *, taped: bool, then: Run) -> "Evaluation":
        """Set the inputs and run. `then` is given the result while the tape is still on."""
        values = {each: self._off_zero(each, array) for each, array in values.items()}
        for each, array in values.items():
            each.set(array)
        scalars = [each for each in self.inputs.values() if isinstance(each, ScalarInput)]
        keywords = {
            each.name: each.keyword(values[each] if each in values else each.present())
            for each in scalars
            if each.name in parameters(run)
        }
        if self.model is not None:  # a series is known by its identity
            keywords |= {name: self.model.scalars[name] for name in keywords if name in self.model.scalars}
        tape = Tape(self.domain, memory=self._memory) if taped else None
        self._note_evaluating(True)
        try:
            with tape or contextlib.nullcontext():
                self._let_the_model_follow(values)
                result = then(run(**keywords))
        finally:
            self._note_evaluating(False)
        evaluation = Evaluation(self, values, result, tape)
        if taped:
            self._warn_if_tied(run, evaluation.entries)
        return evaluation

    def _warn_if_tied(self, run: Run, entries: Sequence[Entry]) -> None:
        """A model's parameter that changes from call to call was probably computed from an input."""
        named, now = {each.name for each in self.inputs.values()}, defaultdict[str, set[float]](set)
        for name, value in (each for entry in entries for each in entry.keywords.items()):
            if isinstance(value, Parameter) and name not in named:
                now[name].add(value)
        first = self._first_parameters.setdefault(self.runs.index(run), now)
        if (changed := [name for name in now if now[name] != first[name]]) and self.context.comm.rank == 0:
            warn_once(
                f"{changed[0]} changes from one call of the run to the next, but is not in wrt, so the gradient holds "
                "it fixed. If it depends on an input, name both in wrt, and apply the chain rule outside the run."
            )

    def _note_evaluating(self, is_evaluating: bool) -> None:
        for context in self.context.family():
            context.is_evaluating = is_evaluating

    def _off_zero(self, each: Input, array: Floats) -> Floats:
        """An optimiser may try a bound of 0, at which a model would leave the term out, and have no gradient."""
        is_dropped = isinstance(each, ScalarInput) and each.name in self.core.catalogue.left_out_at_zero
        return np.array(_NEARLY_ZERO) if is_dropped and not array.ndim and array == 0 else array

    def require_result(self, thing: Any, remedy: str) -> None:
        if (core := core_in_loss(thing)) is None:
            raise InputError(f"The run returned {reprlib.repr(thing)}. {remedy}")
        if core.context not in self.context.family():
            raise InputError(f"The run returned {thing!r}, which belongs to another domain.")

    def settled(self, thing: Any) -> Any:
        """A derived quantity as a field of its own, whose gradient can be had when the other fields have moved on."""
        if not isinstance(thing, Derived) or self.context.tape is None:
            return thing
        core = core_of(thing)
        assert core.context.tape is not None
        core.context.storage.widen(core.refresh())
        field = lent_field(core.halos, replace(core.kind, name="a result"))
        core.context.tape.set(field, core)
        return Field(field)


class Evaluation:
    """What a run returned, and its tape if it has one."""

    def __init__(self, function: RunFunction, values: Values, result: Any, tape: Tape | None) -> None:
        self._function, self._values, self.result, self._tape = function, values, result, tape

    @property
    def entries(self) -> Sequence[Entry]:
        recording = None if self._tape is None else core_of(self._tape).recording
        assert recording is not None
        return recording.entries

    def used(self, inputs: Sequence[Input]) -> list[Input]:
        return [each for each in inputs if each.is_used(self.entries)]

    def gradients(self, weighted: Sequence[tuple[Any, Any]], inputs: Sequence[Input]) -> dict[Input, Floats]:
        """Of the sum of weights times values, for pairs of a result and its weights."""
        assert self._tape is not None
        for each in inputs:
            if isinstance(each, ScalarInput):
                each.require_passed_on(self._values[each], self.entries)
        with self._function.listing(self._values):
            found = self._tape.gradient(list(weighted), wrt=[each.taped_as for each in inputs])
        return {each: read(found[each.taped_as], each.is_tile).reshape(each.shape) for each in inputs}
