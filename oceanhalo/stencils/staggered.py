"""Differences and means that go from centres to faces, or from faces to centres, along one axis.

They work only inside a stencil. A `value` is an expression or a number, and an `axis` is "x", "y" or "z".
"""

import functools
import operator
from typing import Any, NamedTuple

from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.stencils.expression import Expression, as_number, axis_number, current_scope


class Pair(NamedTuple):
    """The two values on either side of the place where the result lies."""

    low: Expression
    high: Expression
    axis: str
    place: int

    @property
    def to_faces(self) -> bool:
        return self.place % 2 == 1

    def metric(self, name: str) -> Expression:
        """A metric at the index of the result."""
        return current_scope().metric(name.format(self.axis)).at(**{self.axis: (self.place + 1) // 2})

    def placed(self, result: Expression) -> Expression:
        return placed_along(result, self.axis, self.place)

    def sides_of(self, other: Expression) -> tuple[Expression, Expression]:
        """The low and the high of another value that lies where this one does."""
        return (other.at(**{self.axis: -1}), other) if self.to_faces else (other, other.at(**{self.axis: 1}))


def placed_along(value: Expression, axis: str, place: int) -> Expression:
    places = list(core_of(value).place)
    places[axis_number(axis)] = place
    return Expression(core_of(value).ref, tuple(places))


def place_along(value: Expression, axis: str) -> int | None:
    place = core_of(value).place[axis_number(axis)]
    if isinstance(place, str):
        raise InputError(
            f"This expression mixes values from different places along {axis}, so it is not known whether it "
            f"lies on centres or on faces. Bring its parts together with oh.interpolate, or say where it lies "
            f'with .located("{axis}") for faces or .located("") for centres.'
        )
    return place


def pair_along(value: Expression, axis: str) -> Pair | None:
    """None for a value that does not vary along the axis."""
    place = place_along(value, axis)
    if place is None:
        return None
    if place % 2:
        return Pair(value, value.at(**{axis: 1}), axis, place + 1)
    return Pair(value.at(**{axis: -1}), value, axis, place - 1)


def spacing(axis: str) -> Expression:
    """The cell's width along an axis, inside a stencil.

    It is what the parameters `dx`, `dy` and `dz` give, for a helper that cannot name them.

    Args:
        axis: `"x"`, `"y"` or `"z"`.

    Returns:
        An expression in the grid's unit of length, or in metres on a sphere.
    """
    axis_number(axis)
    return metric(f"d{axis}")


def index(axis: str, *, faces: bool = False) -> Expression:
    """The cell's number along an axis of the whole grid, from 0, inside a stencil.

    Read with `.at`, it wraps round on a periodic axis, and runs on past a wall.

    Args:
        axis: `"x"`, `"y"` or `"z"`.
        faces: Whether to number the faces instead. Each has the number of the cell after it.
    """
    axis_number(axis)
    return current_scope().metric(f"index of {axis}{'_face' * bool(faces)}")


def inverse_spacing(axis: str, *, faces: bool = False) -> Expression:
    value = current_scope().metric(f"1/d{axis}{'_face' * faces}")
    return by_latitude(value, "1/cos") if axis == "x" else value


def metric(name: str) -> Expression:
    """A coordinate or a spacing, by the name that a stencil's parameter has."""
    value = current_scope().metric(name)
    return by_latitude(value, "cos") if name in ("dx", "dx_face") else value


def by_latitude(value: Expression, function: str) -> Expression:
    """On a sphere, times the "cos" or "1/cos" of the latitude at which the value lies."""
    scope = current_scope()
    if scope.grid.radius is None:
        return value
    place = place_along(value, "y") or 0
    return value * scope.metric(f"{function} y{'_face' * (place % 2)}").at(y=(place + 1) // 2)


def difference(value: Any, axis: str) -> Expression:
    """The value on the high side less that on the low side, inside a stencil.

    Args:
        value: An expression or a number.
        axis: `"x"`, `"y"` or `"z"`.

    Returns:
        An expression in the unit of `value`. It lies on faces for a value on centres, and on centres for one on faces.
    """
    pair = pair_along(as_number(value), axis)
    return as_number(0) if pair is None else pair.placed(pair.high - pair.low)


def derivative(value: Any, axis: str) -> Expression:
    """The `difference` along an axis, times the reciprocal of the distance that it spans, inside a stencil.

    Args:
        value: An expression or a number.
        axis: `"x"`, `"y"` or `"z"`.

    Returns:
        An expression per unit of the grid's length, or per metre on a sphere. It lies on faces for a value on centres,
        and on centres for one on faces.
    """
    pair = pair_along(as_number(value), axis)
    if pair is None:
        return as_number(0)
    slope = pair.placed((pair.high - pair.low) * pair.metric("1/d{}_face" if pair.to_faces else "1/d{}"))
    return by_latitude(slope, "1/cos") if axis == "x" else slope


def flux_derivative(value: Any, axis: str) -> Expression:
    """One axis's part of a divergence or a curl. On a sphere it allows for the converging meridians."""
    if axis != "y":
        return derivative(value, axis)
    return by_latitude(derivative(by_latitude(as_number(value), "cos"), "y"), "1/cos")


def divergence(*components: Any) -> Expression:
    """The divergence of a vector, with the metric terms on a sphere, inside a stencil.

    Args:
        *components: An expression or a number for each of the grid's axes, x first.

    Returns:
        An expression per unit of length, as for `derivative`. It lies on centres if each component lies on its own
        axis's faces.
    """
    axes = current_scope().grid.axes
    if len(components) != len(axes):
        raise InputError(f"divergence takes one component for each of {', '.join(axes)}; got {len(components)}.")
    return functools.reduce(operator.add, map(flux_derivative, components, axes))


def curl(u: Any, v: Any) -> Expression:
    """The upward part of the curl, `dv/dx - du/dy`, with the metric terms on a sphere, inside a stencil.

    Args:
        u: The vector's x component, as an expression or a number.
        v: Its y component.

    Returns:
        An expression per unit of length, as for `derivative`. It lies on corners if `u` lies on x faces and `v` on y
        faces.
    """
    return derivative(v, "x") - flux_derivative(u, "y")


def interpolate(value: Any, axis: str) -> Expression:
    """A value taken linearly from centres to faces, or from faces to centres, inside a stencil.

    On a stretched axis the nearer centre counts for more. On a uniform one it equals `average`.

    Args:
        value: An expression or a number.
        axis: `"x"`, `"y"` or `"z"`.
    """
    return _mean(as_number(value), axis, by_volume=False)


def average(value: Any, axis: str) -> Expression:
    """The mean of a value on the two sides of a face, or of a centre, inside a stencil.

    It goes from centres to faces or from faces to centres, and keeps the integral: on a stretched axis the wider cell
    counts for more.

    Args:
        value: An expression or a number.
        axis: `"x"`, `"y"` or `"z"`.
    """
    return _mean(as_number(value), axis, by_volume=True)


def _mean(value: Expression, axis: str, by_volume: bool) -> Expression:
    pair = pair_along(value, axis)
    if pair is None:
        return value
    if not pair.to_faces or current_scope().grid.axes[axis].uniform:
        return pair.placed((pair.low + pair.high) * 0.5)
    width = pair.metric("d{}")
    share = (width if by_volume else width.at(**{axis: -1})) * pair.metric("1/d{}_face") * 0.5
    return pair.placed(pair.low + (pair.high - pair.low) * share)
