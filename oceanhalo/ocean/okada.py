"""The uplift of the sea floor over a rectangular fault, after Okada (1985)."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from oceanhalo.domain.values import Source, source_of
from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.grid.grid import EARTH_RADIUS, Grid
from oceanhalo.grid.projections import DEGREES, north_in, transformed
from oceanhalo.notices import note_once, warn_once
from oceanhalo.stencils.graph import FieldType


@dataclass(frozen=True, kw_only=True)
class Okada:
    """The uplift of the sea floor over one rectangular fault, after Okada (1985), for a model's `displace`.

    The arguments are kept as read-only attributes of the same names.

    Args:
        x: The longitude in degrees, or the x in metres, of the centre of the fault's top edge.
        y: The latitude or the y of that point.
        depth: That point's depth below the sea floor, in metres.
        strike: The direction of the top edge, in degrees clockwise from north. For a fault in metres, north is the
            grid's y.
        dip: The angle in degrees at which the fault descends to the right of the strike, above 0 and up to 90.
        rake: The direction of the slip, in degrees from the strike. 90 is a thrust.
        length: The fault's size along the strike, in metres.
        width: Its size down the dip, in metres.
        slip: How far it slips, in metres.
        poisson: Poisson's ratio of the rock.
        coordinates: Whether x and y are `"degrees"` or `"metres"`. By default they are in the grid's own. But on a
            plane with a `crs`, numbers that could be degrees are taken as such, unless the grid is near the
            projection's origin.
    """

    x: float
    y: float
    depth: float
    strike: float
    dip: float
    rake: float
    length: float
    width: float
    slip: float
    poisson: float = 0.25
    coordinates: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.name != "coordinates":
                finite_number(f"A fault's {each.name}", getattr(self, each.name))
        if self.coordinates is not None:
            one_of("coordinates", self.coordinates, ("degrees", "metres"))
        for name in ("length", "width", "depth"):
            positive_number(f"A fault's {name}", getattr(self, name), or_zero=name == "depth")
        if not 0 < self.dip <= 90:
            raise InputError(f"A fault's dip lies above 0 and up to 90 degrees, not {self.dip}. Turn the strike round.")


@source_of.register
def _on_grid(fault: Okada, grid: Grid, kind: FieldType, read: Any = None) -> Source:
    frame = Frame(grid, _is_in_degrees(fault, grid), "The fault")
    return source_of(lambda x, y: uplift(fault, *frame.offsets(fault.x, fault.y, *frame.points(x, y))), grid, kind)


def _is_in_degrees(fault: Okada, grid: Grid) -> bool:
    if fault.coordinates is not None:
        return fault.coordinates == "degrees"
    if grid.radius is not None or not grid.crs or abs(fault.x) > 360 or abs(fault.y) > 90:
        return grid.radius is not None
    # As metres they lie at the projection's origin, which most projections keep far from any place that they map.
    spans = (axis.bounds for axis in grid.axes.values())
    if all(2 * low - high <= 0 <= 2 * high - low for low, high in spans):
        warn_once('a fault\'s x and y are taken as metres. Say which they are: coordinates="metres" or "degrees"')
        return False
    note_once("a fault's x and y are taken as longitude and latitude")
    return True


def for_nest(fault: Okada, parent: Grid, nest: Grid) -> Okada:
    """The fault that a parent was given, in terms that mean the same on its nest's grid."""
    if _is_in_degrees(fault, parent):
        return replace(fault, coordinates="degrees")
    if not parent.crs or parent.crs == nest.crs:
        return replace(fault, coordinates="metres")
    x, y = map(float, transformed(parent.crs, DEGREES, fault.x, fault.y))
    strike = fault.strike + float(np.degrees(north_in(parent.crs, fault.x, fault.y)))
    return replace(fault, x=x, y=y, strike=strike, coordinates="degrees")


