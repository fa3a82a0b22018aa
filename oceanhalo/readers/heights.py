"""What the numbers in a map of heights mean: their unit, and whether they count up or down."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.notices import warn_once
from oceanhalo.readers.stored import Stored
from oceanhalo.readers.units import factor, to_si

_UP = re.compile(r"elev|topo|height|altitude|relief", re.IGNORECASE)
_DOWN = re.compile(r"depth|\bdep\b|deptho|sounding|tiefe|profond", re.IGNORECASE)
_EITHER = re.compile(r"bath|^h\b", re.IGNORECASE)


def to_metres(stored: Stored, units: str | None) -> float:
    """The user's word comes first, then the unit of the variable or band, then the system's."""
    if units:
        return to_si(units, stored.label, "units", "length")
    if stored.system and stored.system.heights:
        own = factor(stored.units, "length") if stored.units else None
        if own and not math.isclose(own, stored.system.heights, rel_tol=1e-3):
            warn_once(
                f"{stored.label} is in {stored.units}, but the vertical unit of its system is "
                f"{stored.system.heights:.6g} m. It is read in {stored.units}; set units= if that is wrong"
            )
        return own or stored.system.heights
    if stored.units:
        return to_si(stored.units, stored.label, "units", "length")
    if not math.isclose(stored.length, 10 ** round(math.log10(stored.length)), rel_tol=1e-3):
        across = "feet" if math.isclose(stored.length, 0.3048, rel_tol=1e-3) else f"units of {stored.length:.6g} m"
        raise InputError(
            f"{stored.label} has x and y in {across}, and does not say what its heights are in. "
            'Set units="ft" or units="m".'
        )
    return 1.0


def sign_of(stored: Stored) -> int:
    """Names and systems are weak evidence, so the values must bear them out.

    "depth" is often negative, "bathymetry" goes either way, and surveys store elevations under a system of depths.
    """
    if stored.positive is not None:
        return 1 if stored.positive == "up" else -1
    axis = stored.system.positive if stored.system else None
    down = bool(_DOWN.search(stored.name))
    up = bool(_UP.search(stored.name)) and not down
    either = bool(_EITHER.search(stored.name)) and not (up or down)
    if not down and axis != "down" and (axis == "up" or not either):
        return 1
    values = sample(stored)
    below, above = -values[values < 0].sum(), values[values > 0].sum()
    if above > below and (down or (axis == "down" and not up)):
        return -1
    if below > above and (up or (either and axis is None)):
        return 1
    said = [f"is called {stored.name!r}"] * bool(stored.name) + ["has a system of depths"] * (axis == "down")
    raise InputError(
        f"{stored.label} {', '.join(said)}, and is mostly {'negative' if below > above else 'positive'}, which "
        'leaves its sign open. Set positive="up" if the sea is negative in it, or positive="down".'
    )


def sample(stored: Stored) -> NDArray[Any]:
    """The values in a few rows, without the holes."""
    rows = np.unique(np.linspace(0, len(stored.y) - 1, 8).astype(int))
    values = np.concatenate([stored.read(slice(row, row + 1), slice(0, len(stored.x))).ravel() for row in rows])
    return values[np.isfinite(values)]  # type: ignore[no-any-return]
