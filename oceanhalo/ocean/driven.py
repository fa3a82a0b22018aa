"""A side that is driven, and its values where they vary along it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from oceanhalo.domain.values import values_at
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.models import arguments
from oceanhalo.models.forcing import digest
from oceanhalo.ocean import in_time
from oceanhalo.ocean.side_values import Values, rim_of
from oceanhalo.readers.series import Series

_PLACE_AND_TIME = ("x", "y", "time", "t")
_PROBED_TIMES = np.array([1e5, 1e6, 1e7])
"""The times at which a resumed run compares an atlas."""


@dataclass(frozen=True)
class Driven:
    """A side of a sea that is held at a given water level, for a model's `edges`.

    The arguments are kept as read-only attributes of the same names.

    Args:
        level: In metres above sea level: a number, a function of time, a `Series` or a `Tide`. To vary along the side,
            it is a function of two or three of `x`, `y` and `time`, or an atlas from `read_tides`. Outside the times of
            a series the side is open.
        incoming: Whether the level is only that of the wave that comes in, so that other waves leave freely. Otherwise
            the side reflects them.
        measured: Whether the level already holds the set-up by the air pressure, as a gauge's record does. Otherwise
            the set-up is added to it.
        velocity: A pair `(u, v)` in m/s, each given as a level is. The sea beyond the side then has this level and this
            current, and waves that differ from it leave freely. It cannot go with `incoming` or an atlas.
    """

    level: Any
    _: KW_ONLY
    incoming: bool = False
    measured: bool = False
    velocity: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        if self.velocity is not None and (not isinstance(self.velocity, tuple | list) or len(self.velocity) != 2):
            raise InputError(f"velocity is a pair in m/s, along x and y, as in (0.5, 0); got {self.velocity!r}.")
        if self.velocity is not None and (self.incoming or any(map(_is_atlas, (self.level, *self.velocity)))):
            raise InputError("velocity cannot go with incoming=True or an atlas, which imply their own. Leave it out.")
        for name, value in parts_of(self).items():
            what = "A driven edge's " + ("level" if name == "level" else f"velocity {name}")
            if not (_is_atlas(value) or _parameters_of_place(what, value)):
                in_time.checked(what, value, "length" if name == "level" else "speed")
                arguments.require_takes_time(what, value)


def parts_of(edge: Driven) -> dict[str, Any]:
    return {"level": edge.level} | dict(zip("uv", edge.velocity or (), strict=False))


def varies_along(edge: Driven) -> bool:
    """Whether it needs a value on each face, and not one scalar."""
    return edge.velocity is not None or _is_atlas(edge.level) or bool(_parameters_of_place("", edge.level))


def is_on(edge: Driven, time: float) -> bool:
    return not isinstance(edge.level, Series) or edge.level.times[0] <= time <= edge.level.times[-1]


def _is_atlas(value: Any) -> bool:
    return hasattr(getattr(value, "_oh_core", None), "along")


def _parameters_of_place(what: str, value: Any) -> list[str]:
    """The parameters of a function that takes places. One that needs a single argument is given the time."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return []
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if len(needed := [each for each in named if each.default is each.empty]) < 2:
        return []
    for each in needed:
        if each.name not in _PLACE_AND_TIME or each.kind is each.POSITIONAL_ONLY:
            raise InputError(
                f"{what} is a function with a parameter {each.name!r}. It may take the time alone, or several of x, y "
                "and time by those names, as in lambda y, time: ..."
            )
    return [each.name for each in named if each.name in _PLACE_AND_TIME]


class AlongSide:
    """The values of a driven side that `varies_along`."""

    def __init__(self, grid: Grid, side: str, edge: Driven) -> None:
        self.sides, self._grid, self._edge, self.rim = [side], grid, edge, rim_of(grid, [side])
        self._atlas: Callable[[Floats], Sequence[Any]] | None = None
        self._takes = {name: _parameters_of_place("", value) for name, value in parts_of(edge).items()}
        if "y" not in grid.axes and any("y" in names for names in self._takes.values()):
            raise InputError(f"The function for the {side} edge takes y, which the grid lacks. Let it take the time.")
        self.attach(np.zeros(len(self.rim.x)))
        self.gives = list(self.values(np.zeros(1))) if self._atlas else list(self._takes)

    def attach(self, depths: Floats) -> None:
        """Take the depths at rest in the cells along the side. An atlas must cover the places that have water."""
        self._depths = depths
        if _is_atlas(self._edge.level):
            self._atlas = core_of(self._edge.level).along(self._grid, self.rim.x, self.rim.y, depths > 0)

    def values(self, times: Floats) -> Values:
        if self._atlas:
            found = dict(zip(("level", "u", "v"), self._atlas(times), strict=True))
            return {"level": found["level"]} if found["u"] is None or self._edge.incoming else found
        on = np.array([[is_on(self._edge, time)] for time in times.tolist()])
        return {name: np.where(on, self._part(name, value, times), 0.0) for name, value in parts_of(self._edge).items()}

    def _part(self, name: str, value: Any, times: Floats) -> Floats:
        shape, what = self.rim.x.shape, f"the {self.sides[0]} edge's {name}"
        if not self._takes[name]:
            return np.broadcast_to(in_time.at_each(value, times)[:, None], (len(times), *shape))
        offered = ({"x": self.rim.x.copy(), "y": self.rim.y.copy(), "time": time, "t": time} for time in times.tolist())
        rows = np.array([values_at(what, value, {n: at[n] for n in self._takes[name]}, shape) for at in offered], float)
        if not np.isfinite(rows).all():
            time, point = np.argwhere(~np.isfinite(rows))[0]
            raise InputError(
                f"The function for {what} is not finite at x = {self.rim.x[point]:g}, y = {self.rim.y[point]:g} and "
                f"time {times[time]:g}. Give it a value all along the side, on land too."
            )
        return rows

    def highest_level(self, time: float) -> float:
        if not (self._atlas or self._takes["level"]):
            return in_time.peak(self._edge.level, time)
        return float(self.values(np.array([time]))["level"].max())

    def pace(self, time: float, gravity: float) -> float:
        """The fastest speed of a wave on the current beyond the side. 0 if no current is given."""
        if "u" not in self.gives:
            return 0.0
        level, u, v = (each[0] for each in self.values(np.array([time])).values())
        depths = np.maximum(self._depths + level, 0)
        return float(np.max(np.maximum(abs(u), abs(v)) + np.sqrt(gravity * depths), where=depths > 0, initial=0))

    def fingerprint(self) -> object:
        """What a resumed run must have alike. An atlas is known by its values, to a tenth of a millimetre."""
        if self._atlas:
            return [repr(self._edge.level), digest(*(each.round(4) for each in self.values(_PROBED_TIMES).values()))]
        described = (in_time.fingerprint(value) for value in parts_of(self._edge).values())
        return [
            f"{each} of {', '.join(takes)}" if takes else each
            for each, takes in zip(described, self._takes.values(), strict=True)
        ]
