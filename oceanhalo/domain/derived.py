"""An expression of the fields, computed whenever it is read."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from oceanhalo.domain import binding
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.field import Field
from oceanhalo.domain.operation import perform
from oceanhalo.domain.program import Program
from oceanhalo.domain.quantity import Quantity, QuantityCore
from oceanhalo.domain.reduction import Term
from oceanhalo.domain.storage import StoredField
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.grid.box import AXES, Index
from oceanhalo.stencils.captured import Captured
from oceanhalo.stencils.expression import as_number
from oceanhalo.stencils.scalars import scalar_value
from oceanhalo.stencils.stencil import Stencil


class DerivedCore(QuantityCore):
    def __init__(self, catalogue: Catalogue, stencil: Stencil, keywords: Mapping[str, Any]) -> None:
        super().__init__(catalogue.halos)
        self._catalogue, self.stencil, self.keywords = catalogue, stencil, dict(keywords)
        binding.require_used([stencil], keywords)
        self._trace()

    def _trace(self) -> None:
        catalogue, name = self._catalogue, self.stencil.name
        value = binding.trace(catalogue, self.stencil, self.keywords)
        if isinstance(value, Mapping) or value is None:
            raise InputError(f"To be derived, {name} must return one expression, as in return u * u.")
        value = as_number(value)
        places = zip(AXES, core_of(value).place, strict=True)
        faces = "".join(axis for axis, place in places if isinstance(place, int) and place % 2)
        self.kind = catalogue.kind(f"derived {name}", faces, None, None, constant=False)
        self.program = Program(catalogue, [binding.new_kernel(catalogue, name, {self.kind: value})], derived=True)
        self._box, self._captured = self.counted(self.context.tile), Captured(self.stencil)

    def _refresh(self) -> Index:
        """Trace anew if need be, and give the padding that the fields must have."""
        self.halos.require_idle()
        if self._captured.changed():
            self._trace()
        return self.program.reach((0, 1)).padding

    def _scalars(self) -> dict[str, float]:
        given = ((name, value) for name, value in self.keywords.items() if not isinstance(value, Field))
        return {name: np.asarray(scalar_value(name, value, steps=1)).item() for name, value in given}

    def fingerprint(self) -> object:
        self._refresh()
        return self.program.stamp_with(self._scalars())

    def term(self) -> Term:
        padding, scalars = self._refresh(), self._catalogue.numbers | self._scalars()
        value = self.program.kernels[0].results[self.kind]
        return Term(self.kind, value, self._box, self.program.fields, scalars, padding)

    @contextlib.contextmanager
    def reading(self) -> Iterator[StoredField]:
        storage = self.context.storage
        storage.widen(self._refresh())
        with storage.scratch(self.kind) as result, storage.reading(self.program.fields) as fields:
            perform(self.context, self.program.operation([result, *fields], 1, self.keywords))
            yield result


class Derived(Quantity):
    """Made by `Domain.derived`. A reduction stores none of it. To be read whole, it borrows a spare buffer."""

    _oh_core: DerivedCore

    def __init__(self, core: DerivedCore) -> None:
        self._oh_core = core

    def __repr__(self) -> str:
        return f"<{self.name}: {self.shape}>"
