"""A rectilinear grid of one, two or three axes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from oceanhalo.errors import InputError, positive_number
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.box import AXES, Index
from oceanhalo.guards import Settled

EARTH_RADIUS = 6371e3


class Grid(Settled):
    """`Grid(x=Axis(...), y=Axis(...), z=Axis(...))`; y and z are optional.

    With a `radius` in metres it lies on a sphere: x is longitude and y latitude, in degrees.
    """

    _in_use = False
    """By a domain."""

    def __init__(self, *, x: Axis, y: Axis | None = None, z: Axis | None = None, radius: float | None = None) -> None:
        given = {"x": x, "y": y, "z": z}
        for name, axis in given.items():
            if not isinstance(axis, Axis) and (axis is not None or name == "x"):
                raise InputError(f"{name} must be an Axis, as in {name}=oh.Axis(64), not {axis!r}.")
        self.x, self.y, self.z = x, y, z
        self.radius = None if radius is None else positive_number("radius", radius)
        if radius is not None:
            _check_sphere(x, y)
        self.axes = {name: axis for name, axis in given.items() if axis is not None}
        """The axes by name, x first."""
        self._axes = tuple(given[name] or Axis(1) for name in AXES)
        self._cells: Index = tuple(axis.cells for axis in self._axes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array of the cells: [z, y, x]."""
        return self._visible(self._cells)

    @property
    def cells(self) -> int:
        return math.prod(self._cells)

    def _fix(self) -> None:
        self._in_use = True
        for axis in self._axes:
            axis._in_use = True

    def _why_fixed(self, name: str, value: Any) -> str | None:
        return super()._why_fixed(name, value) if self._in_use or name != "radius" else None

    def _visible(self, index: Index) -> tuple[int, ...]:
        """The entries for the axes that this grid has, in the arrays' order."""
        return tuple(entry for name, entry in zip(AXES, index, strict=True) if name in self.axes)

    def _index(self, x_first: Sequence[int], missing: int) -> Index:
        by_name = dict(zip(self.axes, x_first, strict=False))
        return tuple(by_name.get(name, missing) for name in AXES)

    def _text(self, index: Index) -> str:
        return size_text(self._visible(index)[::-1])

    def _flags(self, what: str, names: Any) -> Index:
        """1 for each axis that a string such as "xy" names."""
        if not isinstance(names, str) or not set(names) <= set(self.axes) or len(set(names)) < len(names):
            raise InputError(f"{what} must name axes of the grid ({', '.join(self.axes)}), not {names!r}.")
        return tuple(int(name in names) for name in AXES)

    def _metres(self, axis: str) -> float:
        """In one unit of an axis; on a sphere, at the equator."""
        return 1.0 if self.radius is None or axis == "z" else math.radians(self.radius)

    def _within(self, point: Mapping[str, float], what: str) -> dict[str, float]:
        """The same point inside the bounds, which a periodic axis or a longitude may take a turn to reach."""
        inside = {}
        for name, axis in self.axes.items():
            low, high = axis.bounds
            turn = 360.0 if self.radius and name == "x" else axis.length if axis.periodic else 0.0
            inside[name] = low + (point[name] - low) % turn if turn and not low <= point[name] <= high else point[name]
            if not low <= inside[name] <= high:
                raise InputError(
                    f"{what} has {name} = {point[name]:g}, outside the grid's {low:g} to {high:g}. Move it."
                )
        return inside

    def _key(self) -> tuple[Any, ...]:
        return (*((name, axis._key()) for name, axis in self.axes.items()), self.radius)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        sphere = "" if self.radius is None else f", radius={self.radius}"
        return f"Grid({', '.join(f'{name}={axis}' for name, axis in self.axes.items())}{sphere})"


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
