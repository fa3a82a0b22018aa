"""A rectilinear grid of one, two or three axes."""

import math
from collections.abc import Sequence
from typing import Any

from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.box import AXES, Index


class Grid:
    """`Grid(x=Axis(...), y=Axis(...), z=Axis(...))`; y and z are optional."""

    def __init__(self, *, x: Axis, y: Axis | None = None, z: Axis | None = None) -> None:
        given = {"x": x, "y": y, "z": z}
        for name, axis in given.items():
            if not isinstance(axis, Axis) and (axis is not None or name == "x"):
                raise InputError(f"{name} must be an Axis, as in {name}=oh.Axis(64), not {axis!r}.")
        self.x, self.y, self.z = x, y, z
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

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self.axes == other.axes

    def __hash__(self) -> int:
        return hash(tuple(self.axes.items()))

    def __repr__(self) -> str:
        return f"Grid({', '.join(f'{name}={axis}' for name, axis in self.axes.items())})"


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
