"""Where on the Earth a grid lies, by pyproj. Projected x and y are in metres here, whatever the system's own unit."""

import functools
import math
from typing import Any

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats

DEGREES = "EPSG:4326"
EARTH_RADIUS = 6371e3
_STEP = 1e-4
"""The degrees of latitude over which the direction of north is measured."""
_COMPASS = {"east", "north", "west", "south"}
_SCALE_TOLERANCE = 0.01
_PROBES_PER_AXIS = 65
_SCALE_STEP = 100.0
"""The distance in metres over which scale is measured: too short for it to vary, and far above round-off."""

Span = tuple[float, float]


def parsed_crs(crs: Any) -> Any:
    """A pyproj CRS, from whatever the user gave as `crs`."""
    import pyproj  # slow to import

    try:
        return pyproj.CRS(crs)
    except (pyproj.exceptions.CRSError, TypeError, ValueError):
        raise InputError(f'crs must be a coordinate system that pyproj knows, as "EPSG:32617"; got {crs!r}.') from None


def horizontal(crs: Any) -> Any:
    """Without its heights, and without a bound shift of datum, which may want grids from the network."""
    while crs.is_bound or crs.sub_crs_list:
        crs = crs.source_crs if crs.is_bound else crs.sub_crs_list[0]
    return crs


def crs_text(crs: Any, *, on_sphere: bool) -> str:
    """A grid's system as its code, or else as WKT."""
    system = horizontal(parsed_crs(crs)).to_2d()
    if not (system.is_geographic if on_sphere else system.is_projected):
        raise InputError(
            f"{system.name} does not fit this grid. One with a radius is in degrees, and needs no crs. One without "
            'is in metres, and takes a projection such as "EPSG:32617".'
        )
    if odd_axes(system) or (on_sphere and not _in_plain_degrees(system)):
        wanted = "degrees east of Greenwich and north of the equator" if on_sphere else "eastward and northward"
        raise InputError(f"A grid's x and y are {wanted}, and those of {name_of(system)} are not. Choose another crs.")
    code = system.to_authority(min_confidence=100)
    return ":".join(code) if code else str(system.to_wkt())


def name_of(crs: Any) -> str:
    method = crs.coordinate_operation.method_name if crs.coordinate_operation else None
    if method and crs.name.lower() in ("unknown", "undefined", "unnamed"):
        return str(method)
    return f"{crs.name} ({method})" if method else str(crs.name)


def odd_axes(crs: Any) -> tuple[str, ...]:
    """Where x and y point, if not east and north. Both axes of a polar system point south, or both north."""
    axes = tuple(axis.direction for axis in crs.axis_info if axis.direction not in ("up", "down"))
    return () if set(axes) == {"east", "north"} or axes[0] == axes[1] or not set(axes) <= _COMPASS else axes


def _in_plain_degrees(crs: Any) -> bool:
    """Whether its coordinates are longitude from Greenwich and latitude, in degrees."""
    return bool(crs.is_geographic and not crs.is_derived and not prime_meridian(crs) and _degrees_per_unit(crs) == 1)


def prime_meridian(crs: Any) -> float:
    start = crs.prime_meridian
    return math.degrees(start.longitude * start.unit_conversion_factor) if start else 0.0


def other_radius(crs: Any) -> float | None:
    """The mean radius in metres, if the body is not the Earth."""
    shape = crs.ellipsoid
    mean = (2 * shape.semi_major_metre + shape.semi_minor_metre) / 3 if shape else EARTH_RADIUS
    return None if abs(mean / EARTH_RADIUS - 1) < 0.01 else mean


def _degrees_per_unit(crs: Any) -> float:
    return round(math.degrees(crs.axis_info[0].unit_conversion_factor), 12)


def system_of(grid: Any) -> str | None:
    """The system of a grid's x and y, or None for a plane that is not placed on the Earth."""
    return grid.crs or (DEGREES if grid.radius else None)


@functools.lru_cache(maxsize=32)
def _transformer(source: str, target: str) -> tuple[Any, float, float]:
    """pyproj's transformer, and the metres in a unit of each system, or 1 for degrees."""
    import pyproj

    systems = [pyproj.CRS(each) for each in (source, target)]
    units = [each.axis_info[0].unit_conversion_factor if each.is_projected else 1.0 for each in systems]
    network: Any = pyproj.network
    online = network.is_network_enabled()
    try:
        network.set_network_enabled(False)  # or PROJ may choose a shift of datum whose grid it must fetch
        return pyproj.Transformer.from_crs(systems[0], systems[1], always_xy=True), units[0], units[1]
    except pyproj.exceptions.ProjError:
        names = " to ".join(map(name_of, systems))
        raise InputError(f"PROJ knows no way from {names}. Give the grid and the map the same crs.") from None
    finally:
        network.set_network_enabled(online)


