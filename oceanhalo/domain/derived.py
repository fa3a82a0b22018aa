"""An expression of the fields, computed whenever it is read."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

from oceanhalo.domain import binding
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.context import Context
from oceanhalo.domain.field import Field
from oceanhalo.domain.program import Program
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.storage import Buffer
from oceanhalo.errors import InputError
from oceanhalo.stencils.captured import Captured
from oceanhalo.stencils.expression import as_number
from oceanhalo.stencils.stencil import Stencil


class Derived(Quantity):
    """Made by `Domain.derived`. It borrows a spare buffer while it is read, and otherwise takes no memory."""

    def __init__(self, context: Context, catalogue: Catalogue, stencil: Stencil, keywords: Mapping[str, Any]) -> None:
        self._context, self._catalogue, self._stencil, self._keywords = (context, catalogue, stencil, dict(keywords))
        binding.require_used([stencil], keywords)
        self._trace()

    def _trace(self) -> None:
        catalogue, name = self._catalogue, self._stencil._name
        value = binding.trace(catalogue, self._stencil, self._keywords)
        if isinstance(value, Mapping) or value is None:
            raise InputError(f"To be derived, {name} must return one expression, as in return u * u.")
        value = as_number(value)
        faces = "".join(
            axis for axis, place in zip("zyx", value._place, strict=True) if isinstance(place, int) and place % 2
        )
        self._kind = catalogue.kind(f"derived {name}", faces, None, None, constant=False)
        self._result = Field(self._context, self._kind, allocate=False)
        kernel = binding.new_kernel(catalogue, name, {self._kind: value})
        self._program = Program(self._context, catalogue, [kernel], self._result)
        self._captured = Captured(self._stencil)

    @contextlib.contextmanager
    def _held(self) -> Iterator[Buffer]:
        context, storage = self._context, self._context.storage
        context.require_idle()
        if self._captured.changed():
            self._trace()
        context.epoch += storage.widen(self._program.reach((0, 1)).padding)
        storage.require_spares(1)
        self._result._buffer = storage.spares.pop()
        # A field with too little padding is read through a copy, for the user's views of it must stay valid.
        unfit = [(field, copy.copy(field)) for field in self._program.fields if not field._fits()]
        context.epoch += bool(unfit)
        try:
            self._program.run(1, self._keywords)
            yield self._result._buffer
        finally:
            storage.spares.append(self._result._buffer)
            del self._result._buffer
            for field, before in unfit:
                field._buffer, field._filled = before._buffer, before._filled
            context.epoch += bool(unfit)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.shape}>"
