"""Fingerprints of a field's walls, for a resumed run. A function is known by its values, however it is written."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from oceanhalo.domain.field import Field
from oceanhalo.faces import core_of
from oceanhalo.grid.box import AXES
from oceanhalo.grid.walls import functions_in, is_of_time
from oceanhalo.models.forcing import digest

_SHARES = (0.0, *(np.arange(1, 15) * (5**0.5 - 1) / 2 % 1).tolist())
"""Where in a run a function of time is sampled. They are uneven, so that no period hides between them."""


def described(field: Field) -> list[list[str]]:
    """Each wall in words, as a run's settings hold it."""
    walls = core_of(field).kind.walls
    words = [[repr(side) for side in sides] for sides in walls]
    for axis, side, function in functions_in(walls):
        what = "time" if is_of_time(function) else f"checksum {_checksum(field, axis, side, [0.0])}"
        words[axis][side] = f"{type(walls[axis][side]).__name__}(a function of {what})"
    return words


def in_time(fields: Iterable[Field], began: float, now: float) -> dict[str, str]:
    """The checksums of the walls that take the time, over the run so far. What comes later may still change."""
    times = [began + share * (now - began) for share in _SHARES] + [now]
    return {
        f"the {('low', 'high')[side]} {AXES[axis]} wall of {field.name}": _checksum(field, axis, side, times)
        for field in fields
        for axis, side, function in functions_in(core_of(field).kind.walls)
        if is_of_time(function)
    }


def _checksum(field: Field, axis: int, side: int, times: Iterable[float]) -> str:
    context, kind = core_of(field).context, core_of(field).kind
    before, found = context.walls.time, []
    try:
        for context.walls.time in times:
            found.append(_rounded(context.walls.at(kind, axis, side).astype(np.float64)))
    finally:
        context.walls.time = before
    return digest(*found)


def _rounded(values: Any) -> Any:
    """To 24 bits of the largest, since another processor may compute the last bits otherwise."""
    unit = np.ldexp(1.0, max(np.frexp(abs(values).max())[1] - 24, -1000))
    return np.round(values / unit) * unit
