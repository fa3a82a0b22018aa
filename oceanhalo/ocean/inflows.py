"""Water that enters at points."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.taps import SET, Taps
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.domain.parts import CLOCK, FedSteps, Feed, Part
from oceanhalo.errors import InputError, finite_number
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats, positions_along, spacings_along
from oceanhalo.grid.grid import Grid, index_from, metres_per_unit, point_within
from oceanhalo.grouping import grouped
from oceanhalo.models import arguments
from oceanhalo.ocean import in_time
from oceanhalo.particles.point_samples import Entries
from oceanhalo.readers.series import Series
from oceanhalo.stencils.scalars import scalar_value

RISE = "inflow_rise"


@dataclass(frozen=True, kw_only=True)
class Inflow:
    """Water that enters one cell, such as a river, for a model's `inflows`.

    The arguments are kept as read-only attributes of the same names.

    Args:
        x: The x of a point in that cell, in the grid's metres or degrees. In `ShallowWater` it must lie in the sea.
        y: The point's y, which is needed if the grid has that axis.
        rate: The flow in m³/s, as a number, a function of time or a `Series`. It must not be negative.
    """

    x: float
    y: float | None = None
    rate: in_time.InTime

    def __post_init__(self) -> None:
        in_time.checked("An inflow's rate", self.rate, "flow")
        arguments.require_takes_time("An inflow's rate", self.rate)
        if not callable(self.rate):
            _rates(self, np.zeros(1))


class Inflows:
    """The field RISE says how fast they raise the surface, in m/s. Before each evaluation, taps set its few entries
    that are not zero, so a step's cost does not grow with their number."""

    def __init__(self, domain: Domain, inflows: Sequence[Inflow]) -> None:
        if not isinstance(inflows, list | tuple) or not all(isinstance(each, Inflow) for each in inflows):
            raise InputError(f"inflows is a list, as in [oh.Inflow(x=0, y=0, rate=10)]; got {inflows!r}.")
        self.all = list(inflows)
        for number, each in enumerate(inflows, 1):
            arguments.warn_if_of_place(
                f"the rate of inflow {number}", each.rate, "An inflow fills one cell", domain.rank
            )
        by_cell = grouped((cell_of(domain.grid, each), each) for each in inflows)
        self._groups = [_Group(group, _area(domain.grid, cell)) for cell, group in by_cell.items()]
        self._cells = np.array([index_from(domain.grid, cell, 0) for cell in by_cell], np.int64)
        self.names = [RISE] if inflows else []
        self.feeds = [Part(_Rises(domain.field(RISE), self._cells, self._groups, self.all))] if inflows else []

    def fastest_rise(self, time: float) -> float:
        rises = (sum(in_time.peak(each.rate, time) for each in inflows) / area for inflows, area in self._groups)
        return max([0.0, *rises])

    def require_in_water(self, wet: Field) -> None:
        """Refuse an inflow in a cell that is not `wet`. Collective."""
        if self.all and not Entries(wet, self._cells)().all():
            raise InputError("An inflow lies on land, where ShallowWater has no water. Move it into the sea.")

    def series(self) -> dict[str, Series]:
        return {f"inflow {n}": each.rate for n, each in enumerate(self.all, 1) if isinstance(each.rate, Series)}

    def settings(self) -> dict[str, Any]:
        return {"the inflows": [[each.x, each.y, in_time.fingerprint(each.rate)] for each in self.all]}

    def names_in_checkpoints(self) -> list[str]:
        """What a checkpoint's list of the forcing has for them. Released files fix these names."""
        return ["inflow_cells", *(f"inflow_{n + 1}" for n in range(len(self._groups)))] if self.all else []


class _Group(NamedTuple):
    """The inflows of one cell, and its area."""

    inflows: list[Inflow]
    area: float


class _Rises(Feed):
    def __init__(
        self, rise: Field, cells: NDArray[np.int64], groups: Sequence[_Group], inflows: Sequence[Inflow]
    ) -> None:
        count = len(groups)
        taps = Taps(core_of(rise).kind, SET, cells, np.arange(count), np.ones(count), count)
        super().__init__(core_of(rise).context, taps)
        columns = {id(each): column for column, group in enumerate(groups) for each in group.inflows}
        self._columns, self._areas = [columns[id(each)] for each in inflows], [group.area for group in groups]
        self._steady, self._varying = np.zeros((1, count)), dict[int, _Group]()
        for column, group in enumerate(groups):
            if any(callable(each.rate) for each in group.inflows):
                self._varying[column] = group
            else:
                self._steady[:, column] = _rise(group, np.zeros(1))

    def rows(self, steps: int, keywords: Mapping[str, Any]) -> Floats:
        if not self._varying:
            return self._steady
        times = np.atleast_1d(scalar_value("time", keywords[CLOCK], steps))
        table = self._steady.repeat(len(times), axis=0)
        for column, group in self._varying.items():
            table[:, column] = _rise(group, times)
        return table

    def gradient(self, runs: Sequence[FedSteps]) -> Floats:
        """With respect to each inflow's rate, or to a number that is added to it at all times."""
        totals = [math.fsum(column) for column in super().gradient(runs).T]
        return np.divide(totals, self._areas).take(self._columns)


def _rise(group: _Group, times: Floats) -> Floats:
    return functools.reduce(np.add, (_rates(each, times) for each in group.inflows)) / group.area


def _rates(inflow: Inflow, times: Floats) -> Floats:
    rates = in_time.at_each(inflow.rate, times)
    if rates.min() < 0:
        rate, time = rates[rates < 0][0], times[rates < 0][0]
        raise InputError(f"The inflow at x = {inflow.x:g} is {rate:g} m3/s at time {time:g}. It must not be negative.")
    return rates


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
