"""What a field holds beyond a wall."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from oceanhalo.errors import InputError, finite_number, one_of
from oceanhalo.grid.box import AXES
from oceanhalo.grid.grid import Grid


@dataclass(frozen=True)
class Value:
    """A wall condition that fixes the field's value on the wall (a Dirichlet condition).

    Beyond the wall the field is mirrored oddly about that value. Give it to `Domain.field` in `walls`.

    Args:
        value: A finite number, or a function of any of the axes and `time` by name, as `lambda x, time: np.sin(x -
            time)`. Every rank calls the function on the whole wall: once, or before each step if it takes `time`.

    Attributes:
        value: The number or the function that was given.
    """

    value: float | Callable[..., Any]

    def __post_init__(self) -> None:
        _check("A wall's value", self.value)


@dataclass(frozen=True)
class Gradient:
    """A wall condition that fixes the field's slope across the wall (a Neumann condition).

    Give it to `Domain.field` in `walls`.

    Args:
        slope: The change for each unit of the axis's coordinate, in the direction in which that rises, at the low wall
            and the high one alike. It is a finite number or a function, as for `Value`.

    Attributes:
        slope: The number or the function that was given.
    """

    slope: float | Callable[..., Any]

    def __post_init__(self) -> None:
        _check("A wall's gradient", self.slope)


def _check(what: str, given: Any) -> None:
    if not callable(given):
        finite_number(f"{what}, unless it is a function such as lambda x, time: ...,", given)


Condition = Value | Gradient
Side = Condition | str
WallChoices = Mapping[str, Side | tuple[Side, Side]]
Walls = tuple[tuple[Condition, ...], ...]
"""The low and the high condition for each of z, y and x."""

_NAMED: dict[str, Condition] = {"mirror": Gradient(0.0), "no-flow": Value(0.0)}


class Zeroed:
    """Marks a side of an adjoint. Beyond it the field is zero, and its class tells how the original was mirrored."""


class _ZeroedValue(Zeroed, Value):
    pass


class _ZeroedGradient(Zeroed, Gradient):
    pass


def zeroed(walls: Walls) -> Walls:
    """The walls of a field's adjoint."""
    return tuple(
        tuple(_ZeroedValue(0.0) if isinstance(s, Value) else _ZeroedGradient(0.0) for s in both) for both in walls
    )


def homogeneous(walls: Walls) -> Walls:
    """The same kinds of wall, with values and slopes of zero."""
    return tuple(tuple(Value(0.0) if isinstance(s, Value) else Gradient(0.0) for s in both) for both in walls)


def are_zeroed(walls: Walls) -> bool:
    return isinstance(walls[0][0], Zeroed)


def given_by(side: Condition) -> float | Callable[..., Any]:
    return side.value if isinstance(side, Value) else side.slope


def functions_in(walls: Iterable[tuple[Condition, ...]]) -> Iterator[tuple[int, int, Callable[..., Any]]]:
    """The axis, the side and the function of each wall that has one."""
    for axis, sides in enumerate(walls):
        yield from ((axis, number, given) for number, side in enumerate(sides) if callable(given := given_by(side)))


def is_of_time(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(each.name == "time" or each.kind is each.VAR_KEYWORD for each in parameters)


def takes_time(walls: Iterable[tuple[Condition, ...]]) -> bool:
    return any(is_of_time(function) for _, _, function in functions_in(walls))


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
