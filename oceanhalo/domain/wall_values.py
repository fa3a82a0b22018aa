"""The values of walls that are functions of position or time, on the host."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain.values import axis_parameters, values_at, whole_shape
from oceanhalo.errors import InputError
from oceanhalo.grid.axis import positions_along
from oceanhalo.grid.box import AXES, ZERO, Box
from oceanhalo.grid.grid import three_axes
from oceanhalo.grid.layout import Tile
from oceanhalo.grid.walls import functions_in, given_by, is_of_time, takes_time
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.scalars import scalar_value


class WallValues:
    def __init__(self, tile: Tile) -> None:
        self._tile, self._axes = tile, three_axes(tile.grid)
        self.time = 0.0
        """The time that the walls were last given."""
        self._steady: dict[tuple[FieldType, int, int], NDArray[Any]] = {}

    def add(self, kind: FieldType) -> None:
        """Call a new field's functions on their whole walls, so that all ranks find the same faults. One that does not
        take the time is never called again, whatever happens to the variables that it uses."""
        for axis, side, function in functions_in(kind.walls):
            whole = Box(ZERO, whole_shape(self._tile.grid, kind)).with_range(axis, 0, 1)
            values = self._called(kind, axis, side, [np.arange(length) for length in whole.shape])
            if not is_of_time(function):
                self._steady[kind, axis, side] = values.copy()

    def times(self, steps: int, keywords: Mapping[str, Any]) -> list[float] | None:
        """Each step's time, if a call has been given any."""
        if "time" not in keywords:
            return None
        return list(np.broadcast_to(scalar_value("time", keywords["time"], steps), steps).tolist())

    def indices(self, kind: FieldType, box: Box) -> list[NDArray[Any]]:
        """A box of the tile as the grid's indices along each axis. Those beyond a wall are never used."""
        found = []
        ranges = zip(*box.shifted(self._tile.box.lo), whole_shape(self._tile.grid, kind), self._axes, strict=True)
        for lo, hi, length, axis in ranges:
            found.append(np.arange(lo, hi) % length if axis.periodic else np.arange(lo, hi).clip(0, length - 1))
        return found

    def at(self, kind: FieldType, axis: int, side: int, indices: list[NDArray[Any]]) -> Any:
        """What a wall is given now: its number, or [z, y, x] at these indices, of which one is along its axis."""
        given = given_by(kind.walls[axis][side])
        if not callable(given):
            return given
        if is_of_time(given):
            return self._called(kind, axis, side, indices)
        return self._steady[kind, axis, side][np.ix_(*indices[:axis], np.arange(1), *indices[axis + 1 :])]

    def _called(self, kind: FieldType, axis: int, side: int, indices: list[NDArray[Any]]) -> NDArray[Any]:
        function: Any = given_by(kind.walls[axis][side])
        what = f"the {('low', 'high')[side]} {AXES[axis]} wall of {kind.name}"
        along = [n for n in range(3) if kind.varies[n] and n != axis]
        names = axis_parameters(what, function, [*(AXES[n] for n in (2, 1, 0) if kind.varies[n]), "time"])
        given: dict[str, Any] = {"time": self.time, AXES[axis]: self._axes[axis].bounds[side]}
        for n in (n for n in along if AXES[n] in names):
            line = positions_along(self._axes[n], 0, whole_shape(self._tile.grid, kind)[n], bool(kind.stagger[n]))
            given[AXES[n]] = line[indices[n]].reshape([-1 if other == n else 1 for other in along])
        values = values_at(what, function, {name: given[name] for name in names}, tuple(len(indices[n]) for n in along))
        if not np.isfinite(values).all():
            when = f" at time {self.time:g}" * is_of_time(function)
            raise InputError(f"The function for {what} returned NaN or an infinity{when}. It must be finite all along.")
        return values.astype(np.float64).reshape([len(indices[n]) if n in along else 1 for n in range(3)])


def require_no_time(kinds: Iterable[FieldType]) -> None:
    """For a call that was given none. Otherwise its walls would stand still, unnoticed."""
    if names := [kind.name for kind in kinds if takes_time(kind.walls)]:
        raise InputError(
            f"A wall of {', '.join(dict.fromkeys(names))} is a function of time, so apply needs one. Pass time=t, "
            "or for many steps time=oh.per_step(dt * np.arange(steps)); an oh.Model passes its own."
        )
