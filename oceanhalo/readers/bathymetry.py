"""The sea floor, and its uplift, from the files that people download."""

import functools
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oceanhalo.domain.values import Source, source_of
from oceanhalo.errors import InputError, finite_number, one_of
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.notices import note_once, warn_once
from oceanhalo.readers import dtopo, map_formats
from oceanhalo.readers.coordinate_systems import require_true_scale, true_scale_anywhere
from oceanhalo.readers.layers import samples_of
from oceanhalo.readers.map_grids import grid_over, grid_within
from oceanhalo.readers.raster import Raster
from oceanhalo.readers.samples import Fill
from oceanhalo.readers.stored import (
    Read,
    StoredMap,
    georeferenced,
    plain_factor,
    reader_of,
    sample_values,
    sign_of,
    to_metres,
)
from oceanhalo.stencils.graph import FieldType

_LARGEST_UPLIFT = 100.0
"""The uplift in metres above which a warning is given. No earthquake comes near it."""

Range = tuple[float, float] | None


class Bathymetry:
    """A map of elevations in metres, positive up, as `read_bathymetry` and `Bathymetry.from_arrays` make it.

    As a model's `bed`, or any field's values, it is resampled to the grid. A cell that is wider than its samples gets
    their mean, and any other a linear interpolation. It is reprojected if the grid is in another coordinate system. In
    a list of maps, the first that covers a place gives its value.

    As a map of friction, soil, weather or a tracer, it takes neither a sign nor its system's vertical unit from the
    file.
    """

    def __init__(self, raster: Raster) -> None:
        self._oh_core = raster

    @staticmethod
    def from_arrays(
        x: ArrayLike,
        y: ArrayLike,
        elevation: ArrayLike,
        *,
        coordinates: str | None = None,
        crs: Any = None,
        fill: Fill = None,
    ) -> "Bathymetry":
        """Make a map from arrays of samples.

        Args:
            x: The samples' positions along x, as a flat array in degrees, metres or the unit of `crs`.
            y: Their positions along y, likewise.
            elevation: The elevations in metres, positive up, indexed `[y, x]`. NaN or a mask marks a hole.
            coordinates: Whether x and y are `"degrees"` or `"metres"`. By default `crs` decides, or else the grid that
                the map is put on.
            crs: The coordinate system of the given x and y, as `"EPSG:32617"` or anything else that pyproj takes.
            fill: What goes in holes, and where the grid reaches past the map: `"nearest"`, or an elevation in metres.
                By default those are an error.
        """
        x, y, values = np.asarray(x, float), np.asarray(y, float), _unmasked(elevation)
        if x.ndim != 1 or y.ndim != 1 or values.shape != (len(y), len(x)):
            raise InputError(
                f"x and y must be flat, and elevation [y, x]; got shapes {x.shape}, {y.shape}, {values.shape}."
            )
        stored = StoredMap("the array of elevations", x, y, reader_of(values))
        return Bathymetry(Raster(georeferenced(stored, coordinates, crs, scalar=True), 1.0, fill))

    @property
    def x(self) -> Floats:
        """The samples' positions along x, in degrees east or metres, ascending."""
        return core_of(self).x.places

    @property
    def y(self) -> Floats:
        """The samples' positions along y, in degrees north or metres, ascending."""
        return core_of(self).y.places

    @functools.cached_property
    def elevation(self) -> Floats:
        """The samples' elevations in metres, positive up, as an array indexed `[y, x]`.

        Its first use reads all of the map, or of its crop, on the rank that asks. An edit to it reaches the fields that
        are made from the map afterwards.
        """
        return core_of(self).read_all()

    def grid(self, *, spacing: float | None = None, crs: Any = None) -> Grid:
        """Make a uniform `Grid` that covers the map, in the map's coordinate system.

        Args:
            spacing: The cells' approximate width, in the grid's degrees or metres. By default that of the samples.
            crs: Another coordinate system for the grid, as `"EPSG:32617"`. The grid then lies within the map.
        """
        return grid_over(core_of(self), spacing) if crs is None else grid_within(core_of(self), crs, spacing)

    def __repr__(self) -> str:
        spans = (f"{name} from {at[0]:.7g} to {at[-1]:.7g}" for name, at in (("x", self.x), ("y", self.y)))
        return f"<Bathymetry of {core_of(self).stored.label}: {len(self.x)}x{len(self.y)} samples, {', '.join(spans)}>"


class Displacement:
    """An uplift of the sea floor for `displace`, made by `read_displacement`."""

    def __init__(self, uplift: Raster | dtopo.Frames) -> None:
        self._oh_core = uplift


@source_of.register
def _source_of_map(face: Bathymetry | Displacement, grid: Grid, kind: FieldType, read: Any = None) -> Source:
    return (_raster_of(face) or core_of(face)).source(grid, kind)


@samples_of.register
def _raster_of(face: Bathymetry | Displacement) -> Raster | None:
    """A field's values come from the file, unless the user has edited `elevation`."""
    if not isinstance(raster := core_of(face), Raster):
        return None
    if isinstance(face, Bathymetry) and "elevation" in vars(face):
        values = np.ascontiguousarray(_unmasked(face.elevation))
        if values.shape != (shape := (len(face.y), len(face.x))):
            raise InputError(f"elevation must keep its shape {shape}, not {values.shape}. Use Bathymetry.from_arrays.")
        if zlib.crc32(values.data) != raster.checksum:
            raster = Raster(raster.stored._replace(x=face.x, y=face.y, read=reader_of(values)), 1.0, raster.fill)
    return raster


