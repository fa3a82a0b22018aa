"""The uplift of the sea floor over a rectangular fault, after Okada (1985)."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from oceanhalo.domain.values import Source, source_of
from oceanhalo.errors import InputError, finite_number, positive_number
from oceanhalo.grid.grid import Grid
from oceanhalo.stencils.graph import FieldType


@dataclass(frozen=True, kw_only=True)
class Okada:
    """x, y and depth place the centre of the fault's top edge. Lengths are in metres, and angles in degrees.

    The strike runs clockwise from north, and the fault dips to its right.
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

    def __post_init__(self) -> None:
        for each in fields(self):
            finite_number(f"A fault's {each.name}", getattr(self, each.name))
        for name in ("length", "width", "depth"):
            positive_number(f"A fault's {name}", getattr(self, name), or_zero=name == "depth")
        if not 0 < self.dip <= 90:
            raise InputError(f"A fault's dip lies above 0 and up to 90 degrees, not {self.dip}. Turn the strike round.")


@source_of.register
def _on_grid(fault: Okada, grid: Grid, kind: FieldType, read: Any = None) -> Source:
    def uplift(x: Any, y: Any) -> Any:
        if grid.radius is None:
            return _uplift(fault, x - fault.x, y - fault.y)
        return _uplift(fault, *_from_the_fault(fault, x, y, grid.radius))

    return source_of(uplift, grid, kind)


def _from_the_fault(fault: Okada, longitude: Any, latitude: Any, radius: float) -> tuple[Any, Any]:
    """Metres east and north, with the true distance and bearing."""
    turn, there, here = np.radians(longitude - fault.x), np.radians(latitude), np.radians(fault.y)
    east = np.cos(there) * np.sin(turn)
    north = np.cos(here) * np.sin(there) - np.sin(here) * np.cos(there) * np.cos(turn)
    up = np.sin(here) * np.sin(there) + np.cos(here) * np.cos(there) * np.cos(turn)
    across = np.maximum(np.hypot(east, north), 1e-300)
    scale = radius * np.arctan2(across, up) / across
    return east * scale, north * scale


def _uplift(fault: Okada, east: Any, north: Any) -> Any:
    strike, dip = np.radians(fault.strike), np.radians(fault.dip)
    # Okada's frame has its origin over the bottom edge. The shifts keep points off the formula's removable poles.
    along = east * np.sin(strike) + north * np.cos(strike) + 1e-9 * fault.length
    across = north * np.sin(strike) - east * np.cos(strike) + fault.width * (np.cos(dip) + 1e-9)
    bottom = fault.depth + fault.width * (np.sin(dip) + 1e-6 * (fault.depth == 0))
    p, q = across * np.cos(dip) + bottom * np.sin(dip), across * np.sin(dip) - bottom * np.cos(dip)
    corners = ((0.5, 0, 1), (0.5, 1, -1), (-0.5, 0, -1), (-0.5, 1, 1))
    return sum(sign * _corner(fault, along + a * fault.length, p - b * fault.width, q) for a, b, sign in corners)


def _corner(fault: Okada, xi: Any, eta: Any, q: Any) -> Any:
    sin, cos, rake = np.sin(np.radians(fault.dip)), np.cos(np.radians(fault.dip)), np.radians(fault.rake)
    r, x, d = np.sqrt(xi**2 + eta**2 + q**2), np.hypot(xi, q), eta * sin - q * cos
    r_eta, r_xi = _r_plus(r, eta, xi**2 + q**2), _r_plus(r, xi, eta**2 + q**2)
    if cos < 1e-6:
        i4, i5 = -q / (r + d), -xi * sin / (r + d)
    else:
        i4 = (np.log(r + d) - sin * np.log(r_eta)) / cos
        i5 = 2 / cos * np.arctan((eta * (x + q * cos) + x * (r + x) * sin) / (xi * (r + x) * cos))
    stiffness = 1 - 2 * fault.poisson
    strike_slip = d * q / (r * r_eta) + q * sin / r_eta + stiffness * i4 * sin
    dip_slip = d * q / (r * r_xi) + sin * np.arctan(xi * eta / (q * r)) - stiffness * i5 * sin * cos
    return -fault.slip / (2 * np.pi) * (np.cos(rake) * strike_slip + np.sin(rake) * dip_slip)


def _r_plus(r: Any, part: Any, rest: Any) -> Any:
    """r + part, without cancellation, given that r^2 = part^2 + rest."""
    return np.where(part > 0, r + part, rest / (r + abs(part)))
