"""The sea floor, and its uplift, from the files that people download."""

import functools
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.grid import EARTH_RADIUS, Grid
from oceanhalo.readers import text_maps
from oceanhalo.readers.raster import Fill, Raster
from oceanhalo.readers.resampling import Floats, Line
from oceanhalo.readers.stored import Stored
from oceanhalo.readers.units import to_si

_UP = re.compile(r"elev|topo|height|altitude|relief", re.IGNORECASE)
_DOWN = re.compile(r"depth|\bdep\b|deptho|sounding|tiefe|profond", re.IGNORECASE)
_EITHER = re.compile(r"bath|^h\b", re.IGNORECASE)

Range = tuple[float, float] | None


class Bathymetry(Raster):
    """A map of elevations. As a model's `bed`, or any field's values, it is resampled to the grid."""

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
        stored = Stored("the array of elevations", x, y, lambda rows, columns: values[rows, columns])
        return Bathymetry(_overruled(stored, coordinates, None), 1.0, fill)

    @property
    def x(self) -> Floats:
        """Ascending."""
        return self._x.places

    @property
    def y(self) -> Floats:
        return self._y.places

    @functools.cached_property
    def elevation(self) -> Floats:
        """[y, x], in metres, positive up. This reads all of the map, or of the crop."""
        lines, rows, columns = (self._y, self._x), np.arange(len(self.y)), np.arange(len(self.x))
        values = np.empty((len(rows), len(columns)))
        for part, block in self._blocks(lines, rows, columns):
            values[part] = block
        if np.isnan(values).any():
            raise self._holes(lines, rows, columns)
        return values

    def grid(self, *, spacing: float | None = None) -> Grid:
        """A uniform grid over the map, with its own spacing or this one, in degrees or metres."""
        if self._stored.degrees is None:
            raise InputError(
                f'{self._stored.label} does not say what x and y are. Set coordinates="degrees" or "metres".'
            )
        axes = {}
        for name, line in (("x", self._x), ("y", self._y)):
            low, high = map(float, line.edges[[0, -1]])
            around = name == "x" and self._stored.degrees and high - low > 360 - 1e-6
            high = low + 360 if around else high
            width = float(np.diff(line.places).mean()) if spacing is None else positive_number("spacing", spacing)
            axes[name] = Axis(max(1, round((high - low) / width)), bounds=(low, high), periodic=bool(around))
        return Grid(**axes, radius=EARTH_RADIUS if self._stored.degrees else None)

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
    """From NetCDF, GeoTIFF, an ESRI or GeoClaw grid, or an XYZ table. The options overrule the file.

    x, y         crop to (from, to); x=(170, -170) crosses the date line
    positive     "up" for elevations, "down" for depths
    coordinates  "degrees" or "metres"
    missing      a marker for holes that the file does not declare
    fill         for holes, and where the grid reaches past the map: "nearest", or an elevation
    """
    stored = _overruled(_read(Path(path), variable), coordinates, missing)
    sign = _sign(stored) if positive is None else 1 if one_of("positive", positive, ("up", "down")) == "up" else -1
    sea = Bathymetry(stored, sign * to_si(units or stored.units or "m", stored.label, "units", "length"), fill)
    sea._x = sea._x if x is None else sea._crop("x", sea._x, x)
    sea._y = sea._y if y is None else sea._crop("y", sea._y, y)
    return sea


def read_displacement(path: str | os.PathLike[str], *, variable: str | None = None, units: str | None = None) -> Raster:
    """An uplift for `displace`, which is zero beyond the map. The formats are those of `read_bathymetry`, and
    GeoClaw's dtopo type 3, of which the last time is taken."""
    stored = _read(Path(path), variable)
    return Raster(stored, to_si(units or stored.units or "m", stored.label, "units", "length"), None, outside=0.0)


def _read(path: Path, variable: str | None) -> Stored:
    """By the first bytes: a .grd may be NetCDF, and an .asc anything."""
    try:
        with open(path, "rb") as file:
            start = file.read(4)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if start.startswith((b"CDF", b"\x89HDF")):
        from oceanhalo.readers import netcdf  # xarray is slow to import

        return netcdf.read_map(path.resolve(), variable)
    if start in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        from oceanhalo.readers import geotiff

        return geotiff.read_map(path.resolve(), variable)
    return text_maps.read_map(path)


def _overruled(stored: Stored, coordinates: str | None, missing: float | None) -> Stored:
    if coordinates is not None:
        stored = stored._replace(degrees=one_of("coordinates", coordinates, ("degrees", "metres")) == "degrees")
    if missing is None:
        return stored
    marker, read = finite_number("missing", missing), stored.read

    def masked(rows: slice, columns: slice) -> Any:
        values = read(rows, columns)
        return np.where(np.isclose(values, marker, rtol=1e-6, atol=0), np.nan, values)

    return stored._replace(read=masked)


def _sign(stored: Stored) -> int:
    """Names are weak evidence: "depth" is often negative, and "bathymetry" goes either way."""
    if stored.positive is not None:
        return 1 if stored.positive == "up" else -1
    down = bool(_DOWN.search(stored.name))
    if (_UP.search(stored.name) and not down) or not (down or _EITHER.search(stored.name)):
        return 1
    rows = np.unique(np.linspace(0, len(stored.y) - 1, 8).astype(int))
    sample = np.concatenate([stored.read(slice(row, row + 1), slice(0, len(stored.x))).ravel() for row in rows])
    below, above = -sample[sample < 0].sum(), sample[sample > 0].sum()
    if down and above > below:
        return -1
    if not down and below > above:
        return 1
    raise InputError(
        f"{stored.label} is called {stored.name!r}, and is mostly {'negative' if below > above else 'positive'}, which "
        'leaves its sign open. Set positive="up" if the sea is negative in it, or positive="down".'
    )
