"""An expression of the fields, computed whenever it is read."""

import contextlib
import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oceanhalo.domain import binding
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.field import Field
from oceanhalo.domain.lowering import kernels_for
from oceanhalo.domain.operation import perform
from oceanhalo.domain.program import Program
from oceanhalo.domain.quantity import Quantity, QuantityCore
from oceanhalo.domain.reduction import Term
from oceanhalo.domain.storage import StoredField
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.grid.box import ZERO, Index, largest, times
from oceanhalo.stencils.captured import Captured
from oceanhalo.stencils.columns import TOTAL, columns_in, leaves
from oceanhalo.stencils.expression import Located, as_number
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.masks import MaskedResult
from oceanhalo.stencils.scalars import scalar_value
from oceanhalo.stencils.stencil import Stencil


class DerivedCore(QuantityCore):
    def __init__(
        self, catalogue: Catalogue, stencil: Stencil, keywords: Mapping[str, Any], like: FieldType | None = None
    ) -> None:
        """Along an axis where the expression does not say how it lies, it lies `like` that field."""
        super().__init__(catalogue.halos)
        self._like = like
        self._catalogue, self.stencil, self.keywords = catalogue, stencil, dict(keywords)
        binding.require_used([stencil], keywords)
        self._trace()

    def with_numbers(self, keywords: Mapping[str, Any]) -> "DerivedCore":
        """Another that shares its trace and its plans. The keywords differ only in their numbers."""
        self.refresh()
        other = copy.copy(self)
        other.scalars = other.keywords = dict(keywords)
        return other

    def _trace(self) -> None:
        catalogue, name = self._catalogue, self.stencil.name
        value = binding.trace(catalogue, self.stencil, self.keywords)
        if isinstance(value, MaskedResult):
            raise InputError(f"{name} is masked, and a derived quantity has no values to keep. Use oh.where.")
        if isinstance(value, Mapping) or value is None:
            raise InputError(f"To be derived, {name} must return one expression, as in return u * u.")
        value = as_number(value)
        plain, like = catalogue.kind(f"derived {name}", "", None, None, constant=False), self._like
        varies = (
            largest(like.varies, core_of(value).ref.node.varies) if like else _axes_of(core_of(value), plain.varies)
        )
        places = zip(core_of(value).place, (like or plain).stagger, strict=True)
        faces = tuple(place % 2 if isinstance(place, int) else otherwise for place, otherwise in places)
        self.kind = dataclasses.replace(plain, varies=varies, stagger=times(faces, varies))
        self.value, self.scalars = core_of(value).ref, self.keywords
        *columns, last = kernels_for(catalogue, name, {self.kind: self.value}, derived=True)
        self.program = Program(catalogue, [last], derived=True)
        self._columns = Program(catalogue, columns, derived=True) if columns else None
        self.programs = [each for each in (self._columns, self.program) if each]
        self._box, self._captured = self.counted(self.context.tile), Captured(self.stencil)

    def refresh(self) -> Index:
        """Trace anew if need be, and give the padding that the fields must have."""
        self.halos.require_idle()
        if self._captured.changed():
            self._trace()
        return largest(*[each.least_padding for each in self.programs])

    def _compute_columns(self, padding: Index) -> None:
        if self._columns is not None:
            storage = self.context.storage
            storage.widen(padding)
            storage.refit(field for field in self._columns.fields if field.kind.name not in self._catalogue.fields)
            with storage.reading(self._columns.fields) as fields:
                perform(self.context, self._columns.operation(fields, 1, self.keywords))

    def uses_working_fields(self) -> bool:
        self.refresh()
        return self._columns is not None

    def kinds_read(self) -> Sequence[FieldType]:
        return [field.kind for program in self.programs for field in program.fields]

    def captured(self) -> list[Any]:
        return self._captured.values()

    def _scalars(self) -> dict[str, float]:
        given = ((name, value) for name, value in self.keywords.items() if not isinstance(value, Field))
        return {name: np.asarray(scalar_value(name, value, steps=1)).item() for name, value in given}

    def fingerprint(self) -> object:
        self.refresh()
        return [each.stamp_with(self._scalars()) for each in self.programs]

    def term(self) -> Term:
        padding, scalars = self.refresh(), self._catalogue.numbers | self._scalars()
        self._compute_columns(padding)
        value = self.program.kernels[0].results[self.kind]
        return Term(self.kind, value, self._box, self.program.fields, scalars, padding)

    @contextlib.contextmanager
    def reading(self) -> Iterator[StoredField]:
        storage = self.context.storage
        storage.widen(padding := self.refresh())
        self._compute_columns(padding)
        with storage.scratch(self.kind) as result, storage.reading(self.program.fields) as fields:
            perform(self.context, self.program.operation([result, *fields], 1, self.keywords))
            yield result


def _axes_of(value: Located, all_axes: Index) -> Index:
    """It lacks the axes that it is totalled along, and those that its fields lack, if any of these has two."""
    columns, varies = [node.label for node in columns_in([value.ref])], value.ref.node.varies
    fields = [node.label for node in leaves([value.ref, *(arg for each in columns for arg in each.args)], "field")]
    partial = any(kind.varies != all_axes and not kind.one_axis for kind in fields)
    totalled = {column.axis for column in columns if column.op == TOTAL}
    if totalled and all(place is None for place in value.place) and (partial or len(totalled) == sum(all_axes)):
        return ZERO  # one number, though its kernel spreads it along some axis
    return varies if partial else tuple(varies[a] if a in totalled else along for a, along in enumerate(all_axes))


class Derived(Quantity):
    """An expression of the fields that is computed anew whenever it is read. `Domain.derived` makes one.

    Every rank must call its methods. A reduction stores no array, and `gather` borrows a spare one.
    """

    _oh_core: DerivedCore

    def __init__(self, core: DerivedCore) -> None:
        self._oh_core = core

    def __repr__(self) -> str:
        return f"<{self.name}: {self.shape}>"
