"""State outside the fields that steps change, such as a model's clock or a record's rows, and how to put it back."""

import copy
from collections.abc import Callable
from typing import Any, Protocol

Undo = Callable[[], None]


class Stateful(Protocol):
    """It adds itself to its context's `stateful`."""

    def mark(self) -> Undo:
        """A function that puts it back as it is now, any number of times. Neither may communicate."""


def marked(*things: Any) -> Undo:
    """A function that gives these objects their present attributes again, and their lists and dicts their entries."""
    saved = [(vars(thing), dict(vars(thing))) for thing in things]
    contents = [(each, copy.copy(each)) for _, own in saved for each in own.values() if type(each) in (list, dict)]

    def undo() -> None:
        for holder, entries in [*saved, *contents]:
            holder.clear()
            (holder.update if isinstance(holder, dict) else holder.extend)(entries)

    return undo
