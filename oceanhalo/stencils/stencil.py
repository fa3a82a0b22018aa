"""`@stencil`: a Python function that a domain can trace."""

import functools
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from oceanhalo.errors import InputError
from oceanhalo.stencils import advice
from oceanhalo.stencils.arrays import is_library_array
from oceanhalo.stencils.expression import Expression, Expressions

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Stencil:
    """A function of neighbouring values. Call it like the plain function to use it inside another."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise InputError(f"A stencil must be a function, not {function!r}.")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self._read_parameters()

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        if self._code is not getattr(self.function, "__code__", None):  # it was reloaded in place
            self._read_parameters()
        return self._known_parameters

    def _read_parameters(self) -> None:
        parameters = dict(inspect.signature(self.function).parameters)
        for name, parameter in parameters.items():
            if parameter.kind not in _NAMED:
                raise InputError(f"Stencil {self.name}: parameters bind by name, so {parameter} cannot be one.")
            if name == "steps":
                raise InputError(f"Stencil {self.name}: apply keeps the name 'steps'. Rename the parameter.")
        self._known_parameters, self._code = parameters, getattr(self.function, "__code__", None)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*args, **keywords)

    def trace(self, arguments: Mapping[str, Any]) -> Any:
        try:
            return self.function(**arguments)
        except Exception as error:
            if (message := _explained(error)) is None:
                raise
            raise InputError(f"Stencil {self.name}{_line(error)}: {message}") from error

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle it by name, as a function is, if its module has it under that name. Otherwise pickle its function."""
        name = getattr(self, "__qualname__", "")
        return name if getattr(sys.modules.get(self.__module__), name, None) is self else (Stencil, (self.function,))

    def __repr__(self) -> str:
        return f"<stencil {self.name}({', '.join(self.parameters)})>"


def stencil(function: Callable[..., Any]) -> Stencil:
    """Mark a function as a stencil, which computes a cell's new values from its neighbours' old ones.

    The function is traced once, with an expression for each parameter, and the halo follows from what it reads::

        @oh.stencil
        def smooth(T, weight):
            return {"T": T + weight * (T.at(x=1) + T.at(x=-1) - 2 * T)}

    Args:
        function: It takes fields and scalars by name, and returns a mapping from fields' names to their new values. No
            parameter may be named `steps`.

    Returns:
        A stencil for `Domain.apply`. Inside another stencil it can be called like the function.
    """
    return function if isinstance(function, Stencil) else Stencil(function)


def taking(parameters: Iterable[str | inspect.Parameter], function: Callable[..., Any], name: str) -> Stencil:
    """A stencil whose parameters are known only at run time. The function gets them all as keywords."""
    kind = inspect.Parameter.KEYWORD_ONLY
    listed = (
        inspect.Parameter(each, kind) if isinstance(each, str) else each.replace(kind=kind) for each in parameters
    )

    def named(**given: Any) -> Any:
        return function(**given)

    named.__signature__ = inspect.Signature(list({each.name: each for each in listed}.values()))  # type: ignore[attr-defined]
    named.__name__ = name
    return Stencil(named)


def _explained(error: Exception) -> str | None:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, AttributeError) and isinstance(error.obj, Expression):
        return advice.for_attribute(str(error.name))
    if isinstance(error, AttributeError) and isinstance(error.obj, Expressions):
        return f"an array has no .{error.name}. Take its entries one by one, as in [f.at(x=1) for f in fields]."
    if isinstance(error, AttributeError) and error.name in ("at", "located") and is_library_array(error.obj):
        return f"{error}. Put the field first, as in T * k, or take float(k)."
    return advice.for_error(error)


def _line(error: Exception) -> str:
    """The innermost line of the user's own code."""
    found = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("oceanhalo", "numpy", "scipy"):
            found = f" ({frame.f_code.co_filename}, line {line})"
    return found
