"""A rectilinear grid of one, two or three axes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from oceanhalo.errors import InputError, positive_number
from oceanhalo.grid import projections
from oceanhalo.grid.axis import Axis, axis_key
from oceanhalo.grid.box import AXES, Index
from oceanhalo.guards import Settled

EARTH_RADIUS = projections.EARTH_RADIUS
"""The mean radius of the Earth in metres, for the `radius` of a `Grid`."""
_ABSENT = Axis(1)


class Grid(Settled):
    """A rectilinear grid of one, two or three axes, on a plane or on a sphere.

    Sizes and layouts are written x first, and arrays are indexed `[z, y, x]`.

    Args:
        x: The axis of the arrays' last index. On a sphere it is longitude, and spans 360 degrees at most.
        y: A second axis, or None. On a sphere it is latitude, and has walls short of the poles.
        z: A third axis, or None.
        radius: The radius in metres of the sphere on which the grid lies, such as `EARTH_RADIUS`. x and y are then in
            degrees, while spacings and derivatives are in metres. None gives a plane.
        crs: The map projection in which a plane's x and y are metres, as `"EPSG:32617"` or anything else that pyproj
            takes. Maps and weather in other systems can then be put on the grid. Its distances must be true to 1%
            there. A sphere needs none.

    Attributes:
        x: The x axis.
        y: The y axis, or None.
        z: The z axis, or None.
        axes: The axes that the grid has, by name, x first.
        radius: The sphere's radius in metres, or None on a plane.
        crs: The coordinate system's code, or its WKT if it has no code. None if none was given.
    """

    crs: str | None = None

    def __init__(
        self, *, x: Axis, y: Axis | None = None, z: Axis | None = None, radius: float | None = None, crs: Any = None
    ) -> None:
        given = {"x": x, "y": y, "z": z}
        for name, axis in given.items():
            if not isinstance(axis, Axis) and (axis is not None or name == "x"):
                raise InputError(f"{name} must be an Axis, as in {name}=oh.Axis(64), not {axis!r}.")
        self.x, self.y, self.z = x, y, z
        self.radius = None if radius is None else positive_number("radius", radius)
        if radius is not None:
            _check_sphere(x, y)
        self.crs = None if crs is None else _checked_crs(crs, x, y, on_sphere=radius is not None)
        self.axes = {name: axis for name, axis in given.items() if axis is not None}

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array of the cells, in the order `[z, y, x]` and without the axes that the grid lacks."""
        return own_axes(self, cell_counts(self))

    @property
    def cells(self) -> int:
        """The number of cells in all."""
        return math.prod(cell_counts(self))

    def _oh_why_fixed(self, name: str, value: Any) -> str | None:
        return super()._oh_why_fixed(name, value) if self._oh_in_use or name != "radius" else None

    def __eq__(self, other: object) -> bool:
        """A grid that names no crs equals one with the same cells that does."""
        if not isinstance(other, Grid):
            return False
        return _cells_key(self) == _cells_key(other) and (self.crs == other.crs or None in (self.crs, other.crs))

    def __hash__(self) -> int:
        return hash(_cells_key(self))

    def __repr__(self) -> str:
        sphere = "" if self.radius is None else f", radius={self.radius}"
        sphere += "" if self.crs is None else f", crs={self.crs!r}"
        return f"Grid({', '.join(f'{name}={axis}' for name, axis in self.axes.items())}{sphere})"


def three_axes(grid: Grid) -> tuple[Axis, ...]:
    """z, y and x. An axis that the grid lacks has one cell."""
    return (grid.z or _ABSENT, grid.y or _ABSENT, grid.x)


def walled_axes(grid: Grid) -> Index:
    """Along z, y and x: 1 where the grid ends at walls, as it does along an axis that it lacks."""
    return tuple([int(not axis.periodic) for axis in three_axes(grid)])


def cell_counts(grid: Grid) -> Index:
    """Along z, y and x."""
    return tuple([axis.cells for axis in three_axes(grid)])


