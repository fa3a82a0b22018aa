"""A parent's displacements in its nest. One that both are given counts once."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.values import axis_parameters, source_of
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import ZERO, Box
from oceanhalo.grid.grid import Grid, cell_counts
from oceanhalo.notices import warn_once
from oceanhalo.ocean import fault, lattice
from oceanhalo.ocean.lattice import Interpolation
from oceanhalo.ocean.ruptures import whole_of

_ROWS_COMPARED = 9
_ALIKE = 0.1
"""Two uplifts are one earthquake if they differ by less than this share of the greater."""


def last_of(parent: Any, count: int, nest: Grid) -> list[Any]:
    """The last so many sources that a sea has been given, in the terms of a nest's grid."""
    grid = parent.domain.grid
    sources = parent.ruptures.for_nest(fault.for_nest(parent.displacements, grid, nest))
    placed = [_on_nest(each, grid, nest) for each in sources[len(sources) - count :] if not isinstance(each, Quantity)]
    if len(placed) < count and parent.domain.rank == 0:
        warn_once("a nest's bed is not lifted by a field of its parent's. Displace by an array, a function or a map.")
    return placed


def _on_nest(source: Any, parent: Grid, nest: Grid) -> Any:
    """Maps and faults place themselves on any grid. An array or a function is in the terms of the parent's."""
    is_array = isinstance(source, np.ndarray | list | tuple) and np.asarray(source, object).shape == parent.shape
    if not (is_array or inspect.isroutine(source) or isinstance(source, functools.partial)):
        return source

    def uplift(**at: Floats) -> Any:
        x, y = np.broadcast_arrays(at["x"], at.get("y", 0.0))
        places = lattice.places_in(parent, nest, x.ravel(), y.ravel())
        if not is_array:
            wanted = axis_parameters("the uplift", source, list(parent.axes))
            return source(**{name: places.at[name].reshape(x.shape) for name in wanted})
        between = Interpolation(parent, places)
        return between.linear(np.ravel(source)[lattice.flat(parent, between.cells)]).reshape(x.shape)

    return uplift


class Ledger:
    """The sources that a nest has had at its present time, from its parent and from the user."""

    def __init__(self, core: Any) -> None:
        self._core, self._time = core, core.clock.time
        self._unmatched: dict[bool, list[Any]] = {False: [], True: []}

    def new(self, sources: Sequence[Any], *, from_parent: bool) -> list[Any]:
        """Those that the other has not given already. Collective."""
        if self._time != self._core.clock.time:
            self._time, self._unmatched = self._core.clock.time, {False: [], True: []}
        theirs, fresh = self._unmatched[not from_parent], []
        with self._core.context.comm.together("comparing displacements"):
            for source in sources:
                twin = next((n for n, other in enumerate(theirs) if self._are_alike(source, other)), None)
                if twin is None:
                    fresh.append(source)
                else:
                    del theirs[twin]
        return fresh

    def note(self, sources: Sequence[Any], *, from_parent: bool) -> None:
        self._unmatched[from_parent] += sources

    def _are_alike(self, one: Any, other: Any) -> bool:
        if one is other or isinstance(one, Quantity) or isinstance(other, Quantity):
            return one is other
        a, b = self._some_rows(one), self._some_rows(other)
        return bool(0 < max(abs(a).max(), abs(b).max()) * _ALIKE >= abs(a - b).max())

    def _some_rows(self, source: Any) -> Floats:
        grid = self._core.domain.grid
        values = source_of(whole_of(source, grid), grid, core_of(self._core.domain["bed"]).kind)
        whole = Box(ZERO, cell_counts(grid))
        rows = (
            whole.with_range(1, row, row + 1)
            for row in np.linspace(0, whole.hi[1] - 1, _ROWS_COMPARED, dtype=int).tolist()
        )
        return np.array([np.broadcast_to(values(row), row.shape) for row in rows], np.float64)
