"""What to write in place of the Python and NumPy that a stencil cannot hold."""

import inspect
import re
import traceback
from collections.abc import Collection

from oceanhalo.errors import InputError, suggest

LONGEST_TABLE = 256
ONE_CELL = (
    "A stencil sees one cell, and its neighbours through .at(x=1). "
    "Take a field's sum(), min() or max() outside, and pass it in as a scalar."
)
LOOKUP = (
    "A table cannot be indexed or searched by a field or a scalar, whose values are not known until the kernel runs. "
    f"Use np.interp(field, keys, values), which is exact at the keys and takes up to {LONGEST_TABLE} of them. "
    'Or look the values up once, outside, as in domain.field("k", table[numbers]).'
)
NO_TRUTH = (
    "A Python if, while, and, or, not, min or max cannot test a field or a scalar, whose values are "
    "not known until the kernel runs. Use oh.where(condition, a, b), the operators & | ~, "
    "or oh.minimum and oh.maximum. To search a table, use np.interp."
)
NO_NUMBER = (
    "A field or a scalar is no plain number or array inside a stencil. Use oh.sqrt, oh.exp and their kin in place of "
    "the math module and other libraries' functions, and np.interp(field, keys, values) for a table or a curve."
)
NO_INTEGER = (
    f"{LOOKUP} To round, use oh.floor or np.trunc. Take loop counts and offsets from outside the stencil, or from a "
    "parameter's default."
)
_DERIVATIVES = 'Write derivatives with oh.derivative(T, "x") and oh.divergence, or with .at(x=1).'
_TIME_LEVELS = "A stencil reads old values, and returns the new ones by name. Keep an earlier step in a second field."

_BY_NAME = {
    name: remedy
    for names, remedy in {
        "sum mean average min max amin amax std var any all roll pad shape size ndim": ONE_CELL,
        "take choose searchsorted digitize isin": LOOKUP,
        "astype": f"All values have the domain's type. {NO_INTEGER}",
        "diff gradient grad div laplace dx dy dz dx2 dy2 dz2 dxdy": _DERIVATIVES,
        "forward backward dt dt2": _TIME_LEVELS,
        "cumsum": 'Use oh.cumsum(T, "z").',
        "piecewise": "Use oh.where or np.select.",
        "clip round copy": "It works as a function: np.{name}(T, ...).",
    }.items()
    for name in names.split()
}
_FILTERS = ("scipy.ndimage", "scipy.signal")


def for_function(name: str, choices: Collection[str]) -> str:
    return f"numpy.{name} does not work in a stencil. {_BY_NAME.get(name) or suggest(name, sorted(choices))}"


def for_attribute(name: str) -> str:
    return f"there is no .{name}. {_BY_NAME.get(name, ONE_CELL).format(name=name)}"


def for_error(error: Exception) -> str | None:
    """For what Python or a library raised on meeting a field or a scalar. None if it has another cause."""
    text = str(error).strip().rstrip(".")
    if isinstance(error.__cause__, InputError):
        return str(error.__cause__)
    if isinstance(error, NameError) or (isinstance(error, TypeError | AttributeError) and "'Field'" in text):
        return f"{text}. Fields and scalars reach a stencil as its parameters: add the name there."
    # NumPy drops the error that it gets from __index__, and does not name the index's type.
    if re.search("only integers, slices|non-integer key|(?i:unhashable|index|^<).*[Ee]xpression", text):
        return f"{text}. {LOOKUP}"
    if "of type Expression which has no callable" in text:
        return f"{text}. Make an array of fields with np.stack([u, v]), whose entries NumPy's functions take."
    if re.search(r"\bExpressions\b", text):
        return f"{text}. Only NumPy's functions take an array of fields. Pass other libraries' weights as keywords."
    if re.search(r"\bExpression\b|<expression of", text):
        return f"{text}. {NO_NUMBER}"
    return None


def refuse_filters() -> None:
    """These take a field for an array of one entry, and would silently give it back unfiltered."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(_FILTERS):
            raise InputError(f"{'.'.join(module.split('.')[:2])} does not work in a stencil. {ONE_CELL}")
