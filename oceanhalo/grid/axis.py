"""One direction of a rectilinear grid."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oceanhalo.errors import InputError, finite_number, whole_number
from oceanhalo.faces import core_of
from oceanhalo.guards import Settled

Floats = NDArray[np.float64]


class Axis(Settled):
    """One direction of a grid, with cells of equal or of different widths.

    `Axis(cells, bounds=(lower, upper))` is uniform, and `Axis(faces=[...])` is stretched. Coordinates are in any one
    unit of length, or in degrees for x and y on a sphere.

    Args:
        cells: The number of cells, 1 or more. Leave it out if `faces` is given.
        bounds: The coordinates of the two ends, as `(lower, upper)`. By default `(0, cells)`, so that each cell is one
            unit wide.
        faces: The edges of the cells in ascending order, both ends included. They take the place of `cells` and
            `bounds`.
        periodic: Whether the two ends are joined. Otherwise each end is a wall.

    Attributes:
        cells: The number of cells.
        bounds: The coordinates of the two ends, as `(lower, upper)`.
        periodic: Whether the two ends are joined.
    """

    def __init__(
        self,
        cells: int | None = None,
        *,
        bounds: tuple[float, float] | None = None,
        faces: ArrayLike | None = None,
        periodic: bool = False,
    ) -> None:
        if not isinstance(periodic, bool | np.bool_):
            raise InputError(f"periodic must be True or False, not {periodic!r}.")
        self.periodic = bool(periodic)
        self._oh_core = edges = None if faces is None else _checked_faces(faces)
        """The edges of a stretched axis's cells."""
        if edges is None:
            self.cells = whole_number("An axis's number of cells", cells)
            self.bounds = _checked_bounds((0, self.cells) if bounds is None else bounds)
            return
        self.cells = len(edges) - 1
        self.bounds = (float(edges[0]), float(edges[-1]))
        if bounds is not None or cells not in (None, self.cells):
            raise InputError(f"These faces already fix the bounds and {self.cells} cells. Give faces alone.")

    @property
    def uniform(self) -> bool:
        """Whether all cells have one width."""
        return core_of(self) is None

    @property
    def length(self) -> float:
        """The distance from the lower bound to the upper, in the axis's units."""
        return self.bounds[1] - self.bounds[0]

    @property
    def centres(self) -> Floats:
        """The cells' centres, in the axis's units."""
        return positions_along(self, 0, self.cells, staggered=False)

    @property
    def faces(self) -> Floats:
        """The coordinates of each cell's low face, and on an axis with walls that of the last wall too."""
        return positions_along(self, 0, entry_count(self, staggered=True), staggered=True)

    @property
    def widths(self) -> Floats:
        """The cells' widths, in the axis's units."""
        return spacings_along(self, 0, self.cells, staggered=False)

    def _oh_why_fixed(self, name: str, value: Any) -> str | None:
        return super()._oh_why_fixed(name, value) if self._oh_in_use else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and axis_key(self) == axis_key(other)

    def __hash__(self) -> int:
        return hash(axis_key(self))

    def __repr__(self) -> str:
        traits = ", periodic=True" * self.periodic + ", stretched" * (not self.uniform)
        return f"Axis({self.cells}, bounds={self.bounds}{traits})"


def entry_count(axis: Axis, staggered: bool) -> int:
    return axis.cells + (staggered and not axis.periodic)


def positions_along(axis: Axis, start: int, stop: int, staggered: bool) -> Floats:
    if (edges := core_of(axis)) is None:
        index = np.arange(start, stop, dtype=np.float64) + (0.0 if staggered else 0.5)
        uniform = axis.bounds[0] + index * (axis.length / axis.cells)
        return np.where(index == axis.cells, axis.bounds[1], uniform)
    low = edges[start:stop]
    return low.copy() if staggered else (low + edges[start + 1 : stop + 1]) / 2


def spacings_along(axis: Axis, start: int, stop: int, staggered: bool) -> Floats:
    """Cell widths, or at faces the distances between the centres on either side."""
    if (edges := core_of(axis)) is None:
        return np.full(stop - start, axis.length / axis.cells)
    widths = np.diff(edges)
    if staggered:
        around = np.pad(widths, 1, mode="wrap" if axis.periodic else "symmetric")
        widths = (around[:-1] + around[1:]) / 2
    return widths[start:stop]


def axis_key(axis: Axis) -> tuple[Any, ...]:
    """Equal for equal axes."""
    edges = core_of(axis)
    return (axis.cells, axis.bounds, axis.periodic, None if edges is None else edges.tobytes())


def _checked_bounds(bounds: Any) -> tuple[float, float]:
    if np.shape(bounds) != (2,):
        raise InputError(f"bounds must be a pair (lower, upper), not {bounds!r}.")
    lower, upper = (finite_number("Each bound", bound) for bound in bounds)
    if lower >= upper:
        raise InputError(f"bounds must ascend, as (lower, upper); got {(lower, upper)}.")
    return lower, upper


def _checked_faces(faces: ArrayLike) -> Floats:
    edges = np.asarray(faces)
    if edges.dtype.kind not in "fiu" or edges.ndim != 1 or len(edges) < 2 or not np.isfinite(edges).all():
        raise InputError("faces must be a list of two or more finite numbers: the cells' edges, ends included.")
    edges = edges.astype(np.float64)
    wrong = np.flatnonzero(np.diff(edges) <= 0)
    if wrong.size:
        at = wrong[0]
        raise InputError(f"faces must ascend, but entry {at} is {edges[at]} and the next {edges[at + 1]}.")
    return edges
