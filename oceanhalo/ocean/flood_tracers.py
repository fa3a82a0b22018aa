"""Tracers on Inundation's own fluxes of water.

A cell's new concentration is the mean of the water that stays and the water that enters, weighted by their depths.
What leaves one cell enters the next with the same value, so the total is kept. No weight is negative, and no value
that is mixed lies outside those of the cells around, so the bounds are kept, however nearly a cell drains.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from oceanhalo.models.stepping import STEP
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.reconstruction import TINY, at, difference, greater, limited, total
from oceanhalo.ocean.surroundings import Surroundings
from oceanhalo.ocean.tracers import Tracer, pourings
from oceanhalo.stencils.functions import where


class Moved(NamedTuple):
    """The depth of water that a step moves along an axis, through a cell's low face and through its high one."""

    low: Any
    high: Any

    # Still water counts as moving backward, for both cells at a face, so that a gradient at rest keeps the total too.
    @property
    def entering(self) -> tuple[Any, Any]:
        return greater(self.low, 0), greater(self.high, 0) - self.high

    @property
    def leaving(self) -> tuple[Any, Any]:
        return greater(self.low, 0) - self.low, greater(self.high, 0)


class _Outflow(NamedTuple):
    """How the water leaves a cell, which is the same for every tracer."""

    stays: Any
    """The depth that is left."""
    drift: Mapping[str, Any]
    """By axis: the share of the water that leaves through the high face, less that through the low one."""
    reach: Any
    """The share of the way to a neighbour's value that a slope may go, so that with the drift it goes no further."""
    is_wet: Any


def carried(
    tracers: Sequence[Tracer], outside: Surroundings, given: Given, depth: Any, moved: Mapping[str, Moved]
) -> dict[str, Any]:
    """The tracers after a step that began with this depth."""
    if not tracers:
        return {}
    outflow = _outflow(depth, moved, given["dry_depth"])
    poured = {source: given[STEP] * rise for source, rise in pourings(outside, given).items()}
    new = {}
    for tracer in tracers:
        slopes = {axis: _slope(given[tracer.name], outflow, axis) for axis in moved}
        # The value at the centre half a step on, as in Hancock's scheme, is also that of the water that stays.
        middle = given[tracer.name] - total(outflow.drift[axis] * slope for axis, slope in slopes.items())
        entries = [(amount, tracer.value_in(given, source)) for source, amount in poured.items()]
        for axis, slope in slopes.items():
            behind, ahead = at(middle + slope, axis, -1), at(middle - slope, axis, 1)
            if (inward := outside.edges.inward(given, axis)) is not None:
                beyond = tracer.value_in(given, "edges")
                behind, ahead = where(inward > 0, beyond, behind), where(at(inward, axis, 1) < 0, beyond, ahead)
            entries += zip(moved[axis].entering, (behind, ahead), strict=True)
        mixed = total([outflow.stays, *(amount for amount, _ in entries)])
        change = total(amount * (value - middle) for amount, value in entries) / greater(mixed, TINY)
        new[tracer.name] = where(mixed > 0, middle + change, given[tracer.name])  # as on dry land that is skipped
    return new


def _outflow(depth: Any, moved: Mapping[str, Moved], dry_depth: Any) -> _Outflow:
    out = {axis: Moved(*each.leaving) for axis, each in moved.items()}
    leaves, inverse = total(each.low + each.high for each in out.values()), 1 / greater(depth, TINY)
    drift = {axis: (each.high - each.low) * inverse for axis, each in out.items()}
    return _Outflow(greater(depth - leaves, 0), drift, 1 / (1 + leaves * inverse), depth > dry_depth)


def _slope(value: Any, outflow: _Outflow, axis: str) -> Any:
    """From a cell's centre to its high face. There is none beside dry land, whose values mean nothing."""
    step = where(outflow.is_wet & at(outflow.is_wet, axis, -1), difference(value, axis), 0)
    return limited(step, at(step, axis, 1), axis, outflow.reach)
