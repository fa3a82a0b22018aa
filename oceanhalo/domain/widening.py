"""Reading fields that have too little padding, while the user's views of them stay valid."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from oceanhalo.domain.context import Context

if TYPE_CHECKING:
    from oceanhalo.domain.field import Field


@contextlib.contextmanager
def through_copies(context: Context, fields: Sequence["Field"]) -> Iterator[None]:
    """In the block these fields have the storage's present padding. Those that lack it are copies meanwhile."""
    unfit = [(field, field._buffer, field._filled) for field in fields if not field._fits()]
    context.epoch += bool(unfit)
    try:
        for field, _, _ in unfit:
            field._refit()
        yield
    finally:
        for field, buffer, filled in unfit:
            field._buffer, field._filled = buffer, filled
        context.epoch += bool(unfit)
