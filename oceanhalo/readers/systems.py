"""What a coordinate system says about a map, as pyproj reads it."""

import functools
import math
import re
from typing import Any, NamedTuple

from oceanhalo.grid.grid import EARTH_RADIUS

_COMPASS = {"east", "north", "west", "south"}
_DEFINITION = re.compile(r"\w+\s*[\[(]|\+?(proj|init)=|\+\w+=|\w+:\d+(\+\d+)?$|\{", re.IGNORECASE)
"""WKT, a PROJ string, a code or JSON. PROJ takes any other text for a name, and finds something like it."""


class System(NamedTuple):
    name: str
    degrees: bool | None
    """Whether x and y are angles. None where the system leaves that open."""
    factor: float = 1.0
    """From the unit of x and y to degrees or metres."""
    heights: float | None = None
    """The vertical unit, in metres."""
    positive: str | None = None
    meridian: float = 0.0
    """Where longitudes start, in degrees east of Greenwich."""
    radius: float | None = None
    """Of a body that is not the Earth."""
    projection: str | None = None
    """As WKT."""
    rotated: bool = False
    axes: tuple[str, ...] = ()
    """Where x and y point, if not east and north."""
    overruled: bool = False
    """The user vouches for the coordinates, so what would be refused is a warning."""


@functools.lru_cache(maxsize=16)
def parse(text: str) -> System | None:
    """None if the text defines no system."""
    import pyproj

    if not _DEFINITION.match(text := text.strip()):
        return None
    try:
        return describe(pyproj.CRS(text))
    except pyproj.exceptions.ProjError:
        return None


def describe(crs: Any) -> System:
    """From a pyproj.CRS."""
    vertical = next((axis for axis in crs.axis_info if axis.direction in ("up", "down")), None)
    heights = {"heights": vertical.unit_conversion_factor, "positive": vertical.direction} if vertical else {}
    # A bound system carries a shift of datum, which may want grids from the network. Scales do not depend on it.
    while crs.is_bound or crs.sub_crs_list:
        crs = crs.source_crs if crs.is_bound else crs.sub_crs_list[0]
    across = [axis for axis in crs.axis_info if axis.direction not in ("up", "down")]
    system = System(_name(crs), None)._replace(**heights)
    if len(across) != 2 or across[0].unit_name.lower() == "unknown":
        return system
    factor, axes = across[0].unit_conversion_factor, tuple(axis.direction for axis in across)
    # Both axes of a polar system point south, or both north.
    usual = set(axes) == {"east", "north"} or axes[0] == axes[1] or not set(axes) <= _COMPASS
    system = system._replace(axes=() if usual else axes, radius=_radius(crs))
    if crs.is_geographic or across[0].unit_name.lower().startswith("degree"):
        factor = round(math.degrees(factor), 12)
        return system._replace(degrees=True, factor=factor, meridian=meridian_of(crs), rotated=crs.is_derived)
    return system._replace(degrees=False, factor=factor, projection=crs.to_wkt() if crs.is_projected else None)


def meridian_of(crs: Any) -> float:
    start = crs.prime_meridian
    return math.degrees(start.longitude * start.unit_conversion_factor) if start else 0.0


def _name(crs: Any) -> str:
    method = crs.coordinate_operation.method_name if crs.coordinate_operation else None
    if method and crs.name.lower() in ("unknown", "undefined", "unnamed"):
        return str(method)
    return f"{crs.name} ({method})" if method else str(crs.name)


def _radius(crs: Any) -> float | None:
    shape = crs.ellipsoid
    mean = (2 * shape.semi_major_metre + shape.semi_minor_metre) / 3 if shape else EARTH_RADIUS
    return None if abs(mean / EARTH_RADIUS - 1) < 0.01 else mean
