"""One direction of a rectilinear grid."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oceanhalo.errors import InputError, finite_number, whole_number
from oceanhalo.guards import Settled

Floats = NDArray[np.float64]


class Axis(Settled):
    """`Axis(cells, bounds=(lower, upper))` is uniform; `Axis(faces=[...])` is stretched.

    Without bounds the cells are one unit wide. An axis that is not periodic has a wall at each end.
    """

    _in_use = False
    """By a domain."""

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
        self._edges = None if faces is None else _checked_faces(faces)
        if self._edges is None:
            self.cells = whole_number("An axis's number of cells", cells)
            self.bounds = _checked_bounds((0, self.cells) if bounds is None else bounds)
            return
        self.cells = len(self._edges) - 1
        self.bounds = (float(self._edges[0]), float(self._edges[-1]))
        if bounds is not None or cells not in (None, self.cells):
            raise InputError(f"These faces already fix the bounds and {self.cells} cells. Give faces alone.")

    @property
    def uniform(self) -> bool:
        return self._edges is None

    @property
    def length(self) -> float:
        return self.bounds[1] - self.bounds[0]

    @property
    def centres(self) -> Floats:
        return self._positions(0, self.cells, staggered=False)

    @property
    def faces(self) -> Floats:
        """The low face of each cell, and on a walled axis the last wall too."""
        return self._positions(0, self._entries(staggered=True), staggered=True)

    @property
    def widths(self) -> Floats:
        return self._spacings(0, self.cells, staggered=False)

    def _why_fixed(self, name: str, value: Any) -> str | None:
        return super()._why_fixed(name, value) if self._in_use else None

    def _entries(self, staggered: bool) -> int:
        return self.cells + (staggered and not self.periodic)

    def _positions(self, start: int, stop: int, staggered: bool) -> Floats:
        if self._edges is None:
            index = np.arange(start, stop, dtype=np.float64) + (0.0 if staggered else 0.5)
            uniform = self.bounds[0] + index * (self.length / self.cells)
            return np.where(index == self.cells, self.bounds[1], uniform)
        low = self._edges[start:stop]
        return low.copy() if staggered else (low + self._edges[start + 1 : stop + 1]) / 2

    def _spacings(self, start: int, stop: int, staggered: bool) -> Floats:
        """Cell widths, or at faces the distances between the centres on either side."""
        if self._edges is None:
            return np.full(stop - start, self.length / self.cells)
        widths = np.diff(self._edges)
        if staggered:
            around = np.pad(widths, 1, mode="wrap" if self.periodic else "symmetric")
            widths = (around[:-1] + around[1:]) / 2
        return widths[start:stop]

    def _key(self) -> tuple[Any, ...]:
        return (self.cells, self.bounds, self.periodic, None if self._edges is None else self._edges.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        traits = ", periodic=True" * self.periodic + ", stretched" * (not self.uniform)
        return f"Axis({self.cells}, bounds={self.bounds}{traits})"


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
