"""What a gradient is of: a sum of weights times the values of fields, derived quantities and records."""

import reprlib
from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.adjoint.kernels import weight_kind
from oceanhalo.adjoint.setting import evaluation
from oceanhalo.adjoint.steps import Steps
from oceanhalo.adjoint.weights import Weights
from oceanhalo.domain.context import Context
from oceanhalo.domain.field import Field, FieldCore, temporary
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.quantity import Quantity, QuantityCore
from oceanhalo.domain.storage import StoredField
from oceanhalo.domain.taping import Backward, Carried, Held, Nonlinear, Recorded, Result, recorded_of
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.marks import warn_if_marked
from oceanhalo.particles.given import numbers
from oceanhalo.particles.point_sources import digest


class _Term(NamedTuple):
    halos: Halos
    field: StoredField
    weights: Any
    entry: Steps | None
    """For a derived quantity: the step that computes it into that field."""


class Loss:
    """A user's loss, checked and sorted into fields, records and particles with their weights. Collective."""

    def __init__(self, context: Context, given: Any) -> None:
        self._context = context
        self._terms: list[_Term] = []
        self.records: dict[Hashable, NDArray[np.float64]] = {}
        self.carried: dict[Carried, list[Any]] = {}
        self.evaluated: list[Held] = []
        """What its gradient is computed from, as that is now."""
        for pair in _pairs(given):
            values, weights = _linearised(pair)
            if (core := core_in_loss(values)) is None:
                raise _not_a_loss(values)
            if core.context not in context.family():
                raise InputError(f"{values!r} belongs to another domain than the tape's.")
            if values is not pair[0] and isinstance(core, FieldCore | Carried):
                self.evaluated.append(core.stored if isinstance(core, FieldCore) else core)
            if isinstance(core, Recorded):
                self.records[core] = self.records.get(core, 0.0) + self._for_record(values, core, weights)
            elif isinstance(core, Carried):
                self.carried.setdefault(core, []).append(weights)
            else:
                self._terms.append(self._term(values, weights))
        self.entries = [term.entry for term in self._terms if term.entry]
        self.evaluated += [field for entry in self.entries for field in entry.fields]
        self.targets: list[Hashable] = [*(term.field for term in self._terms), *self.records, *self.carried]

    def _term(self, quantity: Quantity, weights: Any) -> _Term:
        core = core_of(quantity)
        catalogue, storage = core.context.catalogue(), core.context.storage
        if isinstance(core, FieldCore):
            storage.require_whole([core.stored])
            return _Term(core.halos, core.stored, weights, None)
        if not quantity.shape and numbers(f"The weight for {quantity!r}", weights).shape:
            raise InputError(f"{quantity!r} is one number. Give one number as its weight.")
        program, result = evaluation(catalogue, core, core.kind)
        storage.require_whole(program.fields)
        warn_if_marked([*core.captured(), *core.scalars.values()], "a number in the loss")
        entry = Steps(catalogue, program, program.fields, program.inputs(1, core.scalars, ()), 0)
        return _Term(core.halos, result, weights, entry)

    def _for_record(self, face: object, record: Recorded, weights: Any) -> NDArray[np.float64]:
        what = f"The weights for {'an array' if isinstance(record, Result) else repr(face)}"
        with self._context.comm.together("taking a record's weights"):
            array = numbers(what, weights).astype(np.float64)
            if array.shape not in ((), record.shape):
                raise InputError(
                    f"{what} have the shape {array.shape}. Give one number, or the {record.shape} of its values."
                )
            if not np.isfinite(array).all():
                raise InputError(f"{what} hold NaN or infinity. Give 0 for the values that do not count.")
        if not self._context.comm.agree(digest(array), "comparing weights"):
            raise InputError(f"{what} differ between the ranks. Pass all of them on every rank.")
        return np.broadcast_to(array, record.shape)

    def require_recorded(self, recorded: Collection[Hashable]) -> None:
        if any(isinstance(each, Result | Carried) and each not in recorded for each in (*self.records, *self.carried)):
            raise InputError(
                "The loss has a spectrum, a map or particles that this tape did not record. Compute them inside its "
                "`with` block."
            )
        if any(record not in recorded for record in self.records):
            raise InputError("The loss has a record that took no values while the tape was on. Put it in the step.")

    def seed(self, whole: Weights) -> None:
        """Give the fields their weights at the tape's end. They must have the values of that moment."""
        for state in self.carried:  # now, so that its weights are checked whatever wrt is
            whole.carried(state)
        for halos, field, given, entry in self._terms:
            weights = whole.on(halos)
            add_weights(weights, halos, field, given)
            if entry and field in weights.active:
                with entry.holdings.set_aside():  # so that the sweep can use this memory
                    entry.reverse(0, 1, entry.keep(0, 1, weights.active), weights)
                weights.clear(field)


def core_in_loss(values: Any) -> QuantityCore | Recorded | Carried | None:
    """None for what a loss cannot weight."""
    return core_of(values) if isinstance(values, Quantity) else recorded_of(values)


def add_weights(backward: Backward, halos: Halos, field: StoredField, given: Any) -> None:
    """Add a user's weights, as `Field.set` takes them, to a field's."""
    with temporary(halos, replace(weight_kind(field.kind), name="weights")) as own:
        Field(own).set(given)
        if not np.isfinite(Field(own).sum()):
            raise InputError("The weights hold NaN or infinity. Give 0 for the entries that do not count.")
        if field in backward.active:
            halos.context.device.add(backward.weight(field).stored.buffer.view(own.owned), own.entries())


def is_pair(thing: Any) -> bool:
    """A power spectrum is a tuple too."""
    return isinstance(thing, tuple) and not recorded_of(thing)


def _pairs(given: Any) -> list[tuple[Any, Any]]:
    """A pair may stand alone, and so may a quantity, whose weight is then 1."""
    if not isinstance(given, list | tuple) or recorded_of(given):
        return [(given, 1.0)]
    if isinstance(given, tuple) and len(given) == 2 and not any(map(is_pair, given)):
        return [given]
    pairs = [each if isinstance(each, list) or is_pair(each) else (each, 1.0) for each in given]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise _not_a_loss(given)
    return [(values, weights) for values, weights in pairs]


def _linearised(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    if not isinstance(core := getattr(pair[0], "_oh_core", None), Nonlinear):
        return pair
    if not isinstance(pair[1], int | float):
        raise InputError("A Misfit has its own weights. For the sum of several, give a list, as in [first, second].")
    values, weights = core.linearised()[1]
    return values, weights * pair[1]


def _not_a_loss(given: Any) -> InputError:
    return InputError(
        "A gradient is that of the sum of a field or a derived quantity, as in tape.gradient(misfit, wrt=...), with no "
        ".sum(); or of a list of pairs (values, weights). Values may also be a Misfit, a record, particles, or "
        "the whole of a spectrum's power or a lensing map that was computed on the tape. "
        f"Got {reprlib.repr(given)}."
    )
