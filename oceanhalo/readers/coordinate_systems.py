"""A map's coordinate reference system, read by pyproj: its units, and whether a grid may be in it too.

Projected x and y are in metres here, whatever the system's unit.
"""

import functools
import math
import re
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.grid import projections
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.projections import Span
from oceanhalo.notices import warn_once

_CRS_DEFINITION = re.compile(r"\w+\s*[\[(]|\+?(proj|init)=|\+\w+=|\w+:\d+(\+\d+)?$|\{", re.IGNORECASE)
"""WKT, a PROJ string, a code or JSON. PROJ takes any other text for a name, and finds something like it."""
TO_DEGREES = "gdalwarp -r bilinear -t_srs EPSG:4326 IN OUT"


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
    """The mean radius in metres, if the body is not the Earth."""
    projection: str | None = None
    """The projected system as WKT, if there is one."""
    rotated: bool = False
    axes: tuple[str, ...] = ()
    """Where x and y point, if not east and north."""
    overruled: bool = False
    """Whether the user set coordinates=, which turns refusals into warnings."""
    geographic: str | None = None
    """The system as WKT, if it is in degrees as they stand. That names their datum, or their rotated pole."""
    askew: bool = False
    """Whether its axes suit no grid, so that the map can only be reprojected."""


@functools.lru_cache(maxsize=16)
def parse_system(text: str) -> System | None:
    """The system that WKT, a PROJ string or a code defines, or None."""
    import pyproj

    if not _CRS_DEFINITION.match(text := text.strip()):
        return None
    try:
        return system_from_crs(pyproj.CRS(text))
    except pyproj.exceptions.ProjError:
        return None


def system_from_crs(crs: Any) -> System:
    vertical = next((axis for axis in crs.axis_info if axis.direction in ("up", "down")), None)
    heights = {"heights": vertical.unit_conversion_factor, "positive": vertical.direction} if vertical else {}
    crs = projections.horizontal(crs)
    across = [axis for axis in crs.axis_info if axis.direction not in ("up", "down")]
    system = System(projections.name_of(crs), None)._replace(**heights)
    if len(across) != 2 or across[0].unit_name.lower() == "unknown":
        return system
    factor = across[0].unit_conversion_factor
    system = system._replace(axes=projections.odd_axes(crs), radius=projections.other_radius(crs))
    if crs.is_geographic or across[0].unit_name.lower().startswith("degree"):
        factor, meridian = round(math.degrees(factor), 12), projections.prime_meridian(crs)
        if crs.is_geographic and factor == 1 and not meridian and not system.axes:
            system = system._replace(geographic=crs.to_2d().to_wkt())
        return system._replace(degrees=True, factor=factor, meridian=meridian, rotated=crs.is_derived)
    return system._replace(degrees=False, factor=factor, projection=crs.to_wkt() if crs.is_projected else None)


def askew_fault(label: str, system: System) -> str:
    if system.rotated:
        return f"{label} is in {system.name}, with a rotated pole, so its y are not latitudes."
    return f"{label} is in {system.name}, whose axes point {' and '.join(system.axes)}."


def true_scale_anywhere(system: System | None, x: Span, y: Span) -> bool:
    projection = _invertible(system)
    return projection is None or bool(projections.true_to_scale(projection, x, y).any())


def require_true_scale(system: System | None, label: str, x: Span, y: Span) -> None:
    """Refuse a grid in the map's own coordinates, unless those are true on the ground, in length and direction."""
    if system and system.askew:
        raise InputError(
            f'{askew_fault(label, system)} Put it on a grid in another system, as from grid(crs="EPSG:4326").'
        )
    projection = _invertible(system)
    if system is None or projection is None or not (fault := projections.scale_fault(projection, x, y)):
        return
    fault = f"{label} is in {system.name}, in which {fault}."
    if system.overruled:
        warn_once(f'{fault} As coordinates="metres" is set, the metres of the map are taken as true.')
        return
    if in_degrees(system, np.array(x), np.array(y)):
        remedy = 'Use a Grid in degrees, with a radius; read_bathymetry gives one with coordinates="degrees".'
    else:
        plane = projections.true_plane_near(projection, x, y)
        remedy = f'Put it on a grid in another system, as from grid(crs="{plane or projections.DEGREES}").'
    smaller = " Or keep to the part where they are." if true_scale_anywhere(system, x, y) else ""
    raise InputError(f"{fault} Distances must be true to 1%. {remedy}{smaller}")


def in_degrees(system: System | None, x: Floats, y: Floats) -> tuple[Floats, Floats] | None:
    """The longitude of each x and the latitude of each y, if columns are meridians and rows are parallels."""
    if (projection := _invertible(system)) is None or (system and system.askew):
        return None
    unprojected = functools.partial(projections.unprojected, projection)
    # Probe well beyond the map's sides, since any projection looks cylindrical over a small map.
    lon, lat = unprojected(*np.meshgrid(np.linspace(x[0] - 1e5, x[-1] + 1e5, 5), np.linspace(y[0], y[-1], 4)))
    if not np.isfinite(lon + lat).all() or max(np.ptp(lon, axis=0).max(), np.ptp(lat, axis=1).max()) > 1e-9:
        return None
    lon, _ = unprojected(x, np.full(len(x), y[0]))
    _, lat = unprojected(np.full(len(y), x[0]), y)
    return np.unwrap(lon, period=360), lat


def _invertible(system: System | None) -> str | None:
    """The system's projection, if it has one that PROJ can undo."""
    if system is None or system.projection is None:
        return None
    if projections.inverse_of(system.projection) is None:
        warn_once(f"PROJ cannot undo the projection of {system.name}, so the map's distances are taken as true")
        return None
    return system.projection
