"""What Inundation's step finds beyond the open and driven sides. A sign of 1 is the low side, and -1 the high."""

from typing import Any

import numpy as np

from oceanhalo.ocean.given import Given
from oceanhalo.ocean.reconstruction import Rise, Side, at, carried_across, greater, lesser, water_of
from oceanhalo.ocean.side_values import SIDES
from oceanhalo.ocean.surroundings import Surroundings
from oceanhalo.stencils.functions import sqrt, where


def inside(outside: Surroundings, given: Given, axis: str) -> Any:
    """On faces: 0 on the two sides, else 1. None along a periodic axis."""
    passable, inward = given.get(f"passable_{axis}"), outside.edges.inward(given, axis)
    return passable if inward is None else passable - abs(inward)


def continued(outside: Surroundings, given: Given, axis: str, sign: int, outer: Rise, inner: Rise) -> Rise:
    """The rise beyond an open side. Land that falls to it falls on: under the same depth, or to the held level."""
    edges, side = outside.edges, SIDES[axis][sign < 0]
    if not edges.is_open(side) or edges.is_nested(side):
        return outer
    surface = bed = carried_across(inner.bed, axis, sign)
    if edges.is_driven(side):
        level, held = edges.drive(given, side, outside.set_up(given))
        surface = 2 * sign * held * (_over_sea(outside, given, water_of(given).surface) - level)
    falls = _falls_to_side(outside, given, axis, sign)
    return Rise(where(falls, surface, outer.surface), where(falls, bed, outer.bed))


def _falls_to_side(outside: Surroundings, given: Given, axis: str, sign: int) -> Any:
    """Whether a cell is land that falls to this open side."""
    inward, bed = outside.edges.inward(given, axis), given["bed"]
    on_edge = inward > 0 if sign > 0 else at(inward, axis, 1) < 0
    return on_edge & (_over_sea(outside, given, water_of(given).bed) > 0) & (at(bed, axis, sign) > bed)


def _over_sea(outside: Surroundings, given: Given, height: Any) -> Any:
    """A height above sea level, as one above the sea outside, which stands higher under a low."""
    set_up = outside.set_up(given)
    return height if set_up is None else height - set_up


def beyond(
    outside: Surroundings, given: Given, axis: str, sign: int, inner: Side, mirror: Side, jump: Any
) -> tuple[Side, Any]:
    """The state beyond an open side, which replaces the mirror image, and the surface's jump at that face."""
    edges, name, gravity = outside.edges, SIDES[axis][sign < 0], given["gravity"]
    within, set_up = 0 if sign > 0 else -1, outside.set_up(given)
    level, held = edges.drive(given, name, None if set_up is None else at(set_up, axis, within), faces=True)
    surface = at(_over_sea(outside, given, water_of(given).surface), axis, within) + inner.lift
    excess = level - surface
    normal, along = (edges.outer(given, name, each) for each in ("uv" if axis == "x" else "vu"))
    if normal is None and edges.is_driven(name):
        # The outgoing Riemann invariant is that of the water inside if the level is held, else that of rest.
        bed = surface - inner.depth
        outer, rest = (sqrt(gravity * greater(top - bed, 0)) for top in (level, held * surface))
        normal = sign * lesser(sign * held * inner.normal + 2 * (outer - rest), outer)
    elif normal is None:  # a stream that leaves down a slope meets its like, and is not drawn down as at a brink
        leaves = at(_falls_to_side(outside, given, axis, sign), axis, within) & (sign * inner.normal < 0)
        excess, normal = where(leaves, 0, excess), where(leaves, inner.normal, 0)
    depth = edges.outer(given, name, "depth") if edges.is_nested(name) else inner.depth + excess
    sea = mirror._replace(depth=depth, normal=normal, along=0.0 if along is None else along, share=np.inf)
    inward = edges.inward(given, axis)
    on_edge = inward > 0 if sign > 0 else inward < 0
    chosen = (own if new is own else where(on_edge, new, own) for new, own in zip(sea, mirror, strict=True))
    return Side(*chosen), where(on_edge, -excess if sign > 0 else excess, jump)
