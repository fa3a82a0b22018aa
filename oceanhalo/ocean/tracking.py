"""The fields that sum up a flood at every step: how high, how soon, how deep and how fast."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.errors import InputError, one_of, positive_number
from oceanhalo.models.stepping import STEP_END
from oceanhalo.ocean.given import Given
from oceanhalo.stencils.functions import maximum, sqrt, where

DATUM = "arrival_datum"
"""The field that holds the surface from which arrival is measured, as a height above sea level or land."""
_ALWAYS = ("highest", "arrival")
_MAXIMA = {"depth": "max_depth", "speed": "max_speed", "momentum_flux": "max_momentum_flux"}
"""What `track` may be asked for, and the field for each."""
ATTRIBUTES = {
    "max_depth": {"units": "m", "long_name": "greatest water depth so far"},
    "max_speed": {"units": "m s-1", "long_name": "greatest speed so far"},
    "max_momentum_flux": {"units": "m3 s-2", "long_name": "greatest momentum flux so far"},
}


class Cell(NamedTuple):
    """The water at a cell's centre. The velocities are None where nothing asks for them."""

    eta: Any
    depth: Any
    u: Any = None
    v: Any = None

    @property
    def squared_speed(self) -> Any:
        return self.u * self.u + self.v * self.v

    def peaks(self) -> dict[str, Any]:
        """By its name, the present value of what each field keeps the greatest of."""
        found = {"highest": self.eta, "max_depth": self.depth}
        if self.u is not None:
            found |= {"max_speed": sqrt(self.squared_speed), "max_momentum_flux": self.depth * self.squared_speed}
        return found


def records_for(maxima: Sequence[str]) -> list[str]:
    """The fields that output holds, in an order that does not depend on that of `maxima`."""
    if not isinstance(maxima, list | tuple | set | frozenset):
        raise InputError(f'maxima is a list, as in ["depth", "speed", "momentum_flux"]; got {maxima!r}.')
    asked = [one_of("A name in maxima", each, _MAXIMA) for each in maxima]
    return [*_ALWAYS, *(field for name, field in _MAXIMA.items() if name in asked)]


def fields_for(maxima: Sequence[str]) -> list[str]:
    """All the fields that tracking makes."""
    return [*records_for(maxima), DATUM]


def limits(arrival_height: float, wet_depth: float) -> dict[str, float]:
    return {
        "arrival_height": positive_number("arrival_height", arrival_height),
        "wet_depth": positive_number("wet_depth", wet_depth, or_zero=True),
    }


def need_velocity(records: Sequence[str]) -> bool:
    return "max_speed" in records or "max_momentum_flux" in records


def parameters(records: Sequence[str]) -> list[str]:
    """What `recorded` needs, besides the surface."""
    return [*records, DATUM, "arrival_height", "wet_depth", STEP_END, *("uv" if need_velocity(records) else "")]


def height(given: Given, cell: Cell) -> Any:
    """The height of the surface above sea level or land."""
    return cell.eta - maximum(given["bed"], given["sea_level"])


def shifted_datum(given: Given, cell: Cell) -> Any:
    return given[DATUM] + given["sign"] * height(given, cell)


def recorded(given: Given, cell: Cell) -> dict[str, Any]:
    """The tracked fields after an evaluation. Only the last of a step counts, and a field's NaN gives way."""
    end, arrival = given[STEP_END], given["arrival"]
    counts = (cell.depth > given["wet_depth"]) & (end == end)
    stirred = abs(height(given, cell) - given[DATUM]) > given["arrival_height"]
    peaks = {name: now for name, now in cell.peaks().items() if name in given}
    greatest = {name: where(counts & ~(now <= given[name]), now, given[name]) for name, now in peaks.items()}
    return greatest | {"arrival": where(counts & stirred & np.isnan(arrival), end, arrival)}


def weights_of(given: Given, cell: Cell) -> Cell:
    """The adjoint of recording the start: a tracked field's weight passes to the water where it holds that water's."""
    by = dict.fromkeys(["highest", *_MAXIMA.values()], 0.0) | {
        name: where(given[name] == now, given[f"by_{name}"], 0)
        for name, now in cell.peaks().items()
        if f"by_{name}" in given
    }
    if cell.u is None:
        return Cell(by["highest"], by["max_depth"], 0.0, 0.0)
    squared, by_flux = cell.squared_speed, by["max_momentum_flux"]
    by_velocity = by["max_speed"] / sqrt(where(squared > 0, squared, math.inf)) + 2 * cell.depth * by_flux
    return Cell(by["highest"], by["max_depth"] + squared * by_flux, by_velocity * cell.u, by_velocity * cell.v)
