"""Holland's cyclone: its wind and pressure at a place, for NumPy's arrays and a stencil's expressions alike.

With s = (radius / r) ** B, the pressure is ambient - deficit * (1 - exp(-s)), and the wind that circles the centre is
sqrt(peak**2 * s * exp(1 - s) + (r f / 2)**2) - r f / 2. What changes only in time is worked out beforehand, as `terms`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import EARTH_RADIUS
from oceanhalo.ocean.given import Given
from oceanhalo.stencils.functions import exp, log, sqrt

ATMOSPHERE = 101300.0
"""The standard air pressure in pascals. A pressure under half of this in size is taken for an anomaly."""
EARTH_SPIN = 7.292115e-5
"""In radians a second."""
_SHAPES = (1.0, 2.5)
"""The range of B that Holland found."""
_NEAREST = 1e-6
"""Added to the squared distance in radii, so that the very centre is finite."""


class Profile(NamedTuple):
    """A Cyclone's options of the same names."""

    shape: float | None
    inflow_angle: float
    translation: float
    boundary_layer: float
    averaging: float
    air_density: float


class Storm(NamedTuple):
    """The storm at some times, in SI."""

    max_wind: Floats
    deficit: Floats
    radius: Floats
    latitude: Floats
    motion: Floats
    """Its velocity, as [east or north, time]."""
    strength: Floats
    """From 0 to 1 during a ramp."""


def terms(storm: Storm, profile: Profile) -> dict[str, Floats]:
    """The scalars of `air`. At the radius the strongest wind, with the storm's motion, is averaging * max_wind."""
    speed = profile.translation * np.hypot(*storm.motion)
    carried = np.minimum(speed, storm.max_wind / 2)  # or a weak, fast storm would have no circling wind left
    aloft = (storm.max_wind - carried) / profile.boundary_layer
    spin = EARTH_SPIN * abs(np.sin(np.radians(storm.latitude))) * storm.radius  # r f / 2, at the radius
    peak_squared = aloft * (aloft + 2 * spin)
    balanced = np.clip(profile.air_density * np.e * peak_squared / np.maximum(storm.deficit, 1.0), *_SHAPES)
    to_surface, inflow = profile.boundary_layer * profile.averaging * storm.strength, np.radians(profile.inflow_angle)
    drift = to_surface * profile.translation * _ratio(carried, speed) * _ratio(storm.motion, storm.max_wind - carried)
    return {
        "cyclone_deficit": storm.deficit * storm.strength,
        "cyclone_inverse_radius": 1 / storm.radius,
        "cyclone_power": -(np.full_like(aloft, profile.shape) if profile.shape else balanced) / 2,
        "cyclone_peak": np.e * peak_squared,
        "cyclone_spin": spin,
        "cyclone_around": to_surface * np.cos(inflow) * np.where(storm.latitude < 0, -1, 1),
        "cyclone_inward": to_surface * np.sin(inflow),
        "cyclone_drift_x": drift[0],
        "cyclone_drift_y": drift[1],
    }


def air(given: Given, east: Any, north: Any, squared: Any) -> tuple[Any, Any, Any]:
    """The wind's two components and the pressure's anomaly, given the way from the centre and the squared distance."""
    inverse = given["cyclone_inverse_radius"]
    radii_squared = squared * (inverse * inverse) + _NEAREST
    scaled = exp(given["cyclone_power"] * log(radii_squared))
    filled, radii = exp(-scaled), sqrt(radii_squared)
    spin, circling = given["cyclone_spin"] * radii, given["cyclone_peak"] * scaled * filled
    speed = sqrt(circling + spin * spin) - spin
    around, inward, per_metre = given["cyclone_around"], given["cyclone_inward"], inverse / radii
    u = given["cyclone_drift_x"] - (around * north + inward * east) * per_metre
    v = given["cyclone_drift_y"] + (around * east - inward * north) * per_metre
    return speed * u, speed * v, given["cyclone_deficit"] * (filled - 1)


def centre_on_sphere(longitude: Floats, latitude: Floats) -> dict[str, Floats]:
    """A unit vector, which knows no date line."""
    place = place_on_sphere(longitude, latitude)
    return {
        "cyclone_x": place["cos_lat"] * place["cos_lon"],
        "cyclone_y": place["cos_lat"] * place["sin_lon"],
        "cyclone_z": place["sin_lat"],
    }


def place_on_sphere(longitude: Any, latitude: Any) -> dict[str, Any]:
    lon, lat = np.radians(longitude), np.radians(latitude)
    return {"cos_lon": np.cos(lon), "sin_lon": np.sin(lon), "cos_lat": np.cos(lat), "sin_lat": np.sin(lat)}


def way_on_sphere(given: Given, place: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """The chord from the centre to a place, along that place's east and north, and its square. It takes no sine."""
    x, y, z = given["cyclone_x"], given["cyclone_y"], given["cyclone_z"]
    outward = place["cos_lon"] * x + place["sin_lon"] * y
    east = EARTH_RADIUS * (place["sin_lon"] * x - place["cos_lon"] * y)
    north = EARTH_RADIUS * (place["sin_lat"] * outward - place["cos_lat"] * z)
    up = EARTH_RADIUS * (1 - place["cos_lat"] * outward - place["sin_lat"] * z)
    return east, north, east * east + north * north + up * up


def way_on_plane(given: Given, x: Any, y: Any) -> tuple[Any, Any, Any]:
    east, north = x - given["cyclone_x"], y - given["cyclone_y"]
    return east, north, east * east + north * north


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)
