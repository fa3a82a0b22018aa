"""Keywords that are arrays of scalars or lists of fields. Each entry becomes a keyword of its own, as `w[0,1]`."""

import gc
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.marks import mark_of, marked
from oceanhalo.stencils.arrays import MOST_ENTRIES, is_library_array, is_small, on_host
from oceanhalo.stencils.expression import Expressions


def is_array(value: Any) -> bool:
    return type(value) is not float and (
        isinstance(value, list | tuple) or (is_library_array(value) and value.ndim > 0)
    )


def spelled_out(keywords: Mapping[str, Any]) -> Mapping[str, Any]:
    if not keywords or not any(map(is_array, keywords.values())):
        return keywords
    entries = {}
    for name, value in keywords.items():
        if not is_array(value):
            entries[name] = value
            continue
        if not is_small(value) or not 0 < (array := np.array(on_host(value), object)).size <= MOST_ENTRIES:
            raise InputError(
                f"{name} must have 1 to {MOST_ENTRIES:,} entries to be passed as an array. "
                "Make values that vary in space a field with domain.field."
            )
        mark = mark_of(value) if isinstance(value, np.ndarray) else None
        for index, entry in np.ndenumerate(array):
            entries[f"{name}[{','.join(map(str, index))}]"] = marked(entry, mark)
    return entries


def parameter_of(keyword: str) -> str:
    return keyword.partition("[")[0]


def gathered(name: str, keywords: Mapping[str, Any], bind: Callable[[str], Any]) -> Any:
    """The array of the bound entries, or None if the parameter was not passed as an array."""
    keys = [key for key in keywords if key.startswith(f"{name}[")]
    if not keys:
        return None
    array = np.empty(len(keys), object).view(Expressions)
    for at, key in enumerate(keys):
        array[at] = bind(key)
    return array.reshape([int(last) + 1 for last in keys[-1][len(name) + 1 : -1].split(",")])


def is_entry_in_use(thing: object) -> bool:
    """Whether a running call holds a list or a tuple that has this in it.

    np.array([u, v]) makes a keyword, and np.asarray(u) is a mistake, but NumPy asks u the same in both. In the first
    it holds the list, and a call's references are those that the garbage collector does not see. A list in a function's
    local variable counts too, so this errs toward yes.
    """
    holders = [each for each in gc.get_referrers(thing) if isinstance(each, list | tuple)]
    holders.append([])  # one that no call holds, to compare with
    *unseen, idle = [sys.getrefcount(each) - len(gc.get_referrers(each)) for each in holders]
    return max(unseen, default=idle) > idle
