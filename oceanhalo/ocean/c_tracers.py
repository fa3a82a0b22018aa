"""A tracer's tendency on ShallowWater's own fluxes of water."""

import inspect
from typing import Any

from oceanhalo.ocean.given import Given
from oceanhalo.ocean.surroundings import Surroundings
from oceanhalo.ocean.tracers import Tracer, pourings
from oceanhalo.stencils.advection import advection
from oceanhalo.stencils.functions import where
from oceanhalo.stencils.staggered import average, divergence
from oceanhalo.stencils.stencil import Stencil, taking

_WET = inspect.Parameter("wet", inspect.Parameter.KEYWORD_ONLY, default=1)
"""The field is there only once the sea has land."""


def carrying(tracer: Tracer, outside: Surroundings) -> Stencil:
    names = [*tracer.parameters, "eta", "u", "v", "bed", *outside.names]
    return taking([*names, _WET], lambda **given: {tracer.name: _tendency(tracer, outside, given)}, "tracer")


def _tendency(tracer: Tracer, outside: Surroundings, given: Given) -> Any:
    """The change in depth times concentration, less the part that is the depth's, over the depth."""
    value, h, wet = given[tracer.name], given["eta"] - given["bed"], given.get("wet")
    flows = {"x": average(h, "x") * given["u"], "y": average(h, "y") * given["v"]}
    gain = value * divergence(*flows.values()) - advection(value, *flows.values(), scheme="koren", wet=wet)
    if "edges" in tracer.entering:
        excess = tracer.value_in(given, "edges") - value
        gain = gain - divergence(*(_entering(outside, given, axis, flow, excess) for axis, flow in flows.items()))
    for source, rise in pourings(outside, given).items():
        gain = gain + rise * (tracer.value_in(given, source) - value)
    return gain / h if wet is None else where(wet, gain / where(wet, h, 1), 0)


def _entering(outside: Surroundings, given: Given, axis: str, flow: Any, excess: Any) -> Any:
    """On faces: the flux that the sea beyond an open side brings, over that of water like the cell's own."""
    inward = outside.edges.inward(given, axis)
    return 0 if inward is None else where(inward * flow > 0, flow * average(excess, axis), 0)
