"""What a user's Python function reaches by name, which a resumed run compares or restores."""

import dis
import functools
import hashlib
import inspect
import numbers
import types
from collections.abc import Callable, Iterator
from typing import Any

from oceanhalo.domain.parts import Part
from oceanhalo.stencils.captured import content_of, is_library, names_in
from oceanhalo.stencils.stencil import Stencil

_MOST_ITEMS = 64
"""A longer list is data, and is not searched."""


class Reached:
    """It follows globals, closures, defaults, short lists and the attributes of the user's objects.

    Of the functions found, it enters stencils and those of the first one's package. A library's code may differ
    from machine to machine. The order is the same in every process.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.numbers: dict[str, float] = {}
        """The variables that hold numbers, with their present values."""
        self.parts: list[Part] = []
        self._code = hashlib.sha256()
        package = _package(getattr(function, "func", function))
        self._package = None if is_library(package) else package
        self._seen: dict[Any, Any] = {}
        self._visit("", function, ())

    @property
    def checksum(self) -> str:
        """Of the code. Comments, docstrings and line numbers do not count."""
        return self._code.hexdigest()[:8]

    def _visit(self, name: str, thing: Any, names: tuple[str, ...]) -> None:
        """`names` are the attributes that the function which holds the thing may ask of it."""
        if isinstance(thing, numbers.Real):
            self.numbers.setdefault(name, float(thing))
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
        elif isinstance(thing, list | tuple | dict) and len(thing) <= _MOST_ITEMS:
            items = thing.items() if isinstance(thing, dict) else enumerate(thing)
            yield from ((f"[{key!r}]", value, names) for key, value in items if isinstance(key, str | int))
        elif isinstance(thing, types.SimpleNamespace) or _package(type(thing)) == self._package:
            for name in ("__call__", *names):
                value = inspect.getattr_static(thing, name, None)
                yield f".{name}", types.MethodType(value, thing) if inspect.isfunction(value) else value, names
        elif inspect.isfunction(wrapped := inspect.getattr_static(thing, "__wrapped__", None)):  # as by Numba
            yield "", wrapped, ()


def _package(thing: Any) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def _names_of(function: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names_in(function.__code__))) if hasattr(function, "__code__") else ()


def _text(constant: Any) -> str:
    if isinstance(constant, types.CodeType):
        return repr([(each.opname, _text(each.argval)) for each in dis.get_instructions(constant)])
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
