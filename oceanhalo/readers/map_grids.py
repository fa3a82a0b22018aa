"""The grid that goes with a map, in the map's coordinate system or in another."""

from typing import Any

import numpy as np

from oceanhalo.errors import InputError, positive_number
from oceanhalo.grid import projections
from oceanhalo.grid.axis import Axis, Floats
from oceanhalo.grid.grid import EARTH_RADIUS, Grid
from oceanhalo.grid.projections import DEGREES, Span, transformed, within_half_a_turn
from oceanhalo.readers.coordinate_systems import require_true_scale
from oceanhalo.readers.samples import Samples

_POINTS_PER_SIDE = 129
_SHRINKING = 0.98 ** np.arange(200)


def grid_over(samples: Samples, spacing: float | None) -> Grid:
    """A grid that covers the map, in its system."""
    label, degrees, system = samples.stored.label, samples.stored.degrees, samples.stored.system
    if degrees is None:
        raise InputError(f'{label} does not say what x and y are. Set coordinates="degrees" or "metres".')
    require_true_scale(system, label, *samples.spans())
    axes = {}
    for name, line, (low, high) in zip("xy", (samples.x, samples.y), samples.spans(), strict=True):
        periodic = name == "x" and degrees and high - low > 360 - 1e-6
        span = (low, low + 360 if periodic else high)
        width = float(np.diff(line.places).mean()) if spacing is None else positive_number("spacing", spacing)
        if system and degrees and not system.degrees:
            _require_degrees(f"{label} is read", span, width)
        axes[name] = _axis(span, width, bool(periodic))
    radius = (system.radius if system and system.radius else EARTH_RADIUS) if degrees else None
    plain = Grid(**axes, radius=radius)
    try:
        named = Grid(**axes, radius=radius, crs=samples.crs if system else None)
    except InputError:  # a system that the user has overruled, or that is turned about, places nothing
        return plain
    return plain if named.crs == DEGREES else named


def grid_within(samples: Samples, crs: Any, spacing: float | None) -> Grid:
    """A grid in another system, which lies within the map. So the map gives every cell a value."""
    label, parsed = samples.stored.label, projections.parsed_crs(crs)
    on_sphere = parsed.is_geographic
    target = projections.crs_text(parsed, on_sphere=on_sphere)
    if samples.crs is None:
        raise InputError(f'{label} does not say where it lies. Read it with its own crs=, or coordinates="degrees".')
    radius = (projections.other_radius(parsed) or EARTH_RADIUS) if on_sphere else None
    named = None if target == DEGREES else target
    if on_sphere and samples.is_in_longitudes:
        return Grid(**grid_over(samples, spacing).axes, radius=radius, crs=named)
    spans = _inscribed(samples, target, on_sphere)
    widths = _own_spacings(samples, target) if spacing is None else [positive_number("spacing", spacing)] * 2
    if on_sphere:
        _require_degrees("The grid is", spans[0], widths[0])
    elif spacing is not None and spacing < min(_own_spacings(samples, target)) / 1e4:
        raise InputError(f"The grid is in metres, and spacing={spacing:g} looks like degrees. Give it in metres.")
    return Grid(x=_axis(spans[0], widths[0]), y=_axis(spans[1], widths[1]), radius=radius, crs=named)


def _axis(span: Span, width: float, periodic: bool = False) -> Axis:
    return Axis(max(1, round((span[1] - span[0]) / width)), bounds=span, periodic=periodic)


def _require_degrees(subject: str, span: Span, width: float) -> None:
    if width > (across := span[1] - span[0]) / 2:
        raise InputError(
            f"{subject} in degrees, and is {across:.3g} of them across. Give spacing in degrees, not as {width:g}."
        )


def _outline(x: Span, y: Span) -> tuple[Any, Any]:
    """The x and y of points along a rectangle's sides, as [side, point]: west, east, south and north."""
    xs, ys, ones = np.linspace(*x, _POINTS_PER_SIDE), np.linspace(*y, _POINTS_PER_SIDE), np.ones(_POINTS_PER_SIDE)
    return np.array([x[0] * ones, x[1] * ones, xs, xs]), np.array([ys, ys, y[0] * ones, y[1] * ones])


def _inscribed(samples: Samples, target: str, on_sphere: bool) -> list[Span]:
    """A rectangle in the other system that is within the map.

    That between the map's sides is best if it is turned but little, and else one of the shape of its bounds.
    """
    x, y = transformed(str(samples.crs), target, *_outline(*samples.spans()))
    fitting = []
    if np.isfinite([x, y]).all():
        x = within_half_a_turn(x, x[0, 0]) if on_sphere else x
        between, bounds = [[x[0].max(), x[1].min()], [y[2].max(), y[3].min()]], [[x.min(), x.max()], [y.min(), y.max()]]
        fitting = [found for ends in (between, bounds) if (found := _shrunk(np.array(ends), samples, target))]
    if not fitting:
        raise InputError(f"{samples.stored.label} reaches beyond what that crs can show. Crop it with x= and y=.")
    return max(fitting, key=lambda spans: np.diff(spans).prod())


def _shrunk(ends: Floats, samples: Samples, target: str) -> list[Span] | None:
    """A rectangle, shrunk about its middle until it lies within the map."""
    middle = ends.mean(axis=1, keepdims=True)
    for share in _SHRINKING if (np.diff(ends) > 0).all() else ():
        spans = [(float(low), float(high)) for low, high in middle + share * (ends - middle)]
        x, y = transformed(target, str(samples.crs), *_outline(*spans))
        if samples.stored.degrees and np.isfinite(x).all():
            x = within_half_a_turn(x, samples.x.places.mean())
        if samples.x.covers(x, x).all() and samples.y.covers(y, y).all():
            return spans
    return None


def _own_spacings(samples: Samples, target: str) -> list[float]:
    """The distances between the middle samples along x and y, in the other system."""
    (x, y), (dx, dy) = (
        np.mean(samples.spans(), axis=1),
        (np.diff(each.places).mean() for each in (samples.x, samples.y)),
    )
    xs, ys = transformed(str(samples.crs), target, [x, x + dx, x], [y, y, y + dy])
    steps = np.array([xs[1:] - xs[0], ys[1:] - ys[0]])
    return [float(each) for each in np.hypot(*steps.T)]