def own_axes(grid: Grid, index: Index) -> tuple[int, ...]:
    """The entries for the axes that this grid has, in the arrays' order."""
    return tuple(entry for name, entry in zip(AXES, index, strict=True) if name in grid.axes)


def index_from(grid: Grid, x_first: Sequence[int], missing: int) -> Index:
    """z, y and x, from a value for each of the grid's own axes."""
    by_name = dict(zip(grid.axes, x_first, strict=False))
    return tuple(by_name.get(name, missing) for name in AXES)


def index_text(grid: Grid, index: Index) -> str:
    """An index as users write it, x first: 4096x256."""
    return size_text(own_axes(grid, index)[::-1])


def axis_flags(grid: Grid, what: str, names: Any) -> Index:
    """1 for each axis that a string such as "xy" names."""
    if not isinstance(names, str) or not set(names) <= set(grid.axes) or len(set(names)) < len(names):
        raise InputError(f"{what} must name axes of the grid ({', '.join(grid.axes)}), not {names!r}.")
    return tuple(int(name in names) for name in AXES)


def metres_per_unit(grid: Grid, axis: str) -> float:
    """The metres in one unit of a coordinate: 1, or on a sphere those in a degree at the equator."""
    return 1.0 if grid.radius is None or axis == "z" else math.radians(grid.radius)


def point_within(grid: Grid, point: Mapping[str, float], what: str) -> dict[str, float]:
    """The same point inside the bounds, which a periodic axis or a longitude may take a turn to reach."""
    inside = {}
    for name, axis in grid.axes.items():
        low, high = axis.bounds
        turn = 360.0 if grid.radius and name == "x" else axis.length if axis.periodic else 0.0
        inside[name] = low + (point[name] - low) % turn if turn and not low <= point[name] <= high else point[name]
        if not low <= inside[name] <= high:
            raise InputError(
                f"{what} has {name} = {point[name]:.13g}, outside the grid's {low:.13g} to {high:.13g}. Move it."
            )
    return inside


def grid_key(grid: Grid) -> tuple[Any, ...]:
    """Equal for grids that are the same in all things."""
    return (*_cells_key(grid), grid.crs)


def _cells_key(grid: Grid) -> tuple[Any, ...]:
    return (*((name, axis_key(axis)) for name, axis in grid.axes.items()), grid.radius)


def _checked_crs(crs: Any, x: Axis, y: Axis | None, on_sphere: bool) -> str:
    text = projections.crs_text(crs, on_sphere=on_sphere)
    if y is None:
        raise InputError("A grid with a crs needs both x and y. Give y, or leave crs out.")
    if not on_sphere and (fault := projections.scale_fault(text, x.bounds, y.bounds)):
        plane = projections.true_plane_near(text, x.bounds, y.bounds)
        remedy = f'Use the UTM zone there, or crs="{plane}"' if plane else "Check that the bounds are in metres"
        raise InputError(
            f"The grid's crs is {projections.name_of(projections.parsed_crs(text))}, in which {fault}. Distances must "
            f"be true to 1%. {remedy}, or use a Grid in degrees, with a radius."
        )
    return text


def _check_sphere(x: Axis, y: Axis | None) -> None:
    if y is None or y.periodic or not -90 < y.bounds[0] < y.bounds[1] < 90:
        raise InputError(f"On a sphere y is latitude, with walls short of the poles, as in bounds=(-80, 80); got {y}.")
    if x.length > 360 * (1 + 1e-12):
        raise InputError(f"On a sphere x is longitude, and spans 360 degrees at most; got {x}.")


def size_text(x_first: Sequence[int]) -> str:
    return "x".join(map(str, x_first))


def parse_size(what: str, size: Any) -> tuple[int, ...]:
    """Read "4096x256" or (4096, 256), x first."""
    try:
        parts = size.lower().split("x") if isinstance(size, str) else [str(part) for part in size]
        numbers = tuple(int(part) for part in parts)
    except (TypeError, ValueError):
        numbers = ()
    if not 1 <= len(numbers) <= 3 or min(numbers) < 1:
        raise InputError(f"{what} must be 1 to 3 positive whole numbers, x first, as in 2x4; got {size!r}.")
    return numbers
