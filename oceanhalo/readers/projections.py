"""How a projected map lies on the ground: how true its distances are, and its longitudes and latitudes.

x and y are in metres here, whatever the system's unit. Only the projection is undone. No datum is changed, so PROJ
needs no grids, and has no use for the network.
"""

import functools
import math
from typing import Any

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.notices import warn_once
from oceanhalo.readers.resampling import Floats
from oceanhalo.readers.systems import System, meridian_of

TO_DEGREES = "gdalwarp -r bilinear -t_srs EPSG:4326 IN OUT"
_TOLERANCE = 0.01
_SAMPLES = 65
"""Along each axis."""
_STEP = 100.0
"""In metres: short enough for the scale to be constant over it, and far above round-off."""

Span = tuple[float, float]


def true_anywhere(system: System | None, x: Span, y: Span) -> bool:
    return system is None or bool(_true(system, x, y).any())


def require_true(system: System | None, label: str, x: Span, y: Span) -> None:
    if system is None or _true(system, x, y).all():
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
    smaller = " Or keep to the part where they are." if true_anywhere(system, x, y) else ""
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
    # Probed well beyond its sides, for a small map of any kind is nearly so.
    lon, lat = _unprojected(system, *np.meshgrid(np.linspace(x[0] - 1e5, x[-1] + 1e5, 5), np.linspace(y[0], y[-1], 4)))
    if not np.isfinite(lon + lat).all() or max(np.ptp(lon, axis=0).max(), np.ptp(lat, axis=1).max()) > 1e-9:
        return None
    lon, _ = _unprojected(system, x, np.full(len(x), y[0]))
    _, lat = _unprojected(system, np.full(len(y), x[0]), y)
    return np.unwrap(lon, period=360), lat


def _true(system: System, x: Span, y: Span) -> Any:
    return (abs(_scales(system, x, y) - 1) <= _TOLERANCE).all(axis=0)


@functools.lru_cache(maxsize=16)
def _scales(system: System, x: Span, y: Span) -> Floats:
    """[2, point]: the least and the most that a metre of the map is on the ground, in any direction."""
    if _inverse(system) is None:
        return np.ones((2, 1))
    import pyproj

    # Not the system's own figure, for Web Mercator and weather models treat latitudes on WGS 84 as on a sphere.
    ground = pyproj.Geod(a=system.radius, b=system.radius) if system.radius else pyproj.Geod(ellps="WGS84")
    xs, ys = (each.ravel() for each in np.meshgrid(np.linspace(*x, _SAMPLES), np.linspace(*y, _SAMPLES)))
    here = _unprojected(system, xs, ys)
    along_x, along_y, diagonal = (
        (ground.inv(*here, *_unprojected(system, xs + i * _STEP, ys + j * _STEP))[2] / _STEP) ** 2
        for i, j in ((1, 0), (0, 1), (1, 1))
    )
    # The eigenvalues of the metric, which shear alters too.
    mean, spread = (along_x + along_y) / 2, np.hypot(along_x - along_y, diagonal - along_x - along_y) / 2
    return np.sqrt(np.maximum([mean - spread, mean + spread], 0))


def _unprojected(system: System, x: Any, y: Any) -> tuple[Any, Any]:
    """Infinite off the globe."""
    transformer, to_degrees, meridian = _inverse(system)  # type: ignore[misc]
    lon, lat = transformer.transform(x / system.factor, y / system.factor)
    return lon * to_degrees + meridian, lat * to_degrees


@functools.lru_cache(maxsize=16)
def _inverse(system: System) -> tuple[Any, float, float] | None:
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
    return transformer, round(math.degrees(angle), 12), meridian_of(crs)