class Frame:
    """How a grid's points lie from faults that are placed in degrees, or else in the grid's own metres."""

    def __init__(self, grid: Grid, in_degrees: bool, what: str) -> None:
        if in_degrees and grid.radius is None and not grid.crs:
            raise InputError(
                f"{what} is in degrees, and the grid is not placed on the Earth. Give the Grid a radius, such as "
                "oh.EARTH_RADIUS, or a crs."
            )
        if not in_degrees and grid.radius is not None:
            raise InputError(f"{what} is in metres, and the grid is in degrees. Give its longitude and latitude.")
        self._radius = (grid.radius or EARTH_RADIUS) if in_degrees else None
        self._projection = grid.crs if in_degrees and grid.radius is None else None

    def points(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The grid's points in the faults' coordinates. A fault may lie far beyond where a projection holds."""
        return transformed(self._projection, DEGREES, x, y) if self._projection else (x, y)

    def offsets(self, from_x: Any, from_y: Any, x: Any, y: Any) -> tuple[Any, Any]:
        """Metres east and north from a fault to `points`."""
        return (x - from_x, y - from_y) if self._radius is None else _on_sphere(from_x, from_y, x, y, self._radius)


def _on_sphere(from_x: Any, from_y: Any, longitude: Any, latitude: Any, radius: float) -> tuple[Any, Any]:
    """Metres east and north, with the true distance and bearing."""
    turn, there, here = np.radians(longitude - from_x), np.radians(latitude), np.radians(from_y)
    east = np.cos(there) * np.sin(turn)
    north = np.cos(here) * np.sin(there) - np.sin(here) * np.cos(there) * np.cos(turn)
    up = np.sin(here) * np.sin(there) + np.cos(here) * np.cos(there) * np.cos(turn)
    across = np.maximum(np.hypot(east, north), 1e-300)
    scale = radius * np.arctan2(across, up) / across
    return east * scale, north * scale


def uplift(fault: Any, east: Any, north: Any) -> Any:
    """At these metres from the centre of the top edge. `fault` has an Okada's attributes, which may be arrays."""
    strike, dip = np.radians(fault.strike), np.radians(fault.dip)
    # Okada's frame has its origin over the bottom edge. The shifts keep points off the formula's removable poles.
    along = east * np.sin(strike) + north * np.cos(strike) + 1e-9 * fault.length
    across = north * np.sin(strike) - east * np.cos(strike) + fault.width * (np.cos(dip) + 1e-9)
    bottom = fault.depth + fault.width * (np.sin(dip) + 1e-6 * (fault.depth == 0))
    p, q = across * np.cos(dip) + bottom * np.sin(dip), across * np.sin(dip) - bottom * np.cos(dip)
    corners = ((0.5, 0, 1), (0.5, 1, -1), (-0.5, 0, -1), (-0.5, 1, 1))
    return sum(sign * _corner(fault, along + a * fault.length, p - b * fault.width, q) for a, b, sign in corners)


def _corner(fault: Any, xi: Any, eta: Any, q: Any) -> Any:
    sin, cos, rake = np.sin(np.radians(fault.dip)), np.cos(np.radians(fault.dip)), np.radians(fault.rake)
    r, x, d = np.sqrt(xi**2 + eta**2 + q**2), np.hypot(xi, q), eta * sin - q * cos
    r_eta, r_xi = _r_plus(r, eta, xi**2 + q**2), _r_plus(r, xi, eta**2 + q**2)
    i4 = (np.log(r + d) - sin * np.log(r_eta)) / cos  # the cosine of 90 degrees is not quite 0
    i5 = 2 / cos * np.arctan((eta * (x + q * cos) + x * (r + x) * sin) / (xi * (r + x) * cos))
    if np.any(upright := cos < 1e-6):
        i4, i5 = np.where(upright, -q / (r + d), i4), np.where(upright, -xi * sin / (r + d), i5)
    stiffness = 1 - 2 * fault.poisson
    strike_slip = d * q / (r * r_eta) + q * sin / r_eta + stiffness * i4 * sin
    dip_slip = d * q / (r * r_xi) + sin * np.arctan(xi * eta / (q * r)) - stiffness * i5 * sin * cos
    return -fault.slip / (2 * np.pi) * (np.cos(rake) * strike_slip + np.sin(rake) * dip_slip)


def _r_plus(r: Any, part: Any, rest: Any) -> Any:
    """r + part, without cancellation, given that r^2 = part^2 + rest."""
    return np.where(part > 0, r + part, rest / (r + abs(part)))
