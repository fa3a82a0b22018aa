"""Notice when something that a traced function took from outside itself has changed.

A trace freezes globals and closure variables into the kernel. Without this, setting one anew in a notebook or
a loop would silently leave the old value at work.
"""

import argparse
import collections
import functools
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from oceanhalo.guards import Settled, watched
from oceanhalo.stencils.arrays import is_library_array, is_small, on_host
from oceanhalo.stencils.stencil import Stencil

Probe = Callable[[], Any]
_MAPPINGS = (dict, types.MappingProxyType)
_LIBRARIES = {"oceanhalo", "numpy", "scipy", *sys.stdlib_module_names}
_MOST_ITEMS = 4096
_FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__")
_DICT_VIEWS: Any = (type({}.keys()), type({}.values()), type({}.items()))
_WRAPPERS = (collections.UserDict, collections.UserList, collections.ChainMap)
_HOLDERS = (types.SimpleNamespace, argparse.Namespace, Settled, *_WRAPPERS)
"""The libraries' classes, and ours, in which users keep values."""


class Captured:
    """A snapshot of what some functions capture: their helpers, and every attribute that any of those names."""

    def __init__(self, *roots: object) -> None:
        self._names = {"__call__"}
        known = 0
        while len(self._names) > known:  # a helper found late may name an attribute of an object found early
            known = len(self._names)
            self._probes: list[tuple[Probe, Any]] = []
            self._follow(list(roots))

    def changed(self) -> bool:
        for probe, value in self._probes:
            now = probe()
            if now is not value and not (type(now) is type(value) and type(now) in (bytes, int) and now == value):
                return True
        return False

    def values(self) -> list[Any]:
        """What was found, with each list's items in its place."""
        return [value for _, value in self._probes if not isinstance(value, list)]

    def _follow(self, things: list[Any]) -> None:
        seen: dict[int, Any] = {}
        while things:
            thing = things.pop()
            if id(thing) in seen:
                continue
            seen[id(thing)] = thing
            if isinstance(thing, types.FunctionType) and not is_library(thing.__module__):
                self._names.update(names_in(thing.__code__))
            found = [(probe, probe()) for probe in _probes(thing, self._names)]
            self._probes += found
            things += [*(value for _, value in found), *_parts(thing)]


def names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)
        elif isinstance(constant, str):  # for getattr
            yield constant


def is_library(module: object) -> bool:
    return _package(module) in _LIBRARIES or _is_array_library(_package(module))


def _package(module: object) -> str:
    return str(module).partition(".")[0]


@functools.cache
def _is_array_library(package: str) -> bool:
    """An installed package with a type of array of its own. To follow all its code would take hours."""
    members = dict(getattr(sys.modules.get(package), "__dict__", {}))
    if package in _LIBRARIES or "-packages" not in str(members.get("__file__")):
        return False
    kinds = (each for each in members.values() if isinstance(each, type) and _package(each.__module__) == package)
    return any(hasattr(kind, "ndim") and hasattr(kind, "shape") for kind in kinds)


def _parts(thing: Any) -> tuple[Any, ...]:
    """The parts of a thing that cannot be rebound."""
    if isinstance(thing, Stencil):
        return (thing.function,)
    if isinstance(thing, types.MethodType):
        return (thing.__func__, thing.__self__)
    if isinstance(thing, types.BuiltinMethodType):  # such as a dict's get
        return (thing.__self__,)
    if isinstance(thing, _DICT_VIEWS):
        return (thing.mapping,)
    if isinstance(thing, property | staticmethod | classmethod):
        return (thing.fget if isinstance(thing, property) else thing.__func__,)
    if isinstance(thing, functools.partial):
        return (thing.func, *thing.args, *thing.keywords.values())
    if isinstance(thing, types.FunctionType):
        return (*(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).values())
    return thing if isinstance(thing, tuple) and len(thing) <= _MOST_ITEMS else ()


