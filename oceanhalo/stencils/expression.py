"""The stand-in for a field or scalar that a stencil computes with while it is traced."""

import contextlib
import numbers
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from oceanhalo.errors import InputError, one_of, suggest
from oceanhalo.faces import core_of
from oceanhalo.grid.box import AXES, ZERO, replaced
from oceanhalo.grid.grid import Grid, axis_flags
from oceanhalo.stencils import composed, graph
from oceanhalo.stencils.operations import LIBRARY, TESTS

Place = int | str | None
"""Along an axis: half cells from the cell's centre, MIXED, or None for a value that is the same all along."""
MIXED = "mixed"
_NOWHERE: tuple[Place, ...] = (None, None, None)
ONE_CELL = (
    "A stencil sees one cell, and its neighbours through .at(x=1). "
    "Take a field's sum(), min() or max() outside, and pass it in as a scalar."
)


class Scope(Protocol):
    """What a domain offers to a stencil."""

    @property
    def grid(self) -> Grid: ...

    def metric(self, name: str) -> "Expression": ...


_tracing: ContextVar[Scope] = ContextVar("tracing")


@contextlib.contextmanager
def scope(offered: Scope) -> Iterator[None]:
    token = _tracing.set(offered)
    try:
        yield
    finally:
        _tracing.reset(token)


def current_scope() -> Scope:
    offered = _tracing.get(None)
    if offered is None:
        raise InputError("This works only inside a stencil that a domain runs: use domain.apply(stencil).")
    return offered


def axis_number(name: str) -> int:
    return AXES.index(one_of("The axis", name, current_scope().grid.axes))


def _method(op: str, swap: bool = False) -> Callable[..., "Expression"]:
    def method(*args: Any) -> "Expression":
        if any(isinstance(arg, np.ndarray) and arg.dtype == object for arg in args):
            return NotImplemented  # type: ignore[no-any-return]
        return call(op, *(args[::-1] if swap else args))

    return method


class Located(NamedTuple):
    """An expression's node in the graph, and where in the cell its value lies."""

    ref: graph.Ref
    place: tuple[Place, ...]


