"""The values of walls that are functions of position or time, on the host."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain.values import axis_parameters, values_at, whole_shape
from oceanhalo.errors import InputError
from oceanhalo.grid.axis import positions_along
from oceanhalo.grid.box import AXES, replaced
from oceanhalo.grid.grid import Grid, three_axes
from oceanhalo.grid.walls import functions_in, given_by, is_of_time, takes_time
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.scalars import scalar_value


class WallValues:
    """Every rank calls a function on its whole wall, so that all get the same bits and find the same faults."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._axes = grid, three_axes(grid)
        self.time = 0.0
        """The time that the walls were last given."""
        self._steady: dict[tuple[FieldType, int, int], NDArray[Any]] = {}

    def add(self, kind: FieldType) -> None:
        """Try a new field's functions. One that does not take the time is never called again, whatever happens to the
        variables that it uses."""
        for axis, side, function in functions_in(kind.walls):
            values = self._called(kind, axis, side)
            if not is_of_time(function):
                self._steady[kind, axis, side] = values.copy()

    def times(self, steps: int, keywords: Mapping[str, Any]) -> list[float] | None:
        """Each step's time, if a call has been given any."""
        if "time" not in keywords:
            return None
        return list(np.broadcast_to(scalar_value("time", keywords["time"], steps), steps).tolist())

    def at(self, kind: FieldType, axis: int, side: int) -> Any:
        """What a wall is given now: its number, or an array [z, y, x] that has one entry along the wall's own axis."""
        given = given_by(kind.walls[axis][side])
        if not callable(given):
            return given
        steady = self._steady.get((replace(kind, version=0), axis, side))
        return self._called(kind, axis, side) if steady is None else steady

    def _called(self, kind: FieldType, axis: int, side: int) -> NDArray[Any]:
        function: Any = given_by(kind.walls[axis][side])
        what, shape = f"the {('low', 'high')[side]} {AXES[axis]} wall of {kind.name}", whole_shape(self._grid, kind)
        along = [n for n in range(3) if kind.varies[n] and n != axis]
        names = axis_parameters(what, function, [*(AXES[n] for n in (2, 1, 0) if kind.varies[n]), "time"])
        given: dict[str, Any] = {"time": self.time, AXES[axis]: self._axes[axis].bounds[side]}
        for n in (n for n in along if AXES[n] in names):
            line = positions_along(self._axes[n], 0, shape[n], bool(kind.stagger[n]))
            given[AXES[n]] = line.reshape([-1 if other == n else 1 for other in along])
        values = values_at(what, function, {name: given[name] for name in names}, tuple(shape[n] for n in along))
        if not np.isfinite(values).all():
            when = f" at time {self.time:g}" * is_of_time(function)
            raise InputError(f"The function for {what} returned NaN or an infinity{when}. It must be finite all along.")
        return values.reshape(replaced(shape, axis, 1))


def require_no_time(kinds: Iterable[FieldType]) -> None:
    """Refuse walls that depend on time, in a call that was given no time. They would stand still, unnoticed."""
    if names := [kind.name for kind in kinds if takes_time(kind.walls)]:
        raise InputError(
            f"A wall of {', '.join(dict.fromkeys(names))} is a function of time, so apply needs one. Pass time=t, "
            "or for many steps time=oh.per_step(dt * np.arange(steps)). A model's own Python may take time as a "
            "parameter."
        )
