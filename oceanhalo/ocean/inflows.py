"""Water that enters at points."""

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, finite_number
from oceanhalo.grid.axis import positions_along, spacings_along
from oceanhalo.grid.grid import Grid, metres_per_unit, point_within
from oceanhalo.models import arguments
from oceanhalo.ocean import in_time
from oceanhalo.readers.series import Series
from oceanhalo.stencils.functions import where

CELLS = "inflow_cells"


@dataclass(frozen=True, kw_only=True)
class Inflow:
    """Water that enters the cell that holds (x, y). The rate, in m3/s, is a number, a function of time or a Series."""

    x: float
    y: float | None = None
    rate: in_time.InTime

    def __post_init__(self) -> None:
        in_time.checked("An inflow's rate", self.rate, "flow")
        arguments.require_takes_time("An inflow's rate", self.rate)
        if not callable(self.rate):
            _rate(self, 0.0)


class Inflows:
    """A constant field numbers the cells that have some, so only a cell's owner adds its water."""

    def __init__(self, domain: Domain, inflows: Sequence[Inflow]) -> None:
        if not isinstance(inflows, list | tuple) or not all(isinstance(each, Inflow) for each in inflows):
            raise InputError(f"inflows is a list, as in [oh.Inflow(x=0, y=0, rate=10)]; got {inflows!r}.")
        self._grid, self.all = domain.grid, list(inflows)
        self._by_cell: dict[tuple[int, ...], list[Inflow]] = {}
        for number, each in enumerate(inflows, 1):
            arguments.warn_if_of_place(
                f"the rate of inflow {number}", each.rate, "An inflow fills one cell", domain.rank
            )
            self._by_cell.setdefault(cell_of(domain.grid, each), []).append(each)
        self.scalars = {f"inflow_{n}": functools.partial(self._rise, cell) for n, cell in enumerate(self._by_cell, 1)}
        self.names = [domain.field(CELLS, self._numbers, constant=True).name, *self.scalars] if inflows else []

    def rise(self, given: Mapping[str, Any]) -> Any:
        """How fast the inflows raise the surface, in m/s."""
        terms = (where(given[CELLS] == number, given[name], 0) for number, name in enumerate(self.scalars, 1))
        return functools.reduce(operator.add, terms)

    def fastest_rise(self, time: float) -> float:
        totals = {cell: sum(in_time.peak(each.rate, time) for each in group) for cell, group in self._by_cell.items()}
        return max([0.0, *(total / _area(self._grid, cell) for cell, total in totals.items())])

    def series(self) -> dict[str, Series]:
        return {f"inflow {n}": each.rate for n, each in enumerate(self.all, 1) if isinstance(each.rate, Series)}

    def settings(self) -> dict[str, Any]:
        return {"the inflows": [[each.x, each.y, in_time.fingerprint(each.rate)] for each in self.all]}

    def _rise(self, cell: tuple[int, ...], time: float) -> float:
        return sum(_rate(each, time) for each in self._by_cell[cell]) / _area(self._grid, cell)

    def _numbers(self, **at: Any) -> Any:
        numbers: Any = 0
        for number, cell in enumerate(self._by_cell, 1):
            matches = (
                at[name] == axis.centres[n] for (name, axis), n in zip(self._grid.axes.items(), cell, strict=True)
            )
            numbers = np.where(functools.reduce(operator.and_, matches), number, numbers)
        return numbers


def _rate(inflow: Inflow, time: float) -> float:
    rate = in_time.at(inflow.rate, time)
    if rate < 0:
        raise InputError(f"The inflow at x = {inflow.x:g} is {rate:g} m3/s at time {time:g}. It must not be negative.")
    return rate


def cell_of(grid: Grid, inflow: Inflow) -> tuple[int, ...]:
    """x first. A point on a face belongs to the cell above it."""
    places = {name: finite_number(f"An inflow's {name}", getattr(inflow, name)) for name in grid.axes}
    places = point_within(grid, places, "An inflow")
    found = (np.searchsorted(axis.faces[: axis.cells], places[name], "right") for name, axis in grid.axes.items())
    return tuple(int(index) - 1 for index in found)


def _area(grid: Grid, cell: tuple[int, ...]) -> float:
    axes = zip(grid.axes.items(), cell, strict=True)
    area = np.prod([spacings_along(axis, n, n + 1, False)[0] * metres_per_unit(grid, name) for (name, axis), n in axes])
    latitude = positions_along(grid.axes["y"], cell[1], cell[1] + 1, False)[0] if grid.radius else 0.0
    return float(area * np.cos(np.radians(latitude)))