class Expression:
    """A value in every cell. Arithmetic, comparisons and NumPy's functions give new expressions."""

    def __init__(self, ref: graph.Ref, place: tuple[Place, ...] = _NOWHERE) -> None:
        self._oh_core = Located(ref, place)

    def at(self, *unnamed: int, **offsets: int) -> "Expression":
        """The value a whole number of cells away along each named axis, as in `T.at(x=1, y=-1)`."""
        if unnamed:
            raise InputError("Offsets are given by axis, as in .at(x=1, y=-1).")
        shift = ZERO
        for name, offset in offsets.items():
            if not isinstance(offset, numbers.Integral):
                raise InputError(f"An offset must be a plain whole number, but {name} is {offset!r}.")
            shift = replaced(shift, axis_number(name), int(offset))
        moved = (p + 2 * by if isinstance(p, int) else p for p, by in zip(core_of(self).place, shift, strict=True))
        return Expression(core_of(self).ref.shifted(shift), tuple(moved))

    def located(self, stagger: str) -> "Expression":
        """Say where a hand-made difference or mean lies: "" for centres, "x" for x faces, and so on."""
        return Expression(core_of(self).ref, _places(axis_flags(current_scope().grid, "stagger", stagger), (1, 1, 1)))

    __add__, __radd__ = _method("add"), _method("add", swap=True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", swap=True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", swap=True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", swap=True)
    __mod__, __rmod__ = _method("remainder"), _method("remainder", swap=True)
    __floordiv__, __rfloordiv__ = _method("floor_divide"), _method("floor_divide", swap=True)
    __divmod__, __rdivmod__ = _method("divmod"), _method("divmod", swap=True)
    __pow__, __rpow__ = _method("power"), _method("power", swap=True)
    __and__, __rand__ = _method("logical_and"), _method("logical_and", swap=True)
    __or__, __ror__ = _method("logical_or"), _method("logical_or", swap=True)
    __xor__, __rxor__ = _method("bitwise_xor"), _method("bitwise_xor", swap=True)
    __neg__, __pos__, __abs__ = _method("negative"), _method("positive"), _method("absolute")
    __invert__ = _method("logical_not")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__, __ne__ = _method("equal"), _method("not_equal")  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> "Expression":
        if method != "__call__" or options:
            raise InputError(f"In a stencil numpy.{ufunc.__name__} takes values only, and works cell by cell.")
        return call(ufunc.__name__, *args)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> "Expression":
        if function.__name__ in ("where", "clip") and (options or len(args) != 3):
            raise InputError(f"In a stencil {function.__name__} takes three values, by position.")
        return call(function.__name__, *args)

    def __bool__(self) -> NoReturn:
        raise InputError(
            "A Python if, while, and, or, not, min or max cannot test a field or a scalar, whose values are "
            "not known until the kernel runs. Use oh.where(condition, a, b), the operators & | ~, "
            "or oh.minimum and oh.maximum."
        )

    def __float__(self) -> NoReturn:
        raise InputError(
            "A field or a scalar is no plain number inside a stencil. Use oh.sqrt, oh.exp and their kin in "
            "place of the math module, and take loop counts and offsets from outside the stencil."
        )

    __index__ = __float__

    def __getitem__(self, _: object) -> NoReturn:
        raise InputError("A field cannot be indexed in a stencil. Read a neighbour with .at(x=1).")

    def __repr__(self) -> str:
        names = sorted({kind.name for kind, _ in graph.reads(core_of(self).ref)})
        return f"<expression of {', '.join(names) or 'scalars'}>"


def _places(stagger: tuple[int, ...], varies: tuple[int, ...]) -> tuple[Place, ...]:
    return tuple(-face if along else None for face, along in zip(stagger, varies, strict=True))


def of_field(kind: graph.FieldType) -> Expression:
    return Expression(graph.field(kind), _places(kind.stagger, kind.varies))


def wrap(value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise InputError(
            f"A stencil computes with its parameters and with numbers, not with a {type(value).__name__}. "
            "Make values that vary a field with domain.field, and name it as a parameter."
        )
    return Expression(graph.number(float(value)))


def as_number(value: Any) -> Expression:
    value = wrap(value)
    return _combine("where", value, wrap(1), wrap(0)) if core_of(value).ref.node.op in TESTS else value


def _as_truth(value: Any) -> Expression:
    value = wrap(value)
    return value if core_of(value).ref.node.op in TESTS else _combine("not_equal", value, wrap(0))


def _combine(op: str, *args: Expression) -> Expression:
    found = [{core_of(arg).place[axis] for arg in args} - {None} for axis in range(3)]
    place = tuple(MIXED if len(places) > 1 else next(iter(places), None) for places in found)
    return Expression(graph.operation(op, *(core_of(arg).ref for arg in args)), place)


def _power(base: Any, exponent: Any) -> Expression:
    """Small whole powers are products, which are fast and have the same bits on every device."""
    base = as_number(base)
    if not isinstance(exponent, Expression):
        if exponent == 0.5:
            return call("sqrt", base)
        if exponent in range(-8, 0):
            return call("divide", 1, _power(base, -exponent))
        if exponent in range(1, 9):
            return base if exponent == 1 else call("multiply", _power(base, exponent - 1), base)
    return _combine("power", base, as_number(exponent))


def _where(condition: Any, a: Any, b: Any) -> Expression:
    if not isinstance(condition, Expression):
        return wrap(a if condition else b)
    if all(isinstance(each, Expression) and core_of(each).ref.node.op in TESTS for each in (a, b)):
        return call("logical_or", condition & a, ~condition & b)
    return _combine("where", _as_truth(condition), as_number(a), as_number(b))


def _caret(a: Any, b: Any) -> Expression:
    """Exclusive or. It refuses numbers, since those who come from Julia or MATLAB write T^2 for a power."""
    if not all(isinstance(each, Expression | bool | np.bool_) for each in (a, b)):
        raise InputError("In Python ^ is exclusive or, for conditions. A power is written with **, as in T**2.")
    return call("logical_xor", a, b)


_PLAIN = {
    *("add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "floor", "ceil", "copysign"),
    *("less", "less_equal", "equal", "not_equal", *LIBRARY),
}
_COMPOSED: dict[str, Callable[..., Any]] = {
    "where": _where,
    "power": _power,
    "positive": as_number,
    "fabs": abs,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "remainder": composed.remainder,
    "floor_divide": composed.floor_divide,
    "divmod": lambda a, b: (a // b, a % b),
    "greater": lambda a, b: call("less", b, a),
    "greater_equal": lambda a, b: call("less_equal", b, a),
    "isnan": lambda a: a != a,
    "isfinite": lambda a: abs(a) < np.inf,
    # Spelled out, so that no compiler has a say: a NaN wins, and of two equals (0 and -0) the second.
    "minimum": lambda a, b: _where(a != a, a, _where(a < b, a, b)),
    "maximum": lambda a, b: _where(a != a, a, _where(a > b, a, b)),
    "clip": lambda a, lo, hi: call("minimum", call("maximum", a, lo), hi),
    "sign": lambda a: _where(a > 0, 1, _where(a < 0, -1, abs(a))),
    "logical_and": lambda a, b: _combine("logical_and", _as_truth(a), _as_truth(b)),
    "logical_or": lambda a, b: _combine("logical_or", _as_truth(a), _as_truth(b)),
    "logical_not": lambda a: _combine("logical_not", _as_truth(a)),
    "logical_xor": lambda a, b: _as_truth(a) != _as_truth(b),
    "bitwise_xor": _caret,
}
_OF_WHOLE_ARRAYS = {"sum", "mean", "min", "max", "roll", "diff", "gradient"}
_ALIASES = {"bitwise_and": "logical_and", "bitwise_or": "logical_or"}


def call(name: str, *args: Any) -> Expression:
    """NumPy's function of this name, on expressions and numbers."""
    name = _ALIASES.get(name, name)
    if name in _COMPOSED:
        for arg in args:
            wrap(arg)  # refuses arrays before Python's own operators meet them
        return _COMPOSED[name](*args)  # type: ignore[no-any-return]
    if name in _OF_WHOLE_ARRAYS:
        raise InputError(f"numpy.{name} does not work in a stencil. {ONE_CELL}")
    if name not in _PLAIN:
        raise InputError(f"numpy.{name} does not work in a stencil. {suggest(name, sorted({*_PLAIN, *_COMPOSED}))}")
    return _combine(name, *map(as_number, args))
