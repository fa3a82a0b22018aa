"""The sea floor, and its uplift, from the files that people download."""

import functools
import os
import zlib
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from oceanhalo.domain.values import Source
from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.grid import EARTH_RADIUS, Grid
from oceanhalo.notices import note_once, warn_once
from oceanhalo.readers import forms, projections
from oceanhalo.readers.heights import sample, sign_of, to_metres
from oceanhalo.readers.placing import placed
from oceanhalo.readers.raster import Fill, Raster
from oceanhalo.readers.resampling import Floats, Line
from oceanhalo.readers.stored import Read, Stored, reader_of
from oceanhalo.stencils.graph import FieldType

_LARGEST_UPLIFT = 100.0
"""In metres, and well beyond any earthquake's."""

Map = TypeVar("Map", bound=Raster)
Range = tuple[float, float] | None


class Bathymetry(Raster):
    """A map of elevations. As a model's `bed`, or any field's values, it is resampled to the grid."""

    _as_read: int | None = None
    """The CRC of `elevation` before the user had it."""

    @staticmethod
    def from_arrays(
        x: ArrayLike, y: ArrayLike, elevation: ArrayLike, *, coordinates: str | None = None, fill: Fill = None
    ) -> "Bathymetry":
        """`elevation` is [y, x], with NaN or a mask for holes. The options are those of `read_bathymetry`."""
        x, y = np.asarray(x, float), np.asarray(y, float)
        values: Floats = np.ma.filled(np.ma.array(elevation, float), np.nan)
        if x.ndim != 1 or y.ndim != 1 or values.shape != (len(y), len(x)):
            raise InputError(
                f"x and y must be flat, and elevation [y, x]; got shapes {x.shape}, {y.shape}, {values.shape}."
            )
        stored = Stored("the array of elevations", x, y, reader_of(values))
        return Bathymetry(placed(stored, coordinates), 1.0, fill)

    @property
    def x(self) -> Floats:
        """Ascending."""
        return self._x.places

    @property
    def y(self) -> Floats:
        return self._y.places

    @functools.cached_property
    def elevation(self) -> Floats:
        """[y, x], in metres, positive up. This reads all of the map, or of the crop. Edits to it reach later fields."""
        lines, rows, columns = (self._y, self._x), np.arange(len(self.y)), np.arange(len(self.x))
        values = np.empty((len(rows), len(columns)))
        for part, block in self._blocks(lines, rows, columns):
            values[part] = block
        if np.isnan(values).any():
            raise self._holes(lines, rows, columns)
        self._as_read = zlib.crc32(values.data)
        return values

    def _source(self, grid: Grid, kind: FieldType) -> Source:
        if "elevation" not in vars(self):
            return super()._source(grid, kind)
        values: Floats = np.ascontiguousarray(np.ma.filled(np.ma.array(self.elevation, float), np.nan))
        if values.shape != (shape := (len(self.y), len(self.x))):
            raise InputError(f"elevation must keep its shape {shape}, not {values.shape}. Use Bathymetry.from_arrays.")
        if zlib.crc32(values.data) == self._as_read:
            return super()._source(grid, kind)
        edited = self._stored._replace(x=self.x, y=self.y, read=reader_of(values))
        return Raster(edited, 1.0, self._fill)._source(grid, kind)

    def grid(self, *, spacing: float | None = None) -> Grid:
        """A uniform grid over the map, with its own spacing or this one, in degrees or metres."""
        if self._stored.degrees is None:
            raise InputError(
                f'{self._stored.label} does not say what x and y are. Set coordinates="degrees" or "metres".'
            )
        system, axes = self._stored.system, {}
        projections.require_true(system, self._stored.label, *self._spans())
        for name, line in (("x", self._x), ("y", self._y)):
            low, high = map(float, line.edges[[0, -1]])
            around = name == "x" and self._stored.degrees and high - low > 360 - 1e-6
            high = low + 360 if around else high
            width = float(np.diff(line.places).mean()) if spacing is None else positive_number("spacing", spacing)
            if system and self._stored.degrees and not system.degrees and width > (high - low) / 2:
                raise InputError(
                    f"{self._stored.label} is read in degrees, and is {high - low:.3g} of them across. Give spacing in "
                    f"degrees, not as {width:g}."
                )
            axes[name] = Axis(max(1, round((high - low) / width)), bounds=(low, high), periodic=bool(around))
        radius = system.radius if system and system.radius else EARTH_RADIUS
        return Grid(**axes, radius=radius if self._stored.degrees else None)

    def _crop(self, name: str, line: Line, bounds: Any) -> Line:
        if np.shape(bounds) != (2,):
            raise InputError(f"{name} crops the map to a pair (from, to), not to {bounds!r}.")
        low, high = (finite_number(f"Each end of {name}", each) for each in bounds)
        if name == "x" and self._stored.degrees:
            high += 360 * (high <= low)
            line = line.turned_to(low, high)
        self._require_covered(name, line, low, high)
        if len((line := line.cropped(low, high)).places) < 2:
            raise InputError(
                f"{name} = {tuple(bounds)} holds fewer than two samples of {self._stored.label}. Widen it."
            )
        return line

    def __repr__(self) -> str:
        spans = (f"{name} from {at[0]:.7g} to {at[-1]:.7g}" for name, at in (("x", self.x), ("y", self.y)))
        return f"<Bathymetry of {self._stored.label}: {len(self.x)}x{len(self.y)} samples, {', '.join(spans)}>"


