"""Numbers that have left a tape. They act as plain ones do, but carry a mark through their arithmetic, so that one
which comes back into the run can be noticed: the gradient has no path through it."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from oceanhalo.notices import warn_once

_BINARY = ("add", "sub", "mul", "truediv", "mod", "pow", "matmul")


class Mark:
    """One tape's mark, which counts until its `end`. Only the rank on which it `speaks` prints the warnings."""

    def __init__(self, speaks: bool) -> None:
        self.speaks = speaks
        _on.add(self)

    def end(self) -> None:
        _on.discard(self)

    @contextlib.contextmanager
    def again(self) -> Iterator[None]:
        """For a loss, which is part of the run though it is given after the tape has ended."""
        _on.add(self)
        try:
            yield
        finally:
            self.end()


_on: set[Mark] = set()


def marked(value: Any, mark: Mark | None) -> Any:
    """Real numbers and arrays of numbers get the mark, in lists and tuples too. Anything else is left as it is."""
    if mark not in _on:
        return value
    if type(value) in (list, tuple):
        return type(value)(marked(each, mark) for each in value)
    if type(value) is np.ndarray and value.dtype.kind in "fc":
        value = value.view(_Array)
    elif type(value) in _SCALARS:
        value = _SCALARS[type(value)](value)
    else:
        return value
    value.oh_mark = mark
    return value


def with_core(array: Any, core: object, mark: Mark | None) -> Any:
    """A read-only view that leads to a core, as a face does. What is computed from it has the mark alone."""
    view = array.view(_Array)
    view.flags.writeable = False
    view.oh_mark, view._oh_core = mark, core  # noqa: SLF001
    return view


def mark_of(value: Any) -> Mark | None:
    """A value's mark, if it has one of a tape that is still on."""
    if not _on:
        return None
    if type(value) in (list, tuple):
        return next(filter(None, map(mark_of, value)), None)
    mark: Mark | None = getattr(value, "oh_mark", None) if hasattr(type(value), "oh_mark") else None
    return mark if mark in _on else None


def warn_if_marked(value: Any, use: str) -> None:
    if (mark := mark_of(value)) is not None and mark.speaks:
        warn_once(
            f"{use} comes from a sum, min, max, gather, interior, spectrum or record that was read while the tape was "
            "on, and the gradient does not follow it back to the fields. Compute it in a stencil, with oh.total for a "
            "sum, or give its adjoint with oh.with_adjoint. To hold it fixed, pass float(x), or np.asarray(x) for an "
            "array."
        )


def warn_if_tracked(array: Any) -> None:
    """For another library's array that is about to become plain numbers."""
    if _on and getattr(array, "requires_grad", False) and any(mark.speaks for mark in _on):
        warn_once(
            "a tensor that requires a gradient was given to the run as plain numbers, so it gets none from there. Make "
            "it a parameter of the run and name it in wrt, or pass tensor.detach()."
        )


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, _Array):
        return np.asarray(value)
    return _BASES[type(value)](value) if type(value) in _BASES else value


def _through(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """The function on plain values, so that the mark changes no bit and no type."""
    result = function(*_plain(args), **{name: _plain(each) for name, each in options.items()})
    return marked(result, mark_of([args, *options.values()]))


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **options: _through(function, *args, **options)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: _through(function, other, self)


_SHARED: dict[str, Any] = {
    "oh_mark": None,
    "__array_ufunc__": lambda _, ufunc, method, *args, **options: _through(getattr(ufunc, method), *args, **options),
    "__array_function__": lambda _, function, types, args, options: _through(function, *args, **options),
    "__repr__": lambda self: repr(_plain(self)),
    "__str__": lambda self: str(_plain(self)),
    "__reduce_ex__": lambda self, protocol: (operator.getitem, ([_plain(self)], 0)),
}
_ARITHMETIC: dict[str, Any] = {
    **{f"__{name}__": _method(getattr(operator, name)) for name in (*_BINARY, "neg", "pos", "abs")},
    **{f"__r{name}__": _reflected(getattr(operator, name)) for name in _BINARY},
}
_SCALARS: dict[type, type] = {
    base: type(base.__name__, (base,), _SHARED | _ARITHMETIC) for base in (float, np.float64, np.float32)
}
_BASES = {own: base for base, own in _SCALARS.items()}
_Array: Any = type(
    "ndarray",
    (np.ndarray,),
    _SHARED
    | {name: _method(getattr(np.ndarray, name)) for name in ("__getitem__", "mean", "var", "std", "dot", "item")}
    | {"__array_finalize__": lambda self, source: setattr(self, "oh_mark", getattr(source, "oh_mark", None))},
)
