"""The coordinates and spacings that a stencil can read by name."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oceanhalo.grid.axis import Axis, Floats, positions_along, spacings_along
from oceanhalo.grid.grid import Grid, metres_per_unit
from oceanhalo.grid.walls import Value, WallChoices

_OF_LATITUDE: dict[str, Callable[[Floats], Floats]] = {"cos": np.cos, "1/cos": lambda y: 1 / np.cos(y), "tan": np.tan}


class Metric(NamedTuple):
    along: str
    axis: Axis
    staggered: bool
    kind: str  # "position", "index", "spacing", "inverse", or a function of latitude
    metres: float = 1.0

    @property
    def number(self) -> float | None:
        """The one value of a metric that does not vary."""
        return float(self.values(0, 1)[0]) if self.axis.uniform and self.kind in ("spacing", "inverse") else None

    @property
    def walls(self) -> WallChoices:
        """The geometry is mirrored at a wall, so positions and indices run on past it."""
        if self.kind not in ("position", "index") or self.axis.periodic:
            return {}
        first = 0.0 if self.staggered else -0.5
        low, high = (first, first + self.axis.cells) if self.kind == "index" else self.axis.bounds
        return {self.along: (Value(low), Value(high))}

    def values(self, start: int, stop: int) -> Floats:
        if self.kind == "index":
            return np.arange(start, stop, dtype=np.float64)
        if self.kind in ("spacing", "inverse"):
            spacings = spacings_along(self.axis, start, stop, self.staggered) * self.metres
            return np.reciprocal(spacings) if self.kind == "inverse" else spacings
        positions = positions_along(self.axis, start, stop, self.staggered)
        return positions if self.kind == "position" else _OF_LATITUDE[self.kind](np.radians(positions))


def metrics(grid: Grid) -> dict[str, Metric]:
    """For each axis: x, dx, 1/dx and the index of x at centres, and likewise with x_face at faces.

    On a sphere the spacings are metres at the equator, and there are cos y, 1/cos y and tan y too.
    """
    plain = (("", "position"), ("d", "spacing"), ("1/d", "inverse"), ("index of ", "index"))
    spherical = [(f"{kind} ", kind) for kind in _OF_LATITUDE if grid.radius]
    return {
        f"{prefix}{name}{'_face' * staggered}": Metric(name, axis, staggered, kind, metres_per_unit(grid, name))
        for name, axis in grid.axes.items()
        for prefix, kind in (*plain, *(spherical if name == "y" else ()))
        for staggered in (False, True)
    }


def finest(grid: Grid) -> dict[str, float]:
    """The narrowest cell along each axis, in metres."""
    widths = {name: float(axis.widths.min()) * metres_per_unit(grid, name) for name, axis in grid.axes.items()}
    if grid.radius:
        widths["x"] *= float(np.cos(np.radians(grid.axes["y"].centres)).min())
    return widths
