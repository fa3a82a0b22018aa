"""The coordinates and spacings that a stencil can read by name."""

from typing import NamedTuple

import numpy as np

from oceanhalo.grid.axis import Axis, Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.walls import Value, WallChoices


class Metric(NamedTuple):
    along: str
    axis: Axis
    staggered: bool
    kind: str  # "position", "spacing" or "inverse"

    @property
    def number(self) -> float | None:
        """The one value of a metric that does not vary."""
        return float(self.values(0, 1)[0]) if self.axis.uniform and self.kind != "position" else None

    @property
    def walls(self) -> WallChoices:
        """The geometry is mirrored at a wall, so positions run on past it."""
        if self.kind != "position" or self.axis.periodic:
            return {}
        return {self.along: (Value(self.axis.bounds[0]), Value(self.axis.bounds[1]))}

    def values(self, start: int, stop: int) -> Floats:
        if self.kind == "position":
            return self.axis._positions(start, stop, self.staggered)
        spacings = self.axis._spacings(start, stop, self.staggered)
        return np.reciprocal(spacings) if self.kind == "inverse" else spacings


def metrics(grid: Grid) -> dict[str, Metric]:
    """For each axis: x, dx and 1/dx at centres, and x_face, dx_face and 1/dx_face at faces."""
    return {
        f"{prefix}{name}{'_face' * staggered}": Metric(name, axis, staggered, kind)
        for name, axis in grid.axes.items()
        for prefix, kind in (("", "position"), ("d", "spacing"), ("1/d", "inverse"))
        for staggered in (False, True)
    }
