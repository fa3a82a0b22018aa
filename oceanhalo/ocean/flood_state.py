"""Inundation's state as a user sees it, cell by cell, from the stored field `water`; and the adjoints of that."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from oceanhalo.domain.catalogue import Start
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.starts import start, tracked_names
from oceanhalo.ocean.tracking import Cell, weights_of
from oceanhalo.stencils.expression import current_scope
from oceanhalo.stencils.functions import maximum, minimum, sqrt, where
from oceanhalo.stencils.staggered import inverse_spacing, spacing

IS_SEA = "is_the_sea"
"""A field of a model with dry polders: 1 in the sea of the start, and 0 in the polders."""
_HELD = "The bed's gradient holds eta fixed, so name that. With the depth held instead, it is the sum of those two."


def eta(water: Any, bed: Any, sea_level: Any) -> Any:
    return where(h(water, bed, sea_level) == 0, bed, water + maximum(bed, sea_level))


def h(water: Any, bed: Any, sea_level: Any) -> Any:
    return water - _sea_bed(bed, sea_level)


def from_eta(values: Any, bed: Any, sea_level: Any) -> Any:
    return where(values <= bed, from_depth(0, bed, sea_level), values - maximum(bed, sea_level))


def from_depth(values: Any, bed: Any, sea_level: Any) -> Any:
    return values + _sea_bed(bed, sea_level)


def _sea_bed(bed: Any, sea_level: Any) -> Any:
    """Its height above sea level, or 0 on land. At a tie the derivative is the sea's, as in `water_of`."""
    return minimum(0, bed - sea_level)


def cell(given: Given) -> Cell:
    parts = given["water"], given["bed"], given["sea_level"]
    return Cell(eta(*parts), h(*parts), given.get("u"), given.get("v"))


def starts(records: Sequence[str], sea_level: float, dry_depth: float) -> dict[str, Start]:
    tracked, more = tracked_names(records)
    reads, scalars = ["water", "bed", *more], {"sea_level": sea_level, "dry_depth": dry_depth}
    surface = start(["water", *tracked], reads, _by_surface, **scalars)
    bed = start(["bed", "water", *tracked], reads, _by_bed, **scalars)
    return {"eta": surface, "h": surface, "bed": bed._replace(clashes=dict.fromkeys(["h", "water"], _HELD))} | {
        name: start([name, *tracked], reads, functools.partial(_by_velocity, name), **scalars) for name in "uv"
    }


def _by_surface(given: Given) -> Any:
    by = weights_of(given, cell(given))
    return where(cell(given).depth > 0, given["by_water"] + by.eta + by.depth, 0)


def _by_bed(given: Given) -> Any:
    """Under a fixed surface, `water` falls as flooded land rises. In a dry cell below sea level it is the bed."""
    wet, on_land = cell(given).depth > 0, given["bed"] > given["sea_level"]
    by_water = where(wet, where(on_land, -given["by_water"], 0), where(on_land, 0, given["by_water"]))
    return given["by_bed"] + by_water - weights_of(given, cell(given)).depth


def _by_velocity(name: str, given: Given) -> Any:
    by = getattr(weights_of(given, cell(given)), name)
    return where(cell(given).depth > given["dry_depth"], given[f"by_{name}"] + by, 0)


def lifted_water(values: Any, water: Any, bed: Any, sea_level: Any) -> Any:
    depth, lifted = h(water, bed, sea_level), bed + values
    stays_in_the_sea = (bed < sea_level) & (lifted < sea_level) & (depth > 0)
    return where(stays_in_the_sea, water + values, from_depth(depth, lifted, sea_level))


def is_wet(water: Any, bed: Any, sea_level: Any) -> Any:
    return h(water, bed, sea_level) > 0


def dried(values: Any, water: Any, bed: Any, sea_level: Any) -> Any:
    return where(values, from_depth(0, bed, sea_level), water)


def soil_with_polders(has_soil: Any, is_the_sea: Any) -> Any:
    return maximum(has_soil, 1 - is_the_sea)


def lifted_bed(bed: Any, uplift: Any) -> Any:
    return bed + uplift


def settle(water: Any, u: Any, v: Any, bed: Any, sea_level: Any, dry_depth: Any) -> dict[str, Any]:
    wet = h(water, bed, sea_level) > dry_depth
    return {"water": maximum(water, from_depth(0, bed, sea_level)), "u": where(wet, u, 0), "v": where(wet, v, 0)}


def shown(values: Any, water: Any, bed: Any, sea_level: Any, dry_depth: Any) -> Any:
    return where(h(water, bed, sea_level) > dry_depth, values, math.nan)


def shown_eta(water: Any, bed: Any, sea_level: Any, dry_depth: Any) -> Any:
    return shown(eta(water, bed, sea_level), water, bed, sea_level, dry_depth)


def shown_speed(u: Any, v: Any, water: Any, bed: Any, sea_level: Any, dry_depth: Any) -> Any:
    return shown(sqrt(u * u + v * v), water, bed, sea_level, dry_depth)


def everything(water: Any, u: Any, v: Any, bed: Any) -> Any:
    return water + u + v + bed


def crossing_rate(water: Any, u: Any, v: Any, bed: Any, sea_level: Any, gravity: Any) -> Any:
    celerity, axes = sqrt(gravity * h(water, bed, sea_level)), current_scope().grid.axes.items()
    moving = [name for name, axis in axes if axis.cells > 1 or not axis.periodic]
    return sum((abs(u if axis == "x" else v) + celerity) * inverse_spacing(axis) for axis in moving)


def _by_area(value: Any) -> Any:
    return math.prod(map(spacing, current_scope().grid.axes), start=value)


def volume(water: Any, bed: Any, sea_level: Any) -> Any:
    return _by_area(h(water, bed, sea_level))


def energy(water: Any, u: Any, v: Any, bed: Any, sea_level: Any, gravity: Any) -> Any:
    potential = gravity * water * (water / 2 + maximum(bed - sea_level, 0))
    return _by_area(h(water, bed, sea_level) * (u * u + v * v) / 2 + potential)


def energy_with_polders(water: Any, u: Any, v: Any, bed: Any, is_the_sea: Any, sea_level: Any, gravity: Any) -> Any:
    """A polder's state of rest is dry."""
    at_rest = energy(where(is_the_sea, 0, from_depth(0, bed, sea_level)), 0, 0, bed, sea_level, gravity)
    return energy(water, u, v, bed, sea_level, gravity) - at_rest