def read_bathymetry(
    path: str | os.PathLike[str],
    *,
    x: Range = None,
    y: Range = None,
    variable: str | None = None,
    positive: str | None = None,
    units: str | None = None,
    coordinates: str | None = None,
    missing: float | None = None,
    fill: Fill = None,
) -> Bathymetry:
    """From NetCDF, GeoTIFF, an ESRI, GeoClaw or Surfer grid, or an XYZ table. The options overrule the file.

    x, y         crop to (from, to); x=(170, -170) crosses the date line
    positive     "up" for elevations, "down" for depths
    coordinates  "degrees" or "metres"; "degrees" also undoes a cylindrical projection, such as Mercator's
    missing      a marker for holes that the file does not declare
    fill         for holes, and where the grid reaches past the map: "nearest", or an elevation
    """
    stored = _masked(placed(forms.read_map(Path(path), variable), coordinates), missing)
    if stored.uplift and positive is None:
        raise InputError(
            f"{stored.label} is a GeoClaw dtopo file, which holds the sea floor's motion and not its elevation. "
            'Read it with read_displacement, or as a [[source]]. If it is a bed after all, set positive="up".'
        )
    sign = sign_of(stored) if positive is None else 1 if one_of("positive", positive, ("up", "down")) == "up" else -1
    sea = Bathymetry(stored, sign * to_metres(stored, units), fill)
    if coordinates == "degrees" and stored.system and not stored.degrees:
        if (unprojected := sea._in_degrees()) is None:
            raise InputError(
                f"{stored.label} is in {stored.system.name}, and not in degrees. Leave coordinates= out, or reproject "
                f"it: {projections.TO_DEGREES}."
            )
        sea = unprojected
    sea._x = sea._x if x is None else sea._crop("x", sea._x, x)
    sea._y = sea._y if y is None else sea._crop("y", sea._y, y)
    return _usable(sea)


def read_displacement(path: str | os.PathLike[str], *, variable: str | None = None, units: str | None = None) -> Raster:
    """An uplift for `displace`, which is zero beyond the map. The forms are those of `read_bathymetry`, and
    GeoClaw's dtopo files, of which the last time is taken."""
    stored = placed(forms.read_map(Path(path), variable))
    positive = stored.positive or (stored.system.positive if stored.system else None)
    if positive == "down":
        note_once(f"{stored.label} counts downward, so a positive value in it lowers the sea floor")
    scale = to_metres(stored, units) * (-1 if positive == "down" else 1)
    uplift = _usable(Raster(stored, scale, None, outside=0.0))
    if (largest := abs(sample(stored) * scale).max(initial=0)) > _LARGEST_UPLIFT:
        warn_once(f"{stored.label} moves the sea floor by {largest:.4g} m. Check its units, and that it is not a bed")
    return uplift


def _usable(raster: Map) -> Map:
    """A map that is nowhere true fits no plane. One that is true in part is judged by the grid that it is put on."""
    label, system, spans = raster._stored.label, raster._stored.system, raster._spans()
    if system is None or projections.true_anywhere(system, *spans):
        return raster
    if not system.overruled and (unprojected := raster._in_degrees()):
        note_once(f"{label} is in {system.name}, whose metres are not true there, so it is read in degrees")
        unprojected._projected = raster
        return unprojected
    projections.require_true(system, label, *spans)
    return raster


def _masked(stored: Stored, missing: float | None) -> Stored:
    if missing is None:
        return stored
    return stored._replace(read=functools.partial(_without, finite_number("missing", missing), stored.read))


def _without(marker: float, read: Read, rows: slice, columns: slice) -> Any:
    values = read(rows, columns)
    return np.where(np.isclose(values, marker, rtol=1e-6, atol=0), np.nan, values)
