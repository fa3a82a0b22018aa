"""Public classes are faces on internal ones, their cores.

Every member of a public class that has no underscore is kept for good, and a user's subclass may use any other name
for itself. So a face holds its state in one attribute, and the rest of the package reaches that through `core_of`.
The few hooks that a face needs itself begin with `_oh_` too.
"""

import functools
import operator
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

Core = TypeVar("Core", covariant=True)
Method = TypeVar("Method", bound=Callable[..., Any])


class Face(Protocol[Core]):
    @property
    def _oh_core(self) -> Core: ...


if TYPE_CHECKING:

    def core_of(face: Face[Core]) -> Core: ...

else:
    core_of = operator.attrgetter("_oh_core")


def in_turn(method: Method) -> Method:
    """For a public method: it holds the lock of its domain, which the core has as `turn`."""

    @functools.wraps(method)
    def call(self: Any, /, *args: Any, **keywords: Any) -> Any:
        with self._oh_core.turn:
            return method(self, *args, **keywords)

    return cast(Method, call)


def is_replaced(method: Callable[..., Any], own: Callable[..., Any]) -> bool:
    """Whether a user has put another in the place of a face's `own` method. A shortcut to the core would miss it."""
    return getattr(method, "__func__", None) is not own


def weak_face(face: Any) -> Any:
    """For a core that reads its face's public attributes. With no cycle, a dropped face frees its fields at once."""
    return weakref.proxy(face)
