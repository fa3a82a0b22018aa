"""An expression of the fields, computed whenever it is read."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from oceanhalo.domain import binding
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.context import Context
from oceanhalo.domain.field import Field
from oceanhalo.domain.program import Program
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.reduction import Term
from oceanhalo.domain.storage import Buffer
from oceanhalo.domain.widening import through_copies
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.grid.box import Index
from oceanhalo.stencils.captured import Captured
from oceanhalo.stencils.expression import as_number
from oceanhalo.stencils.scalars import scalar_value
from oceanhalo.stencils.stencil import Stencil


class Derived(Quantity):
    """Made by `Domain.derived`. A reduction stores none of it. To be read whole, it borrows a spare buffer."""

    def __init__(self, context: Context, catalogue: Catalogue, stencil: Stencil, keywords: Mapping[str, Any]) -> None:
        self._context, self._catalogue, self._stencil, self._keywords = (context, catalogue, stencil, dict(keywords))
        binding.require_used([stencil], keywords)
        self._reductions = {}
        self._trace()

    def _trace(self) -> None:
        catalogue, name = self._catalogue, self._stencil.name
        value = binding.trace(catalogue, self._stencil, self._keywords)
        if isinstance(value, Mapping) or value is None:
            raise InputError(f"To be derived, {name} must return one expression, as in return u * u.")
        value = as_number(value)
        faces = "".join(
            axis
            for axis, place in zip("zyx", core_of(value).place, strict=True)
            if isinstance(place, int) and place % 2
        )
        self._kind = catalogue.kind(f"derived {name}", faces, None, None, constant=False)
        self._result = Field(self._context, self._kind, allocate=False)
        kernel = binding.new_kernel(catalogue, name, {self._kind: value})
        self._program = Program(self._context, catalogue, [kernel], self._result)
        self._read = [field for field in self._program.fields if field is not self._result]
        self._captured = Captured(self._stencil)

    def _refresh(self) -> Index:
        """Trace anew if need be, and give the padding that the fields must have."""
        self._context.require_idle()
        if self._captured.changed():
            self._trace()
        return self._program.reach((0, 1)).padding

    def _scalars(self) -> dict[str, float]:
        given = ((name, value) for name, value in self._keywords.items() if not isinstance(value, Field))
        return {name: np.asarray(scalar_value(name, value, steps=1)).item() for name, value in given}

    def _fingerprint(self) -> object:
        self._refresh()
        return self._program.stamp_with(self._scalars())

    def _term(self) -> Term:
        padding, scalars = self._refresh(), self._catalogue.numbers | self._scalars()
        value = self._program.kernels[0].results[self._kind]
        return Term(self._kind, value, self._result._box, self._read, scalars, padding)

    @contextlib.contextmanager
    def _held(self) -> Iterator[Buffer]:
        context, storage, padding = self._context, self._context.storage, self._refresh()
        context.epoch += storage.widen(padding)
        storage.require_spares(1)
        self._result._buffer = storage.spares.pop()
        try:
            with through_copies(context, self._read):
                self._program.run(1, self._keywords)
                yield self._result._buffer
        finally:
            storage.spares.append(self._result._buffer)
            del self._result._buffer

    def __repr__(self) -> str:
        return f"<{self.name}: {self.shape}>"
