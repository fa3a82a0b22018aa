"""A map's coordinate reference system, read by pyproj: its units, how true its scale is, and its inverse projection.

Projected x and y are in metres here, whatever the system's unit. Only the projection is undone. No datum is changed,
so PROJ needs no grids and no network.
"""

import functools
import math
import re
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.grid.grid import EARTH_RADIUS
from oceanhalo.notices import warn_once
from oceanhalo.readers.numerals import Floats

_COMPASS = {"east", "north", "west", "south"}
_CRS_DEFINITION = re.compile(r"\w+\s*[\[(]|\+?(proj|init)=|\+\w+=|\w+:\d+(\+\d+)?$|\{", re.IGNORECASE)
"""WKT, a PROJ string, a code or JSON. PROJ takes any other text for a name, and finds something like it."""
TO_DEGREES = "gdalwarp -r bilinear -t_srs EPSG:4326 IN OUT"
_SCALE_TOLERANCE = 0.01
_PROBES_PER_AXIS = 65
_STEP = 100.0
"""The distance in metres over which scale is measured: too short for it to vary, and far above round-off."""

Span = tuple[float, float]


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
        return system._replace(degrees=True, factor=factor, meridian=_prime_meridian(crs), rotated=crs.is_derived)
    return system._replace(degrees=False, factor=factor, projection=crs.to_wkt() if crs.is_projected else None)


def _prime_meridian(crs: Any) -> float:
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


def true_scale_anywhere(system: System | None, x: Span, y: Span) -> bool:
    return system is None or bool(_true_to_scale(system, x, y).any())


def require_true_scale(system: System | None, label: str, x: Span, y: Span) -> None:
    if system is None or _true_to_scale(system, x, y).all():
        return
    scales = _scales(system, x, y)
    known = scales[np.isfinite(scales)]
    fault = f"{label} is in {system.name}, in which " + (
        f"a metre of the map is {known.min():.3f} to {known.max():.3f} m on the ground"
        if known.size == scales.size
        else "some of it is not on the globe"
    )
    fault += f", for x from {x[0]:.7g} to {x[1]:.7g} and y from {y[0]:.7g} to {y[1]:.7g}."
    if system.overruled:
        warn_once(f'{fault} As coordinates="metres" is set, the metres of the map are taken as true.')
        return
    smaller = " Or keep to the part where they are." if true_scale_anywhere(system, x, y) else ""
    raise InputError(f"{fault} Distances must be true to 1%. {_remedy(system, x, y)}{smaller}")


def _remedy(system: System, x: Span, y: Span) -> str:
    if in_degrees(system, np.array(x), np.array(y)):
        return 'Use a Grid in degrees, with a radius; read_bathymetry gives one with coordinates="degrees".'
    lon, lat = _unprojected(system, np.mean(x), np.mean(y))
    plane = f', or for a plane -t_srs "+proj=aeqd +lon_0={lon:.2f} +lat_0={lat:.2f}"' if np.isfinite(lon + lat) else ""
    return f"Reproject it: {TO_DEGREES}{plane}."


def in_degrees(system: System | None, x: Floats, y: Floats) -> tuple[Floats, Floats] | None:
    """The longitude of each x and the latitude of each y, if columns are meridians and rows are parallels."""
    if system is None or _inverse(system) is None:
        return None
    # Probe well beyond the map's sides, since any projection looks cylindrical over a small map.
    lon, lat = _unprojected(system, *np.meshgrid(np.linspace(x[0] - 1e5, x[-1] + 1e5, 5), np.linspace(y[0], y[-1], 4)))
    if not np.isfinite(lon + lat).all() or max(np.ptp(lon, axis=0).max(), np.ptp(lat, axis=1).max()) > 1e-9:
        return None
    lon, _ = _unprojected(system, x, np.full(len(x), y[0]))
    _, lat = _unprojected(system, np.full(len(y), x[0]), y)
    return np.unwrap(lon, period=360), lat


def _true_to_scale(system: System, x: Span, y: Span) -> Any:
    return (abs(_scales(system, x, y) - 1) <= _SCALE_TOLERANCE).all(axis=0)


@functools.lru_cache(maxsize=16)
def _scales(system: System, x: Span, y: Span) -> Floats:
    """[2, point]: the least and the most that a metre of the map is on the ground, in any direction."""
    if _inverse(system) is None:
        return np.ones((2, 1))
    import pyproj

    # Not the system's own ellipsoid: Web Mercator and weather models treat latitudes on WGS 84 as on a sphere.
    ground = pyproj.Geod(a=system.radius, b=system.radius) if system.radius else pyproj.Geod(ellps="WGS84")
    xs, ys = (
        each.ravel() for each in np.meshgrid(np.linspace(*x, _PROBES_PER_AXIS), np.linspace(*y, _PROBES_PER_AXIS))
    )
    here = _unprojected(system, xs, ys)
    along_x, along_y, diagonal = (
        (ground.inv(*here, *_unprojected(system, xs + i * _STEP, ys + j * _STEP))[2] / _STEP) ** 2
        for i, j in ((1, 0), (0, 1), (1, 1))
    )
    # The eigenvalues of the metric, which shear alters too.
    mean, spread = (along_x + along_y) / 2, np.hypot(along_x - along_y, diagonal - along_x - along_y) / 2
    return np.sqrt(np.maximum([mean - spread, mean + spread], 0))


def _unprojected(system: System, x: Any, y: Any) -> tuple[Any, Any]:
    """Longitudes and latitudes in degrees, which are infinite off the globe."""
    transformer, to_degrees, meridian = _inverse(system)  # type: ignore[misc]
    lon, lat = transformer.transform(x / system.factor, y / system.factor)
    return lon * to_degrees + meridian, lat * to_degrees


@functools.lru_cache(maxsize=16)
def _inverse(system: System) -> tuple[Any, float, float] | None:
    """The inverse transformer, its factor to degrees, and the prime meridian."""
    if system.projection is None:
        return None
    import pyproj

    crs = pyproj.CRS(system.projection)
    try:
        transformer = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    except pyproj.exceptions.ProjError:
        warn_once(f"PROJ cannot undo the projection of {system.name}, so the map's distances are taken as true")
        return None
    angle = crs.geodetic_crs.axis_info[0].unit_conversion_factor  # type: ignore[union-attr]
    return transformer, round(math.degrees(angle), 12), _prime_meridian(crs)