def transformed(source: str, target: str, x: Any, y: Any) -> tuple[Floats, Floats]:
    """Points in another system, as arrays of one shape. They are infinite where it does not reach."""
    x, y = (np.array(each, np.float64) for each in np.broadcast_arrays(x, y))
    if source == target:
        return x, y
    transformer, source_unit, target_unit = _transformer(source, target)
    # As lists, since pyproj takes an array of one entry for a number, which NumPy warns of.
    points = [each.ravel().tolist() if each.size == 1 else each for each in (x / source_unit, y / source_unit)]
    along_x, along_y = transformer.transform(*points)
    return np.reshape(along_x, x.shape) * target_unit, np.reshape(along_y, y.shape) * target_unit


def within_half_a_turn(longitudes: Floats, middle: float) -> Floats:
    """The same longitudes, as near to this one as whole turns bring them."""
    return longitudes + 360 * np.round((middle - longitudes) / 360)


def north_in(system: str, x: Any, y: Any) -> Floats:
    """The angle in radians from a system's y axis to true north at some points, anticlockwise."""
    longitude, latitude = transformed(system, DEGREES, x, y)
    south, north = (
        transformed(DEGREES, system, longitude, (latitude + side * _STEP).clip(-90, 90)) for side in (-1, 1)
    )
    return np.asarray(np.arctan2(south[0] - north[0], north[1] - south[1]))


def true_to_scale(projection: str, x: Span, y: Span) -> Any:
    """For each of many points, whether a metre of the projection is one on the ground."""
    return (abs(_scales(projection, x, y) - 1) <= _SCALE_TOLERANCE).all(axis=0)


def scale_fault(projection: str, x: Span, y: Span) -> str | None:
    """In words, how a projection is not true to scale here, if it is not."""
    if true_to_scale(projection, x, y).all():
        return None
    scales = _scales(projection, x, y)
    fault = (
        f"a metre of the map is {scales.min():.3f} to {scales.max():.3f} m on the ground"
        if np.isfinite(scales).all()
        else "some of it is not on the globe"
    )
    return f"{fault}, for x from {x[0]:.7g} to {x[1]:.7g} and y from {y[0]:.7g} to {y[1]:.7g}"


def true_plane_near(projection: str, x: Span, y: Span) -> str | None:
    """A projection that is true about the middle of these ranges, if that is on the globe."""
    longitude, latitude = unprojected(projection, np.mean(x), np.mean(y))
    return f"+proj=aeqd +lon_0={longitude:.2f} +lat_0={latitude:.2f}" if np.isfinite(longitude + latitude) else None


@functools.lru_cache(maxsize=16)
def _scales(projection: str, x: Span, y: Span) -> Floats:
    """[2, point]: the least and the most that a metre of the map is on the ground, in any direction."""
    if inverse_of(projection) is None:
        return np.ones((2, 1))
    import pyproj

    # Not the system's own ellipsoid: Web Mercator and weather models treat latitudes on WGS 84 as on a sphere.
    radius = other_radius(pyproj.CRS(projection))
    ground = pyproj.Geod(a=radius, b=radius) if radius else pyproj.Geod(ellps="WGS84")
    xs, ys = (
        each.ravel() for each in np.meshgrid(np.linspace(*x, _PROBES_PER_AXIS), np.linspace(*y, _PROBES_PER_AXIS))
    )
    here = unprojected(projection, xs, ys)
    along_x, along_y, diagonal = (
        (ground.inv(*here, *unprojected(projection, xs + i * _SCALE_STEP, ys + j * _SCALE_STEP))[2] / _SCALE_STEP) ** 2
        for i, j in ((1, 0), (0, 1), (1, 1))
    )
    # The eigenvalues of the metric, which shear alters too.
    mean, spread = (along_x + along_y) / 2, np.hypot(along_x - along_y, diagonal - along_x - along_y) / 2
    return np.sqrt(np.maximum([mean - spread, mean + spread], 0))


def unprojected(projection: str, x: Any, y: Any) -> tuple[Any, Any]:
    """Longitudes and latitudes in degrees on the projection's own datum, which are infinite off the globe."""
    transformer, metres, to_degrees, meridian = inverse_of(projection)  # type: ignore[misc]
    lon, lat = transformer.transform(x / metres, y / metres)
    return lon * to_degrees + meridian, lat * to_degrees


@functools.lru_cache(maxsize=16)
def inverse_of(projection: str) -> tuple[Any, float, float, float] | None:
    """The inverse transformer if PROJ has one, the factors to metres and to degrees, and the prime meridian."""
    import pyproj

    crs = pyproj.CRS(projection)
    try:
        transformer = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    except pyproj.exceptions.ProjError:
        return None
    metres = crs.axis_info[0].unit_conversion_factor
    return transformer, metres, _degrees_per_unit(crs.geodetic_crs), prime_meridian(crs)
