"""Notice when something that a traced function took from outside itself has changed.

A trace freezes globals and closure variables into the kernel. Without this, setting one anew in a notebook or
a loop would silently leave the old value at work.
"""

import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from oceanhalo.stencils.stencil import Stencil

Probe = Callable[[], Any]
_LIBRARIES = {"oceanhalo", "numpy", "scipy", *sys.stdlib_module_names}
_MOST_ITEMS = 4096


class Captured:
    """Follows helpers, and the attributes and items that they name, as far as the user's own code goes."""

    def __init__(self, *roots: object) -> None:
        self._probes: list[tuple[Probe, Any]] = []
        self._seen: set[tuple[int, frozenset[str]]] = set()
        for root in roots:
            self._follow(root, frozenset())

    def changed(self) -> bool:
        for probe, value in self._probes:
            now = probe()
            if now is not value and not (type(now) is type(value) is bytes and now == value):
                return True
        return False

    def _follow(self, thing: Any, names: frozenset[str]) -> None:
        if isinstance(thing, types.FunctionType):
            names = frozenset(_names(thing.__code__))
        if (id(thing), names) in self._seen:
            return
        self._seen.add((id(thing), names))
        for probe in _probes(thing, names):
            value = probe()
            self._probes.append((probe, value))
            self._follow(value, names)
        for part in _parts(thing):
            self._follow(part, names | _own_names(part, thing))


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner)


def _own_names(part: Any, whole: Any) -> frozenset[str]:
    """A method's object is read through the names in the method."""
    if isinstance(whole, types.MethodType) and part is whole.__self__ and hasattr(whole.__func__, "__code__"):
        return frozenset(_names(whole.__func__.__code__))
    return frozenset()


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _parts(thing: Any) -> tuple[Any, ...]:
    """What a thing holds for good."""
    if isinstance(thing, Stencil):
        return (thing._function,)
    if isinstance(thing, types.MethodType):
        return (thing.__func__, thing.__self__)
    if isinstance(thing, functools.partial):
        return (thing.func, *thing.args, *thing.keywords.values())
    if isinstance(thing, types.FunctionType):
        return thing.__defaults__ or ()
    return thing if isinstance(thing, tuple) and len(thing) <= _MOST_ITEMS else ()


def _probes(thing: Any, names: frozenset[str]) -> list[Probe]:
    """Readers of what can be rebound or edited in a thing."""
    if isinstance(thing, types.FunctionType):
        cells: list[Probe] = [functools.partial(_content, cell) for cell in thing.__closure__ or ()]
        return cells if _is_library(thing.__module__) else cells + _entries(thing.__globals__, names)
    if isinstance(thing, np.ndarray):
        return [thing.tobytes] if thing.size <= _MOST_ITEMS else []
    if isinstance(thing, list) and len(thing) <= _MOST_ITEMS:
        items = [functools.partial(_item, thing, index) for index in range(len(thing) + 1)]
        return list(items)
    if isinstance(thing, dict) and len(thing) <= _MOST_ITEMS:
        return [functools.partial(thing.get, key) for key in thing]
    owner = thing if isinstance(thing, type) else type(thing)
    module = thing.__name__ if isinstance(thing, types.ModuleType) else owner.__module__
    if _is_library(module) and not isinstance(thing, types.SimpleNamespace):
        return []
    return _entries(getattr(thing, "__dict__", {}), names) + _entries(vars(owner), names)


def _entries(namespace: Any, names: frozenset[str]) -> list[Probe]:
    return [functools.partial(namespace.get, name) for name in names if name in namespace]


def _item(items: list[Any], index: int) -> Any:
    return items[index] if index < len(items) else None


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None
