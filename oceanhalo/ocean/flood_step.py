"""The rate at which signals cross a cell of Inundation, now and until the step is next chosen."""

import functools
from typing import Any

from oceanhalo.ocean.dry_land import has_water
from oceanhalo.ocean.finite_volumes import VELOCITY, Scheme
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.reconstruction import at, limited, rise_of, water_of
from oceanhalo.stencils.functions import maximum, minimum, sqrt, where
from oceanhalo.stencils.staggered import inverse_spacing
from oceanhalo.stencils.stencil import Stencil, taking

COURANT = 0.9


def rate_stencil(scheme: Scheme, steps: int) -> Stencil:
    """The rate's stencil, good for so many steps. Its scalar `outer` is the highest level beyond the open sides, and
    `shower` the depth of rain that may fall meanwhile."""
    names = ["water", "bed", "sea_level", "u", "v", "gravity", "coriolis", "outer", "manning", "dry_depth"]
    names += [name for name in scheme.outside.names if name.startswith("inward") or name in ("drag", "linear_drag")]
    names += [*scheme.outside.weather.names, "shower"]
    return taking(names, lambda **given: _rate(scheme, steps, given), "rate")


def _rate(scheme: Scheme, steps: int, given: Given) -> Any:
    if scheme.outside.rain.falls:
        given = {**given, "water": given["water"] + given["shower"]}
    celerity = _celerity(scheme, given)
    rate = sum((abs(given[VELOCITY[axis]]) + celerity) * inverse_spacing(axis) for axis in scheme.axes)
    rate = maximum(rate, _gathered_rate(scheme, steps, given))
    rate = where(rate == 0, 0, maximum(rate, 10 * abs(given["coriolis"])))
    return where(has_water(scheme.outside, given), rate, 0).located("")  # outermost, so that the search skips dry land


def _celerity(scheme: Scheme, given: Given) -> Any:
    """The wave speed, plus what a standing jump, or the sea beyond an open side, is about to give."""
    cell, gravity, axes = water_of(given), given["gravity"], scheme.axes
    lowest = functools.reduce(minimum, (at(cell.surface, axis, offset) for axis in axes for offset in (-1, 1)))
    depth, drop = cell.depth, minimum(maximum(cell.surface - lowest, 0), cell.depth)
    outer = given["outer"] if (set_up := scheme.outside.set_up(given)) is None else given["outer"] + maximum(set_up, 0)
    for axis in axes:
        if (inward := scheme.outside.edges.inward(given, axis)) is not None:
            excess = where(abs(inward) + abs(at(inward, axis, 1)), outer - cell.bed - cell.depth, 0)
            depth, drop = maximum(depth, cell.depth + excess), maximum(drop, excess)
    celerity = sqrt(gravity * depth)
    return celerity + where(depth > 0, gravity * drop / celerity, 0)


def _gathered_rate(scheme: Scheme, steps: int, given: Given) -> Any:
    """The rate once water has sped up down a slope or in the wind. It may use the room that COURANT leaves."""
    gravity, depth, axes = given["gravity"], water_of(given).depth, scheme.axes
    pull = {axis: gravity * _fall(given, axis) * inverse_spacing(axis) for axis in axes}
    pull |= {axis: pull[axis] + abs(push) for axis, push in scheme.wind(given, depth).items() if axis in axes}
    flow = sum(abs(given[VELOCITY[axis]]) * inverse_spacing(axis) for axis in axes)
    waves = sqrt(gravity * depth) * sum(inverse_spacing(axis) for axis in axes)
    quickening = sum(pull[axis] * inverse_spacing(axis) for axis in axes)
    # In free fall, the rate at the end is flow + waves + quickening * steps / rate.
    rate = (flow + waves) / 2 + sqrt((flow + waves) ** 2 / 4 + quickening * steps)
    if (friction := scheme.friction(given, 1 / maximum(depth, given["dry_depth"]))) is not None:
        linear, quadratic = friction
        resistance = linear / 2 + sqrt(linear**2 / 4 + quadratic * sqrt(sum(each**2 for each in pull.values())))
        terminal = where(quickening < resistance * (rate - waves), quickening / resistance, rate - waves)
        # Where friction holds a stream back, a change in depth travels faster than the water: at 5/3 of its speed
        # by Manning's law, and at twice by a linear one, which at a Courant number of 0.9 still ripples.
        kinematic = (2.25 if "linear_drag" in given else 5 / 3) * terminal / COURANT
        rate = maximum(terminal + waves, where(quickening > 0, kinematic, 0))
    return where(scheme.flows(given, water_of(given)), COURANT * rate, 0)


def _fall(given: Given, axis: str) -> Any:
    """How far both the surface and the bed fall across a cell."""
    surface, bed = (limited(rise, at(rise, axis, 1), axis) for rise in rise_of(given, axis))
    return 2 * where(surface * bed > 0, minimum(abs(surface), abs(bed)), 0)
