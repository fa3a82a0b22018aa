"""The package's exceptions, and the checks that most arguments share."""

import difflib
import inspect
import math
import numbers
from collections.abc import Callable, Collection
from typing import Any


class Error(Exception):
    """The base of the package's exceptions: a mistake that the user can mend. The message says how.

    One for a wrong argument or stencil is also a `ValueError`. One for something that the machine or the launch cannot
    give is also a `RuntimeError`.
    """


class InputError(Error, ValueError):
    """An argument or a stencil is wrong."""


class SetupError(Error, RuntimeError):
    """The machine or the launch cannot give what was asked for."""


def suggest(name: object, choices: Collection[str]) -> str:
    """A sentence with the nearest valid name, if one is near, and all of them."""
    near = difflib.get_close_matches(str(name), list(choices), n=1)
    guess = f"Did you mean {near[0]!r}? " if near else ""
    return f"{guess}The choices are: {', '.join(choices) or 'none'}."


def one_of(what: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{what} cannot be {value!r}. {suggest(value, choices)}")
    return value


def whole_number(what: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def finite_number(what: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{what} must be a finite number, not {value!r}.")
    return float(value)


def positive_number(what: str, value: Any, *, or_zero: bool = False) -> float:
    number = finite_number(what, value)
    if number < 0 or (number == 0 and not or_zero):
        raise InputError(f"{what} must be {'zero or ' if or_zero else ''}positive, not {value!r}.")
    return number


def require_takes(what: str, function: Callable[..., Any], *arguments: str) -> None:
    """Refuse a user's function when it is given, and not hours later when it is first called."""
    try:
        inspect.signature(function).bind(*arguments)
    except ValueError:  # a built-in whose signature is not known
        pass
    except TypeError as error:
        raise InputError(f"{what} is called with {' and '.join(arguments) or 'no arguments'}: {error}.") from None
