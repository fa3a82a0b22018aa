"""The stand-in for a field or scalar that a stencil computes with while it is traced."""

import contextlib
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError, one_of
from oceanhalo.faces import core_of
from oceanhalo.grid.box import AXES, ZERO, replaced
from oceanhalo.grid.grid import Grid, axis_flags
from oceanhalo.stencils import advice, composed, graph
from oceanhalo.stencils.arrays import is_library_array, is_small, on_host
from oceanhalo.stencils.operations import LIBRARY, TESTS

Place = int | str | None
"""Along an axis: half cells from the cell's centre, MIXED, or None for a value that is the same all along."""
MIXED = "mixed"
_NOWHERE: tuple[Place, ...] = (None, None, None)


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


def is_tracing() -> bool:
    """Whether a stencil's function is running. It runs once, so what else it calls is not done at each step."""
    return _tracing.get(None) is not None


def axis_number(name: str) -> int:
    return AXES.index(one_of("The axis", name, current_scope().grid.axes))


def _method(op: str, swap: bool = False) -> Callable[..., "Expression"]:
    def method(*args: Any) -> Any:
        return call(op, *(args[::-1] if swap else args))

    return method


class Located(NamedTuple):
    """An expression's node in the graph, and where in the cell its value lies."""

    ref: graph.Ref
    place: tuple[Place, ...]