def _probes(thing: Any, names: set[str]) -> list[Probe]:
    """Readers of what can be rebound or edited in a thing."""
    if isinstance(thing, types.FunctionType):
        cells: list[Probe] = [functools.partial(content_of, cell) for cell in thing.__closure__ or ()]
        if is_library(thing.__module__):
            return cells
        # IPython's autoreload puts the new code and defaults into the old function.
        own: list[Probe] = [functools.partial(getattr, thing, name) for name in _FUNCTION_PARTS]
        return cells + own + _entries(thing.__globals__, set(names_in(thing.__code__)))
    if isinstance(thing, np.ndarray):
        return [thing.tobytes] if thing.size <= _MOST_ITEMS else []
    if isinstance(thing, set) and len(thing) <= _MOST_ITEMS:
        return [lambda: repr(thing).encode()]
    if isinstance(thing, (list, collections.deque, *_MAPPINGS)) and len(thing) <= _MOST_ITEMS:
        keys = thing if isinstance(thing, _MAPPINGS) else range(len(thing))
        return [thing.__len__, *(functools.partial(_item, thing, key) for key in keys)]
    if isinstance(thing, types.ModuleType):
        return [] if is_library(thing.__name__) else _entries(vars(thing), names)
    return _array_probes(thing, names) + _attributes(thing, names)


def _array_probes(thing: Any, names: set[str]) -> list[Probe]:
    """Readers of another library's small array, or of those that are named in a mapping such as xarray's Dataset."""
    if isinstance(thing, Mapping) and _is_array_library(_package(type(thing).__module__)):
        small = (name for name in thing if name in names and _is_small_array(thing[name]))
        return [functools.partial(_entries_of, functools.partial(thing.get, name)) for name in small]
    return [functools.partial(_entries_of, lambda: thing)] if _is_small_array(thing) else []


def _is_small_array(thing: Any) -> bool:
    try:
        return not isinstance(thing, type | np.generic) and is_library_array(thing) and is_small(thing)
    except Exception:  # anything may be within a stencil's reach, and its properties may fail
        return False


def _entries_of(array: Probe) -> bytes | None:
    try:
        copy = np.asarray(on_host(array()))
    except Exception:  # such as a dataset whose file has been closed
        return None
    return repr(copy.tolist()).encode() if copy.dtype == object else copy.tobytes()


def _attributes(thing: Any, names: set[str]) -> list[Probe]:
    bases = (thing if isinstance(thing, type) else type(thing)).__mro__
    kinds = [kind for kind in bases if not is_library(kind.__module__)]
    if any(_is_array_library(_package(kind.__module__)) for kind in bases) and not hasattr(bases[0], "__array__"):
        # Such as a PyTorch module. Its library is not followed, and may call any method that the user wrote.
        names = names | {name for kind in kinds for name in vars(kind) if not name.startswith("__")}
    elif not kinds and not isinstance(thing, _HOLDERS):
        return []
    names = names | {"data", "maps"} if isinstance(thing, _WRAPPERS) else names
    own = getattr(thing, "__dict__", {})
    if finder := getattr(getattr(type(thing), "__getattr__", None), "__code__", None):
        names = names | {name for name in names_in(finder) if name in own}  # where it keeps its attributes
    # In every namespace, a name that any of them has: the object may come to hide its class's value.
    present = [name for name in names if name in own or any(name in vars(kind) for kind in kinds)]
    probes: list[Probe] = [functools.partial(space.get, name) for space in (own, *map(vars, kinds)) for name in present]
    slots = (name for name in present if isinstance(getattr(type(thing), name, None), types.MemberDescriptorType))
    probes += watched(thing, names) if isinstance(thing, Settled) else []
    return probes + [functools.partial(getattr, thing, name, None) for name in slots]


def _entries(namespace: Any, names: set[str]) -> list[Probe]:
    return [functools.partial(namespace.get, name) for name in names if name in namespace]


def _item(items: Any, key: Any) -> Any:
    try:
        return items.get(key) if isinstance(items, _MAPPINGS) else items[key]
    except IndexError:
        return None


def content_of(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None
