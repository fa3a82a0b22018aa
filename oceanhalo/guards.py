"""Refusing what would otherwise do nothing, or half of it: setting an option afterwards, pickling and copying."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, NoReturn

from oceanhalo.errors import InputError


class Settled:
    """An object that has used its options by the time that it is made.

    Its own methods may set any attribute, and the attributes that a user's subclass sets are that user's to change.
    """

    _oh_own_options: tuple[str, ...] = ()
    """Options that the class keeps as attributes. Setting one is refused on a user's subclass too."""
    _oh_in_use = False
    """Set by `take_into_use`, for a class whose options may change until then."""

    def _oh_watched(self, names: Collection[str]) -> list[Callable[[], bytes]]:
        """Readers of what changes by itself, for a stencil that has captured the object and uses these names."""
        return []

    def _oh_why_fixed(self, name: str, value: Any) -> str | None:
        """The remedy, if setting this attribute would have no effect."""
        kind: type = type(self)
        if name not in _options(kind) or hasattr(kind, name):  # a property refuses by itself
            return None
        if name in vars(self) and vars(self)[name] is value:
            return None
        return f"Make a new {kind.__name__} with {name}= instead."

    if not TYPE_CHECKING:  # or mypy would take any attribute for a valid one

        def __setattr__(self, name: str, value: Any) -> None:
            remedy = name[0] != "_" and self._oh_why_fixed(name, value)
            by_others = remedy and inspect.currentframe().f_back.f_locals.get("self") is not self
            if by_others and (name in self._oh_own_options or not _is_the_users(self, name)):
                raise InputError(f"Setting {name} on this {type(self).__name__} would have no effect. {remedy}")
            object.__setattr__(self, name, value)


def take_into_use(*things: Settled) -> None:
    for thing in things:
        thing._oh_in_use = True  # noqa: SLF001


def watched(thing: Settled, names: Collection[str]) -> list[Callable[[], bytes]]:
    return thing._oh_watched(names)  # noqa: SLF001


class Unpicklable:
    """An object that holds compiled code, a device's memory or MPI's handles."""

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise InputError(
            f"This {type(self).__name__} cannot be pickled or copied, for it holds compiled code and one rank's share "
            "of the data. Build another by the same code, in each worker of a pool too, and pass the values with "
            "gather() and set(). To save a run, give a Simulation an oh.Output."
        )


def _is_the_users(thing: Settled, name: str) -> bool:
    """Whether a user's subclass keeps a value of its own under this name, which it may well read again."""
    kept = name in vars(thing) and not isinstance(vars(thing)[name], Unpicklable)
    return kept and not _is_ours(type(thing).__module__)


@functools.cache
def _options(kind: type) -> frozenset[str]:
    constructors = (vars(each).get("__init__") for each in kind.__mro__ if _is_ours(each.__module__))
    return frozenset(name for each in constructors if each for name in inspect.signature(each).parameters)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "oceanhalo"