class Expression:
    """What a stencil gets for each field or scalar, and computes with: a value in every cell.

    Arithmetic, comparisons and NumPy's functions give new expressions. The values are not known until the kernel runs,
    so choose with `where` in place of `if`, and join conditions with `&`, `|` and `~`.
    """

    def __init__(self, ref: graph.Ref, place: tuple[Place, ...] = _NOWHERE) -> None:
        self._oh_core = Located(ref, place)

    def at(self, *unnamed: int, **offsets: int) -> "Expression":
        """The value a whole number of cells away, as in `T.at(x=1, y=-1)`.

        Args:
            *unnamed: Must be left out. An offset without its axis's name is refused.
            **offsets: The number of cells to move along each of `x`, `y` and `z` that is named, as a plain integer.
        """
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
        """The same values, marked as lying on centres or on faces.

        It tells `derivative`, `interpolate` and their like where a hand-made difference or mean lies.

        Args:
            stagger: The axes on whose faces it lies, as `"x"` or `"xy"`, or `""` for centres. Entry i is then the low
                face of cell i.
        """
        return Expression(core_of(self).ref, _places(axis_flags(current_scope().grid, "stagger", stagger), (1, 1, 1)))

    __add__, __radd__ = _method("add"), _method("add", swap=True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", swap=True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", swap=True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", swap=True)
    __mod__, __rmod__ = _method("remainder"), _method("remainder", swap=True)
    __floordiv__, __rfloordiv__ = _method("floor_divide"), _method("floor_divide", swap=True)
    __divmod__, __rdivmod__ = _method("divmod"), _method("divmod", swap=True)
    __pow__, __rpow__ = _method("power"), _method("power", swap=True)
    __and__, __rand__ = _method("bitwise_and"), _method("bitwise_and", swap=True)
    __or__, __ror__ = _method("bitwise_or"), _method("bitwise_or", swap=True)
    __xor__, __rxor__ = _method("bitwise_xor"), _method("bitwise_xor", swap=True)
    __neg__, __pos__, __abs__ = _method("negative"), _method("positive"), _method("absolute")
    __invert__ = _method("logical_not")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__, __ne__ = _method("equal"), _method("not_equal")  # type: ignore[assignment]

    def __round__(self, decimals: int = 0) -> "Expression":
        return wrap(composed.rounded(self, decimals))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if any(isinstance(each, Expressions) for each in (*args, *options.get("out", ()))):
            return NotImplemented
        if method != "__call__" or options:
            raise InputError(f"In a stencil numpy.{ufunc.__name__} takes values only, and works cell by cell.")
        return call(ufunc.__name__, *args)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        return _function(function.__name__, args, options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """NumPy may hold it as an object, as in an array of expressions, but never as a number."""
        if dtype is not None and np.dtype(dtype) != object:
            raise InputError(advice.NO_INTEGER if np.dtype(dtype).kind in "iu" else advice.NO_NUMBER)
        advice.refuse_filters()
        holder = np.empty((), object)
        holder[()] = self
        return holder

    def __bool__(self) -> NoReturn:
        raise InputError(advice.NO_TRUTH)

    def __float__(self) -> NoReturn:
        raise InputError(advice.NO_NUMBER)

    def __index__(self) -> NoReturn:
        raise InputError(advice.NO_INTEGER)

    def __deepcopy__(self, _: object) -> "Expression":
        return self  # it never changes, and its nodes are known by their identity

    def __getitem__(self, _: object) -> NoReturn:
        raise InputError("A field cannot be indexed in a stencil. Read a neighbour with .at(x=1).")

    def __repr__(self) -> str:
        names = sorted({kind.name for kind, _ in graph.reads(core_of(self).ref)})
        return f"<expression of {', '.join(names) or 'scalars'}>"


class _NoAxes(Expression):
    """What an array of no axes makes with an expression. It is such an array too, as xarray needs to wrap it."""

    shape, ndim, dtype = (), 0, np.dtype(object)


class Expressions(np.ndarray[Any, Any]):
    """An array of expressions, such as a list of fields. NumPy's functions act on each entry, as they do on one."""

    __array_priority__ = math.inf  # or NumPy would leave `fields * weights` to the weights' library

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        if ufunc.signature is None:
            options.pop("dtype", None)  # any and all ask for bool
            ufunc = np.frompyfunc(ufunc, ufunc.nin, ufunc.nout, identity=None)
        return _arrays(getattr(ufunc, method)(*(np.asarray(on_host(arg)) for arg in args), **options))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function.__name__ in ("where", "select", "interp"):
            return _function(function.__name__, args, options)
        args = tuple(on_host(arg) if is_library_array(arg) else arg for arg in args)
        return _arrays(super().__array_function__(function, (np.ndarray,), args, options))


def _arrays(result: Any) -> Any:
    """What NumPy gave, with its arrays of objects as `Expressions`."""
    if type(result) is tuple:
        return tuple(map(_arrays, result))
    if isinstance(result, np.ndarray) and result.dtype == object:
        return result.view(Expressions) if result.ndim else result.item()
    return result


def _places(stagger: tuple[int, ...], varies: tuple[int, ...]) -> tuple[Place, ...]:
    return tuple(-face if along else None for face, along in zip(stagger, varies, strict=True))


def of_field(kind: graph.FieldType) -> Expression:
    return Expression(graph.field(kind), _places(kind.stagger, kind.varies))


def wrap(value: Any) -> Expression:
    value = _single(value)
    return value if isinstance(value, Expression) else Expression(graph.number(float(value)))


def _single(value: Any) -> Any:
    """An expression or a plain number."""
    if not isinstance(value, Expression) and is_library_array(value) and not value.ndim:
        value = on_host(value)
    if isinstance(value, Expression | numbers.Real):
        return value
    if isinstance(value, Expressions):
        raise InputError(
            f"An array of shape {value.shape} stands where one value is needed. Take an entry of it, or its sum(). "
            "Make values that vary in space a field with domain.field, and name it as a parameter."
        )
    raise _not_a_value(value)


def _not_a_value(value: Any) -> InputError:
    return InputError(
        f"A stencil computes with its parameters and with numbers, not with a {type(value).__name__}. "
        "Make values that vary a field with domain.field, and name it as a parameter."
    )


def as_number(value: Any) -> Expression:
    value = wrap(value)
    return _combine("where", value, wrap(1), wrap(0)) if core_of(value).ref.node.op in TESTS else value


def as_truth(value: Any) -> Expression:
    value = wrap(value)
    return value if core_of(value).ref.node.op in TESTS else _combine("not_equal", value, wrap(0))


def _combine(op: str, *args: Expression) -> Expression:
    found = [{core_of(arg).place[axis] for arg in args} - {None} for axis in range(3)]
    place = tuple(MIXED if len(places) > 1 else next(iter(places), None) for places in found)
    return Expression(graph.operation(op, *(core_of(arg).ref for arg in args)), place)


def _power(base: Any, exponent: Any) -> Any:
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


def _where(condition: Any, a: Any, b: Any) -> Any:
    if not isinstance(condition, Expression):
        return wrap(a if condition else b)
    if all(isinstance(each, Expression) and core_of(each).ref.node.op in TESTS for each in (a, b)):
        return call("logical_or", condition & a, ~condition & b)
    return _combine("where", as_truth(condition), as_number(a), as_number(b))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else call("maximum", a, low)
    return a if high is None else call("minimum", a, high)


def _bitwise(logical: str, with_mask: Callable[[Any, int], Any], a: Any, b: Any) -> Any:
    """& and | join conditions, except between a number and a plain integer, as in `flags & 4`."""
    value, mask = (a, b) if isinstance(a, Expression) else (b, a)
    if isinstance(mask, numbers.Integral) and not isinstance(mask, bool) and core_of(value).ref.node.op not in TESTS:
        return with_mask(value, int(mask))
    return call(logical, a, b)


def _caret(a: Any, b: Any) -> Any:
    """Exclusive or. It refuses numbers, since those who come from Julia or MATLAB write T^2 for a power."""
    if not all(isinstance(each, Expression | bool | np.bool_) for each in (a, b)):
        raise InputError("In Python ^ is exclusive or, for conditions. A power is written with **, as in T**2.")
    return call("logical_xor", a, b)


_PLAIN = {
    *("add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "floor", "ceil", "rint"),
    *("copysign", "less", "less_equal", "equal", "not_equal", *LIBRARY),
}
_COMPOSED: dict[str, Callable[..., Any]] = {
    "where": _where,
    "power": _power,
    "positive": as_number,
    "greater": lambda a, b: call("less", b, a),
    "greater_equal": lambda a, b: call("less_equal", b, a),
    "logical_and": lambda a, b: _combine("logical_and", as_truth(a), as_truth(b)),
    "logical_or": lambda a, b: _combine("logical_or", as_truth(a), as_truth(b)),
    "logical_not": lambda a: _combine("logical_not", as_truth(a)),
    "logical_xor": lambda a, b: as_truth(a) != as_truth(b),
    "bitwise_and": functools.partial(_bitwise, "logical_and", composed.bitwise_and),
    "bitwise_or": functools.partial(_bitwise, "logical_or", composed.bitwise_or),
    "bitwise_xor": _caret,
    "clip": _clip,
    **composed.UFUNCS,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": lambda condition, x, y: call("where", condition, x, y),
    "clip": _clip,
    "stack": lambda arrays: _arrays(np.array(arrays, object)),
    **composed.FUNCTIONS,
}
_signature = functools.cache(inspect.signature)
_ALIASES = {
    "invert": "logical_not",
    "radians": "deg2rad",
    "degrees": "rad2deg",
    "float_power": "power",
}


def call(name: str, *args: Any) -> Any:
    """NumPy's ufunc of this name, or its `where`, on expressions and numbers. With an array it acts on each entry."""
    name = _ALIASES.get(name, name)
    if name not in _COMPOSED and name not in _PLAIN:
        raise _unknown(name)
    if any(is_library_array(arg) and arg.ndim for arg in args):
        each = np.frompyfunc(functools.partial(call, name), len(args), 2 if name == "divmod" else 1)
        return _arrays(each(*map(_entries, args)))
    singles = map(_single, args)
    result = _COMPOSED[name](*singles) if name in _COMPOSED else _combine(name, *map(as_number, singles))
    if isinstance(result, Expression) and any(isinstance(arg, np.ndarray | _NoAxes) for arg in args):
        return _NoAxes(*core_of(result))
    return result


def _entries(value: Any) -> NDArray[Any]:
    """An operand beside an array. One that NumPy would line up with a field's cells was hardly meant as weights."""
    if not is_library_array(value):
        return np.asarray(_single(value), object)
    if not is_small(value):
        raise _not_a_value(value)
    array, cells = np.asarray(on_host(value)), current_scope().grid.shape
    lined_up = array.ndim <= len(cells) and all(
        n in (1, m) for n, m in zip(array.shape[::-1], cells[::-1], strict=False)
    )
    if array.dtype != object and array.size > 1 and lined_up:
        raise InputError(
            f"An array of shape {array.shape} fits the grid, but a stencil sees one cell. Make values that vary in "
            "space a field with domain.field. If they are weights, pass them as a keyword."
        )
    return array


def _function(name: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """One of NumPy's functions that are no ufuncs."""
    if name not in _FUNCTIONS:
        raise _unknown(name)
    try:
        _signature(_FUNCTIONS[name]).bind(*args, **options)
    except TypeError as error:
        names = ", ".join(_signature(_FUNCTIONS[name]).parameters)
        raise InputError(f"In a stencil numpy.{name} takes {names}: {error}.") from None
    result = _FUNCTIONS[name](*args, **options)
    return result if isinstance(result, Expressions) else wrap(result)


def _unknown(name: str) -> InputError:
    return InputError(advice.for_function(name, {*_PLAIN, *_COMPOSED, *_FUNCTIONS}))
