"""What ShallowWater's open sides, driven sides and sponges add to its tendencies."""

from typing import Any

from oceanhalo.ocean.edges import Edges
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.side_values import SIDES
from oceanhalo.ocean.surroundings import Surroundings
from oceanhalo.stencils.functions import sqrt, where
from oceanhalo.stencils.staggered import average, inverse_spacing


def terms(outside: Surroundings, given: Given, h: Any) -> list[tuple[str, Any]]:
    edges, rise, gravity = outside.edges, given["eta"] - given["sea_level"], given["gravity"]
    terms, set_up = [], outside.set_up(given)
    if set_up is not None:
        rise = rise - set_up
    for name, axis in (("u", "x"), ("v", "y")):
        if (inward := edges.inward(given, axis)) is not None:
            # The face feels the slope over half a cell, up to the level of a sea that takes waves away.
            level, times, held, current = _beyond(edges, given, axis, None if set_up is None else average(set_up, axis))
            push = gravity * (level * times - average(rise, axis))
            flow = given[name] if current is None else given[name] - current
            brake = inward * (1 - held) * sqrt(gravity * average(h, axis)) * flow
            terms.append((name, 2 * inward * inverse_spacing(axis, faces=True) * (push - brake)))
    if (rate := sponge(edges, given)) is not None:
        terms += [("eta", -rate * rise), *((n, -average(rate, axis) * given[n]) for n, axis in ("ux", "vy"))]
    return terms


def _beyond(edges: Edges, given: Given, axis: str, set_up: Any) -> tuple[Any, ...]:
    """On the faces of both sides: the level; how many times it counts, which is twice for an incoming wave's; 1 if it
    is held; and the current across the side, or None."""
    currents = [edges.outer(given, side, "u" if axis == "x" else "v") for side in SIDES[axis]]
    (low, low_held), (high, high_held) = (edges.drive(given, side, set_up, faces=True) for side in SIDES[axis])
    if not any(map(edges.is_driven, SIDES[axis])):
        return low, 2 - low_held, low_held, None
    is_low = edges.inward(given, axis) > 0
    level, held = where(is_low, low, high), where(is_low, low_held, high_held)
    if all(each is None for each in currents):
        return level, 2 - held, held, None
    times = where(is_low, *(2 - held if each is None else 1 for each in currents))
    return level, times, held, where(is_low, *(0 if each is None else each for each in currents))


def sponge(edges: Edges, given: Given) -> Any:
    return edges.sponge_rate(given, (given["sea_level"] - given["bed"]) * given.get("wet", 1), given["gravity"])
