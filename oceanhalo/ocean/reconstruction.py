"""Inundation's water in a cell, and as straight lines carry it to the faces.

Neighbours are compared by differences, never by heights, so a film on a mountain keeps its precision.
"""

from typing import Any, NamedTuple

from oceanhalo.ocean.given import Given
from oceanhalo.stencils.expression import current_scope
from oceanhalo.stencils.functions import where

TINY = 1e-30


# These compile to one instruction each; oh.minimum and oh.maximum also look for NaN.
def lesser(a: Any, b: Any) -> Any:
    return where(a < b, a, b)


def greater(a: Any, b: Any) -> Any:
    return where(b < a, a, b)


def clamp(value: Any, low: Any, high: Any) -> Any:
    return greater(low, lesser(high, value))


def at(value: Any, axis: str, offset: int) -> Any:
    return value.at(**{axis: offset})


def total(terms: Any) -> Any:
    first, *rest = terms
    return sum(rest, first)


class Water(NamedTuple):
    """The water in a cell. Heights are above sea level."""

    surface: Any
    depth: Any
    bed: Any


def water_of(given: Given) -> Water:
    """The field `water` is the surface's height in the sea and the depth on land, so it is precise in both.

    A bed just at sea level counts as the sea's in both, or a gradient would find that it moves neither.
    """
    bed = given["bed"] - given["sea_level"]
    return Water(given["water"] + greater(bed, 0), given["water"] - lesser(0, bed), bed)


class Rise(NamedTuple):
    """The change from one cell to the next along an axis."""

    surface: Any
    bed: Any


def rise_of(given: Given, axis: str) -> Rise:
    """Across a cell's low face."""
    land = greater(given["bed"], given["sea_level"])
    return Rise(difference(given["water"], axis) + difference(land, axis), difference(given["bed"], axis))


class Side(NamedTuple):
    """What one cell brings to a face."""

    lift: Any
    """The surface's height there, above that at the cell's centre when the step began."""
    depth: Any
    normal: Any
    along: Any
    share: Any
    """The most that may leave through the face."""


class Slopes(NamedTuple):
    """The changes from a cell's centre to its high face."""

    surface: Any
    depth: Any
    bed: Any
    """The bed's own change. Near a shore it is not the surface's less the depth's."""
    x: Any
    y: Any


def difference(value: Any, axis: str) -> Any:
    """Across a cell's low face."""
    return value - at(value, axis, -1)


def central(behind: Any, ahead: Any, axis: str) -> Any:
    """Half the slope, from the differences across a cell's two faces."""
    if current_scope().grid.axes[axis].uniform:
        return (behind + ahead) * 0.25
    low, high = _inverse_distances(axis)
    return (behind * low + ahead * high) * (0.25 * current_scope().metric(f"d{axis}"))


def limited(behind: Any, ahead: Any, axis: str, reach: Any = None) -> Any:
    """Likewise, but at most this share of the way to either neighbour, and none at an extremum."""
    low, high = lesser(greater(behind, ahead), 0), greater(lesser(behind, ahead), 0)
    return clamp(central(behind, ahead, axis), *((low, high) if reach is None else (low * reach, high * reach)))


def carried_across(rise: Any, axis: str, sign: int) -> Any:
    """The rise across a cell's high face (for a sign of 1) or its low one, as the same slope gives it at the other."""
    if current_scope().grid.axes[axis].uniform:
        return rise
    low, high = _inverse_distances(axis)
    return rise * (high / low if sign > 0 else low / high)


def _inverse_distances(axis: str) -> tuple[Any, Any]:
    """1 / the distances from a cell's centre to its two neighbours'."""
    inverse = current_scope().metric(f"1/d{axis}_face")
    return inverse, at(inverse, axis, 1)


def surface_jump(across: Rise, cell: Water, slope: Slopes, axis: str, low: Side, high: Side) -> Any:
    """The jump of the surface at a cell's low face.

    On a curved hillside two cells' straight beds do not quite meet. The gap can be higher than a sheet is deep, and
    would be a dam or a brink to it, so it is closed where the surface on both sides falls by more than the depth.
    That leaves a lake's bed, and a true cliff, as they are.
    """
    jump, gap = across.surface + (high.lift - low.lift), across.bed - (slope.bed + at(slope.bed, axis, -1))
    steepness = abs(slope.surface) - cell.depth
    slack = clamp(lesser(steepness, at(steepness, axis, -1)), 0, abs(gap))
    # On a flat bed all three tie. Unlike `clamp` this then takes the jump, whose derivative keeps a lake at rest.
    return greater(lesser(high.depth - low.depth, jump + slack), jump - slack)