def read_bathymetry(
    path: str | os.PathLike[str],
    *,
    x: Range = None,
    y: Range = None,
    variable: str | None = None,
    positive: str | None = None,
    units: str | None = None,
    coordinates: str | None = None,
    crs: Any = None,
    missing: float | None = None,
    fill: Fill = None,
    offset: float = 0.0,
) -> Bathymetry:
    """Read a map of the sea floor and the land as a `Bathymetry`, in metres and positive up.

    Options that are given overrule what the file says. From a binary file, each rank later reads only the part that its
    cells need.

    Args:
        path: A NetCDF or GeoTIFF file, an ESRI, GeoClaw or Surfer grid, or a table of x, y and z. The format is told
            from the contents. GeoTIFF needs the extra `geo`.
        x: A range `(from, to)` to crop to, in the map's degrees or metres. `(170, -170)` crosses the date line.
        y: The same along y.
        variable: The NetCDF variable or the GeoTIFF band, if several could be the elevation.
        positive: `"up"` if the file holds elevations, or `"down"` if it holds depths. A file that says nothing is taken
            as up.
        units: The unit of the file's values, such as `"ft"`.
        coordinates: Whether the file's x and y are `"degrees"` or `"metres"`. `"degrees"` also undoes a cylindrical
            projection, such as Mercator's.
        crs: The coordinate system of the file's x and y, as `"EPSG:32617"` or anything else that pyproj takes.
        missing: A number that marks holes, if the file does not declare it.
        fill: What goes in holes, and where the grid reaches past the map: `"nearest"`, or an elevation in metres. By
            default those are an error.
        offset: Metres that are added to the file's elevations, to bring them to the model's vertical datum.
    """
    stored = georeferenced(map_formats.read_map(Path(path), variable), coordinates, crs, scalar=True)
    if missing is not None:
        stored = stored._replace(read=functools.partial(_read_masked, finite_number("missing", missing), stored.read))
    if stored.uplift and positive is None:
        raise InputError(
            f"{stored.label} is a GeoClaw dtopo file, which holds the sea floor's motion and not its elevation. "
            'Read it with read_displacement, or as a [[source]]. If it is a bed after all, set positive="up".'
        )
    sign = sign_of(stored) if positive is None else 1 if one_of("positive", positive, ("up", "down")) == "up" else -1
    sea = Raster(stored, sign * to_metres(stored, units), fill, offset=offset)
    sea.plain_scale = (sign if positive else 1) * plain_factor(stored, units)
    if coordinates == "degrees" and stored.system and not stored.degrees:
        if (unprojected := sea.in_degrees()) is None:
            raise InputError(
                f"{stored.label} is in {stored.system.name}, and not in degrees. Leave coordinates= out. A grid in "
                'degrees takes it as it is, and grid(crs="EPSG:4326") makes one.'
            )
        sea = unprojected
    sea.x, sea.y = sea.cropped("x", sea.x, x), sea.cropped("y", sea.y, y)
    return Bathymetry(_undistorted(sea))


def read_displacement(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    units: str | None = None,
    crs: Any = None,
    timed: bool = False,
) -> Displacement:
    """Read a map of the sea floor's uplift, for a model's `displace`.

    Args:
        path: A GeoClaw dtopo file, or a map in any format that `read_bathymetry` takes.
        variable: The NetCDF variable or the GeoTIFF band, if several could be the uplift.
        units: The unit of the file's values, such as `"cm"`. By default the file's own, or else metres.
        crs: The coordinate system of the file's x and y, as `"EPSG:32617"` or anything else that pyproj takes.
        timed: Whether the floor moves through all the times of a dtopo file, which count from `displace`. If not, it
            moves at once to where it is at the last.

    Returns:
        The uplift in metres, which is zero beyond the map. It may also start a field.
    """
    if timed:
        return Displacement(dtopo.read_frames(Path(path), units, crs))
    stored = georeferenced(map_formats.read_map(Path(path), variable), crs=crs, scalar=True)
    positive = stored.positive or (stored.system.positive if stored.system else None)
    if positive == "down":
        note_once(f"{stored.label} counts downward, so a positive value in it lowers the sea floor")
    scale = to_metres(stored, units) * (-1 if positive == "down" else 1)
    uplift = _undistorted(Raster(stored, scale, None, outside=0.0))
    if (largest := abs(sample_values(stored) * scale).max(initial=0)) > _LARGEST_UPLIFT:
        warn_once(f"{stored.label} moves the sea floor by {largest:.4g} m. Check its units, and that it is not a bed")
    return Displacement(uplift)


def _undistorted(raster: Raster) -> Raster:
    """Convert a cylindrical map that is nowhere true to scale to degrees. Others are checked on each grid."""
    label, system, spans = raster.stored.label, raster.stored.system, raster.spans()
    if system is None or true_scale_anywhere(system, *spans):
        return raster
    if not system.overruled and (unprojected := raster.in_degrees()):
        note_once(f"{label} is in {system.name}, whose metres are not true there, so it is read in degrees")
        unprojected.projected = raster
        return unprojected
    if system.overruled:
        require_true_scale(system, label, *spans)  # only a warning
    return raster


def _unmasked(values: ArrayLike) -> Floats:
    return np.asarray(np.ma.filled(np.ma.array(values, float), np.nan))


def _read_masked(marker: float, read: Read, rows: slice, columns: slice) -> Any:
    values = read(rows, columns)
    return np.where(np.isclose(values, marker, rtol=1e-6, atol=0), np.nan, values)
