"""What a user's Python function reaches by name, which a resumed run compares or restores."""

import contextlib
import dis
import functools
import hashlib
import inspect
import numbers
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from oceanhalo.domain.parts import Action, Feed, Part
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.particles.point_sources import digest
from oceanhalo.particles.points import Points
from oceanhalo.solvers.elliptic import Elliptic
from oceanhalo.solvers.solver import Solver
from oceanhalo.stencils.arrays import is_library_array, is_small, on_host
from oceanhalo.stencils.captured import content_of, is_library, names_in
from oceanhalo.stencils.stencil import Stencil

_MOST_ITEMS = 64
"""A longer list is data, and is searched only if it holds parts."""


class Reached:
    """It follows globals, closures, defaults, short lists and the attributes of the user's objects.

    Of the functions found, it enters stencils and those of the first one's package. A library's code may differ
    from machine to machine. The order is the same in every process.
    """

    def __init__(self, function: Callable[..., Any], attributes: Mapping[str, Any]) -> None:
        """`attributes` are those that the user has given the model, which count if the code names them."""
        self.variables: dict[str, float | str] = {}
        """The present values of those that hold numbers, and fingerprints of arrays, points, sources and solvers."""
        self.parts: list[Part] = []
        self._code = hashlib.sha256()
        package = _package(getattr(function, "func", function))
        self._package = None if is_library(package) else package
        self._seen: dict[Any, Any] = {}
        self._names: set[str] = set()
        self._visit("", function, ())
        for name in sorted(self._names & attributes.keys()):
            self._visit(f"model.{name}", attributes[name], tuple(sorted(self._names)))
        self._seen.clear()  # it may hold the model

    @property
    def checksum(self) -> str:
        """Of the code. Comments, docstrings and line numbers do not count."""
        return self._code.hexdigest()[:8]

    def _visit(self, name: str, thing: Any, names: tuple[str, ...]) -> None:
        """`names` are the attributes that the function which holds the thing may ask of it."""
        if isinstance(thing, numbers.Real):
            self.variables.setdefault(name, float(thing))
        elif words := _fingerprint(thing):
            self.variables.setdefault(name, words)
        elif isinstance(thing, types.FunctionType):
            if _package(thing) == self._package:
                self._enter(thing)
        elif isinstance(thing, Stencil) and isinstance(thing.function, types.FunctionType):
            self._enter(thing.function)
        elif self._is_new(thing, () if isinstance(thing, Part) else names):
            self.parts += [thing] if isinstance(thing, Part) else []
            for suffix, inner, asked in self._contents(thing, names):
                self._visit(name + suffix, inner, asked)

    def _is_new(self, thing: Any, names: tuple[str, ...] = ()) -> bool:
        if (id(thing), names) in self._seen:
            return False
        self._seen[id(thing), names] = thing  # so that its id stays its own
        return True

    def _enter(self, function: types.FunctionType) -> None:
        if not self._is_new(function):
            return
        code, names = function.__code__, _names_of(function)
        self._code.update(_text(code).encode())
        self._names.update(names)
        held = {name: function.__globals__[name] for name in names if name in function.__globals__}
        held |= zip(code.co_freevars, map(content_of, function.__closure__ or ()), strict=True)
        held |= zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        for name, value in (held | (function.__kwdefaults__ or {})).items():
            self._visit(name, value, names)

    def _contents(self, thing: Any, names: tuple[str, ...]) -> Iterator[tuple[str, Any, tuple[str, ...]]]:
        if isinstance(thing, types.MethodType):
            yield from (("", thing.__func__, ()), ("", thing.__self__, _names_of(thing.__func__)))
        elif isinstance(thing, functools.partial):
            held = {"func": thing.func, "args": thing.args} | thing.keywords
            yield from ((f".{key}", value, _names_of(thing.func)) for key, value in held.items())
        elif isinstance(thing, Part) and isinstance(core_of(thing), Action):  # a solve's solver, source and accuracy
            yield from ((f".{key.lstrip('_')}", value, ()) for key, value in vars(core_of(thing)).items())
        elif isinstance(thing, list | tuple | dict) and _is_searched(thing):
            items = thing.items() if isinstance(thing, dict) else enumerate(thing)
            yield from ((f"[{key!r}]", value, names) for key, value in items if isinstance(key, str | int))
        elif isinstance(thing, types.SimpleNamespace) or _package(type(thing)) == self._package:
            for name in ("__call__", *names):
                value = inspect.getattr_static(thing, name, None)
                yield f".{name}", types.MethodType(value, thing) if inspect.isfunction(value) else value, names
        elif inspect.isfunction(wrapped := inspect.getattr_static(thing, "__wrapped__", None)):  # as by Numba
            yield "", wrapped, ()


def _is_searched(items: Any) -> bool:
    entries = items.values() if isinstance(items, dict) else items
    return len(items) <= _MOST_ITEMS or any(isinstance(each, Part) for each in entries)


def _fingerprint(thing: Any) -> str | None:
    if isinstance(thing, Part) and isinstance(feed := core_of(thing), Feed):
        return str(feed.fingerprint())
    if isinstance(thing, Points):
        return core_of(thing).label
    if isinstance(thing, Elliptic | Solver):
        equation = (core_of(thing) if isinstance(thing, Elliptic) else thing).equation
        terms = ", ".join(str(getattr(each, "name", each)) for each in equation.terms.values())
        return f"a solver for {equation.p.name} with the coefficients and shift {terms}"
    if _is_data(thing):
        with contextlib.suppress(InputError):
            if (array := np.asarray(on_host(thing))).dtype.kind in "fiubc":
                return f"an array of checksum {digest(array)}"
    return None


def _is_data(thing: Any) -> bool:
    """Another library's large array is left alone, since it may have to be read or computed first."""
    if isinstance(thing, list | tuple):
        return len(thing) > _MOST_ITEMS and all(isinstance(each, numbers.Number) for each in thing)
    return type(thing) is np.ndarray or (is_library_array(thing) and is_small(thing))


def _package(thing: Any) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def _names_of(function: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names_in(function.__code__))) if hasattr(function, "__code__") else ()


def _text(constant: Any) -> str:
    if isinstance(constant, types.CodeType):
        return repr([(each.opname, _text(each.argval)) for each in dis.get_instructions(constant)])
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
