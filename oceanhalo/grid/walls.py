"""What a field holds beyond a wall."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from oceanhalo.errors import InputError, finite_number, one_of
from oceanhalo.grid.box import AXES
from oceanhalo.grid.grid import Grid


@dataclass(frozen=True)
class Value:
    """The field has this value on the wall, and is odd about it beyond."""

    value: float

    def __post_init__(self) -> None:
        finite_number("A wall's value", self.value)


@dataclass(frozen=True)
class Gradient:
    """The field has this slope across the wall, along the axis's own direction."""

    slope: float

    def __post_init__(self) -> None:
        finite_number("A wall's gradient", self.slope)


Condition = Value | Gradient
Side = Condition | str
WallChoices = Mapping[str, Side | tuple[Side, Side]]
Walls = tuple[tuple[Condition, ...], ...]
"""The low and the high condition for each of z, y and x."""

_NAMED: dict[str, Condition] = {"mirror": Gradient(0.0), "no-flow": Value(0.0)}


def parse_walls(grid: Grid, walls: WallChoices | None) -> Walls:
    walls = {} if walls is None else walls
    if not isinstance(walls, Mapping):
        raise InputError(f'walls must map axes to conditions, as in walls={{"x": "no-flow"}}; got {walls!r}.')
    for name in walls:
        if grid.axes[one_of("An axis in walls", name, grid.axes)].periodic:
            raise InputError(f"The {name} axis is periodic, so it has no walls. Leave it out of walls.")
    return tuple(_both_sides(walls.get(name, "mirror")) for name in AXES)


def _both_sides(given: Any) -> tuple[Condition, ...]:
    sides = given if isinstance(given, tuple | list) and len(given) == 2 else (given, given)
    for side in sides:
        if not (isinstance(side, Condition) or (isinstance(side, str) and side in _NAMED)):
            raise InputError(
                f'A wall condition is "mirror", "no-flow", oh.Value(v) or oh.Gradient(g), '
                f"or a pair (low, high) of these; got {side!r}."
            )
    return tuple(_NAMED[side] if isinstance(side, str) else side for side in sides)
